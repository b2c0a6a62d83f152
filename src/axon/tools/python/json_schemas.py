"""Makes the JSON Schemas that are declared for Python types, in each direction."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias, cast

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema, to_jsonable_python

from axon.tools.constraints import NOTES
from axon.tools.python.codec import Codec, Undeclarable, raising_undeclarable
from axon.tools.python.images import HANDLE_SCHEMA, is_image_node
from axon.tools.python.nodes import Node, computed_names
from axon.tools.python.notes import BOUNDS, bounds_in, member_names, notes_on
from axon.tools.python.result_form import FieldNames, names_of
from axon.tools.schema import Schema, SchemaConverter

Direction: TypeAlias = Literal["validation", "serialization"]
"""Into Python, or out of it. They differ: a field with a default may be left out, but always arrives."""

Use: TypeAlias = tuple[Codec, Direction]
"""A type, and the direction in which its values travel."""


class SchemaGenerator(GenerateJsonSchema):
    """A generator of JSON Schemas that describe what a `Codec` reads and writes, where pydantic's own differ."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default", "skipped-discriminator"}  # noqa: RUF012

    def generate_inner(self, schema: Any) -> JsonSchemaValue:
        if "keys_schema" in schema:
            return self._mapping(schema)
        declared = super().generate_inner(schema)
        # A bound that follows a validator is on no node. pydantic puts it in the JSON Schema, under its own name.
        notes = [*notes_on(schema), *bounds_in(declared)]
        return _with_notes({key: value for key, value in declared.items() if key not in BOUNDS}, notes)

    def enum_schema(self, schema: core_schema.EnumSchema) -> JsonSchemaValue:
        return _with_notes(super().enum_schema(schema), member_names(schema))

    def _mapping(self, schema: Any) -> JsonSchemaValue:
        """Declares a mapping with its keys. pydantic does so only for some, in a way that hides the values' type."""
        declared = super().generate_inner(schema | {"keys_schema": core_schema.any_schema()})
        keys = self._as_keys(self.generate_inner(schema["keys_schema"]))
        # The user's serializer may write other keys than those that the type reads.
        if keys and not (self.mode == "serialization" and _is_users(schema.get("serialization", {}))):
            self.resolve_ref_schema(declared)["propertyNames"] = keys  # A type alias has them in its definition.
        return declared

    def _as_keys(self, declared: JsonSchemaValue) -> JsonSchemaValue:
        """Returns the schema of a type's values as the keys of an object, which are always strings."""
        if "$ref" in declared:
            declared = self.resolve_ref_schema(declared)
        if "anyOf" in declared:
            choices = [self._as_keys(choice) for choice in declared["anyOf"]]
            if all("enum" in choice for choice in choices):
                return {"enum": [key for choice in choices for key in choice["enum"]]}
            return {}
        values = [declared["const"]] if "const" in declared else declared.get("enum")
        if values is not None:
            keys = to_jsonable_python(dict.fromkeys(values))
            return _with_notes({"enum": list(keys)}, declared.get(NOTES, []))
        others = {key: value for key, value in declared.items() if key not in ("type", "title")}
        if declared.get("type") in ("integer", "number", "boolean"):
            return others | {"format": declared["type"]}
        return others

    def bytes_schema(self, schema: core_schema.BytesSchema) -> JsonSchemaValue:
        return {"type": "string", "contentEncoding": "base64"}

    def is_instance_schema(self, schema: core_schema.IsInstanceSchema) -> JsonSchemaValue:
        if is_image_node(schema):
            return self.generate_inner(HANDLE_SCHEMA)
        return super().is_instance_schema(schema)

    def decimal_schema(self, schema: core_schema.DecimalSchema) -> JsonSchemaValue:
        return {"type": "string", "format": "decimal"}

    def field_is_required(self, field: Any, total: bool) -> bool:
        if self.mode == "serialization" and field["type"] != "typed-dict-field":
            return field.get("serialization_exclude_if") is None
        return super().field_is_required(field, total)

    def ser_schema(self, schema: Any) -> JsonSchemaValue | None:
        if "return_schema" not in schema and _is_users(schema):
            return {}  # The user's serializer does not say what it returns.
        return super().ser_schema(schema)

    def json_schema(self, schema: core_schema.JsonSchema) -> JsonSchemaValue:
        declared = super().json_schema(schema)
        if self.mode == "serialization":
            return declared
        return {"anyOf": [declared, declared["contentSchema"]]}

    def model_fields_schema(self, schema: core_schema.ModelFieldsSchema) -> JsonSchemaValue:
        return self._with_computed_fields(super().model_fields_schema(schema), cast(Node, schema))

    def dataclass_args_schema(self, schema: core_schema.DataclassArgsSchema) -> JsonSchemaValue:
        return self._with_computed_fields(super().dataclass_args_schema(schema), cast(Node, schema))

    def _with_computed_fields(self, declared: JsonSchemaValue, body: Node) -> JsonSchemaValue:
        """Lets a script give back the computed fields that a class has written itself."""
        if self.mode == "validation":
            for key in computed_names(body):
                declared["properties"].setdefault(
                    key, {"description": "Computed, so leave it out. A value is ignored."}
                )
        return declared

    def _named_required_fields_schema(self, named_required_fields: Sequence[tuple[str, bool, Any]]) -> JsonSchemaValue:
        """Declares a field that goes into Python under its own key, and under the key that it has in a result."""
        if self.mode == "serialization":
            return super()._named_required_fields_schema(named_required_fields)
        entries: list[tuple[str, bool, Any]] = []
        required_under_either: list[FieldNames] = []
        for name, required, field in named_required_fields:
            if not (names := names_of(field)):
                entries.append((name, required, field))
                continue
            if names.is_ambiguous:
                raise Undeclarable(
                    f"the field `{name}` is written as `{names.result}`, which is also the key of another field; "
                    "give it another alias"
                )
            has_one_key = names.own == names.result
            entries += [(key, required and has_one_key, field | {"validation_alias": key}) for key in names.declared]
            if required and not has_one_key:
                required_under_either.append(names)
        declared = super()._named_required_fields_schema(entries)
        if required_under_either:
            declared["anyOf"] = [
                {"required": list(dict.fromkeys(names.own for names in required_under_either))},
                {"required": [names.result for names in required_under_either]},
            ]
        return declared


def _is_users(serializer: Any) -> bool:
    """Whether a serializer's function is the user's, and not one of pydantic's."""
    module = getattr(serializer.get("function"), "__module__", None) or "pydantic"
    return not module.startswith("pydantic")


def _with_notes(declared: JsonSchemaValue, notes: Sequence[str]) -> JsonSchemaValue:
    if not notes:
        return declared
    return declared | {NOTES: list(dict.fromkeys([*declared.get(NOTES, ()), *notes]))}


class InputSchemaGenerator(SchemaGenerator):
    """The generator for a script's input, which has a result's keys but may leave out a field with a default."""

    def field_is_required(self, field: Any, total: bool) -> bool:
        return GenerateJsonSchema.field_is_required(self, field, total)


def json_schemas(
    uses: Sequence[Use], generator: type[SchemaGenerator] = SchemaGenerator
) -> tuple[list[Schema], Schema]:
    """Returns the schema of each use, and the document that holds what they refer to. Raises `Undeclarable`."""
    with raising_undeclarable():
        schemas, definitions = generator().generate_definitions(
            [(index, direction, codec.schema) for index, (codec, direction) in enumerate(uses)]
        )
    return list(schemas.values()), {"$defs": definitions}


def converter_for(document: Schema) -> SchemaConverter:
    """Returns the converter to TypeScript for a document that `json_schemas` has made."""
    return SchemaConverter(document, extras=False, naming=_type_name)


def _type_name(key: str) -> str:
    """A class whose two directions differ keeps its own name for what a script gets: `Invoice` and `InvoiceInput`."""
    return key.removesuffix("-Output").replace("-Input", "Input")
