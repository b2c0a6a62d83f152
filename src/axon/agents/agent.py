"""One attempt of a declared agent at its job, and its last call under `forge`."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

from axon.agents.mind import Mind, briefing, gathered
from axon.agents.registry import Registry
from axon.agents.strategies import BUILT_IN
from axon.engine import prompts
from axon.engine.call_reports import calls_to_rewrite
from axon.engine.catalogue import Catalogue
from axon.engine.context import RunContext
from axon.engine.gate import Gate
from axon.engine.history import first_script
from axon.engine.loop import Loop
from axon.engine.requests import open_gate
from axon.engine.shielding import Withheld, screen, screen_or_note
from axon.engine.stall_detector import StallDetector
from axon.engine.stops import Blocked
from axon.engine.task import OutputSpec, Task, spoiled_by_masking, text_of
from axon.errors import AxonError, ProjectError
from axon.events import Answered, Continued, Started
from axon.lang.program import Agent
from axon.models.model import Message
from axon.usage import Budgets
from axon.values import Json

_FORGED_CHARACTERS = 60_000
_FORGED_TOKENS = 500
"""The room for its reply that `forge` tries to leave, by trimming what was gathered."""


@dataclass(frozen=True)
class Job:
    """An agent at work in a lane. `begin` scans its input and recalls its memories, once, under its budgets."""

    registry: Registry
    agent: Agent
    lane: RunContext
    begin: Callable[[], Awaitable[Started]]
    catalogue: Catalogue
    wanted: OutputSpec | None

    async def attempt(self, number: int, pending: Sequence[Continued] = ()) -> Json:
        lane = self.lane.branch(f"{self.lane.at}/{number}")
        patience = StallDetector(lane.at, lane.ledger.budgets.max_iterations, agent=True, pending=pending)
        gate = open_gate(lane, self.catalogue)
        async with lane.deadline():
            started = await self.begin()
            brief, rewrites = briefing(started), None
            if number:
                stalled_attempt = f"{lane.at}/0"
                events = lane.record.under(stalled_attempt)
                brief = prompts.join(brief, prompts.fill("retry"), calls_to_rewrite(events, lane.at))
                rewrites = first_script(events, stalled_attempt)
            with Loop(gate, self.catalogue, patience, rewrites=rewrites) as thread:
                thread.recall(() if lane.at else lane.record.earlier)
                mind = Mind(self.registry, started, brief, self.wanted, self.catalogue, gate, patience, thread)
                if strategy := BUILT_IN.get(self.agent.strategy):
                    return await strategy(mind)
                return await self._by_psyche(lane, mind)

    async def _by_psyche(self, lane: RunContext, mind: Mind) -> Json:
        from axon.tools.python.types import to_json

        try:
            value = self.registry.strategy(self.agent)(mind)
            value = to_json(await value if inspect.isawaitable(value) else value)
        except (Exception, BaseExceptionGroup, SystemExit, asyncio.CancelledError) as error:
            # A psyche that awaits a task which it has cancelled gets this error too, though no one stops the run.
            if isinstance(error, asyncio.CancelledError) and (task := asyncio.current_task()) and task.cancelling():
                raise
            lane.latch.check()
            if isinstance(error, AxonError):
                raise
            raise await self._failure(lane, f"raised {type(error).__name__}: {error}") from None
        lane.check()
        if recorded := lane.record.find(Answered, lane.path):
            return recorded.value
        value, faults = await self.wanted.conform(value) if self.wanted else (prompts.text(value), ())
        if faults:
            raise await self._failure(lane, f"returned the wrong type: {' '.join(faults)}")
        try:
            clean = await screen(lane, lane.path, "output", value)
        except Withheld as withheld:
            raise Blocked(lane.at, str(withheld)) from None
        if faults := await spoiled_by_masking(self.wanted, value, clean):
            raise Blocked(lane.at, " ".join(faults))
        return lane.note(Answered(lane.path, clean)).value

    async def _failure(self, lane: RunContext, what: str) -> ProjectError:
        screened = await screen_or_note(lane, f"{lane.path}/fault", "log", what)
        return ProjectError(f"The psyche {self.agent.psyche} {screened}")

    async def forge(self) -> Json:
        lane = replace(self.lane.branch(f"{self.lane.at}/1"), phase="reflect")
        lane.ledger.kept = Budgets()
        model, size = lane.supply.model, _FORGED_CHARACTERS
        fixed = prompts.join(prompts.fill("system"), prompts.fill("declared", output=text_of(self.wanted)))
        async with lane.deadline():
            brief = briefing(await self.begin())
            await model.prepare()
            while True:
                notes = prompts.fill("forge", gathered=gathered(lane.record, lane.at, size))
                prompt = prompts.join(brief, notes)
                bound = model.input_bound([Message("system", fixed), Message("user", prompt)])
                fits = bound < (model.window or 2 * bound) * 3 // 4
                if size < 200 or (fits and lane.ledger.affords(bound, _FORGED_TOKENS, lane.supply.price)):
                    break
                size = size * 3 // 4
            with Loop(Gate(lane, {}), self.catalogue.bare, StallDetector(lane.at, 1, 0), name="forge") as thread:
                return await thread.solve(Task(prompt, self.wanted, "forge"))
