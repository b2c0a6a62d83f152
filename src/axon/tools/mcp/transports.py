"""The two ways to a server, as the SDK's streams of messages."""

import json
import os
import signal
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING

import anyio
import httpx2
import psutil
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.client.stdio import get_default_environment
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp.types import JSONRPCError, jsonrpc_message_adapter

from axon.subprocesses import MAX_LINE_BYTES, Subprocess, SubprocessDied
from axon.tools.mcp.outcomes import is_refusal_status
from axon.tools.mcp.server import McpServer

if TYPE_CHECKING:
    from mcp.client._transport import TransportStreams

PARTING_SECONDS = 1.0
_PULSE_SECONDS = 0.25
_CONNECT_SECONDS = 10.0


class Stdio:
    """Unlike the SDK's own, this process ends with ours even when ours is killed, and keeps its stderr to itself."""

    def __init__(self, server: McpServer, lost: Callable[[], None]) -> None:
        self._server, self._lost = server, lost
        self.last_words = ""

    @asynccontextmanager
    async def open(self) -> AsyncIterator["TransportStreams"]:
        server = self._server
        child = Subprocess("It", server.command, env={**get_default_environment(), **server.env}, cwd=server.cwd or ".")
        arriving, arrived = anyio.create_memory_object_stream[SessionMessage | Exception]()
        leaving, left = anyio.create_memory_object_stream[SessionMessage]()
        try:
            async with arriving, arrived, leaving, left, anyio.create_task_group() as tasks:
                tasks.start_soon(self._read, child, arriving)
                tasks.start_soon(_write, child, left)
                tasks.start_soon(_watch, child)
                yield arrived, leaving
                tasks.cancel_scope.cancel()
        finally:
            await _end(child)
            self.last_words = self.last_words or str(child.died())

    async def _read(self, child: Subprocess, arriving: MemoryObjectSendStream[SessionMessage | Exception]) -> None:
        with arriving, suppress(anyio.BrokenResourceError):
            try:
                while True:
                    if message := _message(await child.readline()):
                        await arriving.send(message)
            except SubprocessDied as death:
                self.last_words = str(death)
            except (ValueError, RecursionError):
                # There is no telling which call it answered, and that call would wait forever.
                self.last_words = "It sent a message that is not valid JSON-RPC."
            self._lost()


def _message(line: bytes) -> SessionMessage | None:
    """None for the banners and logs that servers print to stdout, though they must not."""
    text = line.decode("utf-8-sig", errors="replace").strip()
    if not text.startswith("{") or '"jsonrpc"' not in text:
        return None
    message = json.loads(text)
    if "jsonrpc" not in message:
        return None
    return SessionMessage(jsonrpc_message_adapter.validate_python(message, by_name=False))


async def _write(child: Subprocess, left: MemoryObjectReceiveStream[SessionMessage]) -> None:
    async for sent in left:
        child.send(sent.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")


async def _watch(child: Subprocess) -> None:
    """A dead server's stdout stays open for as long as a process that it started holds it."""
    with suppress(psutil.Error):
        process = psutil.Process(child.pid)
        while process.status() != psutil.STATUS_ZOMBIE:
            await anyio.sleep(_PULSE_SECONDS)
        child.kill()


async def _end(child: Subprocess) -> None:
    """Asks first, so that the server can save its work and close what it opened."""
    if child.alive:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGTERM)
    for _ in range(2):
        with anyio.move_on_after(PARTING_SECONDS, shield=True):
            await child.stdout.read()
        child.kill()


class HttpStatus(httpx2.RequestError):
    """An error status that decides what became of a request, as a gateway's does. The SDK would drop the number."""

    def __init__(self, status: int, message: str = "") -> None:
        text = f"HTTP {status} {httpx2.codes.get_reason_phrase(status)}"
        super().__init__(f"{text} ({message})" if message else text)
        self.status = status


class Http:
    last_words = ""

    def __init__(self, server: McpServer, lost: Callable[[], None]) -> None:
        self._server, self._lost = server, lost

    @asynccontextmanager
    async def open(self) -> AsyncIterator["TransportStreams"]:
        # A call may take as long as its run's deadline allows.
        timeout = httpx2.Timeout(None, connect=_CONNECT_SECONDS)
        async with (
            httpx2.AsyncClient(
                headers=dict(self._server.headers), timeout=timeout, event_hooks={"response": [self._inspect]}
            ) as client,
            streamable_http_client(
                str(self._server.url),
                http_client=client,
                max_sse_event_size=MAX_LINE_BYTES,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield streams

    async def _inspect(self, response: httpx2.Response) -> None:
        if response.request.method != "POST" or not response.is_error:
            return
        # The protocol has 404 for a forgotten session, and many servers say 400.
        if response.status_code in (400, 404) and "mcp-session-id" in response.request.headers:
            self._lost()
            if response.status_code == 404:
                return
        try:
            reply = JSONRPCError.model_validate_json(await response.aread())
        except ValueError:
            raise HttpStatus(response.status_code) from None
        if not is_refusal_status(response.status_code):
            raise HttpStatus(response.status_code, reply.error.message)
