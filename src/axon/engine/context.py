"""Where work stands in a run: its positions, its audit tags, and the budgets and shields that it is under."""

import asyncio
import itertools
import math
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal, TypeAlias, TypeVar

from axon import events
from axon.engine.binding import ModelBinding
from axon.engine.evidence import EvidenceCollector
from axon.engine.ledger import Amount, Ledger
from axon.engine.log import EventLog
from axon.engine.stops import Latch, Parked, Stuck
from axon.errors import ProjectError
from axon.events import Billed, Escalated, Event, Resumed, Reviewed, Stalled
from axon.journal.keys import KeyStore
from axon.usage import Budgets

if TYPE_CHECKING:
    from axon.lang.program import Shield
    from axon.shields import Scanner

E = TypeVar("E", bound=Event)
Phase: TypeAlias = Literal["plan", "act", "observe", "reflect"]

MAX_DEPTH = 16
"""How deep agents, flows and questions may call each other."""

_PHASES: Mapping[type[Event], Phase] = {
    **dict.fromkeys([events.Started, events.Posed, events.Asked, events.Billed, events.Replied], "plan"),
    **dict.fromkeys([events.Checked, events.Called, events.Voted], "act"),
    **dict.fromkeys([events.Returned, events.HeldBack, events.Observed, events.Answered, events.Breached], "observe"),
}


@dataclass(frozen=True)
class ActiveShield:
    """A shield in force, with the lane, the latch and the evidence of the agent that carries it."""

    shield: "Shield"
    scanner: "Scanner"
    lane: str
    latch: Latch
    dossier: EvidenceCollector


@dataclass(frozen=True)
class RunContext:
    record: EventLog
    supply: ModelBinding
    keys: KeyStore
    ledger: Ledger
    latch: Latch
    label: str = "request"
    at: str = ""
    """The position of the agent, flow or ensemble that the work is for."""
    path: str = ""
    """The position that the next steps are numbered under."""
    layers: tuple[ActiveShield, ...] = ()
    phase: Phase | None = None
    depth: int = 0
    steps: Iterator[int] = field(default_factory=itertools.count)

    @staticmethod
    def outside(record: EventLog, supply: ModelBinding, keys: KeyStore, latch: Latch | None = None) -> "RunContext":
        """What a run or a request is entered from."""
        return RunContext(record, supply, keys, Ledger("outside", Budgets(), None, Amount(), 0), latch or Latch())

    def enter(self, at: str, label: str, budgets: Budgets) -> "RunContext":
        """A lane inside this one, with its budgets standing where the journal left them."""
        if self.depth >= MAX_DEPTH:
            raise ProjectError(f"Agents and flows may call each other at most {MAX_DEPTH} deep.")
        for resumed in self.record.all(Resumed, at):
            budgets = budgets.overridden(resumed.budgets)
        bills = (event for event in self.record.under(at) if isinstance(event, Billed))
        spent = sum((Amount(bill.input_tokens + bill.output_tokens, bill.cost) for bill in bills), Amount())
        ledger = Ledger(at, budgets, self.ledger, spent, self.record.seconds(at))
        return replace(self.branch(at), at=at, label=label, ledger=ledger, phase=None, depth=self.depth + 1)

    @property
    def handed_down(self) -> Budgets:
        """For the steps or members of what has no loop of its own. The totals reach them through the ledger."""
        return Budgets(max_iterations=self.ledger.budgets.max_iterations)

    def branch(self, path: str) -> "RunContext":
        """The same lane, with steps and a latch of its own."""
        return replace(self, path=path, latch=Latch(self.latch), steps=itertools.count())

    def step(self) -> str:
        return f"{self.path}/{next(self.steps)}"

    def note(self, event: E) -> E:
        phase: str = self.phase or _PHASES.get(type(event), "reflect")
        if isinstance(event, Stalled) and event.reason != "no_progress":
            phase = "budget_exhausted"
        return self.record.note(f"{self.label}:{phase}", event)

    def once(self, event: E) -> E:
        """The event as it was first recorded."""
        return self.record.find(type(event), event.at) or self.note(event)

    def check(self) -> None:
        self.latch.check()
        self.ledger.check_time()

    def decision(self, question: Escalated, stuck_on: str | None = None) -> Reviewed:
        """What the reviewer said. Until there is an answer, the run parks."""
        asked = self.once(question)
        if decided := self.record.find(Reviewed, question.at):
            return decided
        raise Parked(stuck_on or asked.reason, [asked], [self.at] if asked.reason == "stall" else [])

    @asynccontextmanager
    async def deadline(self) -> AsyncIterator[None]:
        """Cuts whatever runs inside when this lane's own time is up."""
        self.ledger.check_time()
        left = self.ledger.own_seconds_left
        try:
            async with asyncio.timeout(None if left == math.inf else left) as timeout:
                yield
        except TimeoutError:
            if not timeout.expired():
                raise
            raise Stuck(self.at, "max_time") from None
