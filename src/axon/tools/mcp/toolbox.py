"""Declares a server's tools, and checks what goes into and comes out of their calls."""

import asyncio
import importlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from axon.tools.checks import SchemaCheck, flaw, refused
from axon.tools.declarations import check_namespace, merge
from axon.tools.mcp.results import complaint_of, value_of
from axon.tools.mcp.server import McpServer
from axon.tools.names import identifier, is_identifier
from axon.tools.schema import Converter
from axon.tools.tool import Tool, Toolbox, ToolRaised
from axon.values import Json

if TYPE_CHECKING:
    from axon.tools.mcp.connection import Connection


async def connect(server: McpServer) -> Toolbox:
    """Starts or reaches the server, and lists its tools. They may be called from any event loop."""
    check_namespace(server.name)
    module = await asyncio.to_thread(importlib.import_module, "axon.tools.mcp.connection")
    connection: Connection = module.Connection(server)
    try:
        listed = await connection.tools()
    except BaseException:
        connection.close()
        raise
    names = _names(tool["name"] for tool in listed)
    tools = (_Remote(server, connection, tool).declared(names[tool["name"]]) for tool in listed)
    # Each tool's schemas name their types for themselves, so one name may have two meanings.
    return replace(merge(Toolbox((tool,)) for tool in tools), close=connection.close)


def _names(listed: Iterable[str]) -> dict[str, str]:
    """A name that needs no change gets none, and the server's order makes no difference."""
    names: dict[str, str] = {}
    taken: set[str] = set()
    for name in sorted(listed, key=lambda name: (not is_identifier(name), name)):
        names[name] = identifier(name, taken)
        taken.add(names[name])
    return names


class _Remote:
    def __init__(self, server: McpServer, connection: "Connection", listed: Mapping[str, Any]) -> None:
        self._server, self._connection, self._listed = server, connection, listed
        self._input = {"type": "object"} | _field(listed, "inputSchema", {})
        self._output = _field(listed, "outputSchema", {})

    def declared(self, name: str) -> Tool:
        annotations = _field(self._listed, "annotations", {})
        inputs = Converter(self._input, naming=lambda key: _capitalised(key or f"{name}_input"))
        parameter = inputs.convert(self._input)
        outputs = Converter(
            self._output,
            extras=False,
            naming=lambda key: _capitalised(key or f"{name}_output"),
            taken=inputs.declarations,
        )
        returned = outputs.convert(self._output)
        optional = not any(key in self._input for key in ("required", "$ref", "allOf", "anyOf", "oneOf"))
        return Tool(
            f"{self._server.name}.{name}",
            f"(args{'?' * optional}: {parameter}): Promise<{returned}>",
            _field(self._listed, "description", "") or _field(self._listed, "title", ""),
            self._call,
            {**inputs.declarations, **outputs.declarations},
            read_only=annotations.get("readOnlyHint") is True,
        )

    @cached_property
    def _checks(self) -> tuple[SchemaCheck, SchemaCheck]:
        return SchemaCheck(self._input), SchemaCheck(self._output)

    async def _call(self, arguments: list[Json]) -> Json:
        given = arguments[0] if arguments else {}
        if len(arguments) > 1 or not isinstance(given, dict):
            raise ToolRaised("The tool takes one object, with its arguments by name.")
        if complaint := flaw(given, "args") or self._checks[0].complaints(given, "args"):
            raise ToolRaised(complaint)
        result = await self._connection.call(self._listed["name"], given)
        if result.get("isError"):
            raise ToolRaised(self._server.masked(complaint_of(result)))
        value = value_of(result)
        if complaint := flaw(value, "result") or self._checks[1].complaints(value, "result"):
            raise refused(self._server.masked(complaint))
        return value


def _field(listed: Mapping[str, Any], key: str, empty: Any) -> Any:
    return value if isinstance(value := listed.get(key), type(empty)) else empty


def _capitalised(name: str) -> str:
    return "".join(word[:1].upper() + word[1:] for word in re.split(r"[\W_]+", name))
