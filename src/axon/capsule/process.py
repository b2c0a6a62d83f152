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
    Timer,
)
from axon.subprocesses import Subprocess, SubprocessDied, deno_environment, deno_path
from axon.values import MAX_VALUE_BYTES, MAX_VALUE_DEPTH

_HERE = Path(__file__).parent
_SHARED_PROCESS_MEGABYTES = 1024
_DENO_MEGABYTES = 160  # What Deno itself and its young heap may take, beside a script's memory.
_GRACE_SECONDS = 2  # In the shared process V8 stops most scripts itself, but it cannot interrupt every built-in.
_START_SECONDS = 60
_CHECK_INTERVAL_SECONDS = 0.02
_PRELUDE = ("text", "determinism", "variables", "timers", "console", "web", "clone", "runtime")

LossCause: TypeAlias = Literal["time", "memory", "calls", "crash", "neighbour"]
"""The limit that a script passed, or a crash. With "neighbour", the process ended over another capsule's request."""


class CapsuleLost(Exception):
    """A request got no reply, and the process no longer holds its capsule."""

    def __init__(self, cause: LossCause, start_failure: SubprocessDied | None = None) -> None:
        self.cause = cause
        self.start_failure = start_failure
        """Set when Deno did not even start, which is no script's fault."""


@dataclass(slots=True)
class _OpenRequest:
    """A request that waits for its reply, and the processor time that it may take."""

    reply: asyncio.Future[bytes | CapsuleLost]
    seconds: float
    began: float | None = None
    """The processor time of the process when it was first seen to work on this request."""


class SandboxProcess:
    """A Deno process that has no permissions, and holds any number of capsules.

    It answers requests in order, so when it dies, the oldest open request is the one that it was working on.
    """

    def __init__(self, megabytes: int, *, is_shared: bool = False) -> None:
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
        self._is_shared = is_shared
        self._loop = asyncio.get_running_loop()
        self._requests: deque[_OpenRequest] = deque()
        self._ready = False
        self._seconds_watched = 0.0
        """How long the process has been seen at its start or its oldest request. A suspension adds nothing."""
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
        """Plays steps in a capsule, and returns what they led to and how much processor time they took.

        A new id makes a new capsule. Raises `CapsuleLost` if the steps pass a limit or the process ends.
        """
        if self._reader.done():
            raise CapsuleLost("neighbour")
        header = json.dumps(
            {"capsule": capsule, "seconds": seconds, "megabytes": megabytes, "isShared": self._is_shared}
        )
        self._child.send("\t".join([header, *steps]).encode() + b"\n")
        request = _OpenRequest(self._loop.create_future(), seconds)
        self._requests.append(request)
        self._schedule_check()
        line = await request.reply
        if isinstance(line, CapsuleLost):
            raise line
        reply = json.loads(line)
        if "limit" in reply:
            raise CapsuleLost(reply["limit"])
        return _progress(reply), reply["seconds"]

    async def _read(self) -> None:
        try:
            await self._child.readline()
            self._ready = True
            while True:
                self._seconds_watched = 0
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
        self._seconds_watched += _CHECK_INTERVAL_SECONDS
        self._cause = self._limit_passed()
        if self._cause:
            self.kill()
        else:
            self._schedule_check()

    def _limit_passed(self) -> LossCause | None:
        if not self._ready:
            return "time" if self._seconds_watched > _START_SECONDS else None
        request = self._requests[0]
        # No script is blamed for this. It moves to a process of its own, where only processor time counts.
        if self._is_shared and self._seconds_watched > request.seconds + _GRACE_SECONDS:
            return "time"
        seconds, megabytes = _usage(self._child.pid)
        if request.began is None:
            request.began = seconds
        if not self._is_shared and seconds - request.began > request.seconds:
            return "time"
        if megabytes > self._megabytes + _DENO_MEGABYTES:
            return "memory"  # V8's own cap leaves out array buffers and what Intl holds.
        return None


_shared: SandboxProcess | None = None


def shared_process() -> SandboxProcess:
    """Returns the process in which every capsule starts, after starting it if need be."""
    global _shared
    if _shared is None or not _shared.alive:
        _shared = SandboxProcess(_SHARED_PROCESS_MEGABYTES, is_shared=True)
    return _shared


def warm() -> None:
    """Starts Deno in the background. If that fails, the first script says why."""

    async def start() -> None:
        shared_process()

    pipes.submit(start())


@cache
def _setup_message() -> bytes:
    """Returns the first line for host.js. Deno may read no file, so this has the code that goes into capsules."""
    conform, *prelude = ((_HERE / f"{name}.js").read_text("utf-8") for name in ("conform", *_PRELUDE))
    limits = {"bytes": MAX_VALUE_BYTES, "depth": MAX_VALUE_DEPTH, "calls": MAX_CALLS, "log": MAX_LOG_CHARACTERS}
    return json.dumps({"conformCode": conform, "preludeCode": "\n".join(prelude), "limits": limits}).encode() + b"\n"


def _progress(reply: dict[str, Any]) -> Progress:
    return Progress(
        calls=tuple(ScriptCall(*call) for call in reply["calls"]),
        logs=tuple(reply["logs"]),
        outcome=_outcome(reply["outcome"]),
        timers=tuple(Timer(*timer) for timer in reply["timers"]),
        cleared=tuple(reply["cleared"]),
        drops_timers=reply["drops_timers"],
    )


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


def _usage(pid: int) -> tuple[float, float]:
    """Returns the processor seconds that a process has used, and its resident megabytes."""
    import psutil

    with suppress(psutil.Error):
        process = psutil.Process(pid)
        times = process.cpu_times()
        return times.user + times.system, process.memory_info().rss / 2**20
    return 0, 0
