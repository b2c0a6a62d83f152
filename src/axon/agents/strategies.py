"""The strategies: three that are built in, and a project's own psyche. Each only chooses what its `Mind` does next."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from axon.agents.mind import Mind
from axon.agents.registry import Registry
from axon.engine import prompts
from axon.engine.gate import Gate
from axon.engine.output import GoodAnswer, OutputSpec, SpoiledByMasking, WrongType, accept_answer
from axon.engine.stops import Blocked, Withheld
from axon.errors import AxonError, DeclarationError
from axon.events import Answered
from axon.lang.program import AgentBlock
from axon.values import Json

Strategy: TypeAlias = Callable[[Mind], Awaitable[Json]]
"""A function that comes to an agent's answer."""

_DRAFT_CHARACTERS = 12_000


async def plan_and_execute(mind: Mind) -> Json:
    """Has the model write a plan, and then carry out one step after another. The last step gives the answer."""
    steps: list[str] = await mind.think(prompts.fill("plan", tools=mind.tools or "(none)"), "string[]")
    plan = prompts.data("plan", "\n".join(f"{number}. {step}" for number, step in enumerate(steps, 1)))
    for number, step in enumerate(steps[:-1], 1):
        await mind.act(prompts.join(plan, prompts.fill("step", number=number, count=len(steps), step=step)))
        plan = ""  # It is in the conversation now.
    last_step = ""
    if steps:
        last_step = prompts.join(plan, prompts.fill("last_step", step=steps[-1]))
    answer: Json = await mind.answer(last_step)
    return answer


async def reflexion(mind: Mind) -> Json:
    """As `plan_and_execute`. The model then critiques the answer, and revises it until the critique passes it."""
    answer = await plan_and_execute(mind)
    while True:
        draft = prompts.data("answer", prompts.cut(prompts.text(answer), _DRAFT_CHARACTERS))
        question = prompts.fill("critique", gathered=mind.gathered, answer=draft)
        critique = await mind.think(question, "{ passed: boolean, feedback: string }", phase="reflect")
        if critique["passed"]:
            return answer
        answer = await mind.answer(prompts.fill("revise", feedback=prompts.data("critique", critique["feedback"])))


BUILT_IN: Mapping[str, Strategy] = {
    "react": Mind.answer,  # The loop by itself already looks, acts and observes until it has an answer.
    "plan_and_execute": plan_and_execute,
    "reflexion": reflexion,
}


@dataclass(frozen=True)
class PsycheStrategy:
    """The strategy of an agent that names a Python function. What that returns is checked like a script's answer."""

    registry: Registry
    agent: AgentBlock
    gate: Gate
    output: OutputSpec | None

    async def __call__(self, mind: Mind) -> Json:
        ctx = self.gate.ctx
        value = await self._call_function(mind)
        ctx.raise_if_stopped()
        answered = await ctx.step(Answered, ctx.base, partial(self._accept, value))
        return answered.value

    async def _call_function(self, mind: Mind) -> Json:
        from axon.tools.python.types import to_json

        try:
            value = self.registry.psyche_of(self.agent)(mind)
            if inspect.isawaitable(value):
                value = await value
            return to_json(value)
        except (Exception, BaseExceptionGroup, SystemExit, asyncio.CancelledError) as error:
            # A psyche that awaits a task which it has cancelled gets this error too, though no one stops the run.
            if isinstance(error, asyncio.CancelledError) and (task := asyncio.current_task()) and task.cancelling():
                raise
            self.gate.ctx.latch.check()
            if isinstance(error, AxonError):
                raise
            raise await self._failure(f"raised {type(error).__name__}: {error}") from None

    async def _accept(self, value: Json) -> Answered:
        ctx = self.gate.ctx
        if self.output is None:
            value = prompts.text(value)
        try:
            answer = await accept_answer(value, self.output, partial(self.gate.screen, ctx.base, "output"))
        except Withheld as withheld:
            raise Blocked(ctx.lane, str(withheld)) from None
        match answer:
            case GoodAnswer():
                return Answered(ctx.base, answer.value)
            case WrongType(faults):
                raise await self._failure(f"returned the wrong type: {' '.join(faults)}")
            case SpoiledByMasking(faults):
                raise Blocked(ctx.lane, " ".join(faults))

    async def _failure(self, what: str) -> DeclarationError:
        """The error for a fault of the function. It may quote data, so the shields see it first."""
        screened = await self.gate.screen_or_replace(self.gate.ctx.base / "fault", "log", what)
        return DeclarationError(f"The psyche {self.agent.psyche} {screened}")
