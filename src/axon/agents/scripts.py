"""Has the model write a script once, and later runs it with no model."""

import re
from dataclasses import replace
from typing import NoReturn

from axon import typescript
from axon.agents.cast import Cast
from axon.agents.saved import SavedScript
from axon.engine import prompts
from axon.engine.catalogue import Action, Catalogue
from axon.engine.lane import Lane
from axon.engine.loop import Thread
from axon.engine.patience import Patience
from axon.engine.requests import open_gate, request
from axon.engine.task import Task, Wanted
from axon.errors import OutputTypeError, ProjectError
from axon.events import Answered, Rejected
from axon.tools.tool import ToolDeclined
from axon.values import Json


def _catalogue(cast: Cast, saved: SavedScript, actions: list[Action]) -> Catalogue:
    # In a namespace of their own, the input's types cannot clash with a tool's.
    exported = f"declare namespace InputTypes {{\n{saved.input}\n}}"
    return Catalogue(actions, {**cast.types, "InputTypes": exported}, {"input": "InputTypes.Input"})


def _own_functions(cast: Cast) -> list[Action]:
    return [action for name, action in cast.functions.items() if name not in cast.program.tools]


def _while_writing(action: Action) -> Action:
    """The tool as it is while a script is written: declared as ever, and declining every call unless it only reads."""

    async def decline(_: list[Json]) -> NoReturn:
        raise ToolDeclined("Only read-only tools run while a script is being written. Call this one in the answer.")

    if action.tool.read_only:
        return action
    return replace(action, tool=replace(action.tool, call=decline, by_name=decline), destructive=False)


async def write(lane: Lane, cast: Cast, saved: SavedScript, retries: int) -> SavedScript:
    """Gives `saved` with its source. The model may look around, but only with read-only tools."""
    actions = [_while_writing(action) for action in _own_functions(cast)]
    await cast.wanted(saved.input_as_output)
    prompt = prompts.join(saved.prompt, prompts.fill("compile", input=f"{saved.input}\ndeclare const input: Input"))
    task = Task(prompt, await cast.wanted(saved.output), "compile", unrun=True)
    return replace(saved, source=str(await request(lane, _catalogue(cast, saved, actions), task, retries=retries)))


async def check(cast: Cast, saved: SavedScript) -> tuple[typescript.Script, Catalogue, Wanted]:
    """Checks a saved script against today's tools."""
    try:
        await cast.wanted(saved.input_as_output)
        wanted = await cast.wanted(saved.output)
    except OutputTypeError as error:
        raise ProjectError(f"{saved.path}: {error}") from None
    assert wanted
    catalogue = _catalogue(cast, saved, _own_functions(cast))
    script = await typescript.check(typescript.Draft(saved.source, None, False), catalogue.scope, wanted.contract, ())
    if isinstance(script, typescript.Rejected):
        advice = "It does not fit today's tools. Edit it, or compile it again."
        raise ProjectError("\n".join([*(_located(saved, line) for line in script.diagnostics), advice]))
    return script, catalogue, wanted


async def perform(lane: Lane, cast: Cast, saved: SavedScript, input: Json) -> Json:
    script, catalogue, wanted = await check(cast, saved)
    gate = open_gate(lane.branch(f"{lane.at}/0"), catalogue, has_model=False)
    with Thread(gate, catalogue, Patience(lane.at, None), constants={"input": input}) as thread:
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
