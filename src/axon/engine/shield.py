"""The gate's shields: content is scanned where it crosses the gate, and a breach is handled by the shield's policy."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from axon.engine.binding import ModelBinding
from axon.engine.context import ActiveShield, RunContext
from axon.engine.stops import Blocked, Withheld
from axon.events import Breached, Escalated
from axon.position import Position
from axon.shields.exemptions import NO_CONTACTS, Contacts
from axon.shields.findings import Crossing, Evidence
from axon.values import Json

if TYPE_CHECKING:
    from axon.shields import Scanner

JudgeAt: TypeAlias = Callable[[Position, ModelBinding, str, Json], Awaitable[float]]
"""Asks a model, at a position, how likely the answer to a question about some content is yes."""

_FINAL_POLICIES = ("halt", "deflect", "quarantine")
_STRICTEST_FIRST = (*_FINAL_POLICIES, "sanitize_and_retry", "escalate")
_WRITTEN_BY_THE_MODEL = ("reply", "arguments", "memory_write", "output")


class _Breach(NamedTuple):
    """What one shield found."""

    shield: ActiveShield
    event: Breached


async def find_breaches(
    scanner: "Scanner",
    value: Json,
    crossing: Crossing,
    *,
    evidence: Evidence,
    judge: Callable[[str, Json], Awaitable[float]],
    own: Contacts,
) -> list[str]:
    """What a scanner finds in a value, in words that never quote the value."""
    findings = await scanner.scan(value, crossing, evidence, judge, own=own)
    return [f"{finding.scan} ({finding.reason})" for finding in findings]


@dataclass(frozen=True)
class ShieldScreen:
    """All the shields that are in force in one context.

    The events of a crossing lie one level below the step that it belongs to, as in `/0/3/1/result`.
    """

    ctx: RunContext
    judge: JudgeAt

    def redact(self, value: Json) -> Json:
        """The value with all that the shields' `redact` lists name masked."""
        for shield in self.ctx.shields:
            value = shield.scanner.redact(value)
        return value

    def has_decided(self, at: Position, crossing: Crossing) -> bool:
        """Whether the content here was stopped or went to a reviewer, so that `screen` ignores its value."""
        place = at / crossing
        return bool(self.ctx.recorded(Escalated, place) or self._final_breaches(place))

    async def screen(
        self, at: Position, crossing: Crossing, value: Json, computed: Sequence[Json] = (), *, tool: str | None = None
    ) -> Json:
        """The value as it may go on. Raises `Withheld`, `Blocked` or `Parked` if it may not.

        `computed` is evidence for the `hallucination` scan that is not yet on record.
        `tool` is the tool whose arguments or result the value is.
        """
        if not self.ctx.shields:
            return value
        place = at / crossing
        if question := self.ctx.recorded(Escalated, place):
            return await self._as_reviewed(question)
        clean = self.redact(value)
        if clean != value:
            self.ctx.log.require_scrub()
        breaches = self._final_breaches(place)
        if not breaches:
            breaches = await self._scan(place, crossing, clean, computed)
        if not breaches:
            return clean
        for breach in breaches:
            if breach.event not in self.ctx.log.all(Breached, place):
                self.ctx.record(breach.event)
        return await self._apply_policy(breaches, crossing, clean, computed=computed, tool=tool)

    async def _apply_policy(
        self,
        breaches: Sequence[_Breach],
        crossing: Crossing,
        value: Json,
        *,
        computed: Sequence[Json],
        tool: str | None,
    ) -> Json:
        """Carries out the `on_breach` of the strictest shield that found something."""
        shield, event = min(breaches, key=lambda breach: _STRICTEST_FIRST.index(breach.event.policy))
        message = f"The shield {event.shield} stopped the {crossing.replace('_', ' ')}: {'; '.join(event.findings)}."
        match shield.declaration.on_breach:
            case "quarantine":
                raise Withheld(message)
            case "escalate":
                await self.ctx.log.hold(event.at, value)
                return await self._as_reviewed(Escalated(event.at, self.ctx.lane, "breach", message, tool=tool))
            case "sanitize_and_retry" if crossing not in _WRITTEN_BY_THE_MODEL:
                for breach in breaches:
                    value = breach.shield.scanner.mask(value, await self._own_contacts(breach.shield))
                if await self._scan(event.at, crossing, value, computed):
                    raise Withheld(message)
                return value
            case "sanitize_and_retry" if self._repairs_asked(shield) <= shield.declaration.max_retries:
                raise Withheld(f"{message} Write it again without that.", asks_for_repair=True)
            case "deflect":
                raise shield.latch.trip(Blocked(shield.lane, message, shield.declaration.deflect_message))
            case _:
                raise shield.latch.trip(Blocked(shield.lane, message))

    async def _scan(self, place: Position, crossing: Crossing, value: Json, computed: Sequence[Json]) -> list[_Breach]:
        breaches = []
        for shield in self.ctx.shields:
            judge = partial(self.judge, place / "judge", shield.judge)
            evidence = Evidence()
            if shield.scanner.reads_evidence(crossing):
                evidence = shield.evidence.collect(computed)
            own = await self._own_contacts(shield)
            if findings := await find_breaches(
                shield.scanner, value, crossing, evidence=evidence, judge=judge, own=own
            ):
                declaration = shield.declaration
                event = Breached(place, declaration.name, crossing, findings, policy=declaration.on_breach)
                breaches.append(_Breach(shield, event))
        return breaches

    async def _own_contacts(self, shield: ActiveShield) -> Contacts:
        if "pii_leak" not in shield.declaration.scan:
            return NO_CONTACTS
        return await self.ctx.caller_contacts.read(self.ctx.log)

    def _final_breaches(self, place: Position) -> list[_Breach]:
        """The stops that are on record here. A second reply, or a judge's second opinion, must not undo one."""
        breaches = []
        for shield in self.ctx.shields:
            for event in self.ctx.log.all(Breached, place):
                if event.policy in _FINAL_POLICIES and event.shield == shield.declaration.name:
                    breaches.append(_Breach(shield, event))
        return breaches

    async def _as_reviewed(self, question: Escalated) -> Json:
        """The held content, once a reviewer has approved it."""
        decision = self.ctx.ask_reviewer(question)
        if decision.verdict != "approve":
            raise Withheld(f"{question.message} A reviewer refused it. {decision.value or ''}".strip())
        return await self.ctx.log.held(question.at)

    def _repairs_asked(self, shield: ActiveShield) -> int:
        """How often this shield has stopped something that the model wrote."""
        places = set()
        for event in self.ctx.log.within(shield.lane):
            if not isinstance(event, Breached) or event.shield != shield.declaration.name:
                continue
            if event.crossing in _WRITTEN_BY_THE_MODEL:
                places.add(event.at)
        return len(places)
