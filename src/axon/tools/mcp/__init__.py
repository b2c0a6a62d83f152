"""Turns the tools of an MCP server into Axon's. The SDK takes a second to import, so the first `connect` loads it."""

from axon.tools.mcp.server import McpServer
from axon.tools.mcp.toolbox import connect

__all__ = ["McpServer", "connect"]
