"""Keeps a session with a server, opens another when it is lost, and says whether a failed call may have acted."""

import asyncio
import atexit
import json
import logging
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
from mcp import Client
from mcp.client.oauth import OAuthError
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from pydantic import ValidationError

from axon.background import pipes
from axon.errors import ToolDefinitionError
from axon.subprocesses import SubprocessDied
from axon.tools.mcp.oauth import explain_refusal
from axon.tools.mcp.outcomes import UNAUTHORIZED_STATUSES, is_refusal_error, is_refusal_status
from axon.tools.mcp.server import McpServer
from axon.tools.mcp.transports import SHUTDOWN_SECONDS, HttpStatusError, HttpTransport, StdioTransport
from axon.tools.tool import OutcomeLost, ToolDeclined
from axon.values import Json

START_SECONDS = 30.0
"""How long a server may take for the handshake, and again for the list of tools."""

MAX_PAGES = 10_000

_STDERR_LINES = 12
_STDERR_CHARACTERS = 1500

# With no handler, Python prints the SDK's tracebacks, and the keys in them, for faults that we report ourselves.
for _logger in ("mcp", "client"):
    logging.getLogger(_logger).addHandler(logging.NullHandler())


class McpConnection:
    """The connection to one MCP server, which opens a session when one is needed. Any thread or loop may use it."""

    def __init__(self, server: McpServer) -> None:
        self._server = server
        self._sessions: list[_Session] = []
        self._sent_tokens: set[str] = set()

    async def tools(self) -> list[dict[str, Any]]:
        """Returns each tool as the server listed it, however malformed, so long as it has a name."""
        return await pipes.call(self._tools())

    async def call(self, tool: str, arguments: dict[str, Json]) -> dict[str, Any]:
        """Calls a tool and returns the server's result. Raises `ToolDeclined` or `OutcomeLost` if there is none."""
        return await pipes.call(self._call(tool, arguments))

    def masked(self, text: str) -> str:
        """Returns `text` without the server's secrets, and without the access tokens that were sent to it."""
        return self._server.masked(text, self._sent_tokens.copy())

    def close(self) -> None:
        """Ends the open sessions, and waits a few seconds for that. A later call opens a new one."""
        atexit.unregister(self.close)
        if sessions := [session for session in self._sessions if not session.task.done()]:
            closing = pipes.submit(_close(sessions))
            # The thread that has to do the closing cannot wait for it.
            if threading.current_thread() is not sessions[0].thread:
                with suppress(TimeoutError):
                    closing.result(3 * SHUTDOWN_SECONDS)

    def _current_session(self) -> "_Session":
        self._sessions = [session for session in self._sessions if session.running]
        if not self._sessions or self._sessions[-1].lost:
            self._sessions.append(_Session(self._server, self.masked, self._sent_tokens.add))
            atexit.unregister(self.close)
            atexit.register(self.close)
        return self._sessions[-1]

    async def _tools(self) -> list[dict[str, Any]]:
        session = self._current_session()
        async with session.use() as client:
            try:
                with anyio.fail_after(START_SECONDS):
                    return await _list_tools(client)
            except Exception as error:
                failure = error
        await _close([session])
        raise ToolDefinitionError(f"{self._server.title} did not list its tools. {session.explain(failure)}")

    async def _call(self, tool: str, arguments: dict[str, Json], *, renew: bool = True) -> dict[str, Any]:
        session = self._current_session()
        try:
            async with session.use() as client:
                result = await client.call_tool(tool, arguments)
        except ToolDefinitionError as error:
            raise ToolDeclined(str(error)) from None
        except Exception as error:
            if isinstance(error, SessionNotFoundError) and renew:
                return await self._call(tool, arguments, renew=False)
            if _surely_did_not_run(error):
                raise ToolDeclined(session.explain(error)) from None
            reason = session.explain(error, lines=1)
            raise OutcomeLost(f"{self._server.title} gave no result, but may have acted. {reason}") from None
        return result.model_dump(by_alias=True, exclude_unset=True)


class _Session:
    """One session with a server, from its handshake until it is lost or closed.

    The SDK must open and close a client in one task, so each session has a task of its own.
    """

    def __init__(self, server: McpServer, masked: Callable[[str], str], on_token: Callable[[str], None]) -> None:
        self._server = server
        self._masked = masked
        self._on_token = on_token
        self._transport: StdioTransport | HttpTransport
        self._client: Client | None = None
        self._failure: BaseException = TimeoutError()
        self._handshake_ended = asyncio.Event()
        self._calls_in_progress = 0
        self.lost = False
        self._scope = anyio.CancelScope(deadline=anyio.current_time() + START_SECONDS)
        self.thread = threading.current_thread()
        self.task = asyncio.create_task(self._run())

    @property
    def running(self) -> bool:
        """Whether the session's task still runs. In a fork of this process it does not."""
        return not self.task.done() and self.thread.is_alive()

    @asynccontextmanager
    async def use(self) -> AsyncIterator[Client]:
        """Waits for the handshake and gives the client. A lost session stays open until its last user has left."""
        self._calls_in_progress += 1
        try:
            await self._handshake_ended.wait()
            if self._client is None:
                raise ToolDefinitionError(f"{self._server.title} is not available. {self.explain(self._failure)}")
            yield self._client
        finally:
            self._calls_in_progress -= 1
            if self.lost and not self._calls_in_progress:
                self._scope.cancel()

    def end(self) -> None:
        """Closes the session, and with it the calls in progress."""
        self.lost = True
        self._scope.cancel()

    def explain(self, error: BaseException, lines: int = _STDERR_LINES) -> str:
        """Returns what went wrong, with the last `lines` of the server's stderr and without the server's secrets."""
        ending, _, stderr = self._masked(self._transport.exit_report).partition("\n")
        text = self._masked(_reason(self._server, error, ending.removesuffix(":")))
        stderr = "\n".join(stderr.splitlines()[-lines:])[-_STDERR_CHARACTERS:]
        if stderr:
            text += f"\nThe end of its stderr:\n{stderr}"
        return "".join(letter for letter in text if letter.isprintable() or letter in "\n\t")

    async def _run(self) -> None:
        try:
            with self._scope:
                async with AsyncExitStack() as stack:
                    self._client = await self._handshake(stack)
                    self._scope.deadline = float("inf")
                    self._handshake_ended.set()
                    await anyio.sleep_forever()
        except Exception as error:
            self._failure = _first_error(error)
        finally:
            self.lost = True
            self._handshake_ended.set()

    async def _handshake(self, stack: AsyncExitStack) -> Client:
        # `initialize` comes first: older servers ignore the newer `server/discover`, or exit when they get it.
        try:
            return await stack.enter_async_context(self._new_client("legacy"))
        except Exception as error:
            refusal = _first_error(error)
            if isinstance(refusal, ConnectionClosedError) or not isinstance(refusal, MCPError):
                raise
        self.lost = False
        return await stack.enter_async_context(self._new_client("auto"))

    def _new_client(self, mode: str) -> Client:
        if self._server.url:
            self._transport = HttpTransport(self._server, self._on_lost, self._on_token)
        else:
            self._transport = StdioTransport(self._server, self._on_lost)
        return Client(
            self._transport.open(), mode=mode, middleware=[_tolerate_malformed_tools], validate_tool_results=False
        )

    def _on_lost(self) -> None:
        """Takes the session out of use. Calls in progress may still finish."""
        self.lost = True
        if not self._calls_in_progress:
            self._scope.cancel()


async def _close(sessions: list[_Session]) -> None:
    if running := [session for session in sessions if session.running]:
        for session in running:
            session.end()
        await asyncio.wait([session.task for session in running])


async def _list_tools(client: Client) -> list[dict[str, Any]]:
    tools: dict[str, dict[str, Any]] = {}
    cursor = None
    seen: set[str | None] = set()
    # The first page has no cursor, so the list ends at a page that gives none, or one that was given before.
    while cursor not in seen:
        if len(seen) == MAX_PAGES:
            raise ToolDefinitionError(f"Its list goes on for over {MAX_PAGES:,} pages.")
        seen.add(cursor)
        try:
            page = await client.list_tools(cursor=cursor)
        except MCPError as error:
            # Some servers write an empty cursor for "no more", and refuse to take it back.
            if cursor == "" and not isinstance(error, ConnectionClosedError):
                break
            raise
        for tool in page.tools:
            tools.setdefault(tool.name, json.loads((tool.meta or {})["listed"]))
        cursor = page.next_cursor
    return list(tools.values())


async def _tolerate_malformed_tools(message: Any, send: Callable[[Any], Awaitable[dict[str, Any]]]) -> dict[str, Any]:
    """Shows the SDK only what it needs of each listed tool, since it refuses a whole page for one malformed tool.

    The tool as it was listed travels in `_meta`.
    """
    result = await send(message)
    if message.method != "tools/list" or not isinstance(result.get("tools"), list):
        return result
    named = (tool for tool in result["tools"] if isinstance(tool, dict) and isinstance(tool.get("name"), str))
    return result | {"tools": [_minimal_tool(tool) for tool in named]}


def _minimal_tool(tool: dict[str, Any]) -> dict[str, Any]:
    match tool:
        case {"inputSchema": {"properties": dict(listed)}}:
            # The SDK copies arguments into HTTP headers where their schemas ask for it.
            properties = {key: schema for key, schema in listed.items() if "x-mcp-header" in json.dumps(schema)}
        case _:
            properties = {}
    schema = {"type": "object", "properties": properties}
    return {"name": tool["name"], "inputSchema": schema, "_meta": {"listed": json.dumps(tool)}}


def _first_error(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def _surely_did_not_run(error: Exception) -> bool:
    """Whether the server surely did not run the tool."""
    if isinstance(error, ConnectionClosedError):
        if isinstance(cause := error.__cause__, HttpStatusError):
            return is_refusal_status(cause.status)
        # A stream that broke, and could not be resumed, has the same cause under another message.
        return isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout) and "request failed" in error.message
    # The SDK raises `OAuthError` only for a request that it did not send, or that the server refused.
    if isinstance(error, SessionNotFoundError | OAuthError):
        return True
    return isinstance(error, MCPError) and is_refusal_error(error.code, error.message)


def _reason(server: McpServer, error: BaseException, ending: str) -> str:
    """Returns a sentence on what `error` means. `ending` says how the server's process ended, if it has."""
    match error, error.__cause__:
        case OAuthError() as refusal, _:
            return explain_refusal(server, refusal)
        case TimeoutError(), _:
            return f"It gave no answer in {START_SECONDS:g} s. Check that it speaks MCP, and waits for no download."
        case SubprocessDied(), _:
            return f"{error}. Check its `command`."
        case _, HttpStatusError(status=status) as cause if not is_refusal_status(status):
            return f"It answered {cause}."
        case _, HttpStatusError(status=status) as cause if status not in UNAUTHORIZED_STATUSES:
            return f"It answered {cause}. Check its `url`."
        case _, HttpStatusError() as cause if server.has_own_credentials:
            return (
                f"It answered {cause}. Check its `headers`. "
                f"To use OAuth, remove the credentials from its settings and run `axon login {server.name}`."
            )
        case _, HttpStatusError() as cause:
            return f"It answered {cause}. Check its `headers`, or run `axon login {server.name}` as a user with access."
        case _, httpx2.ConnectError() | httpx2.ConnectTimeout() as cause:
            return f"It cannot be reached ({str(cause) or 'timed out'}). Check its `url`, and that it is running."
        case _, httpx2.LocalProtocolError():
            return "One of its `headers` holds a character that HTTP does not allow, such as a line break."
        case ConnectionClosedError(), _ if ending:
            return ending.removesuffix(".") + "."
        case ConnectionClosedError(), _:
            return "The connection was lost."
        case ValidationError(), _:
            return "Its reply does not follow the protocol."
    return str(error) or type(error).__name__
