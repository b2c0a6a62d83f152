"""Fits what a caller gives to the parameters of a flow, or to the input of a saved script."""

import json
from collections.abc import Sequence

from axon.agents.registry import Registry
from axon.engine.task import conformed
from axon.errors import ProjectError
from axon.lang.program import Flow
from axon.tools.checks import flaw
from axon.values import Json


async def checked_input(registry: Registry, name: str, input: Json) -> Json:
    if flow := registry.program.flows.get(name):
        return await _bind_input(registry, flow, input)
    if saved := registry.scripts.get(name):
        wanted = await registry.output_spec(saved.input_as_output)
        assert wanted
        *others, last = _readings(input)
        for reading in others:
            value, faults = await wanted.conform(reading)
            if not faults:
                return value
        return await conformed(wanted, last, f"The input of {name}")
    if problem := flaw(input, "input"):
        raise ProjectError(f"The input of {name} is refused: {problem}.")
    return input


async def bind(registry: Registry, flow: Flow, arguments: Sequence[Json]) -> dict[str, Json]:
    if len(arguments) > len(flow.parameters):
        raise ProjectError(f"{flow.name} takes {len(flow.parameters)} arguments, and got {len(arguments)}.")
    padded = [*arguments, *[None] * (len(flow.parameters) - len(arguments))]
    return {
        name: await conformed(await registry.output_spec(type), value, f"The argument `{name}` of {flow.name}")
        for (name, type), value in zip(flow.parameters.items(), padded, strict=True)
    }


def _readings(input: Json) -> list[Json]:
    """An input as it is and, since the command line has only text, as the JSON that it spells."""
    try:
        return [input, json.loads(input, parse_constant=str)] if isinstance(input, str) else [input]
    except (ValueError, RecursionError):
        return [input]


async def _bind_input(registry: Registry, flow: Flow, input: Json) -> dict[str, Json]:
    """A run's input is the flow's one argument, or its arguments by name or in a list."""
    ways: list[Sequence[Json]] = [[value] for value in _readings(input) if len(flow.parameters) == 1]
    spelled = _readings(input)[-1]
    if isinstance(spelled, dict) and spelled.keys() <= flow.parameters.keys():
        ways.append([spelled.get(name) for name in flow.parameters])
    elif len(flow.parameters) != 1 and (isinstance(spelled, list) or spelled in (None, "")):
        ways.append(spelled if isinstance(spelled, list) else [])
    names = ", ".join(f'"{name}": …' for name in flow.parameters)
    failure = ProjectError(f"{flow.name} takes its arguments as JSON: {{{names}}}")
    for arguments in ways:
        try:
            bound = await bind(registry, flow, arguments)
            # Any object fits a type whose fields are all optional, but its arguments by name would then be lost.
            if arguments is ways[-1] or not spelled or list(bound.values()) != [{}]:
                return bound
        except ProjectError as error:
            failure = error
    raise failure
