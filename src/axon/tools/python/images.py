"""Images in the annotations of Python tools: `axon.Image` and Pillow's. Both are handles in JSON."""

import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from pydantic._internal._generate_schema import GenerateSchema
from pydantic_core import PydanticSerializationUnexpectedValue, core_schema

from axon.images import Image, is_pillow_class, is_pillow_image
from axon.tools.images import HOW_TO_SEE, given_image, new_handle
from axon.tools.python.nodes import Node, nodes_in
from axon.values import Json

HANDLE_SCHEMA = core_schema.typed_dict_schema(
    {
        "type": core_schema.typed_dict_field(core_schema.literal_schema(["image"])),
        "id": core_schema.typed_dict_field(core_schema.str_schema()),
    },
    ref="axon.Image:0",
    metadata={"pydantic_js_updates": {"description": f"An image. {HOW_TO_SEE}"}},
)
"""What is declared for an image."""

_patch_lock = threading.RLock()


def is_image_node(node: Any) -> bool:
    """Whether a node of a core schema stands for an image."""
    return bool(node["type"] == "is-instance" and (node["cls"] is Image or is_pillow_class(node["cls"])))


def holds_image(schema: Any) -> bool:
    """Whether any part of a core schema stands for an image."""
    return any(map(is_image_node, nodes_in(schema)))


def as_handle_node(node: Node) -> Any:
    """Returns a node that reads and writes a handle, in place of one that stands for an image."""
    return core_schema.no_info_plain_validator_function(
        partial(_load_image, node["cls"]),
        ref=node.get("ref"),
        serialization=core_schema.plain_serializer_function_ser_schema(dump_image),
    )


def dump_image(value: object) -> Json:
    """Returns the handle for an image of either kind."""
    if isinstance(value, Image):
        return new_handle(value)
    if is_pillow_image(value):
        return new_handle(Image(value))
    raise PydanticSerializationUnexpectedValue("Expected an image")


def _load_image(cls: type, value: object) -> object:
    match value:
        case {"type": "image", "id": str(id)} if cls is Image:
            return given_image(id)
        case {"type": "image", "id": str(id)}:
            import PIL.Image

            return PIL.Image.open(io.BytesIO(given_image(id).data))
        case _ if isinstance(value, cls):  # A default, or what a validator has made.
            return value
        case _:
            raise ValueError("it is not an image")


@contextmanager
def allowing_pillow() -> Iterator[None]:
    """Lets pydantic make a schema for Pillow's images at any depth, while it still refuses other unknown classes."""
    with _patch_lock:
        refuse = GenerateSchema._unknown_type_schema

        def schema_for(self: GenerateSchema, obj: Any) -> core_schema.CoreSchema:
            if is_pillow_class(obj):
                return core_schema.is_instance_schema(obj)
            return refuse(self, obj)

        GenerateSchema._unknown_type_schema = schema_for  # type: ignore[method-assign]
        try:
            yield
        finally:
            GenerateSchema._unknown_type_schema = refuse  # type: ignore[method-assign]
