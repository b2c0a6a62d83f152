"""Describes what a project can run as MCP tools, with JSON Schemas.

MCP wants an object for a tool's input and for its output, so any other value is wrapped in one.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass

from axon import typescript
from axon.agents.registry import Registry
from axon.agents.saved import SavedScript
from axon.errors import InvalidInput
from axon.lang import types
from axon.lang.program import Flow, Maybe, Type
from axon.tools.names import identifier
from axon.values import Json

JsonSchema = dict[str, Json]

_INPUT_KEY = "input"
_OUTPUT_KEY = "result"
_NOT_ALLOWED_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")


@dataclass(frozen=True)
class ObjectSchema:
    """The JSON Schema of the object that carries a run's input or its output."""

    schema: JsonSchema
    key: str | None = None
    """The one property that holds the value. None if the object is itself the value."""


@dataclass(frozen=True)
class ExportedTool:
    """An agent, a flow, an ensemble or a saved script, as an MCP host sees it."""

    name: str
    """The name that the project declares, which the host may see respelled."""
    description: str
    input: ObjectSchema
    output: ObjectSchema

    def run_input(self, arguments: dict[str, Json]) -> Json:
        """Returns the run's input for the arguments of a call.

        It refuses a misspelt argument, which a run would drop. The values are checked when the run is submitted.
        """
        known = self.input.schema["properties"]
        required = self.input.schema["required"]
        assert isinstance(known, dict) and isinstance(required, list)

        faults = []
        if self.input.schema["additionalProperties"] is False:
            faults += [f"There is no argument `{name}`." for name in arguments if name not in known]
        faults += [f"The argument `{name}` is missing." for name in required if name not in arguments]
        if faults:
            raise InvalidInput(f"{' '.join(faults)} {self.name} takes: {', '.join(known) or 'nothing'}.")

        if self.input.key is None:
            return arguments
        return arguments.get(self.input.key)

    def structured_result(self, output: Json) -> Json:
        """Returns a run's output as the object that the tool's schema describes."""
        if self.output.key is None:
            return output
        return {self.output.key: output}


async def export_tools(registry: Registry) -> Mapping[str, ExportedTool]:
    """Returns a tool for all but the daemons, by a name that keeps to the characters that every host takes."""
    names = sorted(name for name, kind in registry.kinds.items() if kind != "daemon")
    tools: dict[str, ExportedTool] = {}
    for name in names:
        tool_name = _NOT_ALLOWED_IN_A_NAME.sub("_", name)
        if tool_name != name:
            tool_name = identifier(tool_name, {*names, *tools})
        tools[tool_name] = await _export(registry, name)
    return tools


async def _export(registry: Registry, name: str) -> ExportedTool:
    if flow := registry.program.flows.get(name):
        return await _export_flow(registry, name, flow)
    if script := registry.scripts.get(name):
        return await _export_script(registry, name, script)
    return await _export_agent_or_ensemble(registry, name)


async def _export_flow(registry: Registry, name: str, flow: Flow) -> ExportedTool:
    return ExportedTool(
        name=name,
        description=f"Runs the flow {name}.",
        input=await _flow_input(registry, flow),
        output=await _as_object(registry, flow.returns or "null", _OUTPUT_KEY),
    )


async def _flow_input(registry: Registry, flow: Flow) -> ObjectSchema:
    """Each parameter is an argument of the tool. A flow with just one takes its value, and not an object."""
    if not flow.parameters:
        return ObjectSchema(_closed_object({}))
    members = []
    for parameter, type in flow.parameters.items():
        optional = "?" if isinstance(type, Maybe) else ""
        members.append(f"{json.dumps(parameter)}{optional}: {types.typescript(type)};")
    schema = await _json_schema(registry, f"{{ {' '.join(members)} }}")
    if len(flow.parameters) == 1:
        [only] = flow.parameters
        return ObjectSchema(schema, only)
    return ObjectSchema(schema)


async def _export_script(registry: Registry, name: str, script: SavedScript) -> ExportedTool:
    return ExportedTool(
        name=name,
        description=script.prompt or f"Runs the saved script {name}.",
        input=await _as_object(registry, script.input_as_output, _INPUT_KEY),
        output=await _as_object(registry, script.output, _OUTPUT_KEY),
    )


async def _export_agent_or_ensemble(registry: Registry, name: str) -> ExportedTool:
    sentences = [f"Asks the {registry.kinds[name]} {name}."]
    sentences += [f"Its goal: {goal}" for goal in _distinct_goals(registry, name)]
    return ExportedTool(
        name=name,
        description=" ".join(sentences),
        input=_wrap({"type": "string", "description": "The task or the question."}, _INPUT_KEY),
        output=await _as_object(registry, registry.returns(name) or "string", _OUTPUT_KEY),
    )


def _distinct_goals(registry: Registry, name: str) -> list[str]:
    agents = [name]
    if ensemble := registry.program.ensembles.get(name):
        agents = list(ensemble.agents)
    goals = (registry.program.agents[agent].goal for agent in agents)
    return list(dict.fromkeys(goal for goal in goals if goal))


async def _as_object(registry: Registry, type: Type | str, key: str) -> ObjectSchema:
    """Returns the schema of `type`, wrapped under `key` unless it is that of an object."""
    schema = await _json_schema(registry, type)
    if schema.get("type") == "object":
        return ObjectSchema(schema)
    return _wrap(schema, key)


async def _json_schema(registry: Registry, type: Type | str) -> JsonSchema:
    spec = await registry.output_spec(type)
    assert spec
    return typescript.json_schema(spec.contract)


def _wrap(schema: JsonSchema, key: str) -> ObjectSchema:
    inner = dict(schema)
    outer = _closed_object({key: inner})
    if "$defs" in inner:  # A `$ref` points at the top of the document, so the definitions move there.
        outer["$defs"] = inner.pop("$defs")
    return ObjectSchema(outer, key)


def _closed_object(properties: JsonSchema) -> JsonSchema:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
