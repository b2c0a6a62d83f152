"""MCP servers as tools. The SDK takes a second to import, so it loads at the first `connect`."""

from axon.tools.mcp.server import McpServer
from axon.tools.mcp.toolbox import connect

__all__ = ["McpServer", "connect"]
