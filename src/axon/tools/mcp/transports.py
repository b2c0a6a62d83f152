"""The two transports to an MCP server, stdio and HTTP. Each gives the SDK its streams of messages."""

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
from mcp.client.oauth import Challenge
from mcp.client.stdio import get_default_environment
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp.types import JSONRPCError, jsonrpc_message_adapter

from axon.subprocesses import MAX_LINE_BYTES, Subprocess, SubprocessDied
from axon.tools.mcp.oauth import user_auth
from axon.tools.mcp.outcomes import UNAUTHORIZED_STATUSES, is_refusal_status
from axon.tools.mcp.server import McpServer

if TYPE_CHECKING:
    from mcp.client._transport import TransportStreams

SHUTDOWN_SECONDS = 1.0
"""How long a server may take to exit after SIGTERM."""

_POLL_SECONDS = 0.25
_CONNECT_SECONDS = 10.0


class StdioTransport:
    """Starts a server as a subprocess, and exchanges messages over its stdin and stdout.

    Unlike with the SDK's own transport, the process ends with ours even when ours is killed, and its stderr is not
    shown. `on_lost` is called when the server stops answering.
    """

    def __init__(self, server: McpServer, on_lost: Callable[[], None]) -> None:
        self._server = server
        self._on_lost = on_lost
        self.exit_report = ""

    @asynccontextmanager
    async def open(self) -> AsyncIterator["TransportStreams"]:
        server = self._server
        child = Subprocess("It", server.command, env={**get_default_environment(), **server.env}, cwd=server.cwd or ".")
        incoming_send, incoming_receive = anyio.create_memory_object_stream[SessionMessage | Exception]()
        outgoing_send, outgoing_receive = anyio.create_memory_object_stream[SessionMessage]()
        try:
            async with (
                incoming_send,
                incoming_receive,
                outgoing_send,
                outgoing_receive,
                anyio.create_task_group() as tasks,
            ):
                tasks.start_soon(self._read, child, incoming_send)
                tasks.start_soon(_write, child, outgoing_receive)
                tasks.start_soon(_kill_group_at_exit, child)
                yield incoming_receive, outgoing_send
                tasks.cancel_scope.cancel()
        finally:
            await _shut_down(child)
            if not self.exit_report:
                self.exit_report = str(child.died())

    async def _read(self, child: Subprocess, incoming_send: MemoryObjectSendStream[SessionMessage | Exception]) -> None:
        with incoming_send, suppress(anyio.BrokenResourceError):
            try:
                while True:
                    if message := _parse_message(await child.readline()):
                        await incoming_send.send(message)
            except SubprocessDied as error:
                self.exit_report = str(error)
            except (ValueError, RecursionError):
                # There is no telling which call it answered, and that call would wait forever.
                self.exit_report = "It sent a message that is not valid JSON-RPC."
            self._on_lost()


def _parse_message(line: bytes) -> SessionMessage | None:
    """Returns the message on a line, or None for the banners and logs that some servers print to stdout."""
    text = line.decode("utf-8-sig", errors="replace").strip()
    if not text.startswith("{") or '"jsonrpc"' not in text:
        return None
    message = json.loads(text)
    if "jsonrpc" not in message:
        return None
    return SessionMessage(jsonrpc_message_adapter.validate_python(message, by_name=False))


async def _write(child: Subprocess, outgoing_receive: MemoryObjectReceiveStream[SessionMessage]) -> None:
    async for sent in outgoing_receive:
        child.send(sent.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")


async def _kill_group_at_exit(child: Subprocess) -> None:
    """Kills what a server started once it has exited, since those processes would hold its stdout open."""
    with suppress(psutil.Error):
        process = psutil.Process(child.pid)
        while process.status() != psutil.STATUS_ZOMBIE:
            await anyio.sleep(_POLL_SECONDS)
        child.kill()


async def _shut_down(child: Subprocess) -> None:
    """Ends the server: with SIGTERM first, so that it can save its work and close what it opened."""
    if child.alive:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGTERM)
    for _ in range(2):
        with anyio.move_on_after(SHUTDOWN_SECONDS, shield=True):
            await child.stdout.read()
        child.kill()


class HttpStatusError(httpx2.RequestError):
    """An error status that decides what became of a request, as a gateway's does. The SDK would drop the number."""

    def __init__(self, status: int, message: str = "") -> None:
        text = f"HTTP {status} {httpx2.codes.get_reason_phrase(status)}"
        if message:
            text += f" ({message})"
        super().__init__(text)
        self.status = status


class HttpTransport:
    """Exchanges messages with a server over streamable HTTP, under the user's login if there is one.

    `on_lost` is called when the server drops the session, and `on_token` with each access token that is sent.
    """

    exit_report = ""

    def __init__(self, server: McpServer, on_lost: Callable[[], None], on_token: Callable[[str], None]) -> None:
        self._server = server
        self._on_lost = on_lost
        self._on_token = on_token

    @asynccontextmanager
    async def open(self) -> AsyncIterator["TransportStreams"]:
        # A call may take as long as its run's deadline allows.
        timeout = httpx2.Timeout(None, connect=_CONNECT_SECONDS)
        auth = None
        if not self._server.has_own_credentials:
            auth = user_auth(self._server)
        async with (
            httpx2.AsyncClient(
                headers=dict(self._server.headers),
                auth=auth,
                timeout=timeout,
                event_hooks={"request": [self._report_token], "response": [self._inspect]},
            ) as client,
            streamable_http_client(
                str(self._server.url),
                http_client=client,
                max_sse_event_size=MAX_LINE_BYTES,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield streams

    async def _report_token(self, request: httpx2.Request) -> None:
        if token := request.headers.get("authorization", "").partition(" ")[2]:
            self._on_token(token)

    async def _inspect(self, response: httpx2.Response) -> None:
        if response.request.method != "POST" or not response.is_error:
            return
        if not self._server.has_own_credentials and Challenge.from_response(response, str(self._server.url)):
            return  # The SDK refreshes the token and sends the request again, or raises an `OAuthError`.
        # The protocol has 404 for a forgotten session, and many servers say 400.
        if response.status_code in (400, 404) and "mcp-session-id" in response.request.headers:
            self._on_lost()
            if response.status_code == 404:
                return
        try:
            reply = JSONRPCError.model_validate_json(await response.aread())
        except ValueError:
            raise HttpStatusError(response.status_code) from None
        # Servers send 401 and 403 with codes such as -32001, which alone would put the call in doubt.
        if response.status_code in UNAUTHORIZED_STATUSES or not is_refusal_status(response.status_code):
            raise HttpStatusError(response.status_code, reply.error.message)
