"""Runs the body of a flow or of a daemon's listener. Each step is journalled, so a resumed flow repeats none."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import assert_never, cast

from axon.agents.registry import Registry
from axon.agents.set_aside import PartialList, WorkSetAside, reason_to_set_aside, screen_or_set_aside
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
from axon.events import Answered, Returned, SetAside
from axon.lang import program as declared
from axon.lang.evaluation import elements, evaluate, holds
from axon.lang.literals import literals_of, with_strings_replaced
from axon.lang.loops import only_looped_over
from axon.position import Position
from axon.values import Json


class StepFailed(AxonError):
    """A flow's step gave an error, and a flow cannot catch one."""


class _StepSetAside(WorkSetAside):
    """A shield withheld what the step at `at` was given, or what it gave."""

    def __init__(self, reason: str, *, at: Position, step: str) -> None:
        super().__init__(reason)
        self.at = at
        self.step = step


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
    _looped_over: set[str] = field(default_factory=set)
    """The steps whose output only a loop reads."""
    _item_numbers: dict[str, list[int]] = field(default_factory=dict)
    """For each of those whose list has lost items: the numbers that the others had in it."""

    async def run(self, body: Sequence[declared.Statement]) -> Json:
        """The value that the body returns. It is null if no `return` is reached."""
        if self.ctx.shields:
            self._looped_over.update(only_looped_over(body))
        if self.ctx.redacted_kinds:
            body = await self._with_masked_literals(body)
        if returned := await self._block(body):
            return returned.value
        return None

    async def _with_masked_literals(self, body: Sequence[declared.Statement]) -> Sequence[declared.Statement]:
        """The flow's data has masks, so a condition is right only if an address in it has its mask too."""
        texts = [literal for literal in literals_of(*body) if isinstance(literal, str)]
        masked = cast(list[str], await Gate(self.ctx, {}).mask(list(texts)))
        replacements = dict(zip(texts, masked, strict=True))
        return [with_strings_replaced(statement, replacements) for statement in body]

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
            case declared.For():
                return await self._loop(statement)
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

    async def _loop(self, loop: declared.For) -> _ReturnValue | None:
        """Runs the body for each item. A step that a shield leaves with no result ends the work on that item alone."""
        items = elements(loop.items, self.variables)
        numbers: Sequence[int] = range(1, len(items) + 1)
        if isinstance(loop.items, declared.Variable):
            numbers = self._item_numbers.get(loop.items.name, numbers)
        for number, item in zip(numbers, items, strict=True):
            self.variables[loop.name] = item
            try:
                if returned := await self._block(loop.body):
                    return returned
            except _StepSetAside as stopped:
                self.ctx.record_once(SetAside(stopped.at / "item", str(stopped), item=number, step=stopped.step))
        return None

    async def _ask(self, step: declared.AskStep) -> Json:
        at = self.ctx.next_position()
        try:
            answered = await self.ctx.step(Answered, at, partial(self._request, at, step))
        except WorkSetAside as set_aside:
            raise _StepSetAside(str(set_aside), at=at, step=step.name) from None
        return answered.value

    async def _request(self, at: Position, step: declared.AskStep) -> Answered:
        question, data = await self._screened_question(at, step)
        given = None
        if step.given:
            given = prompts.data("data", data)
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
        screened = await screen_or_set_aside(self.ctx, at, "result", answer)
        if screened != answer:
            screened = await require_type(task.output, screened, f"The masked output of step {step.name}")
        return Answered(at, screened)

    async def _screened_question(self, at: Position, step: declared.AskStep) -> list[Json]:
        """The step's question and its data, as the shields let them reach the model."""
        data = None
        if step.given:
            data = evaluate(step.given, self.variables)
        screened = await screen_or_set_aside(self.ctx, at, "arguments", [evaluate(step.ask, self.variables), data])
        assert isinstance(screened, list), "a list stays one through a shield"
        return screened

    async def _call(self, step: declared.CallStep) -> Json:
        at = self.ctx.next_position()
        name = step.target.name
        arguments = [evaluate(argument, self.variables) for argument in step.arguments]
        action = replace(self.action_of(step), is_looped_over=step.name in self._looped_over)
        self._item_numbers.pop(step.name, None)
        result = await Gate(self.ctx, {name: action}, "flow").call_tool(at, name, arguments)
        value = result.value
        if result.error is not None:
            value = await self._rest_or_raise(step, action, result)
        output = await self.registry.output_spec(step.output)
        return await require_type(output, value, f"The output of step {step.name}")

    async def _rest_or_raise(self, step: declared.CallStep, action: Action, result: Returned) -> Json:
        """For a call that gave an error: what is left of its list, if a loop can go on with that."""
        if action.is_looped_over and (rest := await PartialList.held_for(self.ctx.log, result.at)):
            return self._without_suspects(step, rest)
        if reason := reason_to_set_aside(self.ctx.log, action, result):
            raise _StepSetAside(reason, at=result.at, step=step.name)
        message = f"The step {step.name} failed: {result.error}"
        if result.outcome in ("unknown", "withheld"):
            raise ChildInDoubt(message)
        raise StepFailed(message)

    def _without_suspects(self, step: declared.CallStep, rest: PartialList) -> Json:
        """The items of a step's list that the shields passed. Each of the others is set aside."""
        for index, findings in rest.reasons.items():
            reason = f"A shield stopped this item of the result: {findings}."
            self.ctx.record_once(SetAside(rest.at / f"item-{index + 1}", reason, item=index + 1, step=step.name))
        self._item_numbers[step.name] = rest.numbers
        return rest.passed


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
