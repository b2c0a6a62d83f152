"""Checks tool files and reads off the functions and types that they export. None of their code runs."""

import re
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from axon.errors import ToolDefinitionError
from axon.typescript.comments import Comment
from axon.typescript.compiler import Compiler, run
from axon.typescript.connection import NATIVE, CompilerFailed
from axon.typescript.context_use import may_read_context
from axon.typescript.program import CompilerProgram, Flag, as_type
from axon.typescript.shape_reader import NotJson
from axon.typescript.symbols import TYPE, VALUE, Symbol, Symbols
from axon.typescript.tree import Kind, SyntaxNode, from_units
from axon.typescript.wire import WireTypeReader, WireTypes

MAX_SECONDS = 60.0
_MAX_FAULTS = 20

_TYPINGS = NATIVE / "types"
_GLOBALS = {"/axon/tool.d.ts": Path(__file__).with_name("tool.d.ts").read_text("utf-8")}
_OPTIONS = {
    "lib": ["lib.esnext.d.ts"],
    "noEmit": True,
    "allowImportingTsExtensions": True,
    "isolatedModules": True,  # Deno strips each file's types without seeing the others.
    "paths": {"undici-types": [str(_TYPINGS / "undici-types/index.d.ts")]},
}
_SCALARS = (Kind.STRING, Kind.PLAIN_TEMPLATE, Kind.TRUE, Kind.FALSE, Kind.NULL)
_MAY_OVERFLOW = re.compile(r"[eE]\+?\d{3}")


@dataclass(frozen=True)
class Defaults:
    """The default values of one parameter: its own, and those of the properties that it destructures.

    They are known only where no code has to run.
    """

    literal: str | None = None
    """The default as JavaScript, if it is a literal."""
    properties: Mapping[str, "Defaults"] = field(default_factory=dict)
    """The defaults in a destructuring pattern, by the name of the property."""
    is_computed: bool = False
    """There is a default, and it is not a literal."""


@dataclass(frozen=True)
class Parameter:
    """One parameter of an exported function. Its `type` is an index into the file's shape."""

    name: str
    type: int
    may_be_undefined: bool
    has_default: bool
    is_rest: bool
    is_destructured: bool
    defaults: Defaults


@dataclass(frozen=True)
class Function:
    """A function that a tool file exports. Its `result` is an index into the file's shape."""

    route: tuple[str, ...]
    """The export's name, then the member's if that export is an object."""
    doc: str
    parameters: tuple[Parameter, ...]
    result: int
    may_return_undefined: bool
    origin: str
    """Equal for one function under two names, and also for two that one factory or class has made."""
    definition: tuple[str, str] | None
    """The file and the name of the function at the top of a file that this surely is, if there is one."""
    comments: tuple[tuple[Comment, ...], ...]
    """The comments that lead each of its declarations. `export const pay = charge` has two."""
    needs_context: bool
    """It is sure to call `axon.context()`."""


@dataclass(frozen=True)
class Exports:
    """What one tool file exports. `types` gives each exported type's index in `wire.shape`."""

    functions: tuple[Function, ...]
    types: Mapping[str, int]
    wire: WireTypes


@dataclass(frozen=True)
class ToolFiles:
    """Tool files that were checked together."""

    exports: list[Exports]
    """What each file exports."""
    sources: list[str]
    """The paths of the files, together with all that they import."""
    comments: list[Comment]
    """The comments in the sources, except in installed packages."""
    context_readers: frozenset[str]
    """The paths of the files whose functions may call `axon.context()`."""


async def read(paths: Sequence[Path]) -> ToolFiles:
    """Checks the files, and reads what they export.

    Raises `ToolDefinitionError`, with a file and a line, for a type error and for a function that JSON cannot call.
    """
    try:
        return await run(partial(_read, [str(path) for path in paths]), seconds=MAX_SECONDS)
    except CompilerFailed as error:
        raise ToolDefinitionError(f"The tools in {paths[0].parent} cannot be checked. {error}") from None


async def _read(files: Sequence[str], compiler: Compiler) -> ToolFiles:
    typings = [str(_TYPINGS / "deno.d.ts"), str(_TYPINGS / "node/index.d.ts"), *_GLOBALS]
    program = await compiler.load([*typings, *files], _GLOBALS, _OPTIONS)
    try:
        names: list[str] = await program.request("getSourceFileNames")
        sources = [name for name in names if not name.startswith(str(NATIVE)) and name not in _GLOBALS]
        if unread := [file for file in files if file not in sources]:
            raise ToolDefinitionError(f"{unread[0]} cannot be read. Check that it exists and that you may read it.")
        if faults := await program.diagnostics(*sources):
            raise ToolDefinitionError("\n".join(f"{one.file}:{one.line}: {one.text}" for one in faults[:_MAX_FAULTS]))
        symbols = Symbols(program)
        exports = [await _ExportReader(program, symbols).read(file) for file in files]
        own = [source for source in sources if source in files or "node_modules" not in Path(source).parts]
        comments = [comment for source in own for comment in await symbols.comments_in(source)]
        trees = {source: await symbols.tree(source) for source in own}
        context_readers = frozenset(file for file in files if may_read_context(file, trees))
        return ToolFiles(exports, sources, comments, context_readers)
    finally:
        program.release()


class _ExportReader:
    """Reads the exports of one tool file."""

    def __init__(self, program: CompilerProgram, symbols: Symbols) -> None:
        self._program = program
        self._symbols = symbols
        self._types = WireTypeReader(program, symbols)

    async def read(self, file: str) -> Exports:
        functions: list[Function] = []
        types: dict[str, int] = {}
        for name, symbol in (await self._symbols.exports(file)).items():
            if name.startswith("_"):
                continue
            if symbol["flags"] & VALUE:
                functions += [function async for function in self._functions((name,), symbol)]
            if symbol["flags"] & TYPE and name != "default":
                # A type that JSON cannot carry is an error only where a tool uses it.
                with suppress(NotJson):
                    types[name], _ = await self._types.include(await self._symbols.declared_type(symbol), name)
        return Exports(tuple(functions), types, self._types.wire)

    async def _functions(self, route: tuple[str, ...], symbol: Symbol) -> AsyncIterator[Function]:
        type = await self._symbols.type_of(symbol)
        if signatures := await self._program.request("getSignaturesOfType", type=type.id, kind=0):
            try:
                yield await self._function(route, symbol, signatures)
            except NotJson as error:
                where = await self._symbols.location(symbol.get("valueDeclaration") or signatures[0]["declaration"])
                name = ".".join(route)
                raise ToolDefinitionError(f"{where}: The tool `{name}` cannot be declared. {error}") from None
        elif len(route) == 1 and type.flags & (Flag.OBJECT | Flag.INTERSECTION):
            # Only what the project wrote: an exported Map or array is no namespace.
            for member in await self._symbols.public_members(type):
                if not member["name"].startswith("_") and not self._symbols.is_built_in(member):
                    async for function in self._functions((*route, member["name"]), member):
                        yield function

    async def _function(self, route: tuple[str, ...], symbol: Symbol, signatures: Sequence[Symbol]) -> Function:
        signature, *overloads = signatures
        if route == ("default",):
            raise NotJson("A default export has no name to call. Export the function by name.")
        if overloads:
            raise NotJson("It has overloads. Give it one signature, or make a tool of each.")
        own = {"objectId": signature["id"]}
        declared, returned = await self._program.batch(
            ("getParametersOfSignature", own), ("getReturnTypeOfSignature", own)
        )
        parameters = tuple([await self._parameter(one) for one in declared or ()])
        awaited = as_type(await self._program.request("getAwaitedType", type=returned["id"]) or returned)
        result, undefined = await self._types.include(awaited, "result")
        origin = signature.get("declaration") or symbol["valueDeclaration"]
        handle = symbol.get("valueDeclaration") or origin
        declarations = list(dict.fromkeys([handle, origin]))
        if (await self._symbols.node(handle)).get("type"):
            # `const wipe: typeof find` has the signature of `find`, but neither its marks nor its defaults.
            declarations = [handle]
            parameters = tuple(replace(one, defaults=Defaults(is_computed=one.has_default)) for one in parameters)
        definition = await self._symbols.definition(handle, origin)
        # A wrapper may have the signature of the function that it wraps, and need not call it.
        is_own_body = handle == origin or (definition is not None and origin in declarations)
        return Function(
            route=route,
            doc=await self._symbols.doc(symbol),
            parameters=parameters,
            result=result,
            may_return_undefined=undefined,
            origin=origin,
            definition=definition,
            comments=tuple([await self._symbols.comments_before(one) for one in declarations]),
            needs_context=is_own_body and await self._symbols.always_reads_context(origin),
        )

    async def _parameter(self, symbol: Symbol) -> Parameter:
        node = None
        defaults = Defaults()
        if handle := symbol.get("valueDeclaration"):
            node = await self._symbols.node(handle)
            defaults = _defaults_of(node)
        pattern = node and node.get("name")
        is_destructured = bool(pattern and pattern.kind != Kind.IDENTIFIER)
        has_default = bool(node and node.get("initializer"))
        is_optional = bool(node and node.get("question"))
        name = "options" if is_destructured else symbol["name"]
        type, undefined = await self._types.include(await self._symbols.type_of(symbol), name)
        return Parameter(
            name=name,
            type=type,
            may_be_undefined=undefined or has_default or is_optional,
            has_default=has_default,
            is_rest=bool(node and node.get("dots")),
            is_destructured=is_destructured,
            defaults=defaults,
        )


def _defaults_of(binding: SyntaxNode) -> Defaults:
    """Returns the defaults of a parameter, or of one element in its destructuring pattern."""
    properties = {}
    pattern = binding.get("name")
    if pattern and pattern.kind == Kind.OBJECT_PATTERN:
        for element in _elements(pattern):
            key = element.get("property") or element.get("name")
            if key and key.kind == Kind.IDENTIFIER and not element.get("dots"):
                properties[key.name] = _defaults_of(element)
    initializer = binding.get("initializer")
    literal = _literal(initializer)
    return Defaults(literal, properties, is_computed=initializer is not None and literal is None)


def _literal(expression: SyntaxNode | None) -> str | None:
    while expression and expression.kind in (Kind.AS, Kind.SATISFIES, Kind.PARENTHESES):
        expression = expression.children[0]
    if expression and _is_literal(expression):
        return from_units(expression.text)
    return None


def _is_literal(node: SyntaxNode) -> bool:
    match node.kind:
        case Kind.NUMBER:
            # JSON would write the infinity 1e999 as null, which is another argument.
            return not _MAY_OVERFLOW.search(node.text)
        case Kind.PREFIX_UNARY:
            return node.children[0].kind == Kind.NUMBER and _is_literal(node.children[0])
        case Kind.ARRAY_LITERAL | Kind.OBJECT_LITERAL:
            return all(map(_is_literal, _elements(node)))
        case Kind.PROPERTY_ASSIGNMENT:
            key, value = node.children[0], node.children[-1]
            return key.kind in (Kind.IDENTIFIER, Kind.STRING, Kind.NUMBER) and _is_literal(value)
    return node.kind in _SCALARS


def _elements(node: SyntaxNode) -> list[SyntaxNode]:
    return [element for elements in node.children for element in elements.children]
