"""JSON Schema as readable TypeScript. A type accepts all that its schema does; the call checks the rest."""

import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias
from urllib.parse import unquote

from axon.tools.declarations import block, documented
from axon.tools.names import member, quote, type_name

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
class _Type:
    members: tuple[str, ...]
    """The members of a union. With none, it is `never`."""
    width: int = 1
    """At most how many members the compiler will see, once names and intersections are spelled out."""
    intersection: bool = False

    def __str__(self) -> str:
        return " | ".join(self.members) or "never"

    @property
    def operand(self) -> str:
        return f"({self})" if len(self.members) > 1 or self.intersection else str(self)


_UNKNOWN, _NEVER = _Type(("unknown",)), _Type(())


class Converter:
    """Converts the schemas of one document, and gathers the named types that they refer to.

    With `extras`, an object takes properties that its schema neither lists nor forbids, as JSON Schema has it;
    without, its type shows only those listed. `naming` names a type after its key, which is empty for the root.
    """

    def __init__(
        self,
        document: object,
        *,
        extras: bool = True,
        naming: Callable[[str], str] = lambda key: key or "Root",
        taken: Iterable[str] = (),
    ) -> None:
        self._root: Schema = document if isinstance(document, dict) else {}
        self._naming = naming
        self._extras = extras
        self._before_2019 = "draft-0" in str(self._root.get("$schema"))
        self._named: dict[int, _Type] = {}
        self._taken = set(taken)
        self._pending: list[tuple[str, Schema, Schema]] = []
        self._widths: dict[int, float] = {}
        self._declarations: dict[str, str] = {}

    def convert(self, schema: object) -> str:
        """The type of `schema`, which is the document or a part of it."""
        converted = self._type(schema, self._root, 0)
        while self._pending:
            name, target, resource = self._pending.pop()
            self._declarations[name] = documented(describe(target), f"type {name} = {self._type(target, resource, 0)};")
        return str(converted)

    @property
    def declarations(self) -> Mapping[str, str]:
        return self._declarations

    def _type(self, schema: object, resource: Schema, depth: int, kinds: Sequence[str] = _KINDS) -> _Type:
        """`kinds` are those that an enclosing schema of the same value has left open."""
        if not isinstance(schema, dict) or depth > MAX_DEPTH:
            return _NEVER if schema is False else _UNKNOWN
        if "$ref" in schema and self._before_2019:
            return self._reference(schema["$ref"], resource)
        resource = schema if _is_resource(schema) else resource
        kinds = _kinds(schema, kinds)

        if (values := [schema["const"]] if "const" in schema else schema.get("enum")) and isinstance(values, list):
            parts = [_union(_literal(value, depth) for value in values)]
        else:
            parts = [self._reference(schema.get("$ref"), resource)]
            parts += (self._type(part, resource, depth + 1, kinds) for part in _list(schema, "allOf"))
            for keyword in ("anyOf", "oneOf"):
                if choices := _list(schema, keyword):
                    parts.append(_union(self._type(choice, resource, depth + 1, kinds) for choice in choices))
            if _SHAPING & schema.keys() or ("type" in schema and set(parts) == {_UNKNOWN}):
                parts.insert(0, _union(self._kind(kind, schema, resource, depth + 1) for kind in kinds))
        whole = _intersection(parts)
        return _union([whole, _Type(("null",))]) if schema.get("nullable") is True else whole

    def _kind(self, kind: str, schema: Schema, resource: Schema, depth: int) -> _Type:
        if kind == "object":
            return _Type((self._object(schema, resource, depth),))
        if kind == "array":
            return _Type((self._array(schema, resource, depth),))
        return _Type((kind,), 2 if kind == "boolean" else 1)

    def _object(self, schema: Schema, resource: Schema, depth: int) -> str:
        required = dict.fromkeys((key for key in _list(schema, "required") if isinstance(key, str)), True)
        properties = _dict(schema, "properties")
        members = []
        for key, part in {**properties, **{key: True for key in required if key not in properties}}.items():
            optional = key not in required
            value = _UNKNOWN if optional and key in _INHERITED else self._type(part, resource, depth)
            members.append(documented(describe(part), f"{member(key)}{'?' * optional}: {value}"))

        others = [*_dict(schema, "patternProperties").values()]
        others.append(schema.get("additionalProperties", self._extras or not members))
        if not members:
            members.append(f"[key: string]: {_union(self._type(other, resource, depth) for other in others)}")
        elif any(other is not False for other in others):
            # An index signature must cover the listed properties too, so it can say no more than this.
            members.append("[key: string]: unknown")
        return object_type(members)

    def _array(self, schema: Schema, resource: Schema, depth: int) -> str:
        head, tail = _list(schema, "prefixItems"), schema.get("items")
        if isinstance(tail, list):
            head, tail = tail, schema.get("additionalItems")
        elif self._before_2019:
            head = []
        rest = self._type(tail, resource, depth)
        if not head:
            return f"{rest.operand}[]"
        least, most = _count(schema, "minItems", 0), _count(schema, "maxItems", math.inf)
        types = [self._type(item, resource, depth) for item in head]
        items = [str(item) if index < least else f"{item.operand}?" for index, item in enumerate(types)]
        if rest != _NEVER and most > len(head):
            items.append(f"...{rest.operand}[]")
        return f"[{', '.join(items)}]"

    def _reference(self, reference: object, resource: Schema) -> _Type:
        target, resource = _resolve(reference, resource)
        if not isinstance(target, dict):
            return _NEVER if target is False else _UNKNOWN
        if id(target) not in self._named:
            width = self._width(target, resource, 0)
            if width == math.inf:
                return _UNKNOWN
            wanted = self._naming(unquote(str(reference).partition("#")[2]).rpartition("/")[2])
            self._taken.add(name := type_name(wanted, self._taken))
            self._named[id(target)] = _Type((name,), int(width))
            self._pending.append((name, target, resource))
        return self._named[id(target)]

    def _width(self, schema: object, resource: Schema, depth: int) -> float:
        """A bound on `_Type.width`. Infinite for a schema that is its own member, which no type alias can be."""
        if not isinstance(schema, dict):
            return 1
        if id(schema) not in self._widths:
            self._widths[id(schema)] = math.inf
            if depth > MAX_DEPTH:
                return math.inf
            outer, resource = resource, schema if _is_resource(schema) else resource
            target = _resolve(schema.get("$ref"), outer if self._before_2019 else resource)
            own = len(_kinds(schema, _KINDS)) + 1 if (_SHAPING | {"type"}) & schema.keys() else 1
            parts = [max(own, len(_list(schema, "enum"))), self._width(*target, depth + 1)]
            parts += (self._width(part, resource, depth + 1) for part in _list(schema, "allOf"))
            for keyword in ("anyOf", "oneOf"):
                parts.append(sum(self._width(part, resource, depth + 1) for part in _list(schema, keyword)) or 1)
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
    parts = [part for part in dict.fromkeys(types) if part != _NEVER]
    if _UNKNOWN in parts:
        return _UNKNOWN
    members = tuple(dict.fromkeys(text for part in parts for text in part.members))
    return (
        _Type(members, sum(part.width for part in parts), any(part.intersection for part in parts)) if parts else _NEVER
    )


def _intersection(types: Iterable[_Type]) -> _Type:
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
    return _Type((" & ".join(part.operand for part in parts),), width, intersection=True)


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
    return _Type((text,))


def _kinds(schema: Schema, otherwise: Sequence[str]) -> Sequence[str]:
    stated = _list(schema, "type") or [schema.get("type")]
    kinds = ["number" if kind == "integer" else kind for kind in stated]
    return kinds if all(kind in _KINDS for kind in kinds) else otherwise


def _resolve(reference: object, resource: Schema) -> tuple[object, Schema]:
    """What a pointer into `resource` names, and the resource that holds it. Nothing is ever fetched."""
    if not isinstance(reference, str):
        return None, resource
    address, _, pointer = reference.partition("#")
    if (address and address != resource.get("$id")) or pointer[:1] not in ("", "/"):
        return None, resource
    target: object = resource
    for step in unquote(pointer).split("/")[1:]:
        if isinstance(target, list):
            target = {str(index): item for index, item in enumerate(target)}
        if not isinstance(target, dict):
            return None, resource
        resource = target if _is_resource(target) else resource
        target = target.get(step.replace("~1", "/").replace("~0", "~"))
    return target, resource


def _is_resource(schema: Schema) -> bool:
    return isinstance(address := schema.get("$id"), str) and not address.startswith("#")


def _list(schema: Schema, keyword: str) -> list[Any]:
    return value if isinstance(value := schema.get(keyword), list) else []


def _dict(schema: Schema, keyword: str) -> Schema:
    return value if isinstance(value := schema.get(keyword), dict) else {}


def _count(schema: Schema, keyword: str, otherwise: float) -> float:
    return value if isinstance(value := schema.get(keyword), int | float) else otherwise
