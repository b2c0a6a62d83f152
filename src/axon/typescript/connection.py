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
_TIDY_SECONDS = 0.02


class CompilerFailed(AxonError):
    """The compiler crashed on this input, or ran out of time or memory."""


class Connection:
    def __init__(self) -> None:
        if not (NATIVE / "tsc").exists():
            raise SubprocessDied("The TypeScript compiler is missing. Run: pip install --force-reinstall axon-runtime")
        command = [str(NATIVE / "tsc"), "--api", "--async", "--cwd", "/", "--useCaseSensitiveFileNames=true"]
        # The live heap is small, so by default Go would collect every few checks.
        self.child = Subprocess("The compiler", command, env={"GOGC": "300", "GOMEMLIMIT": str(MAX_MEMORY_BYTES // 2)})
        if sys.platform == "linux":
            with suppress(OSError):  # It has ended already, or its limit is lower.
                resource.prlimit(self.child.pid, resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
        self.last_snapshot = 0
        self._ids = itertools.count(1)
        self._waiting: dict[int, asyncio.Future[Any]] = {}
        self._chores: list[Mapping[str, object]] = []
        self._reader = asyncio.create_task(self._read())

    @property
    def is_idle(self) -> bool:
        return not self._waiting

    async def request(self, method: str, params: Mapping[str, object]) -> Any:
        if self._reader.done():
            raise self.child.died()
        reply = self._waiting[self._send(method, params)] = asyncio.get_running_loop().create_future()
        return await reply

    def send(self, method: str, params: Mapping[str, object]) -> None:
        """Makes a request whose reply no one waits for. These go out together, soon, and not in a check's way."""
        if not self._chores:
            asyncio.get_running_loop().call_later(_TIDY_SECONDS, self._send_chores)
        self._chores.append({"method": method, "params": params})

    def _send_chores(self) -> None:
        self._send("batchRequests", {"requests": self._chores})
        self._chores = []

    def _send(self, method: str, params: Mapping[str, object]) -> int:
        number = next(self._ids)
        body = json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}).encode()
        self.child.send(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
        return number

    async def _read(self) -> None:
        try:
            while True:
                length = int((await self.child.readline()).removeprefix(b"Content-Length:"))
                message = json.loads(await self.child.readexactly(len(b"\r\n") + length))
                reply = self._waiting.pop(message["id"], None)
                if reply is None or reply.done():
                    continue
                if "error" in message:
                    reply.set_exception(failure(message["error"]["message"]))
                else:
                    reply.set_result(message.get("result"))
        except (SubprocessDied, ValueError):
            self.child.kill()
            for reply in self._waiting.values():
                if not reply.done():
                    reply.set_exception(self.child.died())


def failure(message: str) -> CompilerFailed:
    first_line, _, _stack = message.partition("\n")
    return CompilerFailed(f"The compiler failed: {first_line}")
