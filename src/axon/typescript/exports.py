"""Checks tool files and reads off the functions and types that they export. None of their code runs."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from axon.errors import ProjectError
from axon.typescript.comments import Comment
from axon.typescript.compiler import NATIVE, Compiler, CompilerFailed, Flag, Program, Type, as_type, run
from axon.typescript.defaults import Defaults, defaults_of
from axon.typescript.shape import NotJson
from axon.typescript.symbols import TYPE, VALUE, Symbol, Symbols
from axon.typescript.tree import Kind
from axon.typescript.wire import Wire, WireWalk

MAX_SECONDS = 60.0
_MAX_FAULTS = 20

_TYPINGS = NATIVE / "types"
_GLOBALS = {
    "/axon/tool.d.ts": """
        declare namespace axon {
          function idempotencyKey(): string;
          class ToolError extends Error {}
        }
    """
}
_OPTIONS = {
    "lib": ["lib.esnext.d.ts"],
    "noEmit": True,
    "allowImportingTsExtensions": True,
    "isolatedModules": True,  # Deno strips each file's types without seeing the others.
    "paths": {"undici-types": [str(_TYPINGS / "undici-types/index.d.ts")]},
}


@dataclass(frozen=True)
class Parameter:
    name: str
    type: int
    may_be_undefined: bool
    has_default: bool
    is_rest: bool
    is_destructured: bool
    defaults: Defaults


@dataclass(frozen=True)
class Function:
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
    """Those that lead each of its declarations. `export const pay = charge` has two."""


@dataclass(frozen=True)
class Exports:
    functions: tuple[Function, ...]
    types: Mapping[str, int]
    wire: Wire


@dataclass(frozen=True)
class ToolFiles:
    exports: list[Exports]
    """What each file exports."""
    sources: list[str]
    """The paths of the files, together with all that they import."""
    comments: list[Comment]
    """Those in the sources, but for installed packages."""


async def read(paths: Sequence[Path]) -> ToolFiles:
    """Checks the files, and reads what they export.

    Raises `ProjectError`, with a file and a line, for a type error and for a function that JSON cannot call.
    """
    try:
        return await run(partial(_read, [str(path) for path in paths]), seconds=MAX_SECONDS)
    except CompilerFailed as error:
        raise ProjectError(f"The tools in {paths[0].parent} cannot be checked. {error}") from None


async def _read(files: Sequence[str], compiler: Compiler) -> ToolFiles:
    typings = [str(_TYPINGS / "deno.d.ts"), str(_TYPINGS / "node/index.d.ts"), *_GLOBALS]
    program = await compiler.load([*typings, *files], _GLOBALS, _OPTIONS)
    try:
        names: list[str] = await program.request("getSourceFileNames")
        sources = [name for name in names if not name.startswith(str(NATIVE)) and name not in _GLOBALS]
        if unread := [file for file in files if file not in sources]:
            raise ProjectError(f"{unread[0]} cannot be read. Check that it exists and that you may read it.")
        if faults := await program.diagnostics(*sources):
            raise ProjectError("\n".join(f"{one.file}:{one.line}: {one.text}" for one in faults[:_MAX_FAULTS]))
        symbols = Symbols(program)
        exports = [await _File(program, symbols).read(file) for file in files]
        own = [source for source in sources if source in files or "node_modules" not in Path(source).parts]
        comments = [comment for source in own for comment in await symbols.comments_in(source)]
        return ToolFiles(exports, sources, comments)
    finally:
        program.release()


class _File:
    def __init__(self, program: Program, symbols: Symbols) -> None:
        self._program = program
        self._symbols = symbols
        self._walk = WireWalk(program, symbols)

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
                    types[name], _ = await self._walk.include(await self._symbols.declared_type(symbol), name)
        return Exports(tuple(functions), types, self._walk.wire)

    async def _functions(self, route: tuple[str, ...], symbol: Symbol) -> AsyncIterator[Function]:
        type = await self._symbols.type_of(symbol)
        if signatures := await self._program.request("getSignaturesOfType", type=type.id, kind=0):
            try:
                yield await self._function(route, symbol, signatures)
            except NotJson as error:
                place = await self._symbols.place(symbol.get("valueDeclaration") or signatures[0]["declaration"])
                raise ProjectError(f"{place}: The tool `{'.'.join(route)}` cannot be declared. {error}") from None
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
        awaited: Type = as_type(await self._program.request("getAwaitedType", type=returned["id"]) or returned)
        result, undefined = await self._walk.include(awaited, "result")
        origin = signature.get("declaration") or symbol["valueDeclaration"]
        handle = symbol.get("valueDeclaration") or origin
        declarations = list(dict.fromkeys([handle, origin]))
        if (await self._symbols.node(handle)).get("type"):
            # `const wipe: typeof find` has the signature of `find`, but neither its marks nor its defaults.
            declarations = [handle]
            parameters = tuple(replace(one, defaults=Defaults()) for one in parameters)
        return Function(
            route=route,
            doc=await self._symbols.doc(symbol),
            parameters=parameters,
            result=result,
            may_return_undefined=undefined,
            origin=origin,
            definition=await self._symbols.definition(handle, origin),
            comments=tuple([await self._symbols.comments_before(one) for one in declarations]),
        )

    async def _parameter(self, symbol: Symbol) -> Parameter:
        node = await self._symbols.node(handle) if (handle := symbol.get("valueDeclaration")) else None
        pattern = node and node.get("name")
        is_destructured = bool(pattern and pattern.kind != Kind.IDENTIFIER)
        name = "options" if is_destructured else symbol["name"]
        type, undefined = await self._walk.include(await self._symbols.type_of(symbol), name)
        has_default, is_rest, is_optional = (bool(node and node.get(f)) for f in ("initializer", "dots", "question"))
        return Parameter(
            name=name,
            type=type,
            may_be_undefined=undefined or has_default or is_optional,
            has_default=has_default,
            is_rest=is_rest,
            is_destructured=is_destructured,
            defaults=defaults_of(node) if node else Defaults(),
        )
