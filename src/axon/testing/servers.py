"""MCP servers that a test does not start, and the files that hold their lists of tools."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from axon.app import Axon, here
from axon.errors import InvalidInput, UnknownName
from axon.project.config import FILE, Config
from axon.project.mcp_servers import resolve_server
from axon.suggestions import did_you_mean

ToolList = list[dict[str, Any]]
"""The tools of a server, as it listed them."""


async def save_tool_list(server: str, path: str | os.PathLike[str], app: Axon | None = None) -> None:
    """Asks one of the project's MCP servers for its tools, and writes them to a JSON file for `override(servers=…)`.

    The project is that of `app`, or else the one in the current folder. Raises `UnknownName` for any other server.
    """
    from axon.tools.mcp.connection import McpConnection

    project = (app or here).project
    _require_server(project.config, server)
    connection = McpConnection(resolve_server(project.root, server, project.config.mcp[server]))
    try:
        tools = await connection.tools()
    finally:
        connection.close()
    file = Path(path)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps({"tools": tools}, indent=2) + "\n", encoding="utf-8")


def read_tool_lists(config: Config, paths: Mapping[str, str | os.PathLike[str]]) -> dict[str, ToolList]:
    """Returns the saved tools of each server. Raises `UnknownName` or `InvalidInput`."""
    for server in paths:
        _require_server(config, server)
    return {server: _read(Path(path)) for server, path in paths.items()}


def _require_server(config: Config, server: str) -> None:
    if server not in config.mcp:
        advice = did_you_mean(server, config.mcp, otherwise=f"A table [mcp.NAME] in {FILE} names one.")
        raise UnknownName(f"There is no MCP server named {server!r}. {advice}")


def _read(path: Path) -> ToolList:
    advice = "`axon.testing.save_tool_list` writes it."
    try:
        saved = json.loads(path.read_bytes())
    except OSError as error:
        raise InvalidInput(f"Cannot read the list of tools {path}: {error.strerror}. {advice}") from None
    except ValueError as error:
        raise InvalidInput(f"{path} is not JSON: {error}. {advice}") from None
    match saved:
        case {"tools": list(tools)} if all(
            isinstance(tool, dict) and isinstance(tool.get("name"), str) for tool in tools
        ):
            return tools
    raise InvalidInput(f"{path} is not the list of an MCP server's tools. {advice}")
