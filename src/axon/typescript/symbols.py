"""What the compiler knows about the names in a tool file: their types, their comments and where they stand."""

import base64
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from axon.typescript.comments import Comment, all_comments, comments_before
from axon.typescript.connection import NATIVE
from axon.typescript.context_use import always_reads_context
from axon.typescript.program import HIDDEN_PREFIXES, CompilerProgram, Type, as_type
from axon.typescript.tree import Kind, SyntaxNode, SyntaxTree, decode, to_units

Symbol: TypeAlias = Mapping[str, Any]
"""The compiler's JSON for a declared name."""

VALUE = 1 | 2 | 4 | 16 | 512
"""Variables, functions and namespaces, as the compiler's SymbolFlags."""
TYPE = 32 | 64 | 128 | 256 | 1 << 19
"""Classes, interfaces, enums and type aliases."""
_ALIAS = 1 << 21
_CLASS_MEMBERS = (Kind.PARAMETER, Kind.PROPERTY, Kind.METHOD, Kind.GETTER, Kind.SETTER)
_ROW = struct.Struct("<7I")


@dataclass(frozen=True)
class _ParsedFile:
    """A tool file's syntax tree, and what is needed to find the node that a handle means."""

    tree: SyntaxTree
    rows: bytes
    """The compiler's table of nodes, which a handle indexes."""
    nodes: Mapping[tuple[int, int, int], SyntaxNode]
    """By kind, start and end."""


class Symbols:
    """The declared names of one program.

    The compiler refers to a declaration by a handle: `index.kind.id.path`.
    """

    def __init__(self, program: CompilerProgram) -> None:
        self._program = program
        self._files: dict[str, _ParsedFile] = {}

    async def exports(self, file: str) -> dict[str, Symbol]:
        """Returns what a file exports, by name. A re-export gives the symbol that it stands for."""
        module = await self._program.request("getSymbolOfSourceFile", file=file)
        exported = await self._ask("getExportsOfModule", module) or ()
        return {symbol["name"]: await self._resolved(symbol) for symbol in exported}

    async def public_members(self, type: Type) -> list[Symbol]:
        """Returns the type's properties and methods, except private and protected ones and those with symbol keys."""
        members = await self._program.request("getPropertiesOfType", type=type.id) or ()
        return [member for member in members if await self._is_public(member)]

    async def type_of(self, symbol: Symbol) -> Type:
        """Returns the type of the value that a symbol names."""
        return as_type(await self._ask("getTypeOfSymbol", symbol))

    async def declared_type(self, symbol: Symbol) -> Type:
        """Returns the type that a symbol names."""
        return as_type(await self._ask("getDeclaredTypeOfSymbol", symbol))

    async def doc(self, symbol: Symbol) -> str:
        """Returns the symbol's doc comment, with each tag on a line of its own."""
        if self.is_built_in(symbol):
            return ""
        own = {"symbol": symbol["reference"]}
        text, tags = await self._program.batch(("getDocumentationComment", own), ("getJsDocTags", own))
        tag_lines = [f"@{tag['name']} {tag.get('text', '')}".strip() for tag in tags or ()]
        return "\n".join([text or "", *tag_lines]).strip()

    def is_built_in(self, symbol: Symbol) -> bool:
        """Returns whether the symbol is declared by JavaScript's, Deno's or Node's library."""
        return any(_is_in_library(handle) for handle in symbol.get("declarations", ()))

    def names_a_type(self, symbol: Symbol) -> bool:
        """Returns whether the symbol is a class, an interface, an enum or a type alias that is not built in."""
        return bool(symbol["flags"] & TYPE) and not self.is_built_in(symbol)

    async def node(self, handle: str) -> SyntaxNode:
        """Returns the declaration that a handle means."""
        parsed = await self._parsed(_path(handle))
        row = int(handle.partition(".")[0])
        kind, pos, end, *_ = _ROW.unpack_from(parsed.rows, _ROW.size * row)
        return parsed.nodes[kind, pos, end]

    async def definition(self, handle: str, signature: str) -> tuple[str, str] | None:
        """Returns the file and the name of the top-level function that declares `signature`.

        Returns None unless `handle` is that function or an alias of it.
        """
        if _is_in_library(signature):
            return None
        declared = await self.node(handle)
        function = await self.node(signature)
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
        """Returns the comments that lead a declaration, unless it is built in."""
        if _is_in_library(handle):
            return ()
        return tuple(comments_before(_path(handle), await self.node(handle)))

    async def comments_in(self, file: str) -> tuple[Comment, ...]:
        """Returns every comment in a file."""
        return tuple(all_comments(file, (await self._parsed(file)).tree))

    async def tree(self, file: str) -> SyntaxTree:
        """Returns a file's syntax tree."""
        return (await self._parsed(file)).tree

    async def always_reads_context(self, signature: str) -> bool:
        """Returns whether the function that declares `signature` cannot return without calling `axon.context()`."""
        if _is_in_library(signature):
            return False
        return always_reads_context(await self.node(signature), await self.tree(_path(signature)))

    async def location(self, handle: str) -> str:
        """Returns where a declaration is, as `path:line`."""
        node = await self.node(handle)
        line = node.source.count("\n", 0, node.start) + 1
        return f"{_path(handle)}:{line}"

    async def _parsed(self, path: str) -> _ParsedFile:
        if path not in self._files:
            reply = await self._program.request("getSourceFile", file=path)
            table = base64.b64decode(reply["data"])
            text = Path(path).read_bytes().decode("utf-8-sig", "replace")
            tree = decode(to_units(text), table)
            (first_row,) = struct.unpack_from("<I", table, 40)
            nodes = {(node.kind, node.pos, node.end): node for node in tree.nodes}
            self._files[path] = _ParsedFile(tree, table[first_row:], nodes)
        return self._files[path]

    async def _is_public(self, member: Symbol) -> bool:
        handle = member.get("valueDeclaration")
        if member["name"].startswith(HIDDEN_PREFIXES):
            return False
        if not handle or self.is_built_in(member) or _kind(handle) not in _CLASS_MEMBERS:
            return True
        modifiers = (await self.node(handle)).children[0].children
        return not any(modifier.text in ("private", "protected") for modifier in modifiers)

    async def _resolved(self, symbol: Symbol) -> Any:
        if symbol["flags"] & _ALIAS:
            return await self._ask("getAliasedSymbol", symbol)
        return symbol

    async def _ask(self, method: str, symbol: Symbol) -> Any:
        return await self._program.request(method, symbol=symbol["reference"])


def _path(handle: str) -> str:
    return handle.split(".", 3)[3]


def _kind(handle: str) -> int:
    return int(handle.split(".")[1])


def _is_in_library(handle: str) -> bool:
    return _path(handle).startswith(str(NATIVE))
