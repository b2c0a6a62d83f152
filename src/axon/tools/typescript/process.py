"""The Deno process that runs a project's TypeScript tools. All but `close` runs on the pipes loop."""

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
from axon.tools.checks import refused
from axon.tools.grants import Grants, Permissions
from axon.tools.tool import OutcomeLost, ToolDeclined, ToolRaised
from axon.values import MAX_VALUE_BYTES, Json

STUCK_SECONDS = 5.0
"""After a call is cancelled, how long the process may stay too busy to answer before it is killed."""

_LAST_WORDS_SECONDS = 0.5
_FLAGS = (
    *("--quiet", "--no-config", "--no-lock", "--no-remote", "--no-code-cache"),
    # Deno finds what the compiler found, such as "./helper" or an installed package, and downloads nothing.
    *("--sloppy-imports", "--node-modules-dir=manual", "--cached-only"),
)
_HOST = Path(__file__).with_name("host.js")
_CONFORM = Path(capsule.__file__).with_name("conform.js")

_log = logging.getLogger("axon.tools")


class Host:
    """Starts a process at the first call, and a new one after that has ended."""

    def __init__(self, root: Path, grants: Grants, files: Json) -> None:
        self._root, self._grants, self._files = root, grants, files
        self._process: _Process | None = None

    async def call(self, request: Mapping[str, Json]) -> Json:
        if self._process is None or not self._process.child.alive:
            try:
                self._process = _Process(Permissions(self._root, self._grants), self._files)
            except (SubprocessDied, OSError) as error:
                raise ToolDeclined(f"The tool did not run: {error}") from None
        match await self._process.ask(request):
            case {"failure": "declined", "message": message}:
                raise ToolDeclined(message)
            case {"failure": "raised", "message": message}:
                raise ToolRaised(message)
            case {"failure": "doubt", "message": message}:
                raise OutcomeLost(f"The tool timed out or lost a connection, so it may have acted. {message}")
            case {"refused": reason}:
                raise refused(reason)
            case reply:
                value: Json = reply["value"]
                return value

    def close(self) -> None:
        if self._process:
            self._process.child.kill()


class _Process:
    """Calls travel over a socket, so that nothing a tool or its subprocess prints can be taken for a reply."""

    def __init__(self, permissions: Permissions, files: Json) -> None:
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
        self._greeting = {"files": files, "conform": _CONFORM.read_text("utf-8"), "limit": MAX_VALUE_BYTES}
        self._ids = itertools.count()
        self._waiting: dict[int, asyncio.Future[Any]] = {}
        self._connected = asyncio.Event()
        self._calls: asyncio.StreamWriter | None = None
        self._last_error = ""
        self._refused_program = ""
        self._tasks = {asyncio.create_task(self._serve())}

    async def ask(self, request: Mapping[str, Json]) -> Any:
        await self._connected.wait()
        if self._calls is None or not self.child.alive:
            raise ToolDeclined(f"The tool did not run. {self._ending()}")
        number = next(self._ids)
        reply = self._waiting[number] = asyncio.get_running_loop().create_future()
        self._calls.write(_line({"id": number, **request}))
        try:
            return await reply
        except asyncio.CancelledError:
            if request.get("action") == "call":
                self._tasks.add(task := asyncio.create_task(self._end_if_stuck(number)))
                task.add_done_callback(self._tasks.discard)
            raise
        except SubprocessDied:
            if request.get("action") == "call":
                raise OutcomeLost(f"The tool may have acted. {self._ending()}") from None
            raise ToolDeclined(f"The tool did not run. {self._ending()}") from None

    async def _end_if_stuck(self, cancelled: int) -> None:
        """A tool that spins would hold up every later call. One that only waits is left to finish."""
        try:
            await asyncio.wait_for(self.ask({}), STUCK_SECONDS)
        except TimeoutError:
            if cancelled in self._waiting:
                self._last_error = "a cancelled call kept it busy"
                self.child.kill()
        except ToolDeclined:
            pass

    async def _serve(self) -> None:
        tasks = [asyncio.create_task(self._talk()), asyncio.create_task(self._relay_output())]
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        self.child.kill()
        # The exit status comes with the end of the output, which a detached subprocess may be holding open.
        await asyncio.wait(tasks, timeout=_LAST_WORDS_SECONDS)
        tasks[0].cancel()
        await asyncio.wait(tasks[:1])
        self._stop_listening()
        for reply in self._waiting.values():
            if not reply.done():
                reply.set_exception(self.child.died())

    async def _relay_output(self) -> None:
        with suppress(ValueError):  # A line past the limit.
            while line := await self.child.stdout.readline():
                text = line.decode(errors="replace").rstrip()
                _log.warning("%s", "".join(letter if letter.isprintable() else " " for letter in text))

    async def _talk(self) -> None:
        """Deno connects first, to ask for permissions; then our code in it does, for the calls."""
        async with asyncio.TaskGroup() as group:
            group.create_task(self._permit(*await self._accept()))
            replies, self._calls = await self._accept()
            self._stop_listening()
            self._calls.write(_line(self._greeting))
            async for reply in _messages(replies, self._calls):
                if "fatal" in reply:
                    self._last_error = reply["fatal"]
                elif not (waiting := self._waiting.pop(reply["id"])).done():
                    waiting.set_result(self._explained(reply))

    def _explained(self, reply: dict[str, Any]) -> dict[str, Any]:
        """Node's `execSync` and its kin say only that a refused command failed."""
        if self._refused_program and "Command failed" in reply.get("message", ""):
            reply["message"] += f"\n{self._refused_program}"
        if "failure" in reply or not self._waiting:
            self._refused_program = ""
        return reply

    async def _permit(self, questions: asyncio.StreamReader, answers: asyncio.StreamWriter) -> None:
        async for asked in _messages(questions, answers):
            is_ours = not self._connected.is_set()  # No tool has been loaded yet.
            reason = "" if is_ours else self._permissions.refusal(asked["permission"], asked["value"])
            if asked["permission"] == "run" and asked["value"]:
                self._refused_program = reason
            answers.write(_line({"id": asked["id"], "result": "deny" if reason else "allow", "reason": reason}))

    async def _accept(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        connection, _ = await asyncio.get_running_loop().sock_accept(self._listener)
        return await asyncio.open_unix_connection(sock=connection, limit=MAX_LINE_BYTES)

    def _stop_listening(self) -> None:
        self._listener.close()
        self._folder.cleanup()
        self._connected.set()

    def _ending(self) -> str:
        # Once tools have run, the process's last words may be a traceback or their private logs.
        death = str(self.child.died())
        if self._calls is None:
            return death
        cause = self._last_error or ("it ran out of memory" if "out of memory" in death else "")
        return death.partition("\n")[0].rstrip(":.") + (f": {cause}" if cause else ".")


async def _messages(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> AsyncIterator[Any]:
    with closing(writer), suppress(ConnectionError):
        while (line := await reader.readline()).endswith(b"\n"):
            yield json.loads(line)


def _line(message: Mapping[str, object]) -> bytes:
    return json.dumps(message).encode() + b"\n"
