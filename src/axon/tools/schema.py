"""JSON Schema 2020-12 as readable TypeScript. A type accepts all that its schema does; the call checks the rest."""

import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias
from urllib.parse import unquote

from axon.tools.declarations import block, doc_comment, documented
from axon.tools.names import member, mentions, quote, type_name

Schema: TypeAlias = Mapping[str, Any]

MAX_DEPTH = 40
"""What is nested deeper is `unknown`."""

# An intersection of unions multiplies out, and the compiler gives up on one of 100,000 members.
_MAX_PRODUCT = 2000
_LINE = 100
_KINDS = ("object", "array", "string", "number", "boolean", "null")
_SHAPING = {"properties", "required", "additionalProperties", "patternProperties", "items", "prefixItems"}
_BOUNDS = ("minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength")
_NOTED = ("format", "contentEncoding", "pattern", *_BOUNDS, "default")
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
    text: str
    kind: str = ""
    """One of `_KINDS`, if it is known to be of just one."""
    width: int = 1
    """At most how many members the compiler will see, once names and intersections are spelled out."""
    intersection: bool = False


@dataclass(frozen=True)
class _Type:
    members: tuple[_Member, ...]
    """The members of a union. With none, it is `never`."""

    def __str__(self) -> str:
        return " | ".join(member.text for member in self.members) or "never"

    @property
    def operand(self) -> str:
        return f"({self})" if len(self.members) > 1 or any(each.intersection for each in self.members) else str(self)

    @property
    def width(self) -> int:
        return sum(member.width for member in self.members)


def _one(text: str, kind: str = "", width: int = 1) -> _Type:
    return _Type((_Member(text, kind, width),))


_UNKNOWN, _NEVER = _one("unknown"), _Type(())
_WHOLE = {
    "object": _one("{ [key: string]: unknown }", "object"),
    "array": _one("unknown[]", "array"),
    **{kind: _one(kind, kind, 2 if kind == "boolean" else 1) for kind in _KINDS[2:]},
}


class Converter:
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
        """The type of `schema`, which is the document or a part of it."""
        converted = self._type(schema, 0)
        while self._pending:
            name, target = self._pending.pop()
            self._declarations[name] = documented(describe(target), f"type {name} = {self._type(target, 0)};")
        return str(self._named.get(id(schema), converted))

    @property
    def declarations(self) -> Mapping[str, str]:
        return self._declarations

    def _type(self, schema: object, depth: int, kinds: Sequence[str] = _KINDS) -> _Type:
        """`kinds` are those that an enclosing schema of the same value has left open."""
        if not isinstance(schema, dict) or depth > MAX_DEPTH:
            return _NEVER if schema is False else _UNKNOWN
        kinds = _kinds(schema, kinds)

        if isinstance(values := [schema["const"]] if "const" in schema else schema.get("enum"), list):
            if len(values) > self._longest_enum:
                return _abridged(values)
            return _union(_literal(value, depth) for value in values)

        parts = [self._reference(schema.get("$ref"))]
        parts += (self._type(part, depth + 1, kinds) for part in _list(schema, "allOf"))
        for keyword in ("anyOf", "oneOf"):
            if choices := _list(schema, keyword):
                parts.append(_union(self._type(choice, depth + 1, kinds) for choice in choices))
        if _SHAPING & schema.keys() or ("type" in schema and set(parts) == {_UNKNOWN}):
            parts.insert(0, _union(self._kind(kind, schema, depth + 1) for kind in kinds))
        return _intersection(parts)

    def _kind(self, kind: str, schema: Schema, depth: int) -> _Type:
        if kind == "object":
            return _one(self._object(schema, depth), kind)
        if kind == "array":
            return _one(self._array(schema, depth), kind)
        return _WHOLE[kind]

    def _object(self, schema: Schema, depth: int) -> str:
        required = dict.fromkeys((key for key in _list(schema, "required") if isinstance(key, str)), True)
        properties = _dict(schema, "properties")
        members = []
        for key, part in {**properties, **{key: True for key in required if key not in properties}}.items():
            optional = key not in required
            value = _UNKNOWN if optional and key in _INHERITED else self._type(part, depth)
            members.append(documented(describe(part), f"{member(key)}{'?' * optional}: {value}"))

        others = [*_dict(schema, "patternProperties").values()]
        others.append(schema.get("additionalProperties", self._extras or not members))
        if not members:
            members.append(f"[key: string]: {_union(self._type(other, depth) for other in others)}")
        elif any(other is not False for other in others):
            # An index signature must cover the listed properties too, so it can say no more than this.
            members.append("[key: string]: unknown")
        return object_type(members)

    def _array(self, schema: Schema, depth: int) -> str:
        head, tail = _list(schema, "prefixItems"), schema.get("items")
        rest = self._type(tail, depth)
        if not head:
            return f"{rest.operand}[]"
        least, most = _count(schema, "minItems", 0), _count(schema, "maxItems", math.inf)
        types = [self._type(item, depth) for item in head]
        items = [str(item) if index < least else f"{self._lazy(item).operand}?" for index, item in enumerate(types)]
        if rest != _NEVER and most > len(head):
            items.append(f"...{self._lazy(rest).operand}[]")
        return f"[{', '.join(items)}]"

    def _lazy(self, element: _Type) -> _Type:
        """The compiler reads an array in a tuple's optional element at once, and calls `type A = [A[]?]` circular."""
        arrays = (each.text for each in element.members if each.kind != "object" and "[" in each.text)
        return element if all(self._taken.isdisjoint(mentions(text)) for text in arrays) else _UNKNOWN

    def _reference(self, reference: object) -> _Type:
        target = self._target(reference)
        if not isinstance(target, dict):
            return _NEVER if target is False else _UNKNOWN
        if id(target) not in self._named:
            width = self._width(target, 0)
            if width == math.inf:
                return _UNKNOWN
            wanted = self._naming(unquote(str(reference).partition("#")[2]).rpartition("/")[2])
            self._taken.add(name := type_name(wanted, self._taken))
            self._named[id(target)] = _one(name, width=int(width))
            self._pending.append((name, target))
        return self._named[id(target)]

    def _target(self, reference: object) -> object:
        is_pointer = isinstance(reference, str) and reference[:2] in ("#", "#/")
        return pointed_at(self._root, str(reference)[1:]) if is_pointer else None

    def _width(self, schema: object, depth: int) -> float:
        """A bound on `_Type.width`. Infinite for a schema that is its own member, which no type alias can be."""
        if not isinstance(schema, dict):
            return 1
        if id(schema) not in self._widths:
            self._widths[id(schema)] = math.inf
            if depth > MAX_DEPTH:
                return math.inf
            own = len(_kinds(schema, _KINDS)) + 1 if (_SHAPING | {"type"}) & schema.keys() else 1
            parts = [max(own, len(_list(schema, "enum"))), self._width(self._target(schema.get("$ref")), depth + 1)]
            parts += (self._width(part, depth + 1) for part in _list(schema, "allOf"))
            for keyword in ("anyOf", "oneOf"):
                parts.append(sum(self._width(part, depth + 1) for part in _list(schema, keyword)) or 1)
            self._widths[id(schema)] = max(*parts, min(math.prod(parts), _MAX_PRODUCT))
        return self._widths[id(schema)]


def describe(schema: object) -> str:
    """What a schema says that its type cannot."""
    if not isinstance(schema, dict):
        return ""
    # An optional value keeps its constraints in the branch that is not null.
    branches = [part for part in _list(schema, "anyOf") if part != {"type": "null"}]
    if len(branches) == 1 and isinstance(branches[0], dict):
        schema = branches[0] | schema
    notes = [
        f"{key}: {note}"
        for key in (*_NOTED, *(() if "prefixItems" in schema else ("minItems", "maxItems")))
        if schema.get(key) is not None and len(note := json.dumps(schema[key], ensure_ascii=False)) <= _LINE
    ]
    description = text.strip() if isinstance(text := schema.get("description"), str) else ""
    return f"{description} ({', '.join(notes)})" if description and notes else description or ", ".join(notes)


def object_type(members: Sequence[str]) -> str:
    line = f"{{ {'; '.join(members)} }}"
    return line if len(line) <= _LINE and "\n" not in line else block(f"{text};" for text in members)


def _union(types: Iterable[_Type]) -> _Type:
    parts = list(types)
    members = dict.fromkeys(member for part in parts for member in part.members)
    return _UNKNOWN if _UNKNOWN in parts else _Type(tuple(members))


def _intersection(types: Sequence[_Type]) -> _Type:
    """Kind by kind where it can be: to the compiler, a string that is also an object is not impossible."""
    sortable = [part for part in types if all(member.kind for member in part.members)]
    if len(sortable) < 2:
        return _joined(types)
    others = [part for part in types if part not in sortable]
    return _joined([*others, _union(_within(kind, sortable) for kind in _KINDS)])


def _within(kind: str, types: Iterable[_Type]) -> _Type:
    parts = (_Type(tuple(member for member in part.members if member.kind == kind)) for part in types)
    narrower = [part for part in parts if part != _WHOLE[kind]] or [_WHOLE[kind]]
    # The compiler misreads literals against an intersection of arrays, so one of them stands for all.
    return _joined(narrower[:1] if kind == "array" and _NEVER not in narrower else narrower, kind)


def _joined(types: Iterable[_Type], kind: str = "") -> _Type:
    """Leaving a part out only widens the type, so those that would make it too complex are left out."""
    parts: list[_Type] = []
    width = 1
    for part in dict.fromkeys(types):
        if part == _NEVER:
            return _NEVER
        if part != _UNKNOWN and (not parts or width * part.width <= _MAX_PRODUCT):
            parts.append(part)
            width *= part.width
    if len(parts) < 2:
        return parts[0] if parts else _UNKNOWN
    return _Type((_Member(" & ".join(part.operand for part in parts), kind, width, intersection=True),))


def _literal(value: object, depth: int) -> _Type:
    if depth > MAX_DEPTH:
        return _UNKNOWN
    match value:
        case str():
            text = quote(value)
        case list():
            text = f"[{', '.join(str(_literal(item, depth + 1)) for item in value)}]"
        case dict():
            members = [f"{member(key)}: {_literal(item, depth + 1)}" for key, item in value.items()]
            text = object_type(members or ["[key: string]: never"])
        case float() if not math.isfinite(value):
            text = "number"
        case _:
            text = json.dumps(value)
    return _one(text, _kind_of(value))


def _abridged(values: Sequence[object]) -> _Type:
    kinds = _union(_WHOLE[_kind_of(value)] for value in values)
    examples = ", ".join(json.dumps(value, ensure_ascii=False)[:_LINE] for value in values[:5])
    comment = doc_comment(f"one of {len(values):,} values, such as {examples}")
    return _one(f"{comment} {kinds.operand}", width=kinds.width)


def _kind_of(value: object) -> str:
    kinds = {dict: "object", list: "array", str: "string", bool: "boolean", type(None): "null"}
    return kinds.get(type(value), "number")


def _kinds(schema: Schema, otherwise: Sequence[str]) -> Sequence[str]:
    stated = _list(schema, "type") or [schema.get("type")]
    kinds = ["number" if kind == "integer" else kind for kind in stated]
    return list(dict.fromkeys(kinds)) if all(kind in _KINDS for kind in kinds) else otherwise


def pointed_at(document: object, pointer: str) -> object:
    """What a JSON Pointer names, as it is written after the `#` of an address, or None."""
    for step in unquote(pointer).split("/")[1:]:
        if isinstance(document, list):
            document = {str(index): item for index, item in enumerate(document)}
        if not isinstance(document, dict):
            return None
        document = document.get(step.replace("~1", "/").replace("~0", "~"))
    return document


def _list(schema: Schema, keyword: str) -> list[Any]:
    return value if isinstance(value := schema.get(keyword), list) else []


def _dict(schema: Schema, keyword: str) -> Schema:
    return value if isinstance(value := schema.get(keyword), dict) else {}


def _count(schema: Schema, keyword: str, otherwise: float) -> float:
    return value if isinstance(value := schema.get(keyword), int | float) else otherwise
