"""Converts JSON Schema 2020-12 to readable TypeScript.

A type accepts all that its schema does, and sometimes more. The call checks the rest against the schema itself.
"""

import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, TypeAlias
from urllib.parse import unquote

from axon.tools.constraints import describe_schema
from axon.tools.declarations import block, doc_comment, documented
from axon.tools.keywords import keyword_list, keyword_value
from axon.tools.names import member_name, referenced_names, string_literal, type_name

Schema: TypeAlias = Mapping[str, Any]

MAX_DEPTH = 40
"""What is nested deeper is `unknown`."""

# An intersection of unions multiplies out, and the compiler gives up on one of 100,000 members.
_MAX_PRODUCT = 2000
_MAX_LINE_LENGTH = 100
_MAX_ENUM_EXAMPLES = 5
_KINDS = ("object", "array", "string", "number", "boolean", "null")
_STRUCTURE_KEYWORDS = {"properties", "required", "additionalProperties", "patternProperties", "items", "prefixItems"}
# The compiler sees these on every object, so it would refuse one that leaves such a property out.
_INHERITED = (
    "constructor",
    "toString",
    "toLocaleString",
    "valueOf",
    "hasOwnProperty",
    "isPrototypeOf",
    "propertyIsEnumerable",
)


@dataclass(frozen=True)
class _Member:
    """One member of a union type."""

    text: str
    kind: str = ""
    """One of `_KINDS`, if it is known to be of just one."""
    width: int = 1
    """At most how many members the compiler will see, once names and intersections are spelled out."""
    is_intersection: bool = False


@dataclass(frozen=True)
class _Type:
    """A TypeScript type, held as a union. `str` gives its text."""

    members: tuple[_Member, ...]
    """The members of a union. With none, it is `never`."""

    def __str__(self) -> str:
        return " | ".join(member.text for member in self.members) or "never"

    @property
    def operand(self) -> str:
        """The text, in parentheses if it needs them before `[]` or beside `&`."""
        if len(self.members) > 1 or any(member.is_intersection for member in self.members):
            return f"({self})"
        return str(self)

    @property
    def width(self) -> int:
        return sum(member.width for member in self.members)


def _single(text: str, kind: str = "", width: int = 1) -> _Type:
    return _Type((_Member(text, kind, width),))


_UNKNOWN = _single("unknown")
_NEVER = _Type(())
_ANY_OF_KIND = {
    "object": _single("{ [key: string]: unknown }", "object"),
    "array": _single("unknown[]", "array"),
    "string": _single("string", "string"),
    "number": _single("number", "number"),
    "boolean": _single("boolean", "boolean", width=2),
    "null": _single("null", "null"),
}


class SchemaConverter:
    """Converts the schemas of one document, and gathers the named types that they refer to.

    With `extras`, an object takes properties that its schema neither lists nor forbids, as JSON Schema has it;
    without, its type shows only those listed. `naming` names a type after its key, which is empty for the root.
    An enum with more than `longest_enum` values is given as their kinds, with a few examples.
    """

    def __init__(
        self,
        document: object,
        *,
        extras: bool = True,
        naming: Callable[[str], str] = lambda key: key or "Root",
        taken: Iterable[str] = (),
        longest_enum: float = math.inf,
    ) -> None:
        self._root: Schema = document if isinstance(document, dict) else {}
        self._naming = naming
        self._extras = extras
        self._longest_enum = longest_enum
        self._named: dict[int, _Type] = {}
        self._taken = set(taken)
        self._pending: list[tuple[str, Schema]] = []
        self._widths: dict[int, float] = {}
        self._declarations: dict[str, str] = {}

    def convert(self, schema: object) -> str:
        """Returns the TypeScript type of `schema`, which is the document or a part of it."""
        converted = self._type(schema, 0)
        while self._pending:
            name, target = self._pending.pop()
            self._declarations[name] = documented(describe_schema(target), f"type {name} = {self._type(target, 0)};")
        return str(self._named.get(id(schema), converted))

    @property
    def declarations(self) -> Mapping[str, str]:
        """The declaration of each named type that the schemas converted so far refer to, by name."""
        return self._declarations

    def _type(self, schema: object, depth: int, kinds: Sequence[str] = _KINDS) -> _Type:
        """Converts one schema. `kinds` are those that an enclosing schema of the same value has left open."""
        if schema is False:
            return _NEVER
        if not isinstance(schema, dict) or depth > MAX_DEPTH:
            return _UNKNOWN
        kinds = _stated_kinds(schema, kinds)

        values = [schema["const"]] if "const" in schema else schema.get("enum")
        if isinstance(values, list):
            if len(values) > self._longest_enum:
                return _abridged_enum(values)
            return _union(_literal(value, depth) for value in values)

        parts = [self._reference(schema.get("$ref"))]
        parts += (self._type(part, depth + 1, kinds) for part in keyword_list(schema, "allOf"))
        for keyword in ("anyOf", "oneOf"):
            if choices := keyword_list(schema, keyword):
                parts.append(_union(self._type(choice, depth + 1, kinds) for choice in choices))
        if _STRUCTURE_KEYWORDS & schema.keys() or ("type" in schema and set(parts) == {_UNKNOWN}):
            parts.insert(0, _union(self._type_of_kind(kind, schema, depth + 1) for kind in kinds))
        return _intersection(parts)

    def _type_of_kind(self, kind: str, schema: Schema, depth: int) -> _Type:
        if kind == "object":
            return _single(self._object(schema, depth), kind)
        if kind == "array":
            return _single(self._array(schema, depth), kind)
        return _ANY_OF_KIND[kind]

    def _object(self, schema: Schema, depth: int) -> str:
        required = dict.fromkeys(key for key in keyword_list(schema, "required") if isinstance(key, str))
        properties = dict(_dict(schema, "properties"))
        for key in required:
            properties.setdefault(key, True)
        members = []
        for key, part in properties.items():
            if key in required:
                member = f"{member_name(key)}: {self._type(part, depth)}"
            elif key in _INHERITED:
                member = f"{member_name(key)}?: {_UNKNOWN}"
            else:
                member = f"{member_name(key)}?: {self._type(part, depth)}"
            members.append(documented(describe_schema(part), member))

        others = [*_dict(schema, "patternProperties").values()]
        others.append(schema.get("additionalProperties", self._extras or not members))
        if not members:
            members.append(f"[key: string]: {_union(self._type(other, depth) for other in others)}")
        elif any(other is not False for other in others):
            # An index signature must cover the listed properties too, so it can say no more than this.
            members.append("[key: string]: unknown")
        return object_type(members)

    def _array(self, schema: Schema, depth: int) -> str:
        prefix = keyword_list(schema, "prefixItems")
        rest = self._type(schema.get("items"), depth)
        if not prefix:
            return f"{rest.operand}[]"
        min_items = _count(schema, "minItems", 0)
        max_items = _count(schema, "maxItems", math.inf)
        types = [self._type(item, depth) for item in prefix]
        items = []
        for index, item in enumerate(types):
            if index < min_items:
                items.append(str(item))
            else:
                items.append(f"{self._without_cycle(item).operand}?")
        if rest != _NEVER and max_items > len(prefix):
            items.append(f"...{self._without_cycle(rest).operand}[]")
        return f"[{', '.join(items)}]"

    def _without_cycle(self, element: _Type) -> _Type:
        """Returns the type for a tuple's optional element: `unknown` if it has an array that names another type.

        The compiler reads an array in such an element at once, and calls `type A = [A[]?]` circular.
        """
        for member in element.members:
            has_array = member.kind != "object" and "[" in member.text
            if has_array and not self._taken.isdisjoint(referenced_names(member.text)):
                return _UNKNOWN
        return element

    def _reference(self, reference: object) -> _Type:
        target = self._target(reference)
        if target is False:
            return _NEVER
        if not isinstance(target, dict):
            return _UNKNOWN
        if id(target) not in self._named:
            width = self._width(target, 0)
            if width == math.inf:
                return _UNKNOWN
            pointer = unquote(str(reference).partition("#")[2])
            key = pointer.rpartition("/")[2]
            name = type_name(self._naming(key), self._taken)
            self._taken.add(name)
            self._named[id(target)] = _single(name, width=int(width))
            self._pending.append((name, target))
        return self._named[id(target)]

    def _target(self, reference: object) -> object:
        if isinstance(reference, str) and reference[:2] in ("#", "#/"):
            return resolve_pointer(self._root, reference.removeprefix("#"))
        return None

    def _width(self, schema: object, depth: int) -> float:
        """Returns a bound on `_Type.width`: infinite for a schema that is its own member, as no type alias can be."""
        if not isinstance(schema, dict):
            return 1
        if id(schema) not in self._widths:
            self._widths[id(schema)] = math.inf
            if depth > MAX_DEPTH:
                return math.inf
            own = 1
            if "type" in schema or _STRUCTURE_KEYWORDS & schema.keys():
                own = len(_stated_kinds(schema, _KINDS)) + 1  # A boolean is two members.
            parts: list[float] = [max(own, len(keyword_list(schema, "enum")))]
            parts.append(self._width(self._target(schema.get("$ref")), depth + 1))
            parts += (self._width(part, depth + 1) for part in keyword_list(schema, "allOf"))
            for keyword in ("anyOf", "oneOf"):
                parts.append(sum(self._width(part, depth + 1) for part in keyword_list(schema, keyword)) or 1)
            self._widths[id(schema)] = max(*parts, min(math.prod(parts), _MAX_PRODUCT))
        return self._widths[id(schema)]


def object_type(members: Sequence[str]) -> str:
    """Returns the object type with these members, on one line if it fits."""
    line = f"{{ {'; '.join(members)} }}"
    if len(line) <= _MAX_LINE_LENGTH and "\n" not in line:
        return line
    return block(f"{member};" for member in members)


def _union(types: Iterable[_Type]) -> _Type:
    parts = list(types)
    if _UNKNOWN in parts:
        return _UNKNOWN
    members = chain.from_iterable(part.members for part in parts)
    return _Type(tuple(dict.fromkeys(members)))


def _intersection(types: Sequence[_Type]) -> _Type:
    """Intersects types kind by kind where it can: to the compiler, a string that is also an object is possible."""
    of_known_kinds = [part for part in types if all(member.kind for member in part.members)]
    if len(of_known_kinds) < 2:
        return _plain_intersection(types)
    others = [part for part in types if part not in of_known_kinds]
    return _plain_intersection([*others, _union(_intersection_of_kind(kind, of_known_kinds) for kind in _KINDS)])


def _intersection_of_kind(kind: str, types: Iterable[_Type]) -> _Type:
    parts = (_Type(tuple(member for member in part.members if member.kind == kind)) for part in types)
    narrower = [part for part in parts if part != _ANY_OF_KIND[kind]]
    if not narrower:
        return _ANY_OF_KIND[kind]
    if kind == "array" and _NEVER not in narrower:
        # The compiler misreads literals against an intersection of arrays, so one of them stands for all.
        narrower = narrower[:1]
    return _plain_intersection(narrower, kind)


def _plain_intersection(types: Iterable[_Type], kind: str = "") -> _Type:
    """Joins types with `&`. Those that would make the result too complex are left out, which only widens it."""
    parts: list[_Type] = []
    width = 1
    for part in dict.fromkeys(types):
        if part == _NEVER:
            return _NEVER
        if part != _UNKNOWN and (not parts or width * part.width <= _MAX_PRODUCT):
            parts.append(part)
            width *= part.width
    if not parts:
        return _UNKNOWN
    if len(parts) == 1:
        return parts[0]
    text = " & ".join(part.operand for part in parts)
    return _Type((_Member(text, kind, width, is_intersection=True),))


def _literal(value: object, depth: int) -> _Type:
    if depth > MAX_DEPTH:
        return _UNKNOWN
    match value:
        case str():
            text = string_literal(value)
        case list():
            text = f"[{', '.join(str(_literal(item, depth + 1)) for item in value)}]"
        case dict():
            members = [f"{member_name(key)}: {_literal(item, depth + 1)}" for key, item in value.items()]
            text = object_type(members or ["[key: string]: never"])
        case float() if not math.isfinite(value):
            text = "number"
        case _:
            text = json.dumps(value)
    return _single(text, _kind_of(value))


def _abridged_enum(values: Sequence[object]) -> _Type:
    kinds = _union(_ANY_OF_KIND[_kind_of(value)] for value in values)
    examples = ", ".join(
        json.dumps(value, ensure_ascii=False)[:_MAX_LINE_LENGTH] for value in values[:_MAX_ENUM_EXAMPLES]
    )
    comment = doc_comment(f"one of {len(values):,} values, such as {examples}")
    return _single(f"{comment} {kinds.operand}", width=kinds.width)


def _kind_of(value: object) -> str:
    kinds = {dict: "object", list: "array", str: "string", bool: "boolean", type(None): "null"}
    return kinds.get(type(value), "number")


def _stated_kinds(schema: Schema, otherwise: Sequence[str]) -> Sequence[str]:
    stated = keyword_list(schema, "type") or [schema.get("type")]
    kinds = ["number" if kind == "integer" else kind for kind in stated]
    if all(kind in _KINDS for kind in kinds):
        return list(dict.fromkeys(kinds))
    return otherwise


def resolve_pointer(document: object, pointer: str) -> object:
    """Returns the part of `document` that a JSON Pointer names, or None. The pointer is as written after a `#`."""
    for step in unquote(pointer).split("/")[1:]:
        if isinstance(document, list):
            document = {str(index): item for index, item in enumerate(document)}
        if not isinstance(document, dict):
            return None
        document = document.get(step.replace("~1", "/").replace("~0", "~"))
    return document


def _dict(schema: Schema, keyword: str) -> Schema:
    return dict(keyword_value(schema, keyword, dict, default=()))


def _count(schema: Schema, keyword: str, default: float) -> float:
    count: float = keyword_value(schema, keyword, int | float, default)
    return count
