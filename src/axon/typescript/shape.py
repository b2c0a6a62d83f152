"""The compiler's view of a type, as data that JSON values can be checked against.

A shape is a list of parts. The first is the root, and parts refer to each other by index, so they can recurse.
"""

import json
from collections import deque
from dataclasses import asdict, dataclass, field
from typing import Literal, TypeAlias

from axon.typescript.compiler import Flag, Members, Program, Type
from axon.values import MAX_VALUE_DEPTH

MAX_STRUCTURES = 5_000
"""The most distinct object and array types in one shape."""


@dataclass(frozen=True)
class Plain:
    kind: Literal["unknown", "null", "string", "number", "boolean", "bigint"]
    """`bigint` occurs only as a hole in a template."""


@dataclass(frozen=True)
class Constant:
    value: str | float | bool
    kind: str = field(default="literal", kw_only=True)


@dataclass(frozen=True)
class Template:
    texts: list[str]
    holes: list[int]
    kind: str = field(default="template", kw_only=True)


@dataclass(frozen=True)
class Cased:
    name: str
    of: int
    kind: str = field(default="cased", kw_only=True)


@dataclass(frozen=True)
class Union:
    members: list[int]
    kind: str = field(default="union", kw_only=True)


@dataclass(frozen=True)
class Array:
    """`[...head, ...rest[], ...tail]`, where the head's first `required` items must be there."""

    head: list[int]
    required: int
    rest: int | None
    tail: list[int]
    kind: str = field(default="array", kw_only=True)


@dataclass(frozen=True)
class Property:
    name: str
    type: int
    optional: bool


@dataclass(frozen=True)
class Index:
    key: int
    type: int
    optional: bool


@dataclass(frozen=True)
class Object:
    properties: list[Property]
    indexes: list[Index]
    kind: str = field(default="object", kw_only=True)


Part: TypeAlias = Plain | Constant | Template | Cased | Union | Array | Object
Shape: TypeAlias = list[Part]


class NotJson(Exception):
    """JSON cannot carry the type. The message says where, and what to use instead."""


def dump(shape: Shape) -> str:
    return json.dumps([asdict(part) for part in shape], separators=(",", ":"))


def load(text: str) -> Shape:
    kinds = {"literal": Constant, "template": Template, "cased": Cased, "union": Union, "array": Array}
    return [
        Object([Property(**one) for one in part["properties"]], [Index(**one) for one in part["indexes"]])
        if part["kind"] == "object"
        else kinds.get(part["kind"], Plain)(**part)
        for part in json.loads(text)
    ]


async def shape_of(program: Program, type: Type, name: str) -> Shape:
    """Raises `NotJson`. Its message calls the type `name`."""
    return await Walk(program).shape(type, name)


_PLAIN = {
    Flag.UNKNOWN: Plain("unknown"),
    Flag.NULL: Plain("null"),
    Flag.STRING: Plain("string"),
    Flag.NUMBER: Plain("number"),
    Flag.BOOLEAN: Plain("boolean"),
}
_INSTEAD = {
    "any": "Use `unknown` for any JSON value.",
    "Date": "Use a string, such as an ISO 8601 date.",
    "Map": "Use Record<string, T>.",
    "Set": "Use an array.",
    "bigint": "Use a number or a string.",
    "undefined": "Use null.",
    "void": "Use null.",
}


@dataclass(frozen=True)
class Place:
    path: str
    depth: int = 0

    def inside(self, step: str) -> "Place":
        return Place(self.path + step, self.depth + 1)


class Walk:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._parts: Shape = []
        self._index_of: dict[int, int] = {}
        self._pending: deque[tuple[int, Type, Place]] = deque()
        self._structures = 0

    async def shape(self, root: Type, name: str) -> Shape:
        place = Place(name)
        if await self._may_be_undefined(root):
            raise NotJson(f"JSON cannot carry undefined, at {name}. Use null.")
        self._refer(root, place)
        await self._finish(name)
        if self._parts[0] == Union([]):
            raise NotJson(f"{name} is `never`: no value has that type.")
        return self._parts

    async def _finish(self, name: str) -> None:
        while self._pending:
            index, type, place = self._pending.popleft()
            if place.depth > MAX_VALUE_DEPTH or self._structures > MAX_STRUCTURES:
                raise NotJson(
                    f"{name} is too large or never ends: the limits are {MAX_VALUE_DEPTH} levels "
                    f"and {MAX_STRUCTURES:,} different object and array types."
                )
            self._parts[index] = await self._part(type, place)

    def _refer(self, type: Type, place: Place) -> int:
        if type.id not in self._index_of:
            self._index_of[type.id] = self._add(Union([]))
            self._pending.append((self._index_of[type.id], type, place))
        return self._index_of[type.id]

    def _add(self, part: Part) -> int:
        self._parts.append(part)
        return len(self._parts) - 1

    async def _part(self, type: Type, place: Place) -> Part:
        flags = type.flags
        for flag, plain in _PLAIN.items():
            if flags & flag:
                return plain
        if flags & (Flag.NEVER | Flag.UNDEFINED):
            return Union([])
        if flags & Flag.LITERAL and type.value is not None:
            if flags & Flag.NUMBER_LITERAL and isinstance(type.value, str):
                raise NotJson(f"JSON cannot carry an infinity, at {place.path}. Use a finite number.")
            return Constant(type.value)
        if flags & Flag.UNION:
            members = [member for member in await self._program.parts(type) if not member.flags & Flag.UNDEFINED]
            return Union([self._refer(member, place) for member in members])
        if flags & Flag.TEMPLATE:
            return Template(list(type.texts), [self._hole(hole, place) for hole in await self._program.parts(type)])
        if flags & Flag.STRING_MAPPING:
            name, argument = await self._program.mapping(type)
            return Cased(name, self._hole(argument, place))
        if flags & Flag.NON_PRIMITIVE:
            unknown = self._add(Plain("unknown"))
            anything = Object([], [Index(self._add(Plain("string")), unknown, True)])
            return Union([self._add(anything), self._add(Array([], 0, unknown, []))])
        if flags & Flag.INTERSECTION:
            return await self._intersection(type, place)
        if flags & Flag.OBJECT:
            return await self._structure(type, place)
        raise await self._refusal(type, place)

    def _hole(self, type: Type, place: Place) -> int:
        if type.flags & (Flag.BIGINT | Flag.ANY):
            return self._add(Plain("bigint" if type.flags & Flag.BIGINT else "string"))
        return self._refer(type, place)

    async def _intersection(self, type: Type, place: Place) -> Part:
        if (await self._program.reduced(type)).flags & Flag.NEVER:
            return Union([])
        parts = await self._program.parts(type)
        match [part for part in parts if not part.flags & (Flag.OBJECT | Flag.NON_PRIMITIVE)]:
            case []:
                return await self._structure(type, place)
            case [branded]:  # The brand in `string & { brand: "id" }` exists only for the compiler.
                return await self._part(branded, place)
            case _:
                raise await self._refusal(type, place)

    async def _structure(self, type: Type, place: Place) -> Part:
        self._structures += 1
        if type.is_tuple:
            return await self._tuple(type, place)
        members = await self._program.members(type)
        if members.is_array:
            return await self._array(type, members, place)
        if members.is_callable or members.has_methods:
            raise await self._refusal(type, place)
        if not members.properties and not members.indexes:  # `{}` is every value but null.
            scalars = [self._add(_PLAIN[flag]) for flag in (Flag.STRING, Flag.NUMBER, Flag.BOOLEAN)]
            array = Array([], 0, self._add(Plain("unknown")), [])
            return Union([self._add(Object([], [])), self._add(array), *scalars])
        properties = [
            Property(name, self._refer(one, place.inside(f".{name}")), optional or await self._may_be_undefined(one))
            for name, one, optional in members.properties
        ]
        # A key takes the first signature that fits it, so the widest goes last.
        indexes = [
            Index(self._refer(key, place), self._refer(one, place.inside("[key]")), await self._may_be_undefined(one))
            for key, one in sorted(members.indexes, key=lambda index: bool(index[0].flags & Flag.STRING))
        ]
        return Object(properties, indexes)

    async def _array(self, type: Type, members: Members, place: Place) -> Part:
        if type.flags & Flag.INTERSECTION:
            # The number index of `[1, 2] & Brand` has forgotten the length.
            arrays = [part for part in await self._program.parts(type) if (await self._program.members(part)).is_array]
            if any(part.is_tuple for part in arrays):
                if len(arrays) > 1:
                    raise NotJson(f"{place.path} intersects a tuple with another array. Write it as one tuple.")
                return await self._tuple(arrays[0], place)
        item = next(item for key, item in members.indexes if key.flags & Flag.NUMBER)
        return Array([], 0, self._refer(item, place.inside("[]")), [])

    async def _tuple(self, type: Type, place: Place) -> Part:
        head: list[int] = []
        tail: list[int] = []
        required, rest = 0, None
        for position, (item, optional, repeats) in enumerate(await self._program.elements(type)):
            index = self._refer(item, place.inside(f"[{position}]"))
            if repeats:
                rest = index
            elif rest is None:
                head.append(index)
                required += not optional
            else:
                tail.append(index)
        return Array(head, required, rest, tail)

    async def _may_be_undefined(self, type: Type) -> bool:
        is_mixed = type.flags & Flag.UNION and not type.flags & Flag.BOOLEAN
        return any(one.flags & Flag.UNDEFINED for one in (await self._program.parts(type) if is_mixed else [type]))

    async def _refusal(self, type: Type, place: Place) -> NotJson:
        name = await self._program.spell(type)
        if type.flags & Flag.TYPE_PARAMETER:
            return NotJson(f"{name} is a type parameter, which is not known when the script runs. Write the type out.")
        advice = _INSTEAD.get(name.partition("<")[0], "Use strings, numbers, booleans, null, arrays and plain objects.")
        return NotJson(f"JSON cannot carry {name}, at {place.path}. {advice}")
