"""A tool's parameters and arguments by name, as approval rules and reviewers see them."""

import math
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, Literal, TypeAlias

from axon.values import Json

ParameterType: TypeAlias = Literal["number", "string", "boolean", "list", "unknown"] | Mapping[str, "ParameterType"]
"""As much of a parameter's type as a rule is checked against. A mapping is a record, with the types of its fields."""

Parsed: TypeAlias = bool | int | float | Decimal | str | list["Parsed"] | dict[str, "Parsed"] | None
"""An argument as its tool has validated it: JSON, in which a decimal is still a number."""

MAX_TYPE_DEPTH = 4
"""Below this many levels of records, a type is `unknown`. Records may refer to themselves."""

_MAX_PLAIN_DIGITS = 100
_TYPES_IN_SCHEMAS: Mapping[str, ParameterType] = {
    "number": "number",
    "integer": "number",
    "string": "string",
    "boolean": "boolean",
    "array": "list",
}


def type_of_schema(schema: Any, document: Mapping[str, Any], *, has_decimals: bool, depth: int = 0) -> ParameterType:
    """The type that a JSON Schema describes, apart from null. `document` holds what the schema refers to.

    `has_decimals` says that the tool parses a string of the format `decimal` into a number.
    """

    def inner(part: Any) -> ParameterType:
        return type_of_schema(part, document, has_decimals=has_decimals, depth=depth + 1)

    if not isinstance(schema, Mapping) or depth > MAX_TYPE_DEPTH:
        return "unknown"
    if isinstance(reference := schema.get("$ref"), str):
        definitions = document.get("$defs", {})
        return inner(definitions.get(reference.removeprefix("#/$defs/")))
    if isinstance(members := schema.get("anyOf"), list):
        return common_type([inner(each) for each in members if each != {"type": "null"}])
    if isinstance(fields := schema.get("properties"), Mapping) and not schema.get("additionalProperties"):
        return {name: inner(field) for name, field in fields.items()}
    if schema.get("format") == "decimal" and has_decimals:
        return "number"
    return _TYPES_IN_SCHEMAS.get(str(schema.get("type")), "unknown")


def common_type(types: list[ParameterType]) -> ParameterType:
    """The type of a union's members if they have the same, and otherwise `unknown`."""
    if types and all(each == types[0] for each in types):
        return types[0]
    return "unknown"


def as_shown(value: Parsed) -> Json:
    """An argument as JSON for a reviewer. A decimal is a string, so that it stays exact."""
    match value:
        case Decimal() if value.is_finite() and abs(value.adjusted()) < _MAX_PLAIN_DIGITS:
            return format(value, "f")
        case Decimal():
            return str(value)
        case float() if not math.isfinite(value):
            return str(value)
        case list():
            return [as_shown(item) for item in value]
        case dict():
            return {name: as_shown(item) for name, item in value.items()}
        case _:
            return value


def as_operand(value: Parsed) -> Json:
    """An argument as a rule reads it. What is not a finite number becomes text, on which a comparison fails."""
    match value:
        case Decimal() | float() if math.isfinite(number := float(value)):
            return number
        case Decimal() | float():
            return str(value)
        case list():
            return [as_operand(item) for item in value]
        case dict():
            return {name: as_operand(item) for name, item in value.items()}
        case _:
            return value


def padded(arguments: list[Json], length: int) -> list[Json]:
    """A copy of the arguments with at least this many. Those that are added count as left out."""
    return [*arguments, *[None] * (length - len(arguments))]
