"""Makes the JSON Schemas that are declared for Python types, in each direction."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias, cast

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from axon.tools.python.codec import Codec, Undeclarable, raising_undeclarable
from axon.tools.python.nodes import Node, computed_names
from axon.tools.python.result_form import FieldNames, names_of
from axon.tools.schema import Schema, SchemaConverter

Direction: TypeAlias = Literal["validation", "serialization"]
"""Into Python, or out of it. They differ: a field with a default may be left out, but always arrives."""

Use: TypeAlias = tuple[Codec, Direction]
"""A type, and the direction in which its values travel."""


class SchemaGenerator(GenerateJsonSchema):
    """A generator of JSON Schemas that describe what a `Codec` reads and writes, where pydantic's own differ."""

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
        """Lets a class that checks its extra keys take the computed fields that it has written itself."""
        if self.mode == "validation" and (self._config.extra == "forbid" or "extras_schema" in body):
            for key in computed_names(body):
                declared["properties"].setdefault(key, {"description": "Computed. A value given here is ignored."})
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
