"""Declares a server's tools, and checks what goes into and comes out of their calls."""

import asyncio
import importlib
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from axon.tools.checks import SchemaCheck, flaw, result_refused
from axon.tools.declarations import check_namespace, merge
from axon.tools.keywords import keyword_value
from axon.tools.kinds import ReadOnly, Repeatable, ToolKind, Unmarked
from axon.tools.mcp.dialects import normalize_schema
from axon.tools.mcp.images import with_image_advice, with_images
from axon.tools.mcp.input_schema import InputSchema, property_names, with_defaults
from axon.tools.mcp.outcomes import error_text, leaves_doubt, result_value
from axon.tools.mcp.server import McpServer
from axon.tools.mcp.unlisted import mark_open_objects, unlisted_properties
from axon.tools.names import identifier, is_identifier
from axon.tools.parameters import ParameterType, type_of_schema
from axon.tools.schema import Schema, SchemaConverter
from axon.tools.tool import LoadedTool, OutcomeLost, Toolbox, ToolDeclined, ToolRaised
from axon.values import Json

if TYPE_CHECKING:
    from axon.tools.mcp.connection import McpConnection

LONGEST_ENUM = 250
"""The most values of an enum that are declared. A longer one would crowd the prompt, so only the call checks it."""


async def connect(server: McpServer) -> Toolbox:
    """Starts or reaches the server, and returns its tools. They may be called from any event loop."""
    check_namespace(server.name)
    module = await asyncio.to_thread(importlib.import_module, "axon.tools.mcp.connection")
    return await list_tools(server, module.McpConnection(server))


async def list_tools(server: McpServer, connection: "McpConnection") -> Toolbox:
    """Returns the tools that a connection lists. The toolbox closes the connection."""
    try:
        listed = sorted(await connection.tools(), key=lambda tool: tool["name"])
    except BaseException:
        connection.close()
        raise
    names = _script_names(tool["name"] for tool in listed)
    tools = (_McpTool(server, connection, tool).to_tool(names[tool["name"]]) for tool in listed)
    # Each tool's schemas name their types for themselves, so one name may have two meanings.
    return replace(merge(Toolbox((tool,)) for tool in tools), close=connection.close)


def _script_names(listed: Iterable[str]) -> dict[str, str]:
    """Returns the identifier that scripts use for each listed name. A name that is one already is never changed."""
    names: dict[str, str] = {}
    taken: set[str] = set()
    for name in sorted(listed, key=lambda name: not is_identifier(name)):
        names[name] = identifier(name, taken)
        taken.add(names[name])
    return names


class _McpTool:
    """One tool as a server listed it, with the checks on its arguments and its result."""

    def __init__(self, server: McpServer, connection: "McpConnection", listed: Mapping[str, Any]) -> None:
        self._server = server
        self._connection = connection
        self._listed = listed
        self._input = self._normalized("inputSchema")
        self._output = self._normalized("outputSchema")
        self._input_check = SchemaCheck(self._input)
        self._output_check = SchemaCheck(self._output)
        self._schema = InputSchema(self._input)

    def to_tool(self, name: str) -> LoadedTool:
        """Returns the tool that scripts call as `name`, in the server's namespace."""
        shown = self._normalized("inputSchema")  # A copy of its own, since the next line changes it.
        mark_open_objects(shown)
        inputs = self._converter(shown, root_name=f"{name} input")
        if shown.get("type") == "object":
            parameter_type = inputs.convert(shown)
        else:
            parameter_type = inputs.convert(shown | {"type": "object"})
        outputs = self._converter(self._output, root_name=f"{name} output", taken=inputs.declarations)
        result_type = outputs.convert(self._output)

        may_need_arguments = any(self._input.get(key) for key in ("required", "$ref", "allOf", "anyOf", "oneOf"))
        parameter = "args" if may_need_arguments else "args?"
        description = keyword_value(self._listed, "description", str, default="")
        title = keyword_value(self._listed, "title", str, default="")
        return LoadedTool(
            name=f"{self._server.name}.{name}",
            signature=f"({parameter}: {parameter_type}): Promise<{result_type}>",
            doc=with_image_advice(name, description or title),
            call=self._call,
            types={**inputs.declarations, **outputs.declarations},
            kind=_kind(keyword_value(self._listed, "annotations", dict, default={})),
            untrusted=self._server.untrusted,
            parameters=tuple(property_names(self._schema.expand(self._schema.root, None))),
            parameter_types=self._parameter_types(),
            by_name=self._by_name,
            with_changes=self._with_changes,
            check_result=self._check_result,
        )

    def _parameter_types(self) -> Mapping[str, ParameterType]:
        whole = type_of_schema(self._input, self._input, has_decimals=False)
        if isinstance(whole, Mapping):
            return whole
        return {}

    def _with_changes(self, arguments: list[Json], changes: Mapping[str, Json]) -> list[Json]:
        return [{**self._checked_arguments(arguments), **changes}]

    def _normalized(self, key: str) -> dict[str, Any]:
        return normalize_schema(keyword_value(self._listed, key, dict, default={}))

    def _converter(self, schema: Schema, root_name: str, taken: Iterable[str] = ()) -> SchemaConverter:
        def naming(key: str) -> str:
            # With the prefix, a server's types cannot hide the project's or the language's.
            return _pascal_case(f"{self._server.name} {key or root_name}")

        return SchemaConverter(schema, extras=False, naming=naming, taken=taken, longest_enum=LONGEST_ENUM)

    def _checked_arguments(self, arguments: list[Json]) -> dict[str, Json]:
        given = arguments[0] if arguments else {}
        if len(arguments) > 1 or not isinstance(given, dict):
            raise ToolDeclined("The tool takes one object, with its arguments by name.")
        if complaint := flaw(given, "args"):
            raise ToolDeclined(complaint)
        if re.search("[\ud800-\udfff]", json.dumps(given, ensure_ascii=False)):
            raise ToolDeclined("args holds half of a surrogate pair, as when a string is cut inside an emoji.")
        complaints = [self._input_check.complaints(given, "args"), unlisted_properties(self._schema, given)]
        if any(complaints):
            raise ToolDeclined("; ".join(filter(None, complaints)))
        return given

    async def _by_name(self, arguments: list[Json]) -> dict[str, Json]:
        return with_defaults(self._schema, self._checked_arguments(arguments))

    async def _call(self, arguments: list[Json]) -> Json:
        result = await self._connection.call(self._listed["name"], self._checked_arguments(arguments))
        if result.get("isError"):
            raise self._failure(error_text(result))
        value = await self._check_result(result_value(result))
        if result.get("structuredContent") is not None:
            return with_images(value, result)
        return value

    async def _check_result(self, value: Json) -> Json:
        complaint = flaw(value, "result")
        if self._output and not complaint:
            complaint = self._output_check.complaints(value, "result")
        if complaint:
            raise result_refused(self._connection.masked(complaint))
        return value

    def _failure(self, text: str) -> Exception:
        shown = self._connection.masked(text)
        if leaves_doubt(text):
            return OutcomeLost(f"{self._server.title} gave no result, but may have acted. {shown}")
        return ToolRaised(shown)


def _kind(annotations: Mapping[str, Any]) -> ToolKind:
    if annotations.get("readOnlyHint") is True:
        return ReadOnly()
    if annotations.get("idempotentHint") is True:
        return Repeatable()
    return Unmarked()


def _pascal_case(name: str) -> str:
    return "".join(word[:1].upper() + word[1:] for word in re.split(r"[\W_]+", name))
