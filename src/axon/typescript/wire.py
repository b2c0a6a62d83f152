"""The types in a tool file as the JSON that stands for them, with the names and comments that the file gave them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Literal

from axon.typescript.program import CompilerProgram, Flag, Members, Type
from axon.typescript.shape import Array, Object, Part, Plain, Shape, Union
from axon.typescript.shape_reader import NotJson, ShapeReader, TypePath
from axon.typescript.symbols import Symbols

StandIn = Literal["Date", "Uint8Array", "Buffer", "undefined"]
_AS_TEXT: tuple[StandIn, ...] = ("Date", "Uint8Array", "Buffer")


@dataclass(frozen=True)
class WireTypes:
    """The types of one tool file, as the JSON that is sent for them.

    All keys are indexes into `shape`, whose first part is free for whichever root a value is checked against.
    """

    shape: Shape
    names: dict[int, str] = field(default_factory=dict)
    """The names that the file gave its types."""
    docs: dict[tuple[int, str | None], str] = field(default_factory=dict)
    """The comment on a named type, under None, and on each of its properties."""
    verbatim: dict[int, str] = field(default_factory=dict)
    """The compiler's own spelling of `any` and of template literals."""
    stand_ins: dict[int, StandIn] = field(default_factory=dict)
    """What the tool has where JSON has a string, or null."""


class WireTypeReader(ShapeReader):
    """A reader that gathers the types of one tool file into one `wire`, so that each is visited once."""

    def __init__(self, program: CompilerProgram, symbols: Symbols) -> None:
        super().__init__(program)
        self._symbols = symbols
        self.wire = WireTypes(self._parts)
        self._add(Plain("unknown"))

    async def include(self, type: Type, name: str) -> tuple[int, bool]:
        """Adds a type, and returns its index and whether it may also be undefined.

        Raises `NotJson`, whose message calls the type `name`.
        """
        with self._all_or_nothing():
            index = self._refer(type, TypePath(name))
            await self._finish(name)
        return index, await self._may_be_undefined(type)

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """Forgets the types that were met on the way to one that is refused."""
        count = len(self._parts)
        structures = self._structures
        try:
            yield
        except NotJson:
            self._pending.clear()
            self._structures = structures
            self._parts[count:] = [Union([])] * (len(self._parts) - count)
            self._index_of = {type: index for type, index in self._index_of.items() if index < count}
            raise

    async def _part(self, type: Type, path: TypePath) -> Part:
        index = self._index_of.get(type.id)
        if index is None:  # What a brand is put on.
            return await super()._part(type, path)
        if type.flags & Flag.ANY:
            self.wire.verbatim[index] = "any"
            return Plain("unknown")
        if type.flags & (Flag.TEMPLATE | Flag.STRING_MAPPING):
            self.wire.verbatim[index] = await self._program.spell(type)
        if not type.flags & (Flag.OBJECT | Flag.UNION | Flag.INTERSECTION):
            return await super()._part(type, path)

        own = {"objectId": type.id}
        alias, symbol, arguments = await self._program.batch(
            ("getAliasSymbolOfType", own), ("getSymbolOfType", own), ("getAliasTypeArgumentsOfType", own)
        )
        for stand_in in _AS_TEXT:
            if symbol and symbol["name"] == stand_in and self._symbols.is_built_in(symbol):
                self.wire.stand_ins[index] = stand_in
                return Plain("string")
        part = await super()._part(type, path)
        named = alias or symbol
        if named and not arguments and not isinstance(part, Plain) and self._symbols.names_a_type(named):
            self.wire.names[index] = named["name"]
            self.wire.docs[index, None] = await self._symbols.doc(named)
        if isinstance(part, Object):
            return await self._public(part, type, index)
        return part

    async def _public(self, part: Object, type: Type, index: int) -> Object:
        """Drops the private and protected properties, and notes the comments on the others."""
        for member in await self._symbols.public_members(type):
            self.wire.docs[index, member["name"]] = await self._symbols.doc(member)
        return replace(part, properties=[one for one in part.properties if (index, one.name) in self.wire.docs])

    async def _array(self, type: Type, members: Members, path: TypePath) -> Part:
        part = await super()._array(type, members, path)
        if isinstance(part, Array) and part.rest is not None and await self._may_be_undefined(members.item):
            null = self._add(Plain("null"))
            self.wire.stand_ins[null] = "undefined"
            return replace(part, rest=self._add(Union([part.rest, null])))
        return part
