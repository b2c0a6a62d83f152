"""Images and PDFs: reading them, and bounding what they cost."""

import io
import os
import re
from pathlib import Path
from weakref import WeakKeyDictionary

from axon.errors import ProjectError
from axon.models.model import Attachment

MAX_ATTACHMENT_BYTES = 20 * 2**20
MAX_PAGES = 600
PDF = "application/pdf"

_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF.{4}WEBP",
    PDF: rb".{0,1024}?%PDF-\d",
}
_measured: WeakKeyDictionary[Attachment, tuple[int, int]] = WeakKeyDictionary()


def attach(path: str | os.PathLike[str]) -> Attachment:
    """Reads a PNG, JPEG, GIF, WebP or PDF file. Its content decides which, since providers check that."""
    file = Path(os.path.expanduser(path))  # noqa: PTH111  Path's own raises for a name such as `~draft.pdf`.
    try:
        with file.open("rb") as source:
            data = source.read(MAX_ATTACHMENT_BYTES + 1)
    except OSError as error:
        raise ProjectError(f"Cannot attach {file}: {error.strerror}.") from None
    if len(data) > MAX_ATTACHMENT_BYTES:
        raise ProjectError(f"Cannot attach {file}: it is over {MAX_ATTACHMENT_BYTES >> 20} MiB. Shrink or split it.")
    media_type = next((kind for kind, start in _SIGNATURES.items() if re.match(start, data, re.DOTALL)), None)
    if media_type is None:
        raise ProjectError(
            f"Cannot attach {file}: it is not a PNG, JPEG, GIF, WebP or PDF file. "
            "Put text in the prompt, or let a tool read it."
        )
    attachment = Attachment(file.name, media_type, data)
    attachment_bound(attachment, 0)  # A broken PDF fails here, and a sound one is measured before any run needs it.
    return attachment


def attachment_bound(attachment: Attachment, image_tokens: int) -> int:
    """The most input tokens that it can take, given the most that one image can."""
    if attachment.media_type != PDF:
        return image_tokens
    if attachment not in _measured:
        _measured[attachment] = _measure(attachment)
    pages, text_bytes = _measured[attachment]
    # Providers bill each page as a picture and as its text. That text is compressed, so the file's size bounds nothing.
    return pages * image_tokens + text_bytes + len(attachment.name.encode(errors="replace"))


def _measure(pdf: Attachment) -> tuple[int, int]:
    from pypdf import PdfReader

    try:
        pages = PdfReader(io.BytesIO(pdf.data)).pages
        if len(pages) <= MAX_PAGES:
            return len(pages), sum(len(page.extract_text().encode(errors="replace")) for page in pages)
    except Exception as error:  # A damaged file raises built-in errors as well as pypdf's own.
        raise ProjectError(
            f"Cannot attach {pdf.name}: it is damaged or has a password ({error}). Export it again."
        ) from None
    raise ProjectError(f"Cannot attach {pdf.name}: it has over {MAX_PAGES} pages. Split it.")
