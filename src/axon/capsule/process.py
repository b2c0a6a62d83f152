"""Runs the Deno processes that hold capsules, and enforces their limits. All of it runs on the pipes loop."""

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
_SHARED_PROCESS_MEGABYTES = 1024
_DENO_MEGABYTES = 160  # What Deno itself and its young heap may take, beside a script's memory.
_GRACE_SECONDS = 2  # V8 stops most scripts itself, but cannot interrupt every built-in.
_START_SECONDS = 60
_CHECK_INTERVAL_SECONDS = 0.02

LossCause: TypeAlias = Literal["time", "memory", "calls", "crash", "neighbour"]
"""The limit that a script passed, or a crash. With "neighbour", the process ended over another capsule's request."""


class CapsuleLost(Exception):
    """A request got no reply, and the process no longer holds its capsule."""

    def __init__(self, cause: LossCause, start_failure: SubprocessDied | None = None) -> None:
        self.cause = cause
        self.start_failure = start_failure
        """Set when Deno did not even start, which is no script's fault."""


@dataclass(frozen=True, slots=True)
class _OpenRequest:
    """A request that waits for its reply, and the time that it may take."""

    reply: asyncio.Future[bytes | CapsuleLost]
    seconds: float


class SandboxProcess:
    """A Deno process that has no permissions, and holds any number of capsules.

    It answers requests in order, so when it dies, the oldest open request is the one that it was working on.
    """

    def __init__(self, megabytes: int) -> None:
        flags = ["--no-config", "--no-lock", "--no-npm", "--no-remote", "--no-prompt", "--no-code-cache"]
        # No script comes twice, and V8's cache would keep each one: some 7 kB for every request.
        v8 = f"--v8-flags=--no-compilation-cache,--max-old-space-size={megabytes}"
        self._child = Subprocess(
            "The sandbox",
            [deno_path(), "run", *flags, v8, str(_HERE / "host.js")],
            env=deno_environment() | {"TZ": "UTC", "LC_ALL": "en_US.UTF-8"},
        )
        self._child.send(_setup_message())
        self._megabytes = megabytes
        self._loop = asyncio.get_running_loop()
        self._requests: deque[_OpenRequest] = deque()
        self._ready = False
        self._busy_since = self._loop.time()
        self._is_check_scheduled = False
        self._cause: LossCause | None = None
        self._reader = self._loop.create_task(self._read())

    @property
    def alive(self) -> bool:
        return self._child.alive

    def kill(self) -> None:
        self._child.kill()

    def drop(self, capsule: int) -> None:
        """Frees the capsule with this id."""
        self._child.send(b'{"drop":%d}\n' % capsule)

    async def play(self, capsule: int, steps: Sequence[str], seconds: float, megabytes: int) -> tuple[Progress, float]:
        """Plays steps in a capsule, and returns what they led to and how many seconds they took.

        A new id makes a new capsule. Raises `CapsuleLost` if the steps pass a limit or the process ends.
        """
        if self._reader.done():
            raise CapsuleLost("neighbour")
        header = json.dumps({"capsule": capsule, "seconds": seconds, "megabytes": megabytes})
        self._child.send("\t".join([header, *steps]).encode() + b"\n")
        if not self._requests:
            self._busy_since = self._loop.time()
        request = _OpenRequest(self._loop.create_future(), seconds)
        self._requests.append(request)
        self._schedule_check()
        line = await request.reply
        if isinstance(line, CapsuleLost):
            raise line
        reply = json.loads(line)
        if "limit" in reply:
            raise CapsuleLost(reply["limit"])
        calls = tuple(ScriptCall(*call) for call in reply["calls"])
        return Progress(calls, tuple(reply["logs"]), _outcome(reply["outcome"])), reply["seconds"]

    async def _read(self) -> None:
        try:
            await self._child.readline()
            self._ready = True
            while True:
                self._busy_since = self._loop.time()
                self._resolve_oldest(await self._child.readline())
        except SubprocessDied as error:
            self._fail_open_requests(error)

    def _fail_open_requests(self, error: SubprocessDied) -> None:
        cause: LossCause = "crash"
        if self._cause:
            cause = self._cause
        elif "out of memory" in str(error):  # V8 says so on stderr, and in no other way.
            cause = "memory"
        while self._requests:
            if self._ready:
                self._resolve_oldest(CapsuleLost(cause))
            else:
                self._resolve_oldest(CapsuleLost("crash", start_failure=error))
            cause = "neighbour"

    def _resolve_oldest(self, reply: bytes | CapsuleLost) -> None:
        waiting = self._requests.popleft().reply
        if not waiting.cancelled():
            waiting.set_result(reply)

    def _schedule_check(self) -> None:
        if not self._is_check_scheduled:
            self._is_check_scheduled = True
            self._loop.call_later(_CHECK_INTERVAL_SECONDS, self._check_limits)

    def _check_limits(self) -> None:
        self._is_check_scheduled = False
        if not self._requests or not self.alive:
            return
        allowed_seconds: float = _START_SECONDS
        if self._ready:
            allowed_seconds = self._requests[0].seconds + _GRACE_SECONDS
        if self._loop.time() - self._busy_since > allowed_seconds:
            self._cause = "time"
        elif self._ready and _resident_megabytes(self._child.pid) > self._megabytes + _DENO_MEGABYTES:
            self._cause = "memory"  # V8's own cap leaves out array buffers and what Intl holds.
        if self._cause:
            self.kill()
        else:
            self._schedule_check()


_shared: SandboxProcess | None = None


def shared_process() -> SandboxProcess:
    """Returns the process in which every capsule starts, after starting it if need be."""
    global _shared
    if _shared is None or not _shared.alive:
        _shared = SandboxProcess(_SHARED_PROCESS_MEGABYTES)
    return _shared


def warm() -> None:
    """Starts Deno in the background. If that fails, the first script says why."""

    async def start() -> None:
        shared_process()

    pipes.submit(start())


@cache
def _setup_message() -> bytes:
    """Returns the first line for host.js. Deno may read no file, so this has the code that goes into capsules."""
    names = ("conform", "text", "determinism", "runtime")
    sources = {name: (_HERE / f"{name}.js").read_text("utf-8") for name in names}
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
