"""Images and PDFs: reading them, and bounding what they cost."""

import io
import os
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakKeyDictionary

from axon.errors import InvalidInput
from axon.images import MAX_FILE_BYTES, SIGNATURES, media_type_of
from axon.models.model import Attachment, Message

MAX_PAGES = 600
PDF = "application/pdf"

_SIGNATURES = {**SIGNATURES, PDF: rb".{0,1024}?%PDF-\d"}


@dataclass(frozen=True)
class _PdfSize:
    """What a provider bills a PDF by."""

    pages: int
    text_bytes: int


_pdf_sizes: WeakKeyDictionary[Attachment, _PdfSize] = WeakKeyDictionary()
"""Weak, where an `LruCache` would keep files of many megabytes alive after their runs have ended."""


def attach(path: str | os.PathLike[str]) -> Attachment:
    """Reads a PNG, JPEG, GIF, WebP or PDF file. Its content decides which, since providers check that."""
    file = Path(os.path.expanduser(path))  # noqa: PTH111  Path's own raises for a name such as `~draft.pdf`.
    try:
        with file.open("rb") as source:
            data = source.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InvalidInput(f"Cannot attach {file}: {error.strerror}.") from None
    if len(data) > MAX_FILE_BYTES:
        raise InvalidInput(f"Cannot attach {file}: it is over {MAX_FILE_BYTES >> 20} MiB. Shrink or split it.")
    attachment = Attachment(file.name, _media_type(file, data), data)
    if attachment.media_type == PDF:
        _pdf_size(attachment)  # A broken PDF fails here, and a sound one is measured before any run needs it.
    return attachment


def _media_type(file: Path, data: bytes) -> str:
    if media_type := media_type_of(data, _SIGNATURES):
        return media_type
    raise InvalidInput(
        f"Cannot attach {file}: it is not a PNG, JPEG, GIF, WebP or PDF file. "
        "Put text in the prompt, or let a tool read it."
    )


def data_url(attachment: Attachment) -> str:
    """The attachment's bytes as a `data:` URL."""
    return f"data:{attachment.media_type};base64,{b64encode(attachment.data).decode()}"


def attachments_bound(messages: Sequence[Message], image_tokens: int) -> int:
    """The most input tokens that the attachments of these messages can take, given the most that one image can."""
    return sum(_bound(attachment, image_tokens) for message in messages for attachment in message.attachments)


def _bound(attachment: Attachment, image_tokens: int) -> int:
    if attachment.media_type != PDF:
        return image_tokens
    size = _pdf_size(attachment)
    # Providers bill each page as a picture and as its text. That text is compressed, so the file's size bounds nothing.
    return size.pages * image_tokens + size.text_bytes + len(attachment.name.encode(errors="replace"))


def _pdf_size(pdf: Attachment) -> _PdfSize:
    size = _pdf_sizes.get(pdf)
    if size is None:
        size = _pdf_sizes[pdf] = _measure(pdf)
    return size


def _measure(pdf: Attachment) -> _PdfSize:
    from pypdf import PdfReader

    try:
        pages = PdfReader(io.BytesIO(pdf.data)).pages
        if len(pages) <= MAX_PAGES:
            text_bytes = sum(len(page.extract_text().encode(errors="replace")) for page in pages)
            return _PdfSize(len(pages), text_bytes)
    except Exception as error:  # A damaged file raises built-in errors as well as pypdf's own.
        raise InvalidInput(
            f"Cannot attach {pdf.name}: it is damaged or has a password ({error}). Export it again."
        ) from None
    raise InvalidInput(f"Cannot attach {pdf.name}: it has over {MAX_PAGES} pages. Split it.")
