"""Python annotations as TypeScript, and their values as JSON and back. pydantic does the work."""

import base64
import dataclasses
import json
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache, partial
from itertools import islice
from typing import Any, Literal, TypeAlias, cast

from pydantic import BaseModel, PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter, ValidationError
from pydantic._internal import _generate_schema
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import (
    PydanticSerializationUnexpectedValue,
    SchemaError,
    SchemaSerializer,
    SchemaValidator,
    core_schema,
    to_jsonable_python,
)

from axon.errors import OutputTypeError, ProjectError
from axon.tools.checks import MAX_COMPLAINTS, ROUNDED_INTEGER, flaw, large_numbers, path
from axon.tools.names import rename
from axon.tools.python.declared import InputSchemas, TrueSchemas
from axon.tools.python.declared import Undeclarable as Undeclarable
from axon.tools.python.losses import Losses
from axon.tools.python.nodes import Node, body_of, definitions_in, fields_of, result_name, unwrapped
from axon.tools.python.parts import leaves
from axon.tools.python.results import with_result_names, with_result_values
from axon.tools.schema import Converter, Schema
from axon.values import Json

Direction: TypeAlias = Literal["validation", "serialization"]
"""Into Python, or out of it. They differ: a field with a default may be left out, but always arrives."""

_CONFIG: Any = {"ser_json_inf_nan": "constants", "ser_json_bytes": "base64"}
_building = threading.RLock()


class Codec:
    """Carries the values of one annotation to and from JSON."""

    def __init__(self, annotation: Any) -> None:
        with _explained(), _plain_typed_dicts():
            adapter: TypeAdapter[object] = TypeAdapter(annotation)
            adapter.rebuild(raise_errors=True)
        self.schema = with_result_names(adapter.core_schema)
        self._losses = Losses(self.schema, self._validate_part)
        self._part_validators: dict[int, SchemaValidator] = {}

    @cached_property
    def _validator(self) -> SchemaValidator:
        return _validator_for(self.schema)

    @cached_property
    def _serializer(self) -> SchemaSerializer:
        return SchemaSerializer(_exact(self.schema), _CONFIG, _use_prebuilt=False)

    def load(self, value: Json, name: str) -> object:
        """Raises `ValueError` with the validators' complaints, their paths starting at `name`."""
        try:
            loaded: object = self._validator.validate_json(json.dumps(value))
        except ValidationError as error:
            lines = [f"{path(name, fault['loc'])}: {fault['msg']}" for fault in error.errors()[:MAX_COMPLAINTS]]
            if error.error_count() > MAX_COMPLAINTS:
                lines.append(f"and {error.error_count() - MAX_COMPLAINTS} more")
            raise ValueError("\n".join(lines)) from None
        if _has_rounded_integer(loaded, value):
            raise ValueError(f"{name} {ROUNDED_INTEGER}")
        if complaints := dict.fromkeys(islice(self._losses.complaints(loaded, value, name), MAX_COMPLAINTS)):
            raise ValueError("\n".join(complaints))
        return loaded

    def dump(self, value: object) -> Json:
        """A value as a script gets it. `load` then refuses that JSON if it would not give the same value.

        Raises `ValueError` if `value` has no JSON form. It does not check the annotation.
        """
        plain = self.as_json(value)
        self._losses.note(value, plain)
        return plain

    def note_recorded_result(self) -> None:
        """Says that a script gets a value of this type from the journal, and not from `dump`."""
        self._losses.note_unseen()

    def as_json(self, value: object) -> Json:
        """As `dump`, for a value that no script gets."""
        return cast(Json, self._serializer.to_python(value, mode="json", by_alias=True, warnings=False))

    def _validate_part(self, node: Node, value: Json) -> object:
        if id(node) not in self._part_validators:
            definitions: list[Any] = [*definitions_in(self.schema).values()]
            unnamed = {key: part for key, part in node.items() if key != "ref"}
            self._part_validators[id(node)] = _validator_for(core_schema.definitions_schema(unnamed, definitions))
        return self._part_validators[id(node)].validate_json(json.dumps(value))


def _validator_for(schema: Any) -> SchemaValidator:
    return SchemaValidator(with_result_values(_exact(schema)), _use_prebuilt=False)


def _has_rounded_integer(loaded: object, given: Json) -> bool:
    """Whether a number past 2^53 has become an `int`. One that was read from a string is exact."""
    if not (large := set(large_numbers(given))):
        return False
    return any(isinstance(leaf, int) and leaf in large for _, leaf in leaves(loaded))


def json_schemas(uses: Sequence[tuple[Codec, Direction]]) -> tuple[list[Schema], Schema]:
    """The schema of each use, and the document that holds what they refer to. Raises `Undeclarable`."""
    return _json_schemas(uses, TrueSchemas())


def _json_schemas(uses: Sequence[tuple[Codec, Direction]], maker: GenerateJsonSchema) -> tuple[list[Schema], Schema]:
    with _explained():
        schemas, definitions = maker.generate_definitions(
            [(index, direction, codec.schema) for index, (codec, direction) in enumerate(uses)]
        )
    return list(schemas.values()), {"$defs": definitions}


def converter_for(document: Schema) -> Converter:
    """A class whose two directions differ keeps its own name for what arrives: `Invoice` and `InvoiceInput`."""
    return Converter(document, extras=False, naming=lambda key: key.removesuffix("-Output").replace("-Input", "Input"))


class PythonType:
    """An output type given as a Python type. With `is_input`, it is the type of a saved script's input."""

    def __init__(self, annotation: object, *, is_input: bool = False) -> None:
        try:
            self._codec = Codec(annotation)
            if is_input:
                (schema,), document = _json_schemas([(self._codec, "serialization")], InputSchemas())
            else:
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
        plain = _plain(value, by_alias=True)
    except (ValueError, Undeclarable) as error:
        raise ProjectError(f"The value cannot be given to a script: {error}.") from None
    if problem := flaw(plain, "value"):
        raise ProjectError(f"The value cannot be given to a script: {problem}.")
    return plain


def _plain(value: object, *, by_alias: bool = False) -> Json:
    """For a value with no annotation. pydantic's own way has URL-safe base64, and turns a model's NaN into null.

    With `by_alias`, a dataclass has the keys that its declared type has.
    """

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
            if by_alias and _has_aliases(type(item)):
                return _codec_of(type(item)).dump(item)
            return {field.name: convert(getattr(item, field.name)) for field in dataclasses.fields(item)}
        return to_jsonable_python(item)

    try:
        return cast(Json, convert(value))
    except RecursionError:
        raise ValueError("it holds itself, or is nested too deeply") from None


def _key(key: object) -> str:
    return str(next(iter(to_jsonable_python({key: None}))))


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
