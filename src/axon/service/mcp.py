"""Serves a project to an MCP host over standard input and output. Each call is a run, with a journal."""

import asyncio
import json
import os
import threading
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from typing import TextIO, cast

import anyio
from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError

from axon.errors import AxonError, Conflict
from axon.journal.runs import WITH_OUTPUT, Run
from axon.runs.interfaces import ProgramVersion
from axon.runs.runner import Runner
from axon.runs.submission import RunRequest
from axon.service.exported_tools import ExportedTool, export_tools
from axon.service.mcp_progress import ProgressReporter
from axon.service.process_setup import take_stdio

NextSteps = Callable[[Run], Sequence[str]]
"""A function that says why a run has no output, and what a person can do about it."""


class HostConnection:
    """The connection to the MCP host, over standard input and output.

    It takes both for good, so that no tool, nor a process that one starts, can touch them.
    """

    def __init__(self) -> None:
        incoming, outgoing = take_stdio()
        self._input = os.fdopen(incoming, encoding="utf-8", errors="replace", closefd=False)
        self.output: TextIO = os.fdopen(outgoing, "w", encoding="utf-8", closefd=False)

    async def lines(self) -> AsyncIterator[str]:
        """Yields each line that the host sends.

        A daemon thread reads them, since the SDK's own reader waits for one more line before a signal can stop it.
        """
        loop = asyncio.get_running_loop()
        arrived = asyncio.Queue[str | None]()

        def read() -> None:
            with suppress(RuntimeError):  # The loop has closed.
                for line in self._input:
                    loop.call_soon_threadsafe(arrived.put_nowait, line)
                loop.call_soon_threadsafe(arrived.put_nowait, None)

        threading.Thread(target=read, daemon=True).start()
        while line := await arrived.get():
            yield line


@dataclass(frozen=True)
class _Exports:
    """One version of a project's declarations, with the tools that it exports by their names."""

    declarations: ProgramVersion
    tools: Mapping[str, ExportedTool]


class _McpHandlers:
    """The answers to the host's two requests. Each uses the project's declarations as they are at that moment."""

    def __init__(self, runner: Runner, next_steps: NextSteps) -> None:
        self._runner = runner
        self._next_steps = next_steps
        self._latest: _Exports | None = None

    async def current_exports(self) -> _Exports:
        """Returns the tools, which are described again only after the declarations have changed."""
        declarations = await self._runner.project.declarations()
        if self._latest is None or self._latest.declarations is not declarations:
            self._latest = _Exports(declarations, await export_tools(declarations.registry))
        return self._latest

    async def list_tools(self, _context: object, _params: object) -> types.ListToolsResult:
        """Answers `tools/list`."""
        try:
            exports = await self.current_exports()
        except AxonError as error:
            raise MCPError(types.INTERNAL_ERROR, str(error)) from None
        return types.ListToolsResult(tools=[_listing(name, tool) for name, tool in exports.tools.items()])

    async def call_tool(
        self, context: ServerRequestContext[object], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        """Answers `tools/call`, once its run has finished or parked. Until then, it reports progress."""
        progress = ProgressReporter(context.session)
        with progress.reporting():
            return await self._run_tool(params, progress)

    async def _run_tool(self, params: types.CallToolRequestParams, progress: ProgressReporter) -> types.CallToolResult:
        try:
            exports = await self.current_exports()
            tool = exports.tools.get(params.name)
            if tool is None:
                raise MCPError(types.INVALID_PARAMS, f"There is no tool named {params.name!r}.")
            request = RunRequest(tool.name, tool.run_input(params.arguments or {}))
            run = await _submit_and_finish(self._runner, exports.declarations, request, progress)
        except AxonError as error:
            return types.CallToolResult(content=[_text(str(error))], is_error=True)
        if run.status in WITH_OUTPUT:
            return _output_result(tool, run)
        return _error_result(run, self._next_steps(run))


async def serve(connection: HostConnection, runner: Runner, next_steps: NextSteps) -> None:
    """Serves the runner's project until the host closes the connection."""
    handlers = _McpHandlers(runner, next_steps)
    await handlers.current_exports()  # A fault ends the command before a host relies on it.

    server = Server(
        "axon", version=version("axon-runtime"), on_list_tools=handlers.list_tools, on_call_tool=handlers.call_tool
    )
    lines = cast("anyio.AsyncFile[str]", connection.lines())  # The SDK only iterates over it.
    async with stdio_server(lines, anyio.wrap_file(connection.output)) as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


def _listing(name: str, tool: ExportedTool) -> types.Tool:
    return types.Tool(
        name=name, description=tool.description, input_schema=tool.input.schema, output_schema=tool.output.schema
    )


async def _submit_and_finish(
    runner: Runner, declarations: ProgramVersion, request: RunRequest, progress: ProgressReporter
) -> Run:
    """Returns a new run once it has finished or parked. If the host cancels the call, the run is cancelled too."""
    with anyio.CancelScope(shield=True):
        run = await runner.submit(declarations, request)
    progress.run = run.id
    # The work has a task of its own, since a cancel scope would also cancel each step of the run's winding down.
    work = asyncio.create_task(runner.finish(run))
    try:
        return await asyncio.shield(work)
    except asyncio.CancelledError:
        with anyio.CancelScope(shield=True):
            with suppress(Conflict):  # It has just finished.
                await runner.cancel(run.id)
            work.cancel()
            await asyncio.gather(work, return_exceptions=True)
        raise


def _output_result(tool: ExportedTool, run: Run) -> types.CallToolResult:
    as_json = _text(json.dumps(tool.structured_result(run.output), ensure_ascii=False))
    content: list[types.ContentBlock] = [as_json]
    if isinstance(run.output, str):
        content = [_text(run.output)]
    if run.status == "forged":
        content.append(_text(f"The agent stalled on {run.stuck_on}, and answered from what it had gathered."))
    # It is read back from the text, in which `_text` has replaced what UTF-8 cannot carry.
    return types.CallToolResult(content=content, structured_content=json.loads(as_json.text), _meta=_meta(run))


def _error_result(run: Run, next_steps: Sequence[str]) -> types.CallToolResult:
    state = f"Run {run.id} is {run.status}."
    if run.stuck_on:
        state = f"Run {run.id} is {run.status} on {run.stuck_on}."
    if run.resumable:
        state += " It keeps its work and waits for a person. Tell your user: to call again would start a new run."
    lines = [state, *next_steps, f"Its record: axon audit {run.id}"]
    return types.CallToolResult(content=[_text("\n".join(lines))], is_error=True, _meta=_meta(run))


def _meta(run: Run) -> dict[str, str]:
    return {"axon/run": run.id, "axon/status": run.status}


def _text(text: str) -> types.TextContent:
    """Returns a block of text. It replaces half of a surrogate pair, which a script can make and UTF-8 cannot carry."""
    return types.TextContent(text=text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
