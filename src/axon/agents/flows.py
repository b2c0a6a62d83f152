"""Runs the body of a flow or of a daemon's listener. Each step is journalled, so a resumed flow repeats none."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import assert_never

from axon.agents.registry import Registry
from axon.engine import prompts
from axon.engine.catalogue import Action
from axon.engine.context import RunContext
from axon.engine.gate import Gate
from axon.engine.requests import request
from axon.engine.task import Task, conformed
from axon.errors import AxonError
from axon.events import Answered, Returned
from axon.lang import program as declared
from axon.lang.evaluation import elements, evaluate, holds
from axon.values import Json


class StepFailed(AxonError):
    """A flow's step gave an error, and a flow cannot catch one."""


@dataclass(frozen=True)
class _Returned:
    value: Json


@dataclass(frozen=True)
class Interpreter:
    registry: Registry
    lane: RunContext
    variables: dict[str, Json]
    action: Callable[[declared.CallStep], Action]

    async def run(self, body: Sequence[declared.Statement]) -> Json:
        returned = await self._block(body)
        return returned.value if returned else None

    async def _block(self, body: Sequence[declared.Statement]) -> _Returned | None:
        for statement in body:
            self.lane.check()
            if returned := await self._statement(statement):
                return returned
        return None

    async def _statement(self, statement: declared.Statement) -> _Returned | None:
        variables = self.variables
        match statement:
            case declared.Let(name, value):
                variables[name] = evaluate(value, variables)
            case declared.If(condition, then, otherwise):
                return await self._block(then if holds(condition, variables) else otherwise)
            case declared.For(name, items, body):
                for item in elements(items, variables):
                    variables[name] = item
                    if returned := await self._block(body):
                        return returned
            case declared.Return(result):
                return _Returned(None if result is None else evaluate(result, variables))
            case declared.AskStep():
                variables[statement.name] = await self._ask(statement)
            case declared.CallStep():
                variables[statement.name] = await self._call(statement)
            case _:
                assert_never(statement)
        return None

    async def _ask(self, step: declared.AskStep) -> Json:
        at = self.lane.step()
        if recorded := self.lane.record.find(Answered, at):
            return recorded.value
        given = prompts.data("data", evaluate(step.given, self.variables)) if step.given else None
        prompt = prompts.join(prompts.text(evaluate(step.ask, self.variables)), given)
        task = Task(prompt, await self.registry.output_spec(step.output), step.name, is_output=False)
        identity = _identity(self.registry.program.personas[step.persona]) if step.persona else ""
        lane = self.lane.enter(at, self.lane.label, self.lane.handed_down)
        return lane.note(
            Answered(at, await request(lane, self.registry.bare, task, name="step", identity=identity))
        ).value

    async def _call(self, step: declared.CallStep) -> Json:
        at, name = self.lane.step(), step.target.name
        arguments = [evaluate(argument, self.variables) for argument in step.arguments]
        gate = Gate(self.lane, {name: self.action(step)})
        if result := self.lane.record.find(Returned, at):
            gate.replay(at, name, arguments)
        else:
            result = await gate.call(at, name, arguments)
        if result.error is not None:
            raise StepFailed(f"The step {step.name} failed: {result.error}")
        return await conformed(
            await self.registry.output_spec(step.output), result.value, f"The output of step {step.name}"
        )


def _identity(persona: declared.Persona) -> str:
    traits = {
        "Your domain": ", ".join(persona.domain),
        "Your tone": persona.tone,
        "Write in the language": persona.language,
    }
    lines = [f"{trait}: {value}" for trait, value in traits.items() if value]
    return "\n".join(filter(None, [prompts.fill("persona", name=persona.name), persona.description, *lines]))
