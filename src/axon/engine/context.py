"""The context that work runs in, and `step`, by which a resumed run repeats nothing."""

import asyncio
import itertools
import math
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Literal, Self, TypeAlias, TypeVar

from axon import events
from axon.capsule import ScriptLimits
from axon.engine.binding import ModelBinding
from axon.engine.budget import Amount, Ledger
from axon.engine.caller_contacts import CallerContacts
from axon.engine.evidence import EvidenceCollector
from axon.engine.log import EventLog
from axon.engine.masks.table import MaskTable
from axon.engine.reader import ReaderText
from axon.engine.stops import Latch, Parked, Stuck
from axon.engine.totals import Totals
from axon.engine.trust.labelled_content import LabelledContent
from axon.engine.trust.origins import Origins
from axon.errors import DeclarationError
from axon.events import Billed, Escalated, Event, LabelReason, Resumed, Reviewed, Stalled, Untrusted
from axon.journal import chain
from axon.journal.keys import KeyStore
from axon.journal.spending import SpendingStore
from axon.lang.program import ShieldBlock, permits
from axon.position import ROOT, Position
from axon.tools.context import Context
from axon.usage import Budgets
from axon.values import Json

if TYPE_CHECKING:
    from axon.shields import Scanner

E = TypeVar("E", bound=Event)

Phase: TypeAlias = Literal["plan", "act", "observe", "reflect"]
"""The second half of an audit tag, as in `agent:Support:plan`."""

EnterSpan: TypeAlias = Callable[[Position], AbstractContextManager[object]]
"""Gives the context in which the call at a position is made, so that a tracer can put the callee's spans under it."""

MAX_DEPTH = 16
"""How deep agents, flows and questions may call each other."""

_PHASES: Mapping[type[Event], Phase] = {
    events.Started: "plan",
    events.Posed: "plan",
    events.ImagesShown: "plan",
    events.Asked: "plan",
    events.Billed: "plan",
    events.Replied: "plan",
    events.Checked: "act",
    events.Called: "act",
    events.Voted: "act",
    events.ImageReturned: "observe",
    events.Returned: "observe",
    events.HeldBack: "observe",
    events.Observed: "observe",
    events.Answered: "observe",
    events.Breached: "observe",
    events.Untrusted: "observe",
}
"""Every other event is of the phase `reflect`."""


@dataclass(frozen=True)
class RequestMode:
    """The work is a plain request. It is not stored, so it cannot park for a reviewer."""

    id: str = field(default_factory=partial(secrets.token_hex, 16))


@dataclass(frozen=True)
class RunMode:
    """The work is a run. It has a journal, so it can park and be resumed."""

    id: str
    tenant: str
    session: str | None
    accepted_at: float
    """In seconds since the epoch."""
    news: str = ""
    """What the model is told of the unfinished runs that this one continues."""
    source_of_news: str | None = None
    """The source of any untrusted content that the `news` may derive from."""


@dataclass(frozen=True)
class ActiveShield:
    """A shield that is in force, with the lane, the latch, the evidence and the judge of the agent that carries it."""

    declaration: ShieldBlock
    scanner: "Scanner"
    lane: Position
    latch: Latch
    evidence: EvidenceCollector
    judge: ModelBinding


@dataclass(frozen=True, kw_only=True)
class RunContext:
    """Where a piece of work stands in its request or run, and the budgets and shields that it is under.

    A request or a run begins with a context that has only the first ten fields.
    `enter` derives the context of a lane: the request itself, or one agent, flow, ensemble or `ask`.
    """

    mode: RequestMode | RunMode
    log: EventLog
    binding: ModelBinding
    """The model that writes this lane's replies."""
    script_limits: ScriptLimits
    keys: KeyStore
    spending: SpendingStore
    caller: Context[Json] = field(default_factory=partial(Context, None))
    """What the tools are told of whom they work for. Nothing of it may reach a model or an event."""
    reader: ReaderText | None = None
    """What shows this lane's answer as the model writes it. Only the root of a stream has one."""
    latch: Latch = field(default_factory=Latch)
    enter_span: EnterSpan = nullcontext

    ledger: Ledger = field(default_factory=Ledger)
    totals: Totals = field(default_factory=Totals)
    origins: Origins = field(default_factory=Origins)
    labelled_content: LabelledContent = field(default_factory=LabelledContent)
    caller_contacts: CallerContacts = field(default_factory=CallerContacts)
    masks: MaskTable = field(default_factory=MaskTable)
    own_ask_binding: ModelBinding | None = None
    shields: tuple[ActiveShield, ...] = ()
    """Those of this lane and of its callers, outermost first."""
    lane: Position = ROOT
    label: str = "request"
    """The first half of its events' audit tags. To learn what runs in a lane, find the `Started` event there."""
    phase: Phase | None = None
    """Overrides the phase that each event's type gives."""
    depth: int = 0
    base: Position = ROOT
    """The position that the next steps are numbered under."""
    step_numbers: Iterator[int] = field(default_factory=itertools.count)

    @property
    def is_run(self) -> bool:
        return isinstance(self.mode, RunMode)

    @property
    def is_root(self) -> bool:
        """Whether this lane is what the caller started, and not a child of that."""
        return self.lane.is_root

    @property
    def earlier_conversation(self) -> Sequence[Sequence[Event]]:
        """The events of each request or run that this lane continues. A child continues none."""
        if self.is_root:
            return self.log.earlier
        return ()

    @property
    def news(self) -> str:
        """What has become of the runs that this lane continues, where those had not finished."""
        if self.is_root and isinstance(self.mode, RunMode):
            return self.mode.news
        return ""

    @property
    def source_of_news(self) -> str | None:
        """The source of any untrusted content that the `news` may derive from."""
        if self.is_root and isinstance(self.mode, RunMode):
            return self.mode.source_of_news
        return None

    @property
    def budgets_for_children(self) -> Budgets:
        """The budgets for a flow's steps or an ensemble's members. The totals reach them through the ledger."""
        return Budgets(max_iterations=self.ledger.budgets.max_iterations)

    @property
    def ask_binding(self) -> ModelBinding:
        """The model for a script's `ask` here, and for the judge of this lane's own shield."""
        return self.own_ask_binding or self.binding

    @property
    def redacted_kinds(self) -> set[str]:
        """The kinds of personal data that a shield in force masks."""
        return {kind for shield in self.shields for kind in shield.declaration.redact}

    @property
    def may_have_masks(self) -> bool:
        """Whether a value here may hold one of the run's masks. A lane with no shield can get one from a child."""
        sanitizes = any(shield.declaration.on_breach == "sanitize_and_retry" for shield in self.shields)
        return bool(self.redacted_kinds) or sanitizes or self.log.needs_scrub

    def permits(self, names: Collection[str]) -> bool:
        """Whether every shield in force lets a function with these names be called. A built-in has no names."""
        if not names:
            return True
        return all(permits(shield.declaration, names) for shield in self.shields)

    # Deriving a context

    def enter(self, lane: Position, label: str, budgets: Budgets) -> Self:
        """The context of a lane inside this one. Its budgets stand where the journal left them."""
        if self.depth >= MAX_DEPTH:
            raise DeclarationError(f"Agents and flows may call each other at most {MAX_DEPTH} deep.")
        for resumed in self.log.all(Resumed, lane):
            budgets = budgets.overridden(resumed.budgets)
        bills = [event for event in self.log.within(lane) if isinstance(event, Billed)]
        spent = sum(map(Amount.of, bills), Amount())
        ledger = Ledger(lane, budgets, parent=self.ledger, spent=spent, seconds_spent=self.log.seconds(lane))
        inner = replace(self.branch(lane), lane=lane, label=label, ledger=ledger, phase=None, depth=self.depth + 1)
        if lane.is_root:
            return inner
        return inner.without_reader()

    def without_reader(self) -> Self:
        """The same context, for replies that are not the answer as a stream's reader will get it."""
        return replace(self, reader=None)

    def branch(self, base: Position) -> Self:
        """The same lane, with a latch of its own and with steps that are numbered from 0 under `base`."""
        return replace(self, base=base, latch=Latch(self.latch), step_numbers=itertools.count())

    def attempt(self, number: int) -> Self:
        """The context of one attempt at this lane's job. Only `retry` and `forge` make a second."""
        return self.branch(self.lane / number)

    def with_models(self, binding: ModelBinding, for_ask: ModelBinding | None = None) -> Self:
        """The same context, with this model in place of its caller's. `for_ask` is its `ask_binding`, if another."""
        return replace(self, binding=binding, own_ask_binding=for_ask)

    def in_phase(self, phase: Phase) -> Self:
        """The same context, with all its events tagged as of one phase."""
        return replace(self, phase=phase)

    def under_shield(self, declaration: ShieldBlock, scanner: "Scanner") -> Self:
        """The same context, with this lane's own shield in force too."""
        shield = ActiveShield(
            declaration=declaration,
            scanner=scanner,
            lane=self.lane,
            latch=self.latch,
            evidence=EvidenceCollector(self.log, self.lane),
            judge=self.ask_binding,
        )
        return replace(self, shields=(*self.shields, shield))

    # Steps

    def next_position(self) -> Position:
        """The position of the next step. A replay takes its steps in the same order, so it gets the same ones."""
        return self.base / next(self.step_numbers)

    async def step(self, result: type[E] | tuple[type[E], ...], at: Position, work: Callable[[], Awaitable[E]]) -> E:
        """Gives the recorded result of the step at `at` or, if there is none, does the `work` and records its result.

        `result` is the type of event that `work` gives, or several such types.
        Whatever costs, acts or may come out differently a second time belongs in a step.
        """
        if recorded := self.recorded(result, at):
            return recorded
        return self.record(await work())

    def recorded(self, result: type[E] | tuple[type[E], ...], at: Position) -> E | None:
        """The result of the step at `at`, if it has one yet. Of several types, the first that is on record counts."""
        if not isinstance(result, tuple):
            return self.log.find(result, at)
        for event_type in result:
            if event := self.log.find(event_type, at):
                return event
        return None

    def record_once(self, event: E) -> E:
        """A `step` with no work to wait for: gives the event as it was first recorded."""
        if recorded := self.recorded(type(event), event.at):
            return recorded
        return self.record(event)

    def record(self, event: E) -> E:
        """Adds an event that may happen more than once at its position, such as a bill or a stall."""
        return self.log.append(f"{self.label}:{self._phase_of(event)}", event)

    def label_untrusted(self, at: Position, source: str | None, reason: LabelReason) -> None:
        """Records that what stands at `at` may derive from untrusted content. With no `source`, it does not."""
        if source and all(label.reason != reason for label in self.log.labels.at(at)):
            self.record(Untrusted(at, source, reason))

    def _phase_of(self, event: Event) -> str:
        if isinstance(event, Stalled) and event.reason != "no_progress":
            return "budget_exhausted"
        if self.phase:
            return self.phase
        return _PHASES.get(type(event), "reflect")

    def ask_reviewer(self, question: Escalated, stuck_on: str | None = None) -> Reviewed:
        """The reviewer's decision on a question. Until there is one, this raises `Parked`."""
        asked = self.record_once(replace(question, asked=chain.now()))
        if decision := self.recorded(Reviewed, question.at):
            return decision
        stalled = [self.lane] if asked.reason == "stall" else []
        raise Parked(stuck_on or asked.reason, [asked], stalled)

    def reviewers_answer(self, lane: Position) -> Reviewed | None:
        """The answer that a reviewer gave in place of a lane's own, if one did."""
        for event in self.log.within(lane):
            if isinstance(event, Reviewed) and event.verdict == "answer":
                question = self.recorded(Escalated, event.at)
                if question and question.lane == lane:
                    return event
        return None

    # Stops

    def raise_if_stopped(self) -> None:
        """Raises the stop that is latched here or above, or `Stuck` if a lane's time is up."""
        self.latch.check()
        self.ledger.check_time()

    @asynccontextmanager
    async def deadline(self) -> AsyncIterator[None]:
        """Cancels whatever runs inside when this lane's own time is up, and raises `Stuck`."""
        self.ledger.check_time()
        seconds_left = self.ledger.own_seconds_left
        try:
            async with asyncio.timeout(None if seconds_left == math.inf else seconds_left) as timeout:
                yield
        except TimeoutError:
            if not timeout.expired():
                raise
            raise Stuck(self.lane, "max_time") from None
