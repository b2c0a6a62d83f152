"""Fits what a caller gives to the parameters of a flow, or to the input of a saved script."""

import json
from collections.abc import Sequence
from itertools import zip_longest

from axon.agents.registry import Registry, Runnable
from axon.agents.saved import SavedScript
from axon.engine.output import require_type
from axon.errors import InvalidInput
from axon.lang.program import Flow
from axon.tools.checks import flaw
from axon.values import Json


async def checked_input(registry: Registry, runnable: Runnable, input: Json) -> Json:
    """A run's input as it is stored. Raises `InvalidInput` if it does not fit."""
    if isinstance(runnable, Flow):
        return await _input_of_flow(registry, runnable, input)
    if isinstance(runnable, SavedScript):
        return await _input_of_script(registry, runnable, input)
    if problem := flaw(input, "input"):
        raise InvalidInput(f"The input of {runnable.name} is refused: {problem}.")
    return input


async def bind_arguments(registry: Registry, flow: Flow, arguments: Sequence[Json]) -> dict[str, Json]:
    """A flow's arguments by name, each checked against its type. One that is left out is null."""
    if len(arguments) > len(flow.parameters):
        raise InvalidInput(f"{flow.name} takes {len(flow.parameters)} arguments, and got {len(arguments)}.")
    bound = {}
    for name, value in zip_longest(flow.parameters, arguments):
        spec = await registry.output_spec(flow.parameters[name])
        bound[name] = await require_type(spec, value, f"The argument `{name}` of {flow.name}")
    return bound


def _readings(input: Json) -> list[Json]:
    """An input as it is and, since the command line has only text, as the JSON that it spells."""
    if not isinstance(input, str):
        return [input]
    try:
        return [input, json.loads(input, parse_constant=str)]
    except (ValueError, RecursionError):
        return [input]


async def _input_of_script(registry: Registry, script: SavedScript, input: Json) -> Json:
    spec = await registry.output_spec(script.input_as_output)
    assert spec
    *others, last = _readings(input)
    for reading in others:
        value, faults = await spec.conform(reading)
        if not faults:
            return value
    return await require_type(spec, last, f"The input of {script.name}")


async def _input_of_flow(registry: Registry, flow: Flow, input: Json) -> dict[str, Json]:
    """The first way to read the input as arguments that fits. If none does, the last one's fault is raised."""
    readings = _readings(input)
    candidates = _argument_lists(flow, readings)
    names = ", ".join(f'"{name}": …' for name in flow.parameters)
    failure = InvalidInput(f"{flow.name} takes its arguments as JSON: {{{names}}}")
    for arguments in candidates:
        try:
            bound = await bind_arguments(registry, flow, arguments)
        except InvalidInput as error:
            failure = error
            continue
        # Any object fits a type whose fields are all optional, but its arguments by name would then be lost.
        loses_fields = bool(readings[-1]) and list(bound.values()) == [{}]
        if not loses_fields or arguments is candidates[-1]:
            return bound
    raise failure


def _argument_lists(flow: Flow, readings: Sequence[Json]) -> list[Sequence[Json]]:
    """The ways to read a run's input: as the flow's one argument, or as its arguments by name or in a list."""
    has_one_parameter = len(flow.parameters) == 1
    candidates: list[Sequence[Json]] = []
    if has_one_parameter:
        candidates += ([value] for value in readings)
    match readings[-1]:
        case dict() as named if named.keys() <= flow.parameters.keys():
            candidates.append([named.get(name) for name in flow.parameters])
        case list() as listed if not has_one_parameter:
            candidates.append(listed)
        case None | "" if not has_one_parameter:
            candidates.append([])
    return candidates
