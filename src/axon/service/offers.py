"""What a project can run, as tools with JSON Schemas. MCP wants an object on each side, so other values are wrapped."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass

from axon import typescript
from axon.agents.registry import Registry
from axon.errors import ProjectError
from axon.lang import types
from axon.lang.program import Maybe, Type
from axon.tools.names import identifier
from axon.values import Json

Schema = dict[str, Json]

_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")


@dataclass(frozen=True)
class Offer:
    """`takes` names the one argument that is the run's input, if it is not all of them. `wraps` is for the output."""

    name: str
    description: str
    input_schema: Schema
    output_schema: Schema
    takes: str | None
    wraps: bool

    def input(self, arguments: dict[str, Json]) -> Json:
        """Refuses a misspelt argument, which a run would drop. The values are checked when the run is submitted."""
        known, required = self.input_schema["properties"], self.input_schema["required"]
        assert isinstance(known, dict) and isinstance(required, list)
        closed = self.input_schema["additionalProperties"] is False
        faults = [f"There is no argument `{name}`." for name in arguments if closed and name not in known]
        faults += [f"The argument `{name}` is missing." for name in required if name not in arguments]
        if faults:
            raise ProjectError(f"{' '.join(faults)} {self.name} takes: {', '.join(known) or 'nothing'}.")
        return arguments if self.takes is None else arguments.get(self.takes)


async def offers(registry: Registry) -> Mapping[str, Offer]:
    """By the names of their tools, which keep to the characters that every host takes."""
    names = sorted(name for name, kind in registry.kinds.items() if kind != "daemon")
    found: dict[str, Offer] = {}
    for name in names:
        odd = _NOT_IN_A_NAME.search(name)
        found[identifier(_NOT_IN_A_NAME.sub("_", name), {*names, *found}) if odd else name] = await _offer(
            registry, name
        )
    return found


async def _offer(registry: Registry, name: str) -> Offer:
    program = registry.program
    returns: Type | str = registry.returns(name) or "string"
    takes: str | None = "input"
    if flow := program.flows.get(name):
        members = (
            f"{json.dumps(key)}{'?' * isinstance(type, Maybe)}: {types.typescript(type)};"
            for key, type in flow.parameters.items()
        )
        takes = next(iter(flow.parameters)) if len(flow.parameters) == 1 else None
        input = await _schema(registry, f"{{ {' '.join(members)} }}") if flow.parameters else _object({})
        returns, description = flow.returns or "null", f"Runs the flow {name}."
    elif saved := registry.scripts.get(name):
        input = await _schema(registry, saved.input_as_output)
        input, takes = (input, None) if input.get("type") == "object" else (_wrapped("input", input), "input")
        returns, description = saved.output, saved.prompt or f"Runs the saved script {name}."
    else:
        input = _wrapped("input", {"type": "string", "description": "The task or the question."})
        description = " ".join(
            [f"Asks the {registry.kinds[name]} {name}.", *(f"Its goal: {goal}" for goal in _goals(registry, name))]
        )
    output = await _schema(registry, returns)
    wraps = output.get("type") != "object"
    return Offer(name, description, input, _wrapped("result", output) if wraps else output, takes, wraps)


def _goals(registry: Registry, name: str) -> list[str]:
    members = ensemble.agents if (ensemble := registry.program.ensembles.get(name)) else (name,)
    return list(dict.fromkeys(goal for member in members if (goal := registry.program.agents[member].goal)))


async def _schema(registry: Registry, type: Type | str) -> Schema:
    wanted = await registry.output_spec(type)
    assert wanted
    return typescript.json_schema(wanted.contract)


def _wrapped(key: str, schema: Schema) -> Schema:
    """A `$ref` points at the top of the document, so the definitions move there."""
    inner = dict(schema)
    definitions = {"$defs": inner.pop("$defs")} if "$defs" in inner else {}
    return _object({key: inner}) | definitions


def _object(properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
