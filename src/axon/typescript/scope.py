"""What a script can name, and the compiler's standing program for it."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakKeyDictionary

from axon.errors import ProjectError
from axon.typescript.bindings import declared
from axon.typescript.compiler import NATIVE, Compiler, Program

MAX_LOADED_SCOPES = 32

SCRIPT_FILE = "/axon/script.ts"
_SCOPE_FILE = "/axon/scope.d.ts"


@dataclass(frozen=True)
class Scope:
    declarations: str = ""
    """Ambient TypeScript for the tools, their types, `memory` and `input`."""
    names: frozenset[str] = frozenset()
    """The root names that these take, which a look may not reuse."""
    ask: bool = False
    tools: tuple[str, ...] = ()
    """Their full names, for a script that calls something else."""


@dataclass(frozen=True)
class Loaded:
    """A scope is a module: its types then shadow the library's instead of merging with them,
    and a check pays only for the names that it imports."""

    program: Program
    exports: frozenset[str]

    def imports(self, mentioned: Iterable[str]) -> str:
        names = ", ".join(sorted(self.exports.intersection(mentioned)))
        return f'import {{ {names} }} from "./scope"; import * as __axonScope from "./scope";\n'


_loaded: WeakKeyDictionary[Compiler, dict[str, asyncio.Task[Loaded]]] = WeakKeyDictionary()


async def load(compiler: Compiler, scope: Scope) -> Loaded:
    recent = _loaded.setdefault(compiler, {})
    loading = recent.pop(scope.declarations, None) or asyncio.create_task(_load(compiler, scope.declarations))
    recent[scope.declarations] = loading
    if len(recent) > MAX_LOADED_SCOPES:
        recent.pop(next(iter(recent))).add_done_callback(_release)
    return await asyncio.shield(loading)


def _release(loading: asyncio.Task[Loaded]) -> None:
    if not loading.exception():
        loading.result().program.release()


async def _load(compiler: Compiler, declarations: str) -> Loaded:
    tree = await compiler.parse(declarations)
    if tree.broken:
        for fault in (await compiler.transpile(declarations)).diagnostics:
            line = "".join(declarations.split("\n")[fault.line - 1 : fault.line]).strip()
            raise ProjectError(f"A tool's declaration does not compile: {fault.text}\n  {line[:200]}")
    files = {
        # One `export` makes a declaration file a module that exports everything in it.
        _SCOPE_FILE: f"{tree.source}\nexport type __axon = never;",
        SCRIPT_FILE: 'import {} from "./scope"; import * as __axonScope from "./scope";',
    }
    libraries = [*sorted((NATIVE / "script").iterdir()), Path(__file__).resolve().with_name("builtins.d.ts")]
    program = await compiler.load([*map(str, libraries), *files], files, {"noLib": True})
    return Loaded(program, frozenset(name.name for name in declared(tree)))
