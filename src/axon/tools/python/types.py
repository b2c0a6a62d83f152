"""Python annotations as TypeScript, and their values as JSON and back. pydantic does the work."""

import base64
import dataclasses
import json
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache, partial
from typing import Any, Literal, TypeAlias, cast

from pydantic import BaseModel, PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter, ValidationError
from pydantic._internal import _generate_schema
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import (
    PydanticSerializationUnexpectedValue,
    SchemaError,
    SchemaSerializer,
    SchemaValidator,
    core_schema,
    to_jsonable_python,
)

from axon.errors import OutputTypeError, ProjectError
from axon.tools.checks import MAX_COMPLAINTS, flaw, path
from axon.tools.names import rename
from axon.tools.schema import Converter, Schema
from axon.values import Json

Direction: TypeAlias = Literal["validation", "serialization"]
"""Into Python, or out of it. They differ: a field with a default may be left out, but always arrives."""

_CONFIG: Any = {"ser_json_inf_nan": "constants", "ser_json_bytes": "base64"}
_building = threading.RLock()


class Undeclarable(Exception):
    """JSON cannot carry this type. The message says why."""


class Codec:
    """Carries the values of one annotation to and from JSON."""

    def __init__(self, annotation: Any) -> None:
        with _explained(), _plain_typed_dicts():
            adapter: TypeAdapter[object] = TypeAdapter(annotation)
            adapter.rebuild(raise_errors=True)
        self.schema = adapter.core_schema

    @cached_property
    def _validator(self) -> SchemaValidator:
        return SchemaValidator(_exact(self.schema), _use_prebuilt=False)

    @cached_property
    def _serializer(self) -> SchemaSerializer:
        return SchemaSerializer(_exact(self.schema), _CONFIG, _use_prebuilt=False)

    def load(self, value: Json, name: str) -> object:
        """Raises `ValueError` with the validators' complaints, their paths starting at `name`."""
        try:
            return self._validator.validate_json(json.dumps(value))
        except ValidationError as error:
            lines = [f"{path(name, fault['loc'])}: {fault['msg']}" for fault in error.errors()[:MAX_COMPLAINTS]]
            if error.error_count() > MAX_COMPLAINTS:
                lines.append(f"and {error.error_count() - MAX_COMPLAINTS} more")
            raise ValueError("\n".join(lines)) from None

    def dump(self, value: object) -> Json:
        """Raises `ValueError` if `value` has no JSON form. It does not check the annotation."""
        return cast(Json, self._serializer.to_python(value, mode="json", by_alias=True, warnings=False))


def json_schemas(uses: Sequence[tuple[Codec, Direction]]) -> tuple[list[Schema], Schema]:
    """The schema of each use, and the document that holds what they refer to. Raises `Undeclarable`."""
    with _explained():
        schemas, definitions = _TrueSchemas().generate_definitions(
            [(index, direction, codec.schema) for index, (codec, direction) in enumerate(uses)]
        )
    return list(schemas.values()), {"$defs": definitions}


def converter_for(document: Schema) -> Converter:
    """A class whose two directions differ keeps its own name for what arrives: `Invoice` and `InvoiceInput`."""
    return Converter(document, extras=False, naming=lambda key: key.removesuffix("-Output").replace("-Input", "Input"))


class PythonType:
    """An output type given as a Python type."""

    def __init__(self, annotation: object) -> None:
        try:
            self._codec = Codec(annotation)
            (schema,), document = json_schemas([(self._codec, "validation")])
        except Undeclarable as error:
            raise OutputTypeError(f"The output type cannot be used: {error}.") from None
        converter = converter_for(document)
        root = converter.convert(schema)
        declarations = [text for _, text in sorted(converter.declarations.items())]
        if root == "Output_":  # The user's own class is named Output.
            self.typescript = rename("\n".join(declarations), {root: "Output"})
        else:
            self.typescript = "\n".join([*declarations, f"type Output = {root};"])

    def build(self, value: Json) -> object:
        """The Python value, or a `ValueError` that lists the validators' complaints for the model."""
        return self._codec.load(value, "result")


def to_json(value: object) -> Json:
    """A caller's value in the form that a tool's result would take. Raises `ProjectError` if it has none."""
    try:
        plain = _plain(value)
    except (ValueError, Undeclarable) as error:
        raise ProjectError(f"The value cannot be given to a script: {error}.") from None
    if problem := flaw(plain, "value"):
        raise ProjectError(f"The value cannot be given to a script: {problem}.")
    return plain


def _plain(value: object) -> Json:
    """For a value with no annotation. pydantic's own way has URL-safe base64, and turns a model's NaN into null."""

    def convert(item: object) -> Any:
        if item is None or type(item) in (str, int, float, bool):
            return item
        if isinstance(item, bytes | bytearray):
            return base64.b64encode(item).decode()
        if isinstance(item, Mapping):
            return {key if type(key) is str else _key(key): convert(part) for key, part in item.items()}
        if isinstance(item, list | tuple | set | frozenset):
            return [convert(part) for part in item]
        if isinstance(item, BaseModel):
            return _codec_of(type(item)).dump(item)
        if dataclasses.is_dataclass(item) and not isinstance(item, type):
            return {field.name: convert(getattr(item, field.name)) for field in dataclasses.fields(item)}
        return to_jsonable_python(item)

    try:
        return cast(Json, convert(value))
    except RecursionError:
        raise ValueError("it holds itself, or is nested too deeply") from None


def _key(key: object) -> str:
    return str(next(iter(to_jsonable_python({key: None}))))


_codec_of = lru_cache(maxsize=256)(Codec)


def _from_base64(value: object) -> object:
    return base64.b64decode(value, validate=True) if isinstance(value, str) else value


def _unrounded(value: object) -> object:
    """pydantic would turn an integer into a float, and lose its last digits."""
    if not isinstance(value, int | float):
        raise PydanticSerializationUnexpectedValue("Expected a number")
    return value


_serializing = core_schema.plain_serializer_function_ser_schema


def _exact(node: Any) -> Any:
    """A copy of a core schema in which bytes are standard base64 and numbers stay as they are, in every model."""
    if type(node) in (list, tuple):
        return type(node)(map(_exact, node))
    if type(node) is not dict:
        return node
    if not isinstance(kind := node.get("type"), str):
        return {key: _exact(part) for key, part in node.items()}
    if "serialization" in node and "bytes" in (kind, node.get("schema", {}).get("type")):
        # It has an encoding of its own, as pydantic's Base64Bytes does, and must not get ours on top.
        return node | {"serialization": _serializing(partial(SchemaSerializer(node).to_python, mode="json"))}
    if kind == "float":
        return {"serialization": _serializing(_unrounded), **node}
    plain = _serializing(_plain)
    if kind == "bytes":
        return core_schema.no_info_before_validator_function(_from_base64, node, serialization=plain)
    if kind == "any":
        return {"serialization": plain, **node}
    copy = {key: part if key in ("default", "metadata") else _exact(part) for key, part in node.items()}
    if kind in ("model", "dataclass", "typed-dict"):
        copy["config"] = node.get("config", {}) | _CONFIG
    return copy


class _TrueSchemas(GenerateJsonSchema):
    """Says what really crosses, where pydantic's schema says more or less."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default", "skipped-discriminator"}  # noqa: RUF012

    def bytes_schema(self, schema: core_schema.BytesSchema) -> JsonSchemaValue:
        return {"type": "string", "contentEncoding": "base64"}

    def decimal_schema(self, schema: core_schema.DecimalSchema) -> JsonSchemaValue:
        return {"type": "string", "format": "decimal"}

    def field_is_required(self, field: Any, total: bool) -> bool:
        if self.mode == "serialization" and field["type"] != "typed-dict-field":
            return field.get("serialization_exclude_if") is None
        return super().field_is_required(field, total)

    def ser_schema(self, schema: Any) -> JsonSchemaValue | None:
        module = getattr(schema.get("function"), "__module__", None) or "pydantic"
        if "return_schema" not in schema and not module.startswith("pydantic"):
            return {}  # The user's serializer does not say what it returns.
        return super().ser_schema(schema)


@contextmanager
def _explained() -> Iterator[None]:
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
            reason = (
                f"JSON cannot carry {culprit[1] or culprit[2]}; use plain values, a dataclass, a TypedDict or a model"
            )
        raise Undeclarable(reason.rstrip(".")) from None


@contextmanager
def _plain_typed_dicts() -> Iterator[None]:
    """Lets `typing.TypedDict` through on Python 3.11. pydantic refuses it for want of inherited settings."""
    with _building:
        before = _generate_schema._SUPPORTS_TYPEDDICT
        _generate_schema._SUPPORTS_TYPEDDICT = True
        try:
            yield
        finally:
            _generate_schema._SUPPORTS_TYPEDDICT = before
