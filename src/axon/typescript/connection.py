"""The compiler's process, and the JSON-RPC that it speaks."""

import asyncio
import itertools
import json
import resource
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from axon.errors import AxonError
from axon.subprocesses import Subprocess, SubprocessDied

NATIVE = Path(__file__).resolve().parent / "native"
MAX_MEMORY_BYTES = 2 * 2**30
_DEFER_SECONDS = 0.02


class CompilerFailed(AxonError):
    """The compiler crashed on this input, or ran out of time or memory."""


class CompilerConnection:
    """A compiler process and the requests that wait for its replies. Making one starts the process."""

    def __init__(self) -> None:
        if not (NATIVE / "tsc").exists():
            raise SubprocessDied("The TypeScript compiler is missing. Run: pip install --force-reinstall axon-runtime")
        command = [str(NATIVE / "tsc"), "--api", "--async", "--cwd", "/", "--useCaseSensitiveFileNames=true"]
        # The live heap is small, so by default Go would collect every few checks.
        env = {"GOGC": "300", "GOMEMLIMIT": str(MAX_MEMORY_BYTES // 2)}
        self.process = Subprocess("The compiler", command, env=env)
        if sys.platform == "linux":
            with suppress(OSError):  # It has ended already, or its limit is lower.
                resource.prlimit(self.process.pid, resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
        self._last_snapshot = 0
        self._ids = itertools.count(1)
        self._waiting: dict[int, asyncio.Future[Any]] = {}
        self._deferred: list[Mapping[str, object]] = []
        self._reader = asyncio.create_task(self._read())

    @property
    def is_idle(self) -> bool:
        """Whether no request is waiting for a reply."""
        return not self._waiting

    @property
    def next_snapshot(self) -> int:
        """A guess at the number of the next snapshot. The compiler numbers them in order."""
        return self._last_snapshot + 1

    def note_snapshot(self, number: int) -> None:
        """Remembers the number of the snapshot that the compiler has just made."""
        self._last_snapshot = number

    async def request(self, method: str, params: Mapping[str, object]) -> Any:
        """Returns the compiler's result. Raises `CompilerFailed` for an error, and `SubprocessDied` if it has ended."""
        if self._reader.done():
            raise self.process.died()
        number = self._send(method, params)
        reply = asyncio.get_running_loop().create_future()
        self._waiting[number] = reply
        return await reply

    def defer(self, method: str, params: Mapping[str, object]) -> None:
        """Makes a request whose reply no one waits for. These go out together, soon, and not in a check's way."""
        if not self._deferred:
            asyncio.get_running_loop().call_later(_DEFER_SECONDS, self._send_deferred)
        self._deferred.append({"method": method, "params": params})

    def _send_deferred(self) -> None:
        self._send("batchRequests", {"requests": self._deferred})
        self._deferred = []

    def _send(self, method: str, params: Mapping[str, object]) -> int:
        number = next(self._ids)
        body = json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}).encode()
        self.process.send(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
        return number

    async def _read(self) -> None:
        try:
            while True:
                length = int((await self.process.readline()).removeprefix(b"Content-Length:"))
                message = json.loads(await self.process.readexactly(len(b"\r\n") + length))
                reply = self._waiting.pop(message["id"], None)
                if reply is None or reply.done():
                    continue
                if "error" in message:
                    reply.set_exception(failure(message["error"]["message"]))
                else:
                    reply.set_result(message.get("result"))
        except (SubprocessDied, ValueError):
            self.process.kill()
            for reply in self._waiting.values():
                if not reply.done():
                    reply.set_exception(self.process.died())


def failure(message: str) -> CompilerFailed:
    """Returns the error for a request that the compiler refused, without the compiler's stack trace."""
    first_line, _, _stack = message.partition("\n")
    return CompilerFailed(f"The compiler failed: {first_line}")
