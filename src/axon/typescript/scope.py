"""What a script can name, and the compiler's standing program for it."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakKeyDictionary

from axon.errors import ToolDefinitionError
from axon.typescript.bindings import declared
from axon.typescript.compiler import Compiler
from axon.typescript.connection import NATIVE
from axon.typescript.program import CompilerProgram

MAX_LOADED_SCOPES = 32

SCRIPT_FILE = "/axon/script.ts"
_SCOPE_FILE = "/axon/scope.d.ts"


@dataclass(frozen=True)
class Scope:
    """What a script can name beyond standard JavaScript."""

    declarations: str = ""
    """Ambient TypeScript for the tools, their types, `memory` and `input`."""
    names: frozenset[str] = frozenset()
    """The root names that these take, which a look may not reuse."""
    ask: bool = False
    """Whether the script may call `ask<T>`."""
    tools: tuple[str, ...] = ()
    """The tools' full names, to suggest to a script that calls something else."""


@dataclass(frozen=True)
class LoadedScope:
    """A scope that the compiler has loaded, in a program whose `SCRIPT_FILE` each check replaces.

    The scope is a module: its types then shadow the library's instead of merging with them,
    and a check pays only for the names that it imports.
    """

    program: CompilerProgram
    exports: frozenset[str]

    def imports(self, mentioned: Iterable[str]) -> str:
        """Returns the line that imports those of the `mentioned` names that the scope declares."""
        names = ", ".join(sorted(self.exports.intersection(mentioned)))
        return f'import {{ {names} }} from "./scope"; import * as __axonScope from "./scope";\n'


_loaded: WeakKeyDictionary[Compiler, dict[str, asyncio.Task[LoadedScope]]] = WeakKeyDictionary()
"""Each compiler's scopes, the least recently used first. Unlike in an `LruCache`, one that drops out is released."""


async def load(compiler: Compiler, scope: Scope) -> LoadedScope:
    """Returns the scope as `compiler` has loaded it. Raises `ToolDefinitionError` if its declarations do not parse."""
    recent = _loaded.setdefault(compiler, {})
    loading = recent.pop(scope.declarations, None) or asyncio.create_task(_load(compiler, scope.declarations))
    recent[scope.declarations] = loading
    if len(recent) > MAX_LOADED_SCOPES:
        oldest = next(iter(recent))
        recent.pop(oldest).add_done_callback(_release)
    return await asyncio.shield(loading)


def _release(loading: asyncio.Task[LoadedScope]) -> None:
    if not loading.exception():
        loading.result().program.release()


async def _load(compiler: Compiler, declarations: str) -> LoadedScope:
    tree = await compiler.parse(declarations)
    if tree.broken and (faults := (await compiler.transpile(declarations)).diagnostics):
        fault = faults[0]
        line = "".join(declarations.split("\n")[fault.line - 1 : fault.line]).strip()
        raise ToolDefinitionError(f"A tool's declaration does not compile: {fault.text}\n  {line[:200]}")
    files = {
        # One `export` makes a declaration file a module that exports everything in it.
        _SCOPE_FILE: f"{tree.source}\nexport type __axon = never;",
        SCRIPT_FILE: 'import {} from "./scope"; import * as __axonScope from "./scope";',
    }
    libraries = [*sorted((NATIVE / "script").iterdir()), Path(__file__).resolve().with_name("builtins.d.ts")]
    program = await compiler.load([*map(str, libraries), *files], files, {"noLib": True})
    return LoadedScope(program, frozenset(name.name for name in declared(tree)))
