"""Saved scripts: the model writes one once, and later it is checked and run with no model."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NoReturn

from axon import typescript
from axon.agents.registry import Registry
from axon.agents.saved import SavedScript
from axon.engine import prompts
from axon.engine.catalogue import Action, Catalogue
from axon.engine.context import RunContext
from axon.engine.loop import record_task
from axon.engine.output import OutputSpec, Task
from axon.engine.requests import open_gate, request
from axon.engine.script_session import ScriptSession
from axon.errors import DeclarationError, OutputTypeError
from axon.events import Answered, Rejected
from axon.tools.tool import ToolDeclined
from axon.values import Json


@dataclass(frozen=True)
class CheckedScript:
    """A saved script that has passed the compiler, with what it was checked against."""

    compiled: typescript.CompiledScript
    catalogue: Catalogue
    output: OutputSpec


async def write(ctx: RunContext, registry: Registry, blank: SavedScript, retries: int) -> SavedScript:
    """Has the model write the source for `blank`. The model may look around, but only with read-only tools."""
    await registry.output_spec(blank.input_as_output)
    input = f"{blank.input}\ndeclare const input: Input"
    prompt = prompts.join(blank.prompt, prompts.fill("compile", input=input))
    task = Task(prompt, await registry.output_spec(blank.output), "compile", wants_script=True)
    actions = [_while_writing(action) for action in registry.functions_by_own_name]
    source = await request(ctx, _catalogue(registry, blank, actions), task, retries=retries)
    return replace(blank, source=str(source))


async def check(registry: Registry, saved: SavedScript) -> CheckedScript:
    """Checks a saved script against today's tools. Raises `DeclarationError` if it no longer fits them."""
    try:
        await registry.output_spec(saved.input_as_output)
        output = await registry.output_spec(saved.output)
    except OutputTypeError as error:
        raise DeclarationError(f"{saved.path}: {error}") from None
    assert output
    catalogue = _catalogue(registry, saved, registry.functions_by_own_name)
    draft = typescript.Draft(saved.source, None, may_look=False)
    compiled = await typescript.check(draft, catalogue.scope, output.script_contract, ())
    if isinstance(compiled, typescript.CompileErrors):
        advice = "It does not fit today's tools. Edit it, or compile it again."
        raise DeclarationError(f"{_in_file(saved, compiled.diagnostics)}\n{advice}")
    return CheckedScript(compiled, catalogue, output)


async def run(ctx: RunContext, registry: Registry, saved: SavedScript, input: Json) -> Json:
    """Checks a saved script, and runs it on an input in the lane of `ctx`."""
    checked = await check(registry, saved)
    attempt = ctx.attempt(0)
    gate = open_gate(attempt, checked.catalogue, "saved_script")
    task = Task(saved.prompt, checked.output)
    with ScriptSession(gate, checked.catalogue, constants={"input": input}) as session:
        session.seed_with(record_task(gate, task).seed)
        script = attempt.record_once(session.checked_event(attempt.next_position(), checked.compiled))
        result = await session.run(script, task)
    if isinstance(result, Rejected):
        raise DeclarationError(_in_file(saved, result.diagnostics))
    assert isinstance(result, Answered), "a saved script is never a look"
    return result.value


def _catalogue(registry: Registry, saved: SavedScript, actions: list[Action]) -> Catalogue:
    # In a namespace of their own, the input's types cannot clash with a tool's.
    input_types = f"declare namespace InputTypes {{\n{saved.input}\n}}"
    return Catalogue(actions, {**registry.types, "InputTypes": input_types}, {"input": "InputTypes.Input"})


def _while_writing(action: Action) -> Action:
    """The tool as it is while a script is written: declared as ever, and declining every call unless it only reads.

    An untrusted tool declines too, so that every saved script is clean.
    """
    if action.tool.read_only and not action.tool.untrusted:
        return action
    return replace(action, tool=replace(action.tool, call=_decline, by_name=_decline), destructive=False, rules=())


async def _decline(_: list[Json]) -> NoReturn:
    raise ToolDeclined("Only trusted, read-only tools run while a script is written. Call this one in the answer.")


def _in_file(saved: SavedScript, diagnostics: Sequence[str]) -> str:
    """Diagnostics with the file's name, and with the file's line in place of the script's."""
    lines = []
    for diagnostic in diagnostics:
        if located := re.match(r"line (\d+): ", diagnostic):
            line = int(located[1]) + saved.first_line - 1
            lines.append(f"{saved.path}:{line}: {diagnostic[located.end() :]}")
        else:
            lines.append(f"{saved.path}: {diagnostic}")
    return "\n".join(lines)
