"""What a strategy works with. Every method goes through the one loop, and so through the gate."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any, Literal

from axon.agents.registry import Registry
from axon.engine import prompts
from axon.engine.call_reports import listing
from axon.engine.catalogue import Catalogue
from axon.engine.gate import Gate
from axon.engine.log import EventLog
from axon.engine.loop import Loop
from axon.engine.stall_detector import StallDetector
from axon.engine.stops import Stop
from axon.engine.task import OutputSpec, Task
from axon.errors import AxonError
from axon.events import Answered, Observed, Started
from axon.values import Json

_GATHERED_CHARACTERS = 24_000


class Mind:
    """A `psyche` is an async function that takes one of these and returns the agent's answer.

    When a run resumes, the function is called again and gets the answers on record, so what it does next
    must depend only on those.
    """

    def __init__(
        self,
        registry: Registry,
        started: Started,
        briefing: str,
        wanted: OutputSpec | None,
        catalogue: Catalogue,
        gate: Gate,
        patience: StallDetector,
        thread: Loop,
    ) -> None:
        self.goal, self.input = started.goal, started.input
        self._registry, self._briefing, self._wanted, self._catalogue = registry, briefing, wanted, catalogue
        self._gate, self._patience, self._thread = gate, patience, thread
        self._briefed = False
        self._turn = asyncio.Lock()

    @property
    def tools(self) -> str:
        """The declarations of the agent's tools."""
        return self._catalogue.shown

    @property
    def gathered(self) -> str:
        """What the agent has observed so far, marked as data for a prompt."""
        return gathered(self._gate.lane.record, self._gate.lane.at, _GATHERED_CHARACTERS)

    async def think(self, prompt: str, output: str | None = None, *, phase: Literal["plan", "reflect"] = "plan") -> Any:
        """Asks the model, apart from the conversation and with no tools. It knows the goal and the input."""
        gate = replace(self._gate, lane=replace(self._gate.lane, phase=phase), actions={})
        async with self._alone():
            task = Task(
                prompts.join(self._briefing, prompt), await self._registry.output_spec(output), phase, is_output=False
            )
            with Loop(gate, self._catalogue.bare, self._patience, name=phase) as thread:
                return await thread.solve(task)

    async def act(self, prompt: str, output: str | None = None) -> Any:
        """Has the model do one piece of the job with the tools. It sees the earlier pieces and their variables."""
        async with self._alone():
            return await self._solve(Task(prompt, await self._registry.output_spec(output), "step", is_output=False))

    async def answer(self, prompt: str = "") -> Any:
        """As `act`, for a value of the type that the agent returns."""
        async with self._alone():
            return await self._solve(Task(prompt, self._wanted))

    async def _solve(self, task: Task) -> Json:
        if not self._briefed:
            task, self._briefed = replace(task, prompt=prompts.join(self._briefing, task.prompt)), True
        return await self._thread.solve(task)

    @asynccontextmanager
    async def _alone(self) -> AsyncIterator[None]:
        """Takes one task at a time, and latches whatever stops it, so that a strategy cannot catch that and go on."""
        latch = self._gate.lane.latch
        async with self._turn:
            latch.check()
            try:
                yield
            except (Stop, AxonError) as stop:
                raise latch.trip(stop) from None


def briefing(started: Started) -> str:
    memories = "\n".join(prompts.data("memory", text) for text in started.memories)
    return prompts.join(
        started.goal and prompts.fill("goal", goal=started.goal),
        memories and prompts.fill("memories", memories=memories),
        None if started.input is None else prompts.text(started.input),
    )


def gathered(record: EventLog, lane: str, size: int) -> str:
    """What a lane's scripts logged and answered, and then what its calls gave, cut to about `size` characters."""
    events, depth = record.under(lane), lane.count("/") + 2
    own = [event for event in events if event.at.count("/") == depth]
    seen = [
        e.text if isinstance(e, Observed) else prompts.text(e.value) for e in own if isinstance(e, Observed | Answered)
    ]
    seen = [text for text in seen if text]
    # Each note keeps a share, so that one long one cannot push out the rest.
    notes = "\n".join(prompts.cut(text, max(200, size // len(seen))) for text in seen)
    calls = listing(events, lane, reads=True, size=2_000)
    room = max(0, size - len(notes))
    return prompts.data("gathered", prompts.join(prompts.cut(notes, size), prompts.cut("\n".join(calls), room)))
