"""What the compiler knows about the names in a tool file: their types, their comments and where they stand."""

import base64
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from axon.typescript.comments import Comment, all_comments, comments_before
from axon.typescript.compiler import NATIVE, Program, Type, as_type
from axon.typescript.tree import Kind, Node, Tree, decode, to_units

Symbol: TypeAlias = Mapping[str, Any]

VALUE = 1 | 2 | 4 | 16 | 512
"""Variables, functions and namespaces, as the compiler's SymbolFlags."""
TYPE = 32 | 64 | 128 | 256 | 1 << 19
"""Classes, interfaces, enums and type aliases."""
_ALIAS = 1 << 21
_CLASS_MEMBERS = (Kind.PARAMETER, Kind.PROPERTY, Kind.METHOD, Kind.GETTER, Kind.SETTER)
_ROW = struct.Struct("<7I")


@dataclass(frozen=True)
class _Parsed:
    tree: Tree
    rows: bytes
    """The compiler's table of nodes, which a handle indexes."""
    nodes: Mapping[tuple[int, int, int], Node]
    """By kind, start and end."""


class Symbols:
    """The compiler refers to a declaration by a handle: `index.kind.id.path`."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._files: dict[str, _Parsed] = {}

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
        parsed = await self._parsed(_path(handle))
        return parsed.nodes[_ROW.unpack_from(parsed.rows, _ROW.size * int(handle.partition(".")[0]))[:3]]

    async def definition(self, handle: str, signature: str) -> tuple[str, str] | None:
        """The file and name of the top-level function that declares `signature`, if `handle` is that or its alias."""
        if _path(signature).startswith(str(NATIVE)):
            return None
        declared, function = await self.node(handle), await self.node(signature)
        value = declared.children[-1] if declared.children else declared
        if declared is not function and value is not function and value.kind != Kind.IDENTIFIER:
            return None
        named = function if function.kind == Kind.FUNCTION else function.parent
        if named is None or named.kind not in (Kind.FUNCTION, Kind.VARIABLE) or not (name := named.get("name")):
            return None
        enclosing = [node for node in named.ancestors() if node is not named and node.parent]
        if any(node.kind not in (Kind.VARIABLE_LIST, Kind.VARIABLE_STATEMENT) for node in enclosing):
            return None
        return _path(signature), name.name

    async def comments_before(self, handle: str) -> tuple[Comment, ...]:
        if _path(handle).startswith(str(NATIVE)):
            return ()
        return tuple(comments_before(_path(handle), await self.node(handle)))

    async def comments_in(self, file: str) -> tuple[Comment, ...]:
        return tuple(all_comments(file, (await self._parsed(file)).tree))

    async def place(self, handle: str) -> str:
        node = await self.node(handle)
        line = node.source.count("\n", 0, node.start) + 1
        return f"{_path(handle)}:{line}"

    async def _parsed(self, path: str) -> _Parsed:
        if path not in self._files:
            table = base64.b64decode((await self._program.request("getSourceFile", file=path))["data"])
            tree = decode(to_units(Path(path).read_bytes().decode("utf-8-sig", "replace")), table)
            (first_row,) = struct.unpack_from("<I", table, 40)
            nodes = {(node.kind, node.pos, node.end): node for node in tree.nodes}
            self._files[path] = _Parsed(tree, table[first_row:], nodes)
        return self._files[path]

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
