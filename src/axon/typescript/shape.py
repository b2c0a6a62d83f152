"""The compiler's view of a type, as data that JSON values can be checked against.

A shape is a list of parts. The first is the root, and parts refer to each other by index, so they can recurse.
The capsule reads shapes as JSON, in `capsule/conform.js`.
"""

import json
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, TypeAlias


@dataclass(frozen=True)
class Plain:
    """A primitive type, or `unknown` for any JSON value."""

    kind: Literal["unknown", "null", "string", "number", "boolean", "bigint"]
    """`bigint` occurs only as a hole in a template."""


@dataclass(frozen=True)
class LiteralType:
    """A type with one value, such as `"open"` or `3`."""

    value: str | float | bool
    kind: str = field(default="literal", kw_only=True)


@dataclass(frozen=True)
class Template:
    """A template literal type: fixed `texts`, with one of the `holes` between each two."""

    texts: list[str]
    holes: list[int]
    kind: str = field(default="template", kw_only=True)


@dataclass(frozen=True)
class Cased:
    """A string type in a certain case, such as `Uppercase<string>`, where `name` is `Uppercase`."""

    name: str
    of: int
    kind: str = field(default="cased", kw_only=True)


@dataclass(frozen=True)
class Union:
    """A union type. With no members it is `never`."""

    members: list[int]
    kind: str = field(default="union", kw_only=True)


@dataclass(frozen=True)
class Array:
    """An array or a tuple: `[...head, ...rest[], ...tail]`. The head's first `required` items must be there."""

    head: list[int]
    required: int
    rest: int | None
    tail: list[int]
    kind: str = field(default="array", kw_only=True)


@dataclass(frozen=True)
class Property:
    """A named property of an `Object`."""

    name: str
    type: int
    optional: bool


@dataclass(frozen=True)
class Index:
    """An index signature of an `Object`. It is `optional` if its values may be undefined."""

    key: int
    type: int
    optional: bool


@dataclass(frozen=True)
class Object:
    """An object type."""

    properties: list[Property]
    indexes: list[Index]
    kind: str = field(default="object", kw_only=True)


Part: TypeAlias = Plain | LiteralType | Template | Cased | Union | Array | Object
Shape: TypeAlias = list[Part]


def dump(shape: Shape) -> str:
    """Returns the shape as JSON."""
    return json.dumps([asdict(part) for part in shape], separators=(",", ":"))


def load(text: str) -> Shape:
    """Reads what `dump` wrote."""
    return [_load_part(part) for part in json.loads(text)]


_CLASS_OF_KIND: dict[str, type[Part]] = {
    "literal": LiteralType,
    "template": Template,
    "cased": Cased,
    "union": Union,
    "array": Array,
}


def _load_part(part: dict[str, Any]) -> Part:
    if part["kind"] == "object":
        properties = [Property(**one) for one in part["properties"]]
        indexes = [Index(**one) for one in part["indexes"]]
        return Object(properties, indexes)
    return _CLASS_OF_KIND.get(part["kind"], Plain)(**part)
