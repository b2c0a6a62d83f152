"""Declares a server's tools, and checks what goes into and comes out of their calls."""

import asyncio
import importlib
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from axon.tools.checks import SchemaCheck, flaw, refused
from axon.tools.declarations import check_namespace, merge
from axon.tools.kinds import ReadOnly, Unmarked
from axon.tools.mcp.dialects import standard
from axon.tools.mcp.results import complaint_of, value_of
from axon.tools.mcp.server import McpServer
from axon.tools.names import identifier, is_identifier
from axon.tools.schema import Converter, Schema
from axon.tools.tool import Tool, Toolbox, ToolRaised
from axon.values import Json

if TYPE_CHECKING:
    from axon.tools.mcp.connection import Connection

LONGEST_ENUM = 250
"""A longer one would crowd the prompt, so it is checked only at the call."""


async def connect(server: McpServer) -> Toolbox:
    """Starts or reaches the server, and lists its tools. They may be called from any event loop."""
    check_namespace(server.name)
    module = await asyncio.to_thread(importlib.import_module, "axon.tools.mcp.connection")
    connection: Connection = module.Connection(server)
    try:
        listed = sorted(await connection.tools(), key=lambda tool: tool["name"])
    except BaseException:
        connection.close()
        raise
    names = _names(tool["name"] for tool in listed)
    tools = (_Remote(server, connection, tool).declared(names[tool["name"]]) for tool in listed)
    # Each tool's schemas name their types for themselves, so one name may have two meanings.
    return replace(merge(Toolbox((tool,)) for tool in tools), close=connection.close)


def _names(listed: Iterable[str]) -> dict[str, str]:
    """A name that needs no change gets none."""
    names: dict[str, str] = {}
    taken: set[str] = set()
    for name in sorted(listed, key=lambda name: not is_identifier(name)):
        names[name] = identifier(name, taken)
        taken.add(names[name])
    return names


class _Remote:
    def __init__(self, server: McpServer, connection: "Connection", listed: Mapping[str, Any]) -> None:
        self._server, self._connection, self._listed = server, connection, listed
        self._input, self._output = (standard(_field(listed, key, {})) for key in ("inputSchema", "outputSchema"))
        self._check_input, self._check_output = SchemaCheck(self._input), SchemaCheck(self._output)

    def declared(self, name: str) -> Tool:
        def converter(schema: Schema, root: str, *, extras: bool, taken: Iterable[str] = ()) -> Converter:
            def naming(key: str) -> str:
                # With the prefix, a server's types cannot hide the project's or the language's.
                return _capitalised(f"{self._server.name} {key or root}")

            return Converter(schema, extras=extras, naming=naming, taken=taken, longest_enum=LONGEST_ENUM)

        inputs = converter(self._input, f"{name} input", extras=True)
        is_object = self._input.get("type") == "object"
        parameter = inputs.convert(self._input if is_object else self._input | {"type": "object"})
        outputs = converter(self._output, f"{name} output", extras=False, taken=inputs.declarations)
        returned = outputs.convert(self._output)
        optional = not any(self._input.get(key) for key in ("required", "$ref", "allOf", "anyOf", "oneOf"))
        return Tool(
            f"{self._server.name}.{name}",
            f"(args{'?' * optional}: {parameter}): Promise<{returned}>",
            _field(self._listed, "description", "") or _field(self._listed, "title", ""),
            self._call,
            {**inputs.declarations, **outputs.declarations},
            kind=ReadOnly() if _field(self._listed, "annotations", {}).get("readOnlyHint") is True else Unmarked(),
        )

    async def _call(self, arguments: list[Json]) -> Json:
        given = arguments[0] if arguments else {}
        if len(arguments) > 1 or not isinstance(given, dict):
            raise ToolRaised("The tool takes one object, with its arguments by name.")
        if complaint := flaw(given, "args") or self._check_input.complaints(given, "args"):
            raise ToolRaised(complaint)
        if re.search("[\ud800-\udfff]", json.dumps(given, ensure_ascii=False)):
            raise ToolRaised("args holds half of a surrogate pair, as when a string is cut inside an emoji.")
        result = await self._connection.call(self._listed["name"], given)
        if result.get("isError"):
            raise ToolRaised(self._server.masked(complaint_of(result)))
        value = value_of(result)
        complaint = flaw(value, "result")
        if self._output and not complaint:
            complaint = self._check_output.complaints(value, "result")
        if complaint:
            raise refused(self._server.masked(complaint))
        return value


def _field(listed: Mapping[str, Any], key: str, empty: Any) -> Any:
    return value if isinstance(value := listed.get(key), type(empty)) else empty


def _capitalised(name: str) -> str:
    return "".join(word[:1].upper() + word[1:] for word in re.split(r"[\W_]+", name))
