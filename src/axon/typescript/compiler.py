"""TypeScript's native compiler, kept warm. Its API is not a stable one, so every call to it is here."""

import asyncio
import base64
import os
import struct
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from enum import IntFlag
from typing import Any, TypeVar

from axon.background import pipes
from axon.subprocesses import SubprocessDied
from axon.typescript.connection import NATIVE, CompilerFailed, Connection, failure
from axon.typescript.tree import Tree, decode, to_units

__all__ = ["NATIVE", "Compiler", "CompilerFailed", "Diagnostic", "Program", "run"]

T = TypeVar("T")

MAX_SECONDS = 10.0
MAX_JOBS_AT_ONCE = 8
TURN_SECONDS = 0.5
"""A job that takes longer goes on, but no longer keeps others waiting."""

ESNEXT = 99
_PRESERVE_MODULES, _ALWAYS_A_MODULE = 200, 3
OPTIONS: Mapping[str, object] = {
    "strict": True,
    "target": ESNEXT,
    "module": _PRESERVE_MODULES,
    "moduleDetection": _ALWAYS_A_MODULE,
    "skipLibCheck": True,
    "types": [],
}
_HIDDEN_NAMES = ("__@", "__#")  # Symbol keys and private fields.
_METHOD_SYMBOL, _OPTIONAL_SYMBOL = 1 << 13, 1 << 24
_THROUGH_ITS_ALIAS = 1 << 23
_OPTIONAL_ELEMENT, _REST_ELEMENT = 2, 4


class Flag(IntFlag):
    """The values of the compiler's TypeFlags that we look at."""

    ANY = 1
    UNKNOWN = 2
    UNDEFINED = 4 | 16
    NULL = 8
    STRING = 32
    NUMBER = 64
    BIGINT = 128
    BOOLEAN = 256
    NUMBER_LITERAL = 2048
    LITERAL = 1024 | NUMBER_LITERAL | 8192
    NON_PRIMITIVE = 1 << 17
    NEVER = 1 << 18
    TYPE_PARAMETER = 1 << 19
    OBJECT = 1 << 20
    TEMPLATE = 1 << 22
    STRING_MAPPING = 1 << 23
    UNION = 1 << 27
    INTERSECTION = 1 << 28


@dataclass(frozen=True)
class Diagnostic:
    file: str
    position: int
    line: int
    code: int
    text: str
    """The message, followed by the chain of reasons for it."""


@dataclass(frozen=True)
class Type:
    id: int
    flags: int
    value: str | float | bool | None = None
    texts: tuple[str, ...] = ()
    """A template literal's fixed parts."""
    is_tuple: bool = False


@dataclass(frozen=True)
class Members:
    """What an object type holds."""

    properties: tuple[tuple[str, Type, bool], ...]
    """The name, the type and whether it is optional. An array's own are left out."""
    indexes: tuple[tuple[Type, Type], ...]
    is_array: bool
    is_callable: bool
    has_methods: bool


@dataclass(frozen=True)
class Transpiled:
    js: str
    source_map: str
    diagnostics: tuple[Diagnostic, ...]


@dataclass(frozen=True)
class Program:
    """Files that the compiler has loaded together. It never changes."""

    connection: Connection = field(repr=False)
    snapshot: int
    project: int
    _errors: dict[str, tuple[Diagnostic, ...]] = field(default_factory=dict, repr=False, compare=False)
    """The type errors that came with the program, by file, until they are asked for."""

    async def request(self, method: str, **params: object) -> Any:
        return await self.connection.request(method, {"snapshot": self.snapshot, "project": self.project, **params})

    async def batch(self, *calls: tuple[str, Mapping[str, object]]) -> list[Any]:
        own = {"snapshot": self.snapshot, "project": self.project}
        requests = [{"method": method, "params": {**own, **params}} for method, params in calls]
        responses = (await self.connection.request("batchRequests", {"requests": requests}))["responses"]
        for response in responses:
            if response.get("error"):
                raise failure(response["error"])
        return [response.get("result") for response in responses]

    def release(self) -> None:
        self.connection.send("release", {"snapshot": self.snapshot})

    @asynccontextmanager
    async def revised(self, file: str, text: str) -> AsyncIterator["Program"]:
        """This program with one file's text replaced. The other files are not read again."""
        changes = {
            "fileSystem": {"kind": "layer", "files": {file: text}},
            "fileNotifications": {"changed": [file]},
            "ensurePrograms": True,
        }
        requests = [{"method": "updateSnapshot", "params": {"snapshot": self.snapshot, "changes": changes}}]
        # Snapshots are numbered in order. With no other job under way, a guess at the next saves a round trip.
        guess = self.connection.last_snapshot + 1
        if self.connection.is_idle:
            params = {"snapshot": guess, "project": self.project, "files": [file]}
            requests.append({"method": "getSemanticDiagnostics", "params": params})
        update, *checks = (await self.connection.request("batchRequests", {"requests": requests}))["responses"]
        if update.get("error"):
            raise failure(update["error"])
        snapshot = self.connection.last_snapshot = update["result"]["snapshot"]
        is_checked = checks and snapshot == guess and not checks[0].get("error")
        errors = {file: _diagnostics(checks[0].get("result"))} if is_checked else {}
        program = Program(self.connection, snapshot, self.project, errors)
        try:
            yield program
        finally:
            program.release()

    async def diagnostics(self, *files: str) -> tuple[Diagnostic, ...]:
        """The syntax errors, or the type errors if there are none."""
        syntax, types = await self.batch(
            ("getSyntacticDiagnostics", {"files": files}), ("getSemanticDiagnostics", {"files": files})
        )
        return _diagnostics(syntax or types)

    async def type_errors(self, file: str) -> tuple[Diagnostic, ...]:
        """For a file that is known to parse."""
        if file in self._errors:
            return self._errors.pop(file)
        return _diagnostics(await self.request("getSemanticDiagnostics", files=[file]))

    async def type_at(self, file: str, position: int) -> Type:
        return as_type(await self.request("getTypeAtPosition", file=file, position=position))

    async def spell(self, type: Type) -> str:
        return str(await self.request("typeToString", type=type.id, flags=_THROUGH_ITS_ALIAS))

    async def parts(self, type: Type) -> list[Type]:
        """Of a union, an intersection or a template literal."""
        return [as_type(part) for part in await self.request("getTypesOfType", objectId=type.id)]

    async def reduced(self, type: Type) -> Type:
        """`never` for an intersection that contradicts itself."""
        return as_type(await self.request("getReducedType", objectId=type.id))

    async def mapping(self, type: Type) -> tuple[str, Type]:
        """The name and argument of a type such as `Uppercase<string>`."""
        own = {"objectId": type.id}
        symbol, target = await self.batch(("getSymbolOfType", own), ("getTargetOfType", own))
        return symbol["name"], as_type(target)

    async def elements(self, type: Type) -> list[tuple[Type, bool, bool]]:
        """Each element of a tuple, whether it is optional, and whether it repeats."""
        types, target = await self.batch(
            ("getTypeArguments", {"type": type.id}), ("getTargetOfType", {"objectId": type.id})
        )
        return [
            (as_type(element), flags == _OPTIONAL_ELEMENT, flags == _REST_ELEMENT)
            for element, flags in zip(types or (), target.get("elementFlags", ()), strict=False)
        ]

    async def members(self, type: Type) -> Members:
        own = {"type": type.id}
        is_array, indexes, calls, constructors = await self.batch(
            ("isArrayLikeType", own),
            ("getIndexInfosOfType", own),
            ("getSignaturesOfType", {**own, "kind": 0}),
            ("getSignaturesOfType", {**own, "kind": 1}),
        )
        symbols = [] if is_array else await self.request("getPropertiesOfType", **own) or []
        types = symbols and await self.request("getTypesOfSymbols", symbols=[each["reference"] for each in symbols])
        return Members(
            tuple(
                (_unescaped(symbol["name"]), as_type(each), bool(symbol["flags"] & _OPTIONAL_SYMBOL))
                for symbol, each in zip(symbols, types, strict=True)
                if not symbol["name"].startswith(_HIDDEN_NAMES)
            ),
            tuple((as_type(index["keyType"]), as_type(index["valueType"])) for index in indexes or ()),
            is_array,
            bool(calls or constructors),
            any(symbol["flags"] & _METHOD_SYMBOL for symbol in symbols),
        )


class Compiler:
    """One process. Jobs get it from `run`."""

    def __init__(self) -> None:
        self.connection = Connection()

    async def parse(self, text: str) -> Tree:
        source = to_units(text)
        params = {"fileName": "/parsed.ts", "sourceText": source, "options": {}}
        table = base64.b64decode((await self.connection.request("createSourceFile", params))["data"])
        (lease,) = struct.unpack_from("<Q", table, 52)
        self.connection.send("releaseSourceFile", {"lease": lease})
        return decode(source, table)

    async def transpile(self, text: str) -> Transpiled:
        """Drops the types without checking them. The diagnostics are syntax errors."""
        settings = {**OPTIONS, "sourceMap": True, "removeComments": True}
        options = {"compilerOptions": settings, "fileName": "/script.ts", "reportDiagnostics": True}
        reply = await self.connection.request("transpileModule", {"input": text, "options": options})
        js, _, _ = reply["outputText"].rpartition("//# sourceMappingURL=")
        return Transpiled(js, reply["sourceMapText"], _diagnostics(reply.get("diagnostics")))

    async def load(self, roots: Sequence[str], files: Mapping[str, str], options: Mapping[str, object]) -> Program:
        """`files` lie over the disk, and `options` over `OPTIONS`. The caller releases the program."""
        params = {
            "createPrograms": [{"rootFiles": roots, "compilerOptions": {**OPTIONS, **options}}],
            "fileSystem": {"kind": "layer", "files": files},
        }
        reply = await self.connection.request("createSnapshot", params)
        return Program(self.connection, reply["snapshot"], reply["projects"][0]["handle"])


def _unescaped(name: str) -> str:
    return name[1:] if name.startswith("___") else name


def as_type(reply: Mapping[str, Any]) -> Type:
    texts = tuple(reply.get("texts", ()))
    return Type(reply["id"], reply["flags"], reply.get("value"), texts, reply.get("isTupleType", False))


def _diagnostics(replies: Sequence[Mapping[str, Any]] | None) -> tuple[Diagnostic, ...]:
    def chain(reply: Mapping[str, Any]) -> Iterator[str]:
        yield reply["text"]
        for reason in reply.get("messageChain", ()):
            yield from chain(reason)

    return tuple(
        Diagnostic(
            reply.get("fileName", ""),
            reply["pos"],
            reply.get("startPosition", {"line": 0})["line"] + 1,
            reply["code"],
            " ".join(chain(reply)),
        )
        for reply in replies or ()
    )


class _Shared:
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
            if self._compiler is None or not self._compiler.connection.child.alive:
                self._compiler = Compiler()
            # A job outlives a caller who gives up, so that it still frees what it holds and still times out.
            task = asyncio.create_task(self._attempt(job, self._compiler, seconds))
            task.add_done_callback(lambda done: done.cancelled() or done.exception())
            await asyncio.wait([task], timeout=TURN_SECONDS)
        return await asyncio.shield(task)

    async def _attempt(self, job: Callable[[Compiler], Awaitable[T]], shared: Compiler, seconds: float) -> T:
        with suppress(SubprocessDied):
            return await _timed(job, shared, seconds)
        # Any job may have caused that. In a process of its own, only the guilty one fails again.
        async with self._retries:
            return await _alone(job, seconds)


async def _alone(job: Callable[[Compiler], Awaitable[T]], seconds: float) -> T:
    private = Compiler()
    try:
        await private.parse("")  # A compiler that cannot even start is the machine's fault, not the job's.
        try:
            return await _timed(job, private, seconds)
        except SubprocessDied as error:
            raise CompilerFailed("The compiler crashed or ran out of memory.") from error
    finally:
        private.connection.child.kill()


async def _timed(job: Callable[[Compiler], Awaitable[T]], compiler: Compiler, seconds: float) -> T:
    try:
        async with asyncio.timeout(seconds):
            return await job(compiler)
    except TimeoutError:
        compiler.connection.child.kill()
        raise CompilerFailed(f"The compiler did not finish in {seconds:g} seconds.") from None


_shared = _Shared()


async def run(job: Callable[[Compiler], Awaitable[T]], *, seconds: float | None = None) -> T:
    """Runs `job` on the warm compiler, from any loop. If the compiler dies, the job starts over once."""
    return await pipes.call(_shared.run(job, seconds or MAX_SECONDS))
