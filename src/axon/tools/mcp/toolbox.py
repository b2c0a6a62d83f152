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
from axon.tools.kinds import ReadOnly, Repeatable, ToolKind, Unmarked
from axon.tools.mcp.defaults import with_defaults
from axon.tools.mcp.dialects import standard
from axon.tools.mcp.outcomes import leaves_doubt
from axon.tools.mcp.results import complaint_of, value_of
from axon.tools.mcp.server import McpServer
from axon.tools.mcp.subschemas import InputSchema, property_names
from axon.tools.mcp.unlisted import state_open_objects, unlisted_properties
from axon.tools.names import identifier, is_identifier
from axon.tools.schema import Converter, Schema
from axon.tools.tool import OutcomeLost, Tool, Toolbox, ToolDeclined, ToolRaised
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
        self._schema = InputSchema(self._input)

    def declared(self, name: str) -> Tool:
        def converter(schema: Schema, root: str, taken: Iterable[str] = ()) -> Converter:
            def naming(key: str) -> str:
                # With the prefix, a server's types cannot hide the project's or the language's.
                return _capitalised(f"{self._server.name} {key or root}")

            return Converter(schema, extras=False, naming=naming, taken=taken, longest_enum=LONGEST_ENUM)

        shown = standard(_field(self._listed, "inputSchema", {}))
        state_open_objects(shown)
        inputs = converter(shown, f"{name} input")
        is_object = shown.get("type") == "object"
        parameter = inputs.convert(shown if is_object else shown | {"type": "object"})
        outputs = converter(self._output, f"{name} output", taken=inputs.declarations)
        returned = outputs.convert(self._output)
        optional = not any(self._input.get(key) for key in ("required", "$ref", "allOf", "anyOf", "oneOf"))
        return Tool(
            f"{self._server.name}.{name}",
            f"(args{'?' * optional}: {parameter}): Promise<{returned}>",
            _field(self._listed, "description", "") or _field(self._listed, "title", ""),
            self._call,
            {**inputs.declarations, **outputs.declarations},
            kind=_kind(_field(self._listed, "annotations", {})),
            parameters=tuple(property_names(self._schema.expand(self._schema.root, None))),
            by_name=self._by_name,
        )

    def _checked(self, arguments: list[Json]) -> dict[str, Json]:
        given = arguments[0] if arguments else {}
        if len(arguments) > 1 or not isinstance(given, dict):
            raise ToolDeclined("The tool takes one object, with its arguments by name.")
        if complaint := flaw(given, "args"):
            raise ToolDeclined(complaint)
        if re.search("[\ud800-\udfff]", json.dumps(given, ensure_ascii=False)):
            raise ToolDeclined("args holds half of a surrogate pair, as when a string is cut inside an emoji.")
        complaints = [self._check_input.complaints(given, "args"), unlisted_properties(self._schema, given)]
        if any(complaints):
            raise ToolDeclined("; ".join(filter(None, complaints)))
        return given

    async def _by_name(self, arguments: list[Json]) -> dict[str, Json]:
        return with_defaults(self._schema, self._checked(arguments))

    async def _call(self, arguments: list[Json]) -> Json:
        result = await self._connection.call(self._listed["name"], self._checked(arguments))
        if result.get("isError"):
            raise self._failure(complaint_of(result))
        value = value_of(result)
        complaint = flaw(value, "result")
        if self._output and not complaint:
            complaint = self._check_output.complaints(value, "result")
        if complaint:
            raise refused(self._server.masked(complaint))
        return value

    def _failure(self, text: str) -> Exception:
        shown = self._server.masked(text)
        if leaves_doubt(text):
            return OutcomeLost(f"{self._server.title} gave no result, but may have acted. {shown}")
        return ToolRaised(shown)


def _kind(annotations: Mapping[str, Any]) -> ToolKind:
    if annotations.get("readOnlyHint") is True:
        return ReadOnly()
    if annotations.get("idempotentHint") is True:
        return Repeatable()
    return Unmarked()


def _field(listed: Mapping[str, Any], key: str, empty: Any) -> Any:
    return value if isinstance(value := listed.get(key), type(empty)) else empty


def _capitalised(name: str) -> str:
    return "".join(word[:1].upper() + word[1:] for word in re.split(r"[\W_]+", name))
