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
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from pydantic import ValidationError

from axon.background import pipes
from axon.errors import ProjectError
from axon.subprocesses import SubprocessDied
from axon.tools.mcp.outcomes import is_refusal_error, is_refusal_status
from axon.tools.mcp.server import McpServer
from axon.tools.mcp.transports import PARTING_SECONDS, Http, HttpStatus, Stdio
from axon.tools.tool import OutcomeLost, ToolDeclined
from axon.values import Json

START_SECONDS = 30.0
"""For the handshake, and again for the list of tools."""

MAX_PAGES = 10_000

_LAST_LINES, _LAST_CHARACTERS = 12, 1500

# With no handler, Python prints the SDK's tracebacks, and the keys in them, for faults that we report ourselves.
for _logger in ("mcp", "client"):
    logging.getLogger(_logger).addHandler(logging.NullHandler())


class Connection:
    """For any thread and any loop."""

    def __init__(self, server: McpServer) -> None:
        self._server = server
        self._sessions: list[_Session] = []

    async def tools(self) -> list[dict[str, Any]]:
        """Each tool as the server listed it, however malformed, so long as it has a name."""
        return await pipes.call(self._tools())

    async def call(self, tool: str, arguments: dict[str, Json]) -> dict[str, Any]:
        return await pipes.call(self._call(tool, arguments))

    def close(self) -> None:
        atexit.unregister(self.close)
        if sessions := [session for session in self._sessions if not session.task.done()]:
            closing = pipes.submit(_close(sessions))
            if threading.current_thread() is not sessions[0].thread:
                with suppress(TimeoutError):
                    closing.result(3 * PARTING_SECONDS)

    def _session(self) -> "_Session":
        self._sessions = [session for session in self._sessions if session.running]
        if not self._sessions or self._sessions[-1].lost:
            self._sessions.append(_Session(self._server))
            atexit.unregister(self.close)
            atexit.register(self.close)
        return self._sessions[-1]

    async def _tools(self) -> list[dict[str, Any]]:
        session = self._session()
        async with session.use() as client:
            try:
                with anyio.fail_after(START_SECONDS):
                    return await _list(client)
            except Exception as error:
                failure = error
        await _close([session])
        raise ProjectError(f"{self._server.title} did not list its tools. {session.explain(failure)}")

    async def _call(self, tool: str, arguments: dict[str, Json], *, renew: bool = True) -> dict[str, Any]:
        session = self._session()
        try:
            async with session.use() as client:
                result = await client.call_tool(tool, arguments)
        except ProjectError as error:
            raise ToolDeclined(str(error)) from None
        except Exception as error:
            if isinstance(error, SessionNotFoundError) and renew:
                return await self._call(tool, arguments, renew=False)
            if _declined(error):
                raise ToolDeclined(session.explain(error)) from None
            reason = session.explain(error, lines=1)
            raise OutcomeLost(f"{self._server.title} gave no result, but may have acted. {reason}") from None
        return result.model_dump(by_alias=True, exclude_unset=True)


class _Session:
    """The SDK must open and close a client in one task, so each has a task of its own."""

    def __init__(self, server: McpServer) -> None:
        self._server = server
        self._transport: Stdio | Http
        self._client: Client | None = None
        self._failure: BaseException = TimeoutError()
        self._settled = asyncio.Event()
        self._users = 0
        self.lost = False
        self.scope = anyio.CancelScope(deadline=anyio.current_time() + START_SECONDS)
        self.thread = threading.current_thread()
        self.task = asyncio.create_task(self._run())

    @property
    def running(self) -> bool:
        """False in a fork, too."""
        return not self.task.done() and self.thread.is_alive()

    @asynccontextmanager
    async def use(self) -> AsyncIterator[Client]:
        self._users += 1
        try:
            await self._settled.wait()
            if self._client is None:
                raise ProjectError(f"{self._server.title} is not available. {self.explain(self._failure)}")
            yield self._client
        finally:
            self._users -= 1
            if self.lost and not self._users:
                self.scope.cancel()

    def explain(self, error: BaseException, lines: int = _LAST_LINES) -> str:
        ending, _, stderr = self._server.masked(self._transport.last_words).partition("\n")
        reason = self._server.masked(_reason(error, ending.removesuffix(":")))
        stderr = "\n".join(stderr.splitlines()[-lines:])[-_LAST_CHARACTERS:]
        text = f"{reason}\nThe end of its stderr:\n{stderr}" if stderr else reason
        return "".join(letter for letter in text if letter.isprintable() or letter in "\n\t")

    async def _run(self) -> None:
        try:
            with self.scope:
                async with AsyncExitStack() as stack:
                    self._client = await self._handshake(stack)
                    self.scope.deadline = float("inf")
                    self._settled.set()
                    await anyio.sleep_forever()
        except Exception as error:
            self._failure = _first(error)
        finally:
            self.lost = True
            self._settled.set()

    async def _handshake(self, stack: AsyncExitStack) -> Client:
        # `initialize` comes first: older servers ignore the newer `server/discover`, or exit when they get it.
        try:
            return await stack.enter_async_context(self._new_client("legacy"))
        except Exception as error:
            if isinstance(refusal := _first(error), ConnectionClosedError) or not isinstance(refusal, MCPError):
                raise
        self.lost = False
        return await stack.enter_async_context(self._new_client("auto"))

    def _new_client(self, mode: str) -> Client:
        self._transport = (Http if self._server.url else Stdio)(self._server, self._lose)
        return Client(self._transport.open(), mode=mode, middleware=[_tolerate], validate_tool_results=False)

    def _lose(self) -> None:
        """Calls in progress may still finish."""
        self.lost = True
        if not self._users:
            self.scope.cancel()


async def _close(sessions: list[_Session]) -> None:
    if running := [session for session in sessions if session.running]:
        for session in running:
            session.lost = True
            session.scope.cancel()
        await asyncio.wait([session.task for session in running])


async def _list(client: Client) -> list[dict[str, Any]]:
    tools: dict[str, dict[str, Any]] = {}
    cursor, seen = None, set[str | None]()
    # The first page has no cursor, so the list ends at a page that gives none, or one that was given before.
    while cursor not in seen:
        if len(seen) == MAX_PAGES:
            raise ProjectError(f"Its list goes on for over {MAX_PAGES:,} pages.")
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


async def _tolerate(message: Any, send: Callable[[Any], Awaitable[dict[str, Any]]]) -> dict[str, Any]:
    """The SDK refuses a whole page for one odd tool. It is shown only what it needs, with the rest in `_meta`."""
    result = await send(message)
    if message.method != "tools/list" or not isinstance(result.get("tools"), list):
        return result
    named = (tool for tool in result["tools"] if isinstance(tool, dict) and isinstance(tool.get("name"), str))
    return result | {"tools": [_plain(tool) for tool in named]}


def _plain(tool: dict[str, Any]) -> dict[str, Any]:
    match tool:
        case {"inputSchema": {"properties": dict(listed)}}:
            # The SDK copies arguments into HTTP headers where their schemas ask for it.
            properties = {key: schema for key, schema in listed.items() if "x-mcp-header" in json.dumps(schema)}
        case _:
            properties = {}
    schema = {"type": "object", "properties": properties}
    return {"name": tool["name"], "inputSchema": schema, "_meta": {"listed": json.dumps(tool)}}


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _declined(error: Exception) -> bool:
    """Whether the server surely did not run the tool."""
    if isinstance(error, ConnectionClosedError):
        if isinstance(cause := error.__cause__, HttpStatus):
            return is_refusal_status(cause.status)
        # A stream that broke, and could not be resumed, has the same cause under another message.
        return isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout) and "request failed" in error.message
    if isinstance(error, SessionNotFoundError):
        return True
    return isinstance(error, MCPError) and is_refusal_error(error.code, error.message)


def _reason(error: BaseException, ending: str) -> str:
    match error, error.__cause__:
        case TimeoutError(), _:
            return f"It gave no answer in {START_SECONDS:g} s. Check that it speaks MCP, and waits for no download."
        case SubprocessDied(), _:
            return f"{error}. Check its `command`."
        case _, HttpStatus(status=status) as cause if not is_refusal_status(status):
            return f"It answered {cause}."
        case _, HttpStatus(status=status) as cause:
            return f"It answered {cause}. Check its `{'headers' if status in (401, 403) else 'url'}`."
        case _, httpx2.ConnectError() | httpx2.ConnectTimeout() as cause:
            return f"It cannot be reached ({str(cause) or 'timed out'}). Check its `url`, and that it is running."
        case _, httpx2.LocalProtocolError():
            return "One of its `headers` holds a character that HTTP does not allow, such as a line break."
        case ConnectionClosedError(), _:
            return ending.removesuffix(".") + "." if ending else "The connection was lost."
        case ValidationError(), _:
            return "Its reply does not follow the protocol."
    return str(error) or type(error).__name__
