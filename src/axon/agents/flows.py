"""Runs the body of a flow or of a daemon's listener. Each step is journalled, so a resumed flow repeats none."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import assert_never

from axon.agents.registry import Registry
from axon.engine import prompts
from axon.engine.catalogue import Action
from axon.engine.context import RunContext
from axon.engine.gate import Gate
from axon.engine.loop import FLOW_STEP_THREAD
from axon.engine.output import Task, require_type
from axon.engine.requests import request
from axon.engine.tool_call import ChildInDoubt
from axon.engine.trust.call_trust import doubtful_atoms
from axon.errors import AxonError
from axon.events import Answered
from axon.lang import program as declared
from axon.lang.evaluation import elements, evaluate, holds
from axon.position import Position
from axon.values import Json


class StepFailed(AxonError):
    """A flow's step gave an error, and a flow cannot catch one."""


@dataclass(frozen=True)
class _ReturnValue:
    """What a `return` statement gave. It ends each block around it."""

    value: Json


@dataclass(frozen=True)
class Interpreter:
    """Runs the statements of one flow or listener, in the lane of `ctx`."""

    registry: Registry
    ctx: RunContext
    variables: dict[str, Json]
    action_of: Callable[[declared.CallStep], Action]
    """Gives what a step calls."""

    async def run(self, body: Sequence[declared.Statement]) -> Json:
        """The value that the body returns. It is null if no `return` is reached."""
        if returned := await self._block(body):
            return returned.value
        return None

    async def _block(self, body: Sequence[declared.Statement]) -> _ReturnValue | None:
        for statement in body:
            self.ctx.raise_if_stopped()
            if returned := await self._statement(statement):
                return returned
        return None

    async def _statement(self, statement: declared.Statement) -> _ReturnValue | None:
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
                if result is None:
                    return _ReturnValue(None)
                return _ReturnValue(evaluate(result, variables))
            case declared.AskStep():
                variables[statement.name] = await self._ask(statement)
            case declared.CallStep():
                variables[statement.name] = await self._call(statement)
            case _:
                assert_never(statement)
        return None

    async def _ask(self, step: declared.AskStep) -> Json:
        at = self.ctx.next_position()
        answered = await self.ctx.step(Answered, at, partial(self._request, at, step))
        return answered.value

    async def _request(self, at: Position, step: declared.AskStep) -> Answered:
        data = given = None
        if step.given:
            data = evaluate(step.given, self.variables)
            given = prompts.data("data", data)
        question = evaluate(step.ask, self.variables)
        source = self.ctx.log.labels.source_in_lane(self.ctx.lane)
        if source and await doubtful_atoms(self.ctx, [question, data]):
            self.ctx.label_untrusted(at, source, "derived")
        prompt = prompts.join(prompts.text(question), given)
        task = Task(prompt, await self.registry.output_spec(step.output), step.name, is_output=False)
        identity = ""
        if step.persona:
            identity = _identity(self.registry.program.personas[step.persona])
        ctx = self.ctx.enter(at, self.ctx.label, self.ctx.budgets_for_children)
        ctx = ctx.with_models(self.registry.model(step.model))
        answer = await request(ctx, self.registry.types_only, task, thread=FLOW_STEP_THREAD, identity=identity)
        return Answered(at, answer)

    async def _call(self, step: declared.CallStep) -> Json:
        at = self.ctx.next_position()
        name = step.target.name
        arguments = [evaluate(argument, self.variables) for argument in step.arguments]
        gate = Gate(self.ctx, {name: self.action_of(step)}, "flow")
        result = await gate.call_tool(at, name, arguments)
        if result.error is not None:
            message = f"The step {step.name} failed: {result.error}"
            if result.outcome in ("unknown", "withheld"):
                raise ChildInDoubt(message)
            raise StepFailed(message)
        output = await self.registry.output_spec(step.output)
        return await require_type(output, result.value, f"The output of step {step.name}")


def _identity(persona: declared.Persona) -> str:
    """A persona, as the system message says it."""
    lines = [prompts.fill("persona", name=persona.name)]
    if persona.description:
        lines.append(persona.description)
    traits = {
        "Your domain": ", ".join(persona.domain),
        "Your tone": persona.tone,
        "Write in the language": persona.language,
    }
    lines += (f"{trait}: {value}" for trait, value in traits.items() if value)
    return "\n".join(lines)
