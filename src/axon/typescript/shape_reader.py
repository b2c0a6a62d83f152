"""Reads the shape of a type off the compiler, and refuses a type that JSON cannot carry."""

from collections import deque
from dataclasses import dataclass

from axon.typescript.program import CompilerProgram, Flag, Members, Type
from axon.typescript.shape import (
    Array,
    Cased,
    Index,
    LiteralType,
    Object,
    Part,
    Plain,
    Property,
    Shape,
    Template,
    Union,
)
from axon.values import MAX_VALUE_DEPTH

MAX_STRUCTURES = 5_000
"""The most distinct object and array types in one shape."""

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


class NotJson(Exception):
    """JSON cannot carry the type. The message says where, and what to use instead."""


async def shape_of(program: CompilerProgram, type: Type, name: str) -> Shape:
    """Returns the shape of `type`. Raises `NotJson`, whose message calls the type `name`."""
    return await ShapeReader(program).shape(type, name)


@dataclass(frozen=True)
class TypePath:
    """The way from the root type to one inside it, such as `Output.items[]`."""

    text: str
    depth: int = 0

    def inside(self, step: str) -> "TypePath":
        """Returns the path that goes one `step` further."""
        return TypePath(self.text + step, self.depth + 1)


class ShapeReader:
    """A breadth-first walk over a type that builds its shape. Each type in it becomes one part."""

    def __init__(self, program: CompilerProgram) -> None:
        self._program = program
        self._parts: Shape = []
        self._index_of: dict[int, int] = {}
        self._pending: deque[tuple[int, Type, TypePath]] = deque()
        self._structures = 0

    async def shape(self, root: Type, name: str) -> Shape:
        """Returns the shape of `root`. Raises `NotJson`, whose message calls the type `name`."""
        if await self._may_be_undefined(root):
            raise NotJson(f"JSON cannot carry undefined, at {name}. Use null.")
        self._refer(root, TypePath(name))
        await self._finish(name)
        if self._parts[0] == Union([]):
            raise NotJson(f"{name} is `never`: no value has that type.")
        return self._parts

    async def _finish(self, name: str) -> None:
        """Reads the types that are pending, and those that they refer to in turn."""
        while self._pending:
            index, type, path = self._pending.popleft()
            if path.depth > MAX_VALUE_DEPTH or self._structures > MAX_STRUCTURES:
                raise NotJson(
                    f"{name} is too large or never ends: the limits are {MAX_VALUE_DEPTH} levels "
                    f"and {MAX_STRUCTURES:,} different object and array types."
                )
            self._parts[index] = await self._part(type, path)

    def _refer(self, type: Type, path: TypePath) -> int:
        """Returns the index of the type's part. A new type gets a placeholder, which `_finish` replaces."""
        if type.id not in self._index_of:
            self._index_of[type.id] = self._add(Union([]))
            self._pending.append((self._index_of[type.id], type, path))
        return self._index_of[type.id]

    def _add(self, part: Part) -> int:
        self._parts.append(part)
        return len(self._parts) - 1

    async def _part(self, type: Type, path: TypePath) -> Part:
        flags = type.flags
        for flag, plain in _PLAIN.items():
            if flags & flag:
                return plain
        if flags & (Flag.NEVER | Flag.UNDEFINED):
            return Union([])
        if flags & Flag.LITERAL and type.value is not None:
            if flags & Flag.NUMBER_LITERAL and isinstance(type.value, str):
                raise NotJson(f"JSON cannot carry an infinity, at {path.text}. Use a finite number.")
            return LiteralType(type.value)
        if flags & Flag.UNION:
            members = [member for member in await self._program.parts(type) if not member.flags & Flag.UNDEFINED]
            return Union([self._refer(member, path) for member in members])
        if flags & Flag.TEMPLATE:
            holes = [self._hole(hole, path) for hole in await self._program.parts(type)]
            return Template(list(type.texts), holes)
        if flags & Flag.STRING_MAPPING:
            name, argument = await self._program.mapping(type)
            return Cased(name, self._hole(argument, path))
        if flags & Flag.NON_PRIMITIVE:
            return self._any_object_or_array()
        if flags & Flag.INTERSECTION:
            return await self._intersection(type, path)
        if flags & Flag.OBJECT:
            return await self._structure(type, path)
        raise await self._refusal(type, path)

    def _any_object_or_array(self) -> Union:
        """The type `object`."""
        unknown = self._add(Plain("unknown"))
        string = self._add(Plain("string"))
        any_object = self._add(Object([], [Index(string, unknown, optional=True)]))
        any_array = self._add(_array_of(unknown))
        return Union([any_object, any_array])

    def _anything_but_null(self) -> Union:
        """The type `{}`."""
        scalars = [self._add(_PLAIN[flag]) for flag in (Flag.STRING, Flag.NUMBER, Flag.BOOLEAN)]
        unknown = self._add(Plain("unknown"))
        empty_object = self._add(Object([], []))
        any_array = self._add(_array_of(unknown))
        return Union([empty_object, any_array, *scalars])

    def _hole(self, type: Type, path: TypePath) -> int:
        """Like `_refer`, for a hole in a template, where `bigint` and `any` stand for text."""
        if type.flags & Flag.BIGINT:
            return self._add(Plain("bigint"))
        if type.flags & Flag.ANY:
            return self._add(Plain("string"))
        return self._refer(type, path)

    async def _intersection(self, type: Type, path: TypePath) -> Part:
        if (await self._program.reduced(type)).flags & Flag.NEVER:
            return Union([])
        parts = await self._program.parts(type)
        match [part for part in parts if not part.flags & (Flag.OBJECT | Flag.NON_PRIMITIVE)]:
            case []:
                return await self._structure(type, path)
            case [branded]:  # The brand in `string & { brand: "id" }` exists only for the compiler.
                return await self._part(branded, path)
            case _:
                raise await self._refusal(type, path)

    async def _structure(self, type: Type, path: TypePath) -> Part:
        self._structures += 1
        if type.is_tuple:
            return await self._tuple(type, path)
        members = await self._program.members(type)
        if members.is_array:
            return await self._array(type, members, path)
        if members.is_callable or members.has_methods:
            raise await self._refusal(type, path)
        if not members.properties and not members.indexes:
            return self._anything_but_null()
        return await self._object(members, path)

    async def _object(self, members: Members, path: TypePath) -> Object:
        properties = []
        for name, type, optional in members.properties:
            part = self._refer(type, path.inside(f".{name}"))
            properties.append(Property(name, part, optional=optional or await self._may_be_undefined(type)))
        indexes = []
        # A key takes the first signature that fits it, so the widest goes last.
        for key, type in sorted(members.indexes, key=lambda index: bool(index.key.flags & Flag.STRING)):
            key_part = self._refer(key, path)
            part = self._refer(type, path.inside("[key]"))
            indexes.append(Index(key_part, part, optional=await self._may_be_undefined(type)))
        return Object(properties, indexes)

    async def _array(self, type: Type, members: Members, path: TypePath) -> Part:
        if type.flags & Flag.INTERSECTION:
            # The number index of `[1, 2] & Brand` has forgotten the length.
            arrays = [part for part in await self._program.parts(type) if (await self._program.members(part)).is_array]
            if any(part.is_tuple for part in arrays):
                if len(arrays) > 1:
                    raise NotJson(f"{path.text} intersects a tuple with another array. Write it as one tuple.")
                return await self._tuple(arrays[0], path)
        return _array_of(self._refer(members.item, path.inside("[]")))

    async def _tuple(self, type: Type, path: TypePath) -> Part:
        head: list[int] = []
        tail: list[int] = []
        required = 0
        rest = None
        for position, (item, optional, repeats) in enumerate(await self._program.elements(type)):
            index = self._refer(item, path.inside(f"[{position}]"))
            if repeats:
                rest = index
            elif rest is None:
                head.append(index)
                if not optional:
                    required += 1
            else:
                tail.append(index)
        return Array(head, required, rest, tail)

    async def _may_be_undefined(self, type: Type) -> bool:
        if type.flags & Flag.UNION and not type.flags & Flag.BOOLEAN:
            return any(member.flags & Flag.UNDEFINED for member in await self._program.parts(type))
        return bool(type.flags & Flag.UNDEFINED)

    async def _refusal(self, type: Type, path: TypePath) -> NotJson:
        name = await self._program.spell(type)
        if type.flags & Flag.TYPE_PARAMETER:
            return NotJson(f"{name} is a type parameter, which is not known when the script runs. Write the type out.")
        advice = _INSTEAD.get(name.partition("<")[0], "Use strings, numbers, booleans, null, arrays and plain objects.")
        return NotJson(f"JSON cannot carry {name}, at {path.text}. {advice}")


def _array_of(item: int) -> Array:
    return Array(head=[], required=0, rest=item, tail=[])
