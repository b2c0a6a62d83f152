"""Serves a project to an MCP host over standard input and output. Each call is a run, with a journal."""

import asyncio
import json
import os
import threading
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from itertools import chain
from typing import TextIO, cast

import anyio
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError

from axon.errors import AxonError, Conflict
from axon.journal.runs import Run
from axon.runs.interfaces import ProgramVersion, ProjectParts
from axon.runs.runner import Runner
from axon.runs.submission import RunRequest
from axon.service.offers import Offer, offers
from axon.service.stdio import take_stdio

Advice = Callable[[Run], Sequence[str]]
"""Says why a run has no output, and what a person can do about it."""


class Wire:
    """Takes standard input and output for good, so that no tool, nor a process that one starts, can touch them."""

    def __init__(self) -> None:
        incoming, outgoing = take_stdio()
        self._in = os.fdopen(incoming, encoding="utf-8", errors="replace", closefd=False)
        self.out: TextIO = os.fdopen(outgoing, "w", encoding="utf-8", closefd=False)

    async def lines(self) -> AsyncIterator[str]:
        """Read by a daemon thread. The SDK's own reader waits for one more line before a signal can stop it."""
        loop, arrived = asyncio.get_running_loop(), asyncio.Queue[str]()

        def read() -> None:
            with suppress(RuntimeError):  # The loop has closed.
                for line in chain(self._in, [""]):
                    loop.call_soon_threadsafe(arrived.put_nowait, line)

        threading.Thread(target=read, daemon=True).start()
        while line := await arrived.get():
            yield line


class _Offered:
    """The tools for the project's declarations as they are now."""

    def __init__(self, project: ProjectParts) -> None:
        self._project = project
        self._latest: tuple[ProgramVersion, Mapping[str, Offer]] | None = None

    async def current(self) -> tuple[ProgramVersion, Mapping[str, Offer]]:
        declarations = await self._project.declarations()
        if self._latest is None or self._latest[0] is not declarations:
            self._latest = declarations, await offers(declarations.registry)
        return self._latest


async def serve(wire: Wire, runner: Runner, advice: Advice) -> None:
    offered = _Offered(runner.project)
    await offered.current()  # A fault ends the command before a host relies on it.

    async def list_tools(_: object, __: object) -> types.ListToolsResult:
        try:
            _, by_name = await offered.current()
        except AxonError as error:
            raise MCPError(types.INTERNAL_ERROR, str(error)) from None
        return types.ListToolsResult(tools=[_tool(name, offer) for name, offer in by_name.items()])

    async def call_tool(_: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            declarations, by_name = await offered.current()
            if not (offer := by_name.get(params.name)):
                raise MCPError(types.INVALID_PARAMS, f"There is no tool named {params.name!r}.")
            run = await _run(runner, declarations, RunRequest(offer.name, offer.input(params.arguments or {})))
        except AxonError as error:
            return types.CallToolResult(content=[_text(str(error))], is_error=True)
        return _result(offer, run, advice)

    server = Server("axon", version=version("axon-runtime"), on_list_tools=list_tools, on_call_tool=call_tool)
    lines = cast("anyio.AsyncFile[str]", wire.lines())  # The SDK only iterates over it.
    async with stdio_server(lines, anyio.wrap_file(wire.out)) as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


def _tool(name: str, offer: Offer) -> types.Tool:
    return types.Tool(
        name=name, description=offer.description, input_schema=offer.input_schema, output_schema=offer.output_schema
    )


async def _run(runner: Runner, declarations: ProgramVersion, order: RunRequest) -> Run:
    with anyio.CancelScope(shield=True):
        run = await runner.submit(declarations, order)
    # In a task of its own, since a cancel scope would also cancel each step of the run's winding down.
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


def _result(offer: Offer, run: Run, advice: Advice) -> types.CallToolResult:
    meta = {"axon/run": run.id, "axon/status": run.status}
    if run.status not in ("done", "forged"):
        state = f"Run {run.id} is {run.status}" + (f" on {run.stuck_on}." if run.stuck_on else ".")
        if run.resumable:
            state += " It keeps its work and waits for a person. Tell your user: to call again would start a new run."
        lines = [state, *advice(run), f"Its record: axon audit {run.id}"]
        return types.CallToolResult(content=[_text("\n".join(lines))], is_error=True, _meta=meta)
    structured = _text(json.dumps({"result": run.output} if offer.wraps else run.output, ensure_ascii=False))
    content: list[types.ContentBlock] = [_text(run.output) if isinstance(run.output, str) else structured]
    if run.status == "forged":
        content.append(_text(f"The agent stalled on {run.stuck_on}, and answered from what it had gathered."))
    return types.CallToolResult(content=content, structured_content=json.loads(structured.text), _meta=meta)


def _text(text: str) -> types.TextContent:
    """A script can make half of a surrogate pair, which the wire cannot carry."""
    return types.TextContent(text=text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
