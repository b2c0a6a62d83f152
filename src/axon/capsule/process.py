"""A Deno process that holds capsules, and the watch on its time and memory. All of it runs on the pipes loop."""

import asyncio
import json
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal, TypeAlias

from axon.background import pipes
from axon.capsule.messages import (
    MAX_CALLS,
    MAX_LOG_CHARACTERS,
    Finished,
    Misshapen,
    Outcome,
    Progress,
    ScriptCall,
    ScriptValue,
    Threw,
)
from axon.subprocesses import Subprocess, SubprocessDied, deno_environment, deno_path
from axon.values import MAX_VALUE_BYTES, MAX_VALUE_DEPTH

_HERE = Path(__file__).parent
_SHARED_MEGABYTES = 1024
_DENO_MEGABYTES = 160  # What Deno itself and its young heap may take, beside a script's memory.
_GRACE_SECONDS = 2  # V8 stops most scripts itself, but cannot interrupt every built-in.
_START_SECONDS = 60
_WATCH_SECONDS = 0.02

Cause: TypeAlias = Literal["time", "memory", "calls", "crash", "neighbour"]


class Stopped(Exception):
    """A request got no reply, and the process no longer holds its capsule."""

    def __init__(self, cause: Cause, failure: SubprocessDied | None = None) -> None:
        self.cause = cause
        self.failure = failure
        """Set when Deno did not even start, which is no script's fault."""


@dataclass(frozen=True, slots=True)
class _Request:
    reply: asyncio.Future[bytes | Stopped]
    seconds: float


class Process:
    """Answers requests in order, so when it dies, the oldest open request is the one that it was working on."""

    def __init__(self, megabytes: int) -> None:
        flags = ["--no-config", "--no-lock", "--no-npm", "--no-remote", "--no-prompt", "--no-code-cache"]
        # No script comes twice, and V8's cache would keep each one: some 7 kB for every request.
        v8 = f"--v8-flags=--no-compilation-cache,--max-old-space-size={megabytes}"
        self._child = Subprocess(
            "The sandbox",
            [deno_path(), "run", *flags, v8, str(_HERE / "host.js")],
            env=deno_environment() | {"TZ": "UTC", "LC_ALL": "en_US.UTF-8"},
        )
        self._child.send(_greeting())
        self._megabytes = megabytes
        self._loop = asyncio.get_running_loop()
        self._requests: deque[_Request] = deque()
        self._ready = False
        self._busy_since = self._loop.time()
        self._watching = False
        self._cause: Cause | None = None
        self._reader = self._loop.create_task(self._read())

    @property
    def alive(self) -> bool:
        return self._child.alive

    def kill(self) -> None:
        self._child.kill()

    def drop(self, capsule: int) -> None:
        self._child.send(b'{"drop":%d}\n' % capsule)

    async def play(self, capsule: int, steps: Sequence[str], seconds: float, megabytes: int) -> tuple[Progress, float]:
        """What the steps led to, and how many seconds they took."""
        if self._reader.done():
            raise Stopped("neighbour")
        header = json.dumps({"capsule": capsule, "seconds": seconds, "megabytes": megabytes})
        self._child.send("\t".join([header, *steps]).encode() + b"\n")
        if not self._requests:
            self._busy_since = self._loop.time()
        request = _Request(self._loop.create_future(), seconds)
        self._requests.append(request)
        self._watch_soon()
        line = await request.reply
        if isinstance(line, Stopped):
            raise line
        reply = json.loads(line)
        if "passed" in reply:
            raise Stopped(reply["passed"])
        calls = tuple(ScriptCall(*call) for call in reply["calls"])
        return Progress(calls, tuple(reply["logs"]), _outcome(reply["outcome"])), reply["seconds"]

    async def _read(self) -> None:
        try:
            await self._child.readline()
            self._ready = True
            while True:
                self._busy_since = self._loop.time()
                self._answer(await self._child.readline())
        except SubprocessDied as death:
            cause = self._cause or ("memory" if "out of memory" in str(death) else "crash")
            while self._requests:
                self._answer(Stopped(cause) if self._ready else Stopped("crash", death))
                cause = "neighbour"

    def _answer(self, reply: bytes | Stopped) -> None:
        waiting = self._requests.popleft().reply
        if not waiting.cancelled():
            waiting.set_result(reply)

    def _watch_soon(self) -> None:
        if not self._watching:
            self._watching = True
            self._loop.call_later(_WATCH_SECONDS, self._watch)

    def _watch(self) -> None:
        self._watching = False
        if not self._requests or not self.alive:
            return
        patience = self._requests[0].seconds + _GRACE_SECONDS if self._ready else _START_SECONDS
        if self._loop.time() - self._busy_since > patience:
            self._cause = "time"
        elif self._ready and _resident_megabytes(self._child.pid) > self._megabytes + _DENO_MEGABYTES:
            self._cause = "memory"  # V8's own cap leaves out array buffers and what Intl holds.
        if self._cause:
            self.kill()
        else:
            self._watch_soon()


_shared: Process | None = None


def shared() -> Process:
    """The warm process in which every capsule starts."""
    global _shared
    if _shared is None or not _shared.alive:
        _shared = Process(_SHARED_MEGABYTES)
    return _shared


def warm() -> None:
    """Starts Deno in the background. If that fails, the first script says why."""

    async def start() -> None:
        shared()

    pipes.submit(start())


@cache
def _greeting() -> bytes:
    """Deno may read no file, so it is sent the code that goes inside each capsule."""
    sources = {name: (_HERE / f"{name}.js").read_text("utf-8") for name in ("conform", "text", "world", "runtime")}
    limits = {"bytes": MAX_VALUE_BYTES, "depth": MAX_VALUE_DEPTH, "calls": MAX_CALLS, "log": MAX_LOG_CHARACTERS}
    return json.dumps({"sources": sources, "limits": limits}).encode() + b"\n"


def _outcome(sent: dict[str, Any] | None) -> Outcome | None:
    match sent:
        case None:
            return None
        case {"value": value}:
            return ScriptValue(value)
        case {"faults": faults}:
            return Misshapen(tuple(faults))
        case {"threw": message}:
            return Threw(message)
        case _:
            return Finished()


def _resident_megabytes(pid: int) -> float:
    import psutil

    with suppress(psutil.Error):
        return psutil.Process(pid).memory_info().rss / 2**20
    return 0
