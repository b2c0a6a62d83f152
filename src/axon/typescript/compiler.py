"""TypeScript's native compiler, kept warm and shared by all jobs.

The compiler's API is not a stable one. `tests/typescript/test_compiler.py` states what this package assumes of it.
"""

import asyncio
import base64
import os
import struct
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from axon.background import pipes
from axon.subprocesses import SubprocessDied
from axon.typescript.connection import CompilerConnection, CompilerFailed
from axon.typescript.program import CompilerDiagnostic, CompilerProgram, as_diagnostics
from axon.typescript.tree import SyntaxTree, decode, to_units

T = TypeVar("T")

MAX_SECONDS = 10.0
MAX_JOBS_AT_ONCE = 8
TURN_SECONDS = 0.5
"""A job that takes longer goes on, but no longer keeps others waiting."""

ESNEXT = 99
_PRESERVE_MODULES = 200
_ALWAYS_A_MODULE = 3
OPTIONS: Mapping[str, object] = {
    "strict": True,
    "target": ESNEXT,
    "module": _PRESERVE_MODULES,
    "moduleDetection": _ALWAYS_A_MODULE,
    "skipLibCheck": True,
    "types": [],
}


@dataclass(frozen=True)
class Transpiled:
    """The JavaScript for some TypeScript, with its source map and its syntax errors."""

    js: str
    source_map: str
    diagnostics: tuple[CompilerDiagnostic, ...]


class Compiler:
    """One compiler process. A job gets it from `run`."""

    def __init__(self) -> None:
        self.connection = CompilerConnection()

    async def parse(self, text: str) -> SyntaxTree:
        """Returns the syntax tree of `text`, which may be `broken`."""
        source = to_units(text)
        params = {"fileName": "/parsed.ts", "sourceText": source, "options": {}}
        reply = await self.connection.request("createSourceFile", params)
        table = base64.b64decode(reply["data"])
        (lease,) = struct.unpack_from("<Q", table, 52)
        self.connection.defer("releaseSourceFile", {"lease": lease})
        return decode(source, table)

    async def transpile(self, text: str) -> Transpiled:
        """Drops the types without checking them. The diagnostics are syntax errors."""
        settings = {**OPTIONS, "sourceMap": True, "removeComments": True}
        options = {"compilerOptions": settings, "fileName": "/script.ts", "reportDiagnostics": True}
        reply = await self.connection.request("transpileModule", {"input": text, "options": options})
        js, _, _ = reply["outputText"].rpartition("//# sourceMappingURL=")
        return Transpiled(js, reply["sourceMapText"], as_diagnostics(reply.get("diagnostics")))

    async def load(
        self, roots: Sequence[str], files: Mapping[str, str], options: Mapping[str, object]
    ) -> CompilerProgram:
        """Loads the files in `roots` as one program, which the caller must release.

        `files` lie over the disk, and `options` over `OPTIONS`.
        """
        params = {
            "createPrograms": [{"rootFiles": roots, "compilerOptions": {**OPTIONS, **options}}],
            "fileSystem": {"kind": "layer", "files": files},
        }
        reply = await self.connection.request("createSnapshot", params)
        return CompilerProgram(self.connection, reply["snapshot"], reply["projects"][0]["handle"])


class _SharedCompiler:
    """The warm compiler, and the turns that jobs take on it."""

    def __init__(self) -> None:
        self._forget()
        os.register_at_fork(after_in_child=self._forget)

    def _forget(self) -> None:
        self._compiler: Compiler | None = None
        self._turns = asyncio.Semaphore(MAX_JOBS_AT_ONCE)
        self._retries = asyncio.Semaphore(MAX_JOBS_AT_ONCE)

    async def run(self, job: Callable[[Compiler], Awaitable[T]], seconds: float) -> T:
        async with self._turns:
            if self._compiler is None or not self._compiler.connection.process.alive:
                self._compiler = Compiler()
            # A job outlives a caller who gives up, so that it still frees what it holds and still times out.
            task = asyncio.create_task(self._attempt(job, self._compiler, seconds))
            task.add_done_callback(lambda done: done.cancelled() or done.exception())
            await asyncio.wait([task], timeout=TURN_SECONDS)
        return await asyncio.shield(task)

    async def _attempt(self, job: Callable[[Compiler], Awaitable[T]], shared: Compiler, seconds: float) -> T:
        with suppress(SubprocessDied):
            return await _run_with_timeout(job, shared, seconds)
        # Any job may have caused that. In a process of its own, only the one at fault fails again.
        async with self._retries:
            return await _run_alone(job, seconds)


async def _run_alone(job: Callable[[Compiler], Awaitable[T]], seconds: float) -> T:
    private = Compiler()
    try:
        await private.parse("")  # A compiler that cannot even start is the machine's fault, not the job's.
        try:
            return await _run_with_timeout(job, private, seconds)
        except SubprocessDied as error:
            raise CompilerFailed("The compiler crashed or ran out of memory.") from error
    finally:
        private.connection.process.kill()


async def _run_with_timeout(job: Callable[[Compiler], Awaitable[T]], compiler: Compiler, seconds: float) -> T:
    try:
        async with asyncio.timeout(seconds):
            return await job(compiler)
    except TimeoutError:
        compiler.connection.process.kill()
        raise CompilerFailed(f"The compiler did not finish in {seconds:g} seconds.") from None


_shared = _SharedCompiler()


async def run(job: Callable[[Compiler], Awaitable[T]], *, seconds: float | None = None) -> T:
    """Runs `job` on the warm compiler, from any loop. If the compiler dies, the job starts over once."""
    return await pipes.call(_shared.run(job, seconds or MAX_SECONDS))
