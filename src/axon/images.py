"""`Image`, which a tool returns for the model to look at, and the handle that stands for one in a script."""

import hashlib
import io
import os
import re
import string
import sys
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, TypeGuard, cast

from axon.errors import InvalidInput
from axon.values import Json

MAX_FILE_BYTES = 20 * 2**20
"""The size of the largest image or attachment."""

SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF.{4}WEBP",
}
"""How a file of each media type begins."""

_ID_LETTERS = 24
_ID = re.compile(rf"image_[a-z]{{{_ID_LETTERS}}}(?![a-z])")

_PNG_MODES = ("1", "L", "LA", "I;16", "P", "RGB", "RGBA")
_JPEG_MODES = ("L", "RGB")


class PillowImage(Protocol):
    """An image of the Pillow library, which Axon does not depend on."""

    def getbands(self) -> tuple[str, ...]: ...


class Image:
    """An image that a tool returns or takes. A script holds a handle to it, and logs that for the model to see it.

    `source` is the bytes of a PNG, JPEG, GIF or WebP file of up to 20 MiB, the path of one, or a Pillow image.
    Raises `InvalidInput` for anything else.
    """

    def __init__(self, source: bytes | str | os.PathLike[str] | PillowImage) -> None:
        self._data = _bytes_of(source)
        if len(self._data) > MAX_FILE_BYTES:
            raise InvalidInput(f"The image is over {MAX_FILE_BYTES >> 20} MiB. Shrink it.")
        media_type = media_type_of(self._data, SIGNATURES)
        if media_type is None:
            raise InvalidInput("The image is not a PNG, JPEG, GIF or WebP file.")
        self._media_type = media_type

    @property
    def data(self) -> bytes:
        """The bytes of its file."""
        return self._data

    @property
    def media_type(self) -> str:
        """Its format, such as `image/png`."""
        return self._media_type

    @cached_property
    def id(self) -> str:
        """Its name in a handle and in the journal, which is a digest of its bytes."""
        # Letters only, since a shield could take a run of digits for a card number and mask it.
        digest = hashlib.sha256(self._data).digest()[:_ID_LETTERS]
        return "image_" + "".join(string.ascii_lowercase[byte % 26] for byte in digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Image) and other.data == self.data

    def __hash__(self) -> int:
        return hash(self._data)

    def __repr__(self) -> str:
        return f"<axon.Image {self.media_type}, {len(self.data):,} bytes>"

    @classmethod
    def __get_pydantic_core_schema__(cls, source: type, handler: Callable[[type], Any]) -> object:
        from pydantic_core import core_schema

        return core_schema.is_instance_schema(Image)


def is_pillow_class(cls: object) -> bool:
    """Whether `cls` is a class of Pillow's images. None can be unless Pillow has been imported."""
    base = getattr(sys.modules.get("PIL.Image"), "Image", None)
    return base is not None and isinstance(cls, type) and issubclass(cls, base)


def is_pillow_image(value: object) -> TypeGuard[PillowImage]:
    """Whether a value is one of Pillow's images."""
    return is_pillow_class(type(value))


def _bytes_of(source: object) -> bytes:
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    if isinstance(source, str | os.PathLike):
        return _read(Path(os.path.expanduser(source)))  # noqa: PTH111  Path's own raises for `~draft.png`.
    if is_pillow_image(source):
        return _encoded(source)
    raise InvalidInput(f"An image is made from bytes, a path or a Pillow image, not from {type(source).__name__}.")


def _read(file: Path) -> bytes:
    try:
        with file.open("rb") as source:
            return source.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        # Only the start is quoted, since the text may be base64 that was taken for a path.
        raise InvalidInput(f"Cannot read the image {str(file)[:200]}: {error.strerror}.") from None


def _encoded(picture: Any) -> bytes:
    """A Pillow image as a file: a JPEG if it was read from one, since a photo is far larger as a PNG."""
    from PIL import ImageOps

    upright: Any = ImageOps.exif_transpose(picture)  # The new file has no tag that says how to turn it.
    file = io.BytesIO()
    if picture.format in ("JPEG", "MPO") and upright.mode in _JPEG_MODES:
        upright.save(file, "JPEG", quality=90)
    elif upright.mode in _PNG_MODES:
        upright.save(file, "PNG")
    else:
        upright.convert("RGBA").save(file, "PNG")
    return file.getvalue()


def media_type_of(data: bytes, signatures: Mapping[str, bytes]) -> str | None:
    """The first media type whose signature a file begins with, or None."""
    for media_type, signature in signatures.items():
        if re.match(signature, data, re.DOTALL):
            return media_type
    return None


def encode_images(images: Iterable[Image]) -> Json:
    """The JSON in which images are held for a reviewer, or saved with a conversation."""
    return [b64encode(image.data).decode() for image in images]


def decode_images(encoded: Json) -> list[Image]:
    """The images that `encode_images` has written. None gives none."""
    return [Image(b64decode(text)) for text in cast(list[str], encoded or [])]


# Handles


def handle_of(image: Image) -> Json:
    """What a script holds in place of an image."""
    return {"type": "image", "id": image.id}


def handles_in(value: Json) -> Iterator[str]:
    """Yields the id of each handle in a value, at any depth."""
    match value:
        case {"type": "image", "id": str(id)} if _ID.fullmatch(id):
            yield id
        case dict():
            for item in value.values():
                yield from handles_in(item)
        case list():
            for item in value:
                yield from handles_in(item)


def ids_in(text: str) -> tuple[str, ...]:
    """The ids of images that a text holds, each once, in order."""
    return tuple(dict.fromkeys(_ID.findall(text)))
