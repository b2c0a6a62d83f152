"""Has the model write a script once, and later runs it with no model."""

import re
from dataclasses import replace
from typing import NoReturn

from axon import typescript
from axon.agents.registry import Registry
from axon.agents.saved import SavedScript
from axon.engine import prompts
from axon.engine.catalogue import Action, Catalogue
from axon.engine.context import RunContext
from axon.engine.loop import Loop
from axon.engine.requests import open_gate, request
from axon.engine.stall_detector import StallDetector
from axon.engine.task import OutputSpec, Task
from axon.errors import OutputTypeError, ProjectError
from axon.events import Answered, Rejected
from axon.tools.tool import ToolDeclined
from axon.values import Json


def _catalogue(registry: Registry, saved: SavedScript, actions: list[Action]) -> Catalogue:
    # In a namespace of their own, the input's types cannot clash with a tool's.
    exported = f"declare namespace InputTypes {{\n{saved.input}\n}}"
    return Catalogue(actions, {**registry.types, "InputTypes": exported}, {"input": "InputTypes.Input"})


def _own_functions(registry: Registry) -> list[Action]:
    return [action for name, action in registry.functions.items() if name not in registry.program.tools]


def _while_writing(action: Action) -> Action:
    """The tool as it is while a script is written: declared as ever, and declining every call unless it only reads."""

    async def decline(_: list[Json]) -> NoReturn:
        raise ToolDeclined("Only read-only tools run while a script is being written. Call this one in the answer.")

    if action.tool.read_only:
        return action
    return replace(action, tool=replace(action.tool, call=decline, by_name=decline), destructive=False)


async def write(lane: RunContext, registry: Registry, saved: SavedScript, retries: int) -> SavedScript:
    """Gives `saved` with its source. The model may look around, but only with read-only tools."""
    actions = [_while_writing(action) for action in _own_functions(registry)]
    await registry.output_spec(saved.input_as_output)
    prompt = prompts.join(saved.prompt, prompts.fill("compile", input=f"{saved.input}\ndeclare const input: Input"))
    task = Task(prompt, await registry.output_spec(saved.output), "compile", unrun=True)
    return replace(saved, source=str(await request(lane, _catalogue(registry, saved, actions), task, retries=retries)))


async def check(registry: Registry, saved: SavedScript) -> tuple[typescript.CompiledScript, Catalogue, OutputSpec]:
    """Checks a saved script against today's tools."""
    try:
        await registry.output_spec(saved.input_as_output)
        wanted = await registry.output_spec(saved.output)
    except OutputTypeError as error:
        raise ProjectError(f"{saved.path}: {error}") from None
    assert wanted
    catalogue = _catalogue(registry, saved, _own_functions(registry))
    script = await typescript.check(typescript.Draft(saved.source, None, False), catalogue.scope, wanted.contract, ())
    if isinstance(script, typescript.CompileErrors):
        advice = "It does not fit today's tools. Edit it, or compile it again."
        raise ProjectError("\n".join([*(_located(saved, line) for line in script.diagnostics), advice]))
    return script, catalogue, wanted


async def perform(lane: RunContext, registry: Registry, saved: SavedScript, input: Json) -> Json:
    script, catalogue, wanted = await check(registry, saved)
    gate = open_gate(lane.branch(f"{lane.at}/0"), catalogue, has_model=False)
    with Loop(gate, catalogue, StallDetector(lane.at, None), constants={"input": input}) as thread:
        verdict = await thread.perform(script, Task(saved.prompt, wanted))
    if isinstance(verdict, Answered):
        return verdict.value
    assert isinstance(verdict, Rejected)
    raise ProjectError("\n".join(_located(saved, line) for line in verdict.diagnostics))


def _located(saved: SavedScript, diagnostic: str) -> str:
    line = re.match(r"line (\d+): ", diagnostic)
    if not line:
        return f"{saved.path}: {diagnostic}"
    return f"{saved.path}:{int(line[1]) + saved.first_line - 1}: {diagnostic[line.end() :]}"
