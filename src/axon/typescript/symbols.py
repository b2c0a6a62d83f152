"""What the compiler knows about the names in a tool file: their types, their comments and where they stand."""

import base64
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from axon.typescript.compiler import NATIVE, Program, Type, as_type
from axon.typescript.tree import Kind, Node, decode, to_units

Symbol: TypeAlias = Mapping[str, Any]

VALUE = 1 | 2 | 4 | 16 | 512
"""Variables, functions and namespaces, as the compiler's SymbolFlags."""
TYPE = 32 | 64 | 128 | 256 | 1 << 19
"""Classes, interfaces, enums and type aliases."""
_ALIAS = 1 << 21
_CLASS_MEMBERS = (Kind.PARAMETER, Kind.PROPERTY, Kind.METHOD, Kind.GETTER, Kind.SETTER)
_ROW = struct.Struct("<7I")


class Symbols:
    """The compiler refers to a declaration by a handle: `index.kind.id.path`."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._files: dict[str, tuple[bytes, dict[tuple[int, ...], Node]]] = {}

    async def exports(self, file: str) -> dict[str, Symbol]:
        module = await self._program.request("getSymbolOfSourceFile", file=file)
        return {one["name"]: await self._resolved(one) for one in await self._ask("getExportsOfModule", module) or ()}

    async def public_members(self, type: Type) -> list[Symbol]:
        members = await self._program.request("getPropertiesOfType", type=type.id) or ()
        return [member for member in members if await self._is_public(member)]

    async def type_of(self, symbol: Symbol) -> Type:
        return as_type(await self._ask("getTypeOfSymbol", symbol))

    async def declared_type(self, symbol: Symbol) -> Type:
        return as_type(await self._ask("getDeclaredTypeOfSymbol", symbol))

    async def doc(self, symbol: Symbol) -> str:
        """Its comment, with each tag on a line of its own."""
        if self.is_built_in(symbol):
            return ""
        own = {"symbol": symbol["reference"]}
        text, tags = await self._program.batch(("getDocumentationComment", own), ("getJsDocTags", own))
        return "\n".join([text or "", *(f"@{tag['name']} {tag.get('text', '')}".strip() for tag in tags or ())]).strip()

    def is_built_in(self, symbol: Symbol) -> bool:
        return any(_path(handle).startswith(str(NATIVE)) for handle in symbol.get("declarations", ()))

    def names_a_type(self, symbol: Symbol) -> bool:
        return bool(symbol["flags"] & TYPE) and not self.is_built_in(symbol)

    async def node(self, handle: str) -> Node:
        path = _path(handle)
        if path not in self._files:
            table = base64.b64decode((await self._program.request("getSourceFile", file=path))["data"])
            tree = decode(to_units(Path(path).read_bytes().decode("utf-8-sig", "replace")), table)
            (first_row,) = struct.unpack_from("<I", table, 40)
            self._files[path] = table[first_row:], {(node.kind, node.pos, node.end): node for node in tree.nodes}
        rows, nodes = self._files[path]
        return nodes[_ROW.unpack_from(rows, _ROW.size * int(handle.partition(".")[0]))[:3]]

    async def place(self, handle: str) -> str:
        node = await self.node(handle)
        line = node.source.count("\n", 0, node.start) + 1
        return f"{_path(handle)}:{line}"

    async def _is_public(self, member: Symbol) -> bool:
        handle = member.get("valueDeclaration")
        if member["name"].startswith(("__@", "__#")):
            return False
        if not handle or self.is_built_in(member) or int(handle.split(".")[1]) not in _CLASS_MEMBERS:
            return True
        modifiers = (await self.node(handle)).children[0].children
        return not any(modifier.text in ("private", "protected") for modifier in modifiers)

    async def _resolved(self, symbol: Symbol) -> Any:
        return await self._ask("getAliasedSymbol", symbol) if symbol["flags"] & _ALIAS else symbol

    async def _ask(self, method: str, symbol: Symbol) -> Any:
        return await self._program.request(method, symbol=symbol["reference"])


def _path(handle: str) -> str:
    return handle.split(".", 3)[3]
