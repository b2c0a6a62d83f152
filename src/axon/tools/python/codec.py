"""Carries Python values to and from JSON, by their annotations. pydantic does the work."""

import base64
import dataclasses
import json
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, lru_cache, partial
from itertools import islice
from typing import Any, cast

from pydantic import BaseModel, PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter, ValidationError
from pydantic._internal import _generate_schema
from pydantic_core import (
    PydanticSerializationUnexpectedValue,
    SchemaError,
    SchemaSerializer,
    SchemaValidator,
    core_schema,
    to_jsonable_python,
)

from axon.images import Image, is_pillow_image
from axon.tools.checks import MAX_COMPLAINTS, ROUNDED_INTEGER, large_numbers, value_path
from axon.tools.context import Context
from axon.tools.python.images import allowing_pillow, as_handle_node, dump_image, is_image_node
from axon.tools.python.losses import LossDetector
from axon.tools.python.nodes import (
    SCALARS,
    Node,
    body_of,
    computed_names,
    definitions_in,
    fields_of,
    nodes_in,
    result_name,
    rewritten,
    unwrapped,
)
from axon.tools.python.numpy_values import without_numpy
from axon.tools.python.parts import leaves
from axon.tools.python.result_form import with_result_names, with_result_values
from axon.values import Json

_CONFIG: Any = {"ser_json_inf_nan": "constants", "ser_json_bytes": "base64"}
_PLAIN_DATA = SCALARS | {"nullable", "union", "list", "dict"}
_pydantic_patch_lock = threading.RLock()


class Undeclarable(Exception):
    """JSON cannot carry a type. The message says why."""


class Codec:
    """Carries the values of one annotation to and from JSON. Raises `Undeclarable` if it cannot."""

    def __init__(self, annotation: Any) -> None:
        with raising_undeclarable(), _allowing_typing_typed_dict(), allowing_pillow():
            adapter: TypeAdapter[object] = TypeAdapter(annotation)
            adapter.rebuild(raise_errors=True)
        if _holds_context(adapter.core_schema):  # A script could then make one up.
            raise Undeclarable("axon.Context can only be the whole annotation of a tool's parameter")
        self.annotation = annotation
        self.schema = with_result_names(adapter.core_schema)
        self._losses = LossDetector(self.schema, self._validate_part)
        self._part_validators: dict[int, SchemaValidator] = {}

    @cached_property
    def _validator(self) -> SchemaValidator:
        return _validator_for(self.schema)

    @cached_property
    def _serializer(self) -> SchemaSerializer:
        return SchemaSerializer(_with_exact_scalars(self.schema), _CONFIG, _use_prebuilt=False)

    @cached_property
    def _union_serializer(self) -> SchemaSerializer | None:
        """A slower serializer, if the type has a union. The other finds no member for a record with a numpy value."""
        if not any(node["type"] in ("union", "tagged-union") for node in nodes_in(self.schema)):
            return None
        schema = rewritten(_with_exact_scalars(self.schema), _taking_numpy)
        return SchemaSerializer(schema, _CONFIG, _use_prebuilt=False)

    @cached_property
    def has_computed_fields(self) -> bool:
        """Whether the type has a computed field, at any depth."""
        return any(map(computed_names, nodes_in(self.schema)))

    @cached_property
    def is_plain_data(self) -> bool:
        """Whether the type is only scalars, lists and dicts, so that `load` runs none of the user's code."""
        return all(node["type"] in _PLAIN_DATA for node in nodes_in(self.schema))

    def load(self, value: Json, name: str) -> object:
        """Returns the Python value for a script's JSON.

        Raises `ValueError` with the validators' complaints, whose paths start at `name`.
        """
        try:
            loaded: object = self._validator.validate_json(json.dumps(value))
        except ValidationError as error:
            lines = [f"{value_path(name, fault['loc'])}: {fault['msg']}" for fault in error.errors()[:MAX_COMPLAINTS]]
            if error.error_count() > MAX_COMPLAINTS:
                lines.append(f"and {error.error_count() - MAX_COMPLAINTS} more")
            raise ValueError("\n".join(lines)) from None
        if _has_rounded_integer(loaded, value):
            raise ValueError(f"{name} {ROUNDED_INTEGER}")
        losses = list(islice(self._losses.complaints(loaded, value, name), MAX_COMPLAINTS))
        if losses:
            raise ValueError("\n".join(dict.fromkeys(losses)))
        return loaded

    def dump(self, value: object) -> Json:
        """Returns a value as a script gets it. `load` later refuses that JSON if it would not give the same value.

        Raises `ValueError` if `value` has no JSON form. It does not check the annotation.
        """
        plain = self.as_json(value)
        self._losses.note(value, plain)
        return plain

    def note_recorded_result(self) -> None:
        """Says that a script gets a value of this type from the journal, and not from `dump`."""
        self._losses.note_recorded_result()

    def as_json(self, value: object) -> Json:
        """Returns what `dump` would, for a value that no script gets."""
        has_numpy = False

        def from_numpy(unknown: object) -> object:
            nonlocal has_numpy
            has_numpy = True
            return _from_numpy(unknown)

        options: dict[str, Any] = {"mode": "json", "by_alias": True, "warnings": False, "fallback": from_numpy}
        plain = self._serializer.to_python(value, **options)
        if has_numpy and self._union_serializer:
            plain = self._union_serializer.to_python(value, **options)
        return cast(Json, plain)

    def _validate_part(self, node: Node, value: Json) -> object:
        if id(node) not in self._part_validators:
            definitions: list[Any] = [*definitions_in(self.schema).values()]
            unnamed = {key: part for key, part in node.items() if key != "ref"}
            self._part_validators[id(node)] = _validator_for(core_schema.definitions_schema(unnamed, definitions))
        return self._part_validators[id(node)].validate_json(json.dumps(value))


def _holds_context(node: object) -> bool:
    if isinstance(node, dict):
        return node.get("cls") is Context or any(_holds_context(part) for key, part in node.items() if key != "default")
    return isinstance(node, list | tuple) and any(map(_holds_context, node))


def _validator_for(schema: Any) -> SchemaValidator:
    return SchemaValidator(with_result_values(_with_exact_scalars(schema)), _use_prebuilt=False)


def _has_rounded_integer(loaded: object, given: Json) -> bool:
    """Whether a number past 2^53 has become an `int`. One that was read from a string is exact."""
    if not (large := set(large_numbers(given))):
        return False
    return any(isinstance(leaf, int) and leaf in large for _, leaf in leaves(loaded))


def dump_untyped(value: object, *, by_alias: bool = False) -> Json:
    """Returns the JSON for a value with no annotation. Raises `ValueError` if it has none.

    pydantic's own way has URL-safe base64, and turns a model's NaN into null.
    With `by_alias`, a dataclass has the keys that its declared type has.
    """

    def convert(item: object) -> Any:
        if item is None or type(item) in (str, int, float, bool):
            return item
        if isinstance(item, Image) or is_pillow_image(item):
            return dump_image(item)
        if isinstance(item, bytes | bytearray):
            return base64.b64encode(item).decode()
        if isinstance(item, Mapping):
            return {_json_key(key): convert(part) for key, part in item.items()}
        if isinstance(item, list | tuple | set | frozenset):
            return [convert(part) for part in item]
        if isinstance(item, BaseModel):
            return _codec_of(type(item)).dump(item)
        if dataclasses.is_dataclass(item) and not isinstance(item, type):
            if by_alias and _has_aliases(type(item)):
                return _codec_of(type(item)).dump(item)
            return {field.name: convert(getattr(item, field.name)) for field in dataclasses.fields(item)}
        if (plain := without_numpy(item)) is not item:
            return convert(plain)
        return to_jsonable_python(item, fallback=_from_numpy)

    try:
        return cast(Json, convert(value))
    except RecursionError:
        raise ValueError("it holds itself, or is nested too deeply") from None


def _from_numpy(value: object) -> object:
    """Returns what to write for a value of a class that pydantic does not know."""
    plain = without_numpy(value)
    if plain is value:
        raise ValueError(f"Unable to serialize unknown type: {type(value)}")
    return plain


def _taking_numpy(node: Node) -> Node:
    """Returns a node that also writes the numpy form of its values, if they have one."""
    if node["type"] not in ("int", "bool", "list", "date", "datetime", "timedelta"):
        return node
    converting = core_schema.wrap_serializer_function_ser_schema(lambda value, write: write(without_numpy(value)))
    return {"serialization": converting, **node}


def _json_key(key: object) -> str:
    if type(key) is str:
        return key
    (converted,) = to_jsonable_python({without_numpy(key): None})
    return str(converted)


_codec_of = lru_cache(maxsize=256)(Codec)


@lru_cache(maxsize=256)
def _has_aliases(cls: type) -> bool:
    try:
        schema = _codec_of(cls).schema
    except Undeclarable:
        return False
    body = body_of(unwrapped(schema, definitions_in(schema)))
    return body is not None and any(result_name(name, field) != name for name, field in fields_of(body).items())


def _from_base64(value: object) -> object:
    return base64.b64decode(value, validate=True) if isinstance(value, str) else value


def _unrounded(value: object) -> object:
    """Writes a `float` field's number as it is. pydantic would turn an integer into a float, and lose digits."""
    value = without_numpy(value)
    if not isinstance(value, int | float):
        raise PydanticSerializationUnexpectedValue("Expected a number")
    return value


_serialized_by = core_schema.plain_serializer_function_ser_schema


def _with_exact_scalars(node: Any) -> Any:
    """Returns a copy of a core schema in which bytes are standard base64, images are handles and numbers are kept."""
    if type(node) in (list, tuple):
        return type(node)(map(_with_exact_scalars, node))
    if type(node) is not dict:
        return node
    kind = node.get("type")
    if not isinstance(kind, str):
        return {key: _with_exact_scalars(part) for key, part in node.items()}
    if "serialization" in node and "bytes" in (kind, node.get("schema", {}).get("type")):
        # It has an encoding of its own, as pydantic's Base64Bytes does, and must not get ours on top.
        return node | {"serialization": _serialized_by(partial(SchemaSerializer(node).to_python, mode="json"))}
    if is_image_node(node):
        return as_handle_node(node)
    if kind == "float":
        return {"serialization": _serialized_by(_unrounded), **node}
    plain = _serialized_by(dump_untyped)
    if kind == "bytes":
        return core_schema.no_info_before_validator_function(_from_base64, node, serialization=plain)
    if kind == "any":
        return {"serialization": plain, **node}
    copy = {key: part if key in ("default", "metadata") else _with_exact_scalars(part) for key, part in node.items()}
    if kind in ("model", "dataclass", "typed-dict"):
        copy["config"] = node.get("config", {}) | _CONFIG
    return copy


@contextmanager
def raising_undeclarable() -> Iterator[None]:
    """Turns pydantic's errors about a type into `Undeclarable`, with a reason that a tool's author can act on."""
    try:
        yield
    except PydanticUndefinedAnnotation as error:
        raise Undeclarable(f"the name `{error.name}` is not defined at the top of its module") from None
    except (PydanticUserError, SchemaError, TypeError) as error:
        reason = str(error).splitlines()[0]
        culprit = re.search(
            r"schema for (.+?)\. Set|JsonSchema for core_schema\.(?:IsInstanceSchema \()?(.+?)(?:\)|Schema|$)", reason
        )
        if culprit:
            name = culprit[1] or culprit[2]
            reason = f"JSON cannot carry {name}; use plain values, a dataclass, a TypedDict or a model"
        raise Undeclarable(reason.rstrip(".")) from None


@contextmanager
def _allowing_typing_typed_dict() -> Iterator[None]:
    """Lets `typing.TypedDict` through on Python 3.11. pydantic refuses it for want of inherited settings."""
    with _pydantic_patch_lock:
        before = _generate_schema._SUPPORTS_TYPEDDICT
        _generate_schema._SUPPORTS_TYPEDDICT = True
        try:
            yield
        finally:
            _generate_schema._SUPPORTS_TYPEDDICT = before
