"""`Mind`, through which a strategy has the model think, act and answer."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Literal

from axon.agents.registry import Registry
from axon.engine import prompts
from axon.engine.call_reports import listing
from axon.engine.catalogue import Catalogue
from axon.engine.context import RunContext
from axon.engine.gate import Gate
from axon.engine.loop import Loop
from axon.engine.output import OutputSpec, Task
from axon.engine.script_session import ScriptSession
from axon.engine.stall_detector import StallDetector
from axon.engine.stops import Stop
from axon.errors import AxonError
from axon.events import Answered, Observed, Started
from axon.values import Json

_GATHERED_CHARACTERS = 24_000
_MIN_NOTE_CHARACTERS = 200
_RESULT_CHARACTERS = 2_000


class Mind:
    """An agent's model and tools, as a strategy uses them. A psyche is given one, and returns the agent's answer.

    Every method is under the agent's budgets and shields, and is journalled.
    When a budget or a shield stops the run, the method raises an exception.
    If your function catches it, every later call raises it again.

    When a run resumes, your function is called again and gets the answers on record.
    So what it does next must depend only on those answers.
    """

    def __init__(
        self,
        *,
        ctx: RunContext,
        registry: Registry,
        started: Started,
        brief: str,
        output: OutputSpec | None,
        catalogue: Catalogue,
        loop: Loop,
        stalls: StallDetector,
    ) -> None:
        self.goal: str | None = started.goal
        """The goal that the agent declares."""
        self.input: Json = started.input
        """The agent's input, as its shields passed it."""
        self._ctx = ctx
        self._registry = registry
        self._identity = identity(started)
        self._brief = brief
        self._output = output
        self._catalogue = catalogue
        self._loop = loop
        self._stalls = stalls
        self._loop_is_briefed = False
        self._lock = asyncio.Lock()

    @property
    def tools(self) -> str:
        """The declarations of the agent's tools, in TypeScript."""
        return self._catalogue.shown

    @property
    def gathered(self) -> str:
        """What the agent has observed so far, marked as data for a prompt."""
        return gathered(self._ctx, _GATHERED_CHARACTERS)

    async def think(self, prompt: str, output: str | None = None, *, phase: Literal["plan", "reflect"] = "plan") -> Any:
        """Asks the model a question, apart from the conversation and with no tools. It knows the goal and the input.

        Returns a value of the TypeScript type `output` or, with no type, prose. `phase` goes into the audit tags.
        """
        gate = Gate(self._ctx.in_phase(phase), {})
        async with self._one_at_a_time():
            spec = await self._registry.output_spec(output)
            task = Task(prompts.join(self._brief, prompt), spec, phase, is_output=False)
            with ScriptSession(gate, self._catalogue.without_tools) as scripts:
                return await Loop(gate, scripts, self._stalls, thread=phase, identity=self._identity).solve(task)

    async def act(self, prompt: str, output: str | None = None) -> Any:
        """Has the model do one piece of the job with the tools. It sees the earlier pieces and their variables.

        Returns a value of the TypeScript type `output` or, with no type, prose.
        """
        async with self._one_at_a_time():
            spec = await self._registry.output_spec(output)
            return await self._loop.solve(Task(self._with_brief(prompt), spec, "step", is_output=False))

    async def answer(self, prompt: str = "") -> Any:
        """Has the model finish the job with the tools, and returns a value of the type that the agent returns."""
        async with self._one_at_a_time():
            return await self._loop.solve(Task(self._with_brief(prompt), self._output))

    def _with_brief(self, prompt: str) -> str:
        """The first prompt of the conversation opens with the input."""
        if self._loop_is_briefed:
            return prompt
        self._loop_is_briefed = True
        return prompts.join(self._brief, prompt)

    @asynccontextmanager
    async def _one_at_a_time(self) -> AsyncIterator[None]:
        """Surrounds one task, and latches whatever stops it, so that a strategy cannot catch that and go on."""
        latch = self._ctx.latch
        async with self._lock:
            latch.check()
            try:
                yield
            except (Stop, AxonError) as stop:
                raise latch.trip(stop) from None


def identity(started: Started) -> str:
    """What the system message says of an agent. It is apart from the input, which anyone may have written."""
    if started.goal:
        return prompts.fill("goal", goal=started.goal)
    return ""


def briefing(started: Started) -> str:
    """What an agent's first task opens with: the recalled memories and the input."""
    parts = []
    if started.memories:
        memories = "\n".join(prompts.data("memory", text) for text in started.memories)
        parts.append(prompts.fill("memories", memories=memories))
    if started.input is not None:
        parts.append(prompts.text(started.input))
    return prompts.join(*parts)


def gathered(ctx: RunContext, size: int) -> str:
    """What a lane's scripts logged and answered, and then what its calls gave, cut to about `size` characters."""
    events = ctx.log.within(ctx.lane)
    step_depth = ctx.lane.depth + 2  # Below the lane lie its attempts, and below those their steps.
    seen = []
    for event in events:
        if isinstance(event, Observed) and event.at.depth == step_depth:
            seen.append(event.text)
        elif isinstance(event, Answered) and event.at.depth == step_depth:
            seen.append(prompts.text(event.value))
    seen = [text for text in seen if text]
    # Each note keeps a share, so that one long one cannot push out the rest.
    notes = "\n".join(prompts.cut(text, max(_MIN_NOTE_CHARACTERS, size // len(seen))) for text in seen)
    calls = "\n".join(listing(events, ctx.lane, reads=True, size=_RESULT_CHARACTERS))
    room_for_calls = max(0, size - len(notes))
    return prompts.data("gathered", prompts.join(prompts.cut(notes, size), prompts.cut(calls, room_for_calls)))
