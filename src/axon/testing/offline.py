"""The tools of an MCP server that is not there. This module imports the MCP SDK, so it is loaded only when needed."""

from collections.abc import Callable
from typing import Any

from axon.testing.servers import ToolList
from axon.tools.mcp.connection import McpConnection
from axon.tools.mcp.server import McpServer
from axon.tools.mcp.toolbox import list_tools
from axon.tools.tool import Toolbox, ToolDeclined
from axon.values import Json


async def offline_toolbox(
    name: str, tools: ToolList, on_failure: Callable[[AssertionError], None], *, untrusted: bool
) -> Toolbox:
    """Returns a server's tools, declared as the real ones are. A call that reaches one is told to `on_failure`."""
    server = McpServer(name, command=("never-started",), untrusted=untrusted)
    return await list_tools(server, _OfflineConnection(server, tools, on_failure))


class _OfflineConnection(McpConnection):
    """A connection that lists saved tools, and never opens a session."""

    def __init__(self, server: McpServer, tools: ToolList, on_failure: Callable[[AssertionError], None]) -> None:
        super().__init__(server)
        self._saved_tools = tools
        self._on_failure = on_failure

    async def tools(self) -> ToolList:
        return self._saved_tools

    async def call(self, tool: str, arguments: dict[str, Json]) -> dict[str, Any]:
        message = f"{self._server.title} is not started in this test, and its tool `{tool}` has no fake."
        self._on_failure(AssertionError(f"{message} Give it one in `tools`."))
        raise ToolDeclined(message)
