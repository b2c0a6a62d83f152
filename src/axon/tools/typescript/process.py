"""Starts and talks to the Deno process that runs a project's TypeScript tools. host.js is its other side.

All but `ToolHost.close` runs on the pipes loop.
"""

import asyncio
import itertools
import json
import logging
import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from axon import capsule
from axon.subprocesses import MAX_LINE_BYTES, Subprocess, SubprocessDied, deno_path
from axon.tools.checks import result_refused
from axon.tools.grants import Grants, Permissions
from axon.tools.tool import OutcomeLost, ToolDeclined, ToolRaised
from axon.values import MAX_VALUE_BYTES, Json

STUCK_SECONDS = 5.0
"""After a call is cancelled, how long the process may stay too busy to answer before it is killed."""

_EXIT_WAIT_SECONDS = 0.5
_FLAGS = (
    *("--quiet", "--no-config", "--no-lock", "--no-remote", "--no-code-cache"),
    # Deno finds what the compiler found, such as "./helper" or an installed package, and downloads nothing.
    *("--sloppy-imports", "--node-modules-dir=manual", "--cached-only"),
)
_HOST = Path(__file__).with_name("host.js")
_CONFORM = Path(capsule.__file__).with_name("conform.js")

_log = logging.getLogger("axon.tools")


class ToolHost:
    """Runs a project's TypeScript tools. It starts a process at the first call, and a new one after that has ended.

    `manifests` describes the tool files to host.js.
    """

    def __init__(self, root: Path, grants: Grants, manifests: Json) -> None:
        self._root, self._grants, self._manifests = root, grants, manifests
        self._process: _HostProcess | None = None

    async def call(self, request: Mapping[str, Json]) -> Json:
        """Sends host.js a request and returns its value. Raises `ToolRaised` or `OutcomeUnknown`."""
        if self._process is None or not self._process.child.alive:
            try:
                self._process = _HostProcess(Permissions(self._root, self._grants), self._manifests)
            except (SubprocessDied, OSError) as error:
                raise ToolDeclined(f"The tool did not run: {error}") from None
        match await self._process.send(request):
            case {"failure": "declined", "message": message}:
                raise ToolDeclined(message)
            case {"failure": "raised", "message": message}:
                raise ToolRaised(message)
            case {"failure": "doubt", "message": message}:
                raise OutcomeLost(f"The tool timed out or lost a connection, so it may have acted. {message}")
            case {"refused": reason}:
                raise result_refused(reason)
            case reply:
                value: Json = reply["value"]
                return value

    def close(self) -> None:
        """Kills the process, if there is one. Any thread may call this."""
        if self._process:
            self._process.child.kill()


class _HostProcess:
    """One Deno process that runs host.js.

    Calls travel over a socket, so that nothing a tool or its subprocess prints can be taken for a reply.
    """

    def __init__(self, permissions: Permissions, manifests: Json) -> None:
        self._permissions = permissions
        self._folder = TemporaryDirectory(prefix="axon-")
        self._address = f"{self._folder.name}/socket"
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(self._address)
        self._listener.listen()
        self._listener.setblocking(False)
        self.child = Subprocess(
            "The tools' process",
            [deno_path(), "run", *_FLAGS, str(_HOST), self._address],
            env=permissions.environment | {"DENO_PERMISSION_BROKER_PATH": self._address},
            cwd=permissions.root,
        )
        self._setup = {"files": manifests, "conform": _CONFORM.read_text("utf-8"), "limit": MAX_VALUE_BYTES}
        self._ids = itertools.count()
        self._waiting: dict[int, asyncio.Future[Any]] = {}
        self._connected = asyncio.Event()
        self._call_writer: asyncio.StreamWriter | None = None
        self._last_error = ""
        self._refused_program = ""
        self._tasks = {asyncio.create_task(self._serve())}

    async def send(self, request: Mapping[str, Json]) -> Any:
        """Sends a request and returns its reply. An empty request only tests whether the process answers."""
        await self._connected.wait()
        if self._call_writer is None or not self.child.alive:
            raise ToolDeclined(f"The tool did not run. {self._describe_exit()}")
        number = next(self._ids)
        reply = asyncio.get_running_loop().create_future()
        self._waiting[number] = reply
        self._call_writer.write(_line({"id": number, **request}))
        try:
            return await reply
        except asyncio.CancelledError:
            if request.get("action") == "call":
                task = asyncio.create_task(self._kill_if_stuck(number))
                self._tasks.add(task)
                task.add_done_callback(self._tasks.discard)
            raise
        except SubprocessDied:
            if request.get("action") == "call":
                raise OutcomeLost(f"The tool may have acted. {self._describe_exit()}") from None
            raise ToolDeclined(f"The tool did not run. {self._describe_exit()}") from None

    async def _kill_if_stuck(self, cancelled: int) -> None:
        """Kills the process if a cancelled call spins, which would hold up every later call. One that waits stays."""
        try:
            await asyncio.wait_for(self.send({}), STUCK_SECONDS)
        except TimeoutError:
            if cancelled in self._waiting:
                self._last_error = "a cancelled call kept it busy"
                self.child.kill()
        except ToolDeclined:
            pass

    async def _serve(self) -> None:
        """Serves the process until its socket or its output ends, and then fails the requests that are open."""
        reading = asyncio.create_task(self._accept_and_read())
        tasks = [reading, asyncio.create_task(self._relay_output())]
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        self.child.kill()
        # The exit status comes with the end of the output, which a detached subprocess may be holding open.
        await asyncio.wait(tasks, timeout=_EXIT_WAIT_SECONDS)
        reading.cancel()
        await asyncio.wait([reading])
        self._stop_listening()
        for reply in self._waiting.values():
            if not reply.done():
                reply.set_exception(self.child.died())

    async def _relay_output(self) -> None:
        with suppress(ValueError):  # A line past the limit.
            while line := await self.child.stdout.readline():
                text = line.decode(errors="replace").rstrip()
                _log.warning("%s", "".join(letter if letter.isprintable() else " " for letter in text))

    async def _accept_and_read(self) -> None:
        """Accepts and reads two connections: first Deno's, for permissions, and then that of host.js, for calls."""
        async with asyncio.TaskGroup() as group:
            group.create_task(self._answer_permission_requests(*await self._accept()))
            replies, self._call_writer = await self._accept()
            self._stop_listening()
            self._call_writer.write(_line(self._setup))
            async for reply in _messages(replies, self._call_writer):
                if "fatal" in reply:
                    self._last_error = reply["fatal"]
                    continue
                waiting = self._waiting.pop(reply["id"])
                if not waiting.done():
                    waiting.set_result(self._with_refused_program(reply))

    def _with_refused_program(self, reply: dict[str, Any]) -> dict[str, Any]:
        """Adds the refusal to the error of Node's `execSync` and the like, which says only that a command failed."""
        if self._refused_program and "Command failed" in reply.get("message", ""):
            reply["message"] += f"\n{self._refused_program}"
        if "failure" in reply or not self._waiting:
            self._refused_program = ""
        return reply

    async def _answer_permission_requests(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        async for request in _messages(reader, writer):
            reason = ""
            if self._connected.is_set():  # Until then no tool has been loaded, so the request is our own code's.
                reason = self._permissions.refusal(request["permission"], request["value"])
            if request["permission"] == "run" and request["value"]:
                self._refused_program = reason
            result = "deny" if reason else "allow"
            writer.write(_line({"id": request["id"], "result": result, "reason": reason}))

    async def _accept(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        connection, _ = await asyncio.get_running_loop().sock_accept(self._listener)
        return await asyncio.open_unix_connection(sock=connection, limit=MAX_LINE_BYTES)

    def _stop_listening(self) -> None:
        self._listener.close()
        self._folder.cleanup()
        self._connected.set()

    def _describe_exit(self) -> str:
        """Returns a sentence on how the process ended."""
        report = str(self.child.died())
        if self._call_writer is None:
            return report
        # Once tools have run, the end of stderr may be a traceback or their private logs, so it is left out.
        ending = report.partition("\n")[0].rstrip(":.")
        if self._last_error:
            return f"{ending}: {self._last_error}"
        if "out of memory" in report:  # V8 says so on stderr, and in no other way.
            return f"{ending}: it ran out of memory"
        return f"{ending}."


async def _messages(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> AsyncIterator[Any]:
    with closing(writer), suppress(ConnectionError):
        while (line := await reader.readline()).endswith(b"\n"):
            yield json.loads(line)


def _line(message: Mapping[str, object]) -> bytes:
    return json.dumps(message).encode() + b"\n"
