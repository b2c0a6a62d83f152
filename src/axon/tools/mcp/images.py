"""Puts handles in place of the images in a server's reply, so that no script or prompt gets their base64."""

import base64
import re
from collections.abc import Mapping
from typing import Any, cast

from axon.errors import InvalidInput
from axon.images import Image
from axon.tools.images import HOW_TO_SEE, new_handle
from axon.values import Json

_TELLS_OF_IMAGES = re.compile(r"image|screenshot|photo|picture", re.IGNORECASE)


def with_image_advice(name: str, doc: str) -> str:
    """Returns a tool's description, with how to see an image if it tells of one. No schema says that it gives any."""
    if _TELLS_OF_IMAGES.search(f"{name} {doc}"):
        return f"{doc}\nIts result may hold an image. {HOW_TO_SEE}".strip()
    return doc


def image_data(block: Mapping[str, Any]) -> str | None:
    """Returns the base64 of an image block, or of an embedded resource that is an image. None for any other block."""
    match block:
        case {"type": "image", "data": str(data)}:
            return data
        case {"type": "resource", "resource": {"blob": str(data), "mimeType": str(kind)}} if kind.startswith("image/"):
            return data
        case _:
            return None


def image_value(data: str) -> Json:
    """Returns the handle for an image in base64, or else says why no model could be shown it."""
    try:
        return new_handle(Image(base64.b64decode(data)))
    except InvalidInput as error:
        return {"type": "image", "error": str(error)}
    except ValueError:
        return {"type": "image", "error": "The image is not valid base64."}


def with_images(structured: Json, result: Mapping[str, Any]) -> Json:
    """Returns a result's structured content with the result's images, in a form that still has the declared type.

    Where the content repeats an image's base64, that becomes the image's id. Other images go under `_images`.
    """
    images = {data: image_value(data) for block in result.get("content", ()) if (data := image_data(block))}
    not_repeated = dict(images)

    def without_base64(value: Json) -> Json:
        match value:
            case str() if value in images:
                not_repeated.pop(value, None)
                return _as_text(images[value])
            case {"type": "image", "data": str(data), "mimeType": str()} as block if data not in images:
                return {**cast(dict[str, Json], block), "data": _as_text(image_value(data))}
            case dict():
                return {key: without_base64(item) for key, item in value.items()}
            case list():
                return [without_base64(item) for item in value]
            case _:
                return value

    replaced = without_base64(structured)
    if not_repeated and isinstance(replaced, dict):
        return {"_images": list(not_repeated.values()), **replaced}
    return replaced


def _as_text(image: Json) -> Json:
    assert isinstance(image, dict)
    return image.get("id") or image["error"]
