"""The gate's shields: content is scanned where it crosses the gate, and a breach is handled by the shield's policy."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeAlias

from axon.engine.binding import ModelBinding
from axon.engine.context import ActiveShield, RunContext
from axon.engine.masks.members import turn_to_make_masks
from axon.engine.masks.table import written_masks_held_at
from axon.engine.stops import Blocked, Withheld
from axon.events import Breached, Escalated
from axon.position import Position
from axon.shields.exemptions import NO_CONTACTS, Contacts
from axon.shields.findings import REDACTABLE, Crossing, Evidence, Finding
from axon.shields.items import find_suspects
from axon.shields.masks import Redaction, Secret, without_numbers
from axon.values import Json

JudgeAt: TypeAlias = Callable[[Position, ModelBinding, str, Json], Awaitable[float]]
"""Asks a model, at a position, how likely the answer to a question about some content is yes."""

_FINAL_POLICIES = ("halt", "deflect", "quarantine")
_STRICTEST_FIRST = (*_FINAL_POLICIES, "sanitize_and_retry", "escalate")
_INCOMING = ("input", "result", "memory_read")
_WRITTEN_BY_THE_MODEL = ("reply", "arguments", "memory_write", "output")


class Quarantined(Withheld):
    """Content was withheld under the policy `quarantine`."""


class _Breach(NamedTuple):
    """What one shield found."""

    shield: ActiveShield
    event: Breached
    scanner_failed: bool = False


class _NoVerdict(Exception):
    """A scanner failed, so nothing tells which items of a value are harmless."""


def in_words(findings: Sequence[Finding]) -> list[str]:
    """What a scanner found in a value, in words that never quote the value."""
    return [f"{finding.scan} ({finding.reason})" for finding in findings]


@dataclass(frozen=True)
class ShieldScreen:
    """All the shields that are in force in one context.

    The events of a crossing lie one level below the step that it belongs to, as in `/0/3/1/result`.
    """

    ctx: RunContext
    judge: JudgeAt

    async def mask(self, value: Json) -> Json:
        """The value with the run's masks for all that the shields' `redact` lists name."""
        if not self.ctx.redacted_kinds:
            return value
        redaction = Redaction(value, self.ctx.redacted_kinds)
        return redaction.with_masks(await self._masks_for(redaction))

    async def _masks_for(self, redaction: Redaction) -> dict[Secret, str]:
        ctx = self.ctx
        return await ctx.masks.masks_for(redaction.secrets(), ctx.log, turn_to_make_masks(ctx))

    async def conceal(self, value: Json) -> Json:
        """The value with masks for the real values that the run already holds. A scan knows some only by a label."""
        return await self.ctx.masks.conceal(value, self.ctx.redacted_kinds, self.ctx.log.held)

    def with_kinds(self, value: Json) -> Json:
        """As `mask`, but no mask has a number. Runs from before masks had numbers recorded this form."""
        if not self.ctx.redacted_kinds:
            return value
        return Redaction(value, self.ctx.redacted_kinds).with_kinds()

    def without_foreign_masks(self, value: Json, crossing: Crossing) -> Json:
        """Content from outside the shields, with no number in its masks. Here, one could stand for someone else."""
        if not self.ctx.redacted_kinds:
            return value
        kinds = set(REDACTABLE)
        if crossing == "input":  # A caller's shield has already done this for the kinds that it redacts.
            callers = [shield for shield in self.ctx.shields if shield.lane != self.ctx.lane]
            kinds -= {kind for shield in callers for kind in shield.declaration.redact}
        return without_numbers(value, kinds)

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
        if crossing in ("input", "memory_read"):
            value = self.without_foreign_masks(value, crossing)
        # A real value is held only once its content has passed, so the scans read masks that have no numbers yet.
        redaction = None
        scanned = value
        if self.ctx.redacted_kinds:
            redaction = Redaction(value, self.ctx.redacted_kinds)
            scanned = redaction.with_kinds()
        if scanned != value:
            self.ctx.log.require_scrub()
        breaches = self._final_breaches(place)
        if not breaches:
            breaches = await self._scan(place, crossing, scanned, computed)
        if breaches and not self.ctx.log.all(Breached, place):
            await self.ctx.log.hold_stopped(place, value)
        for breach in breaches:
            if breach.event not in self.ctx.log.all(Breached, place):
                self.ctx.record(breach.event)
        if breaches:
            return await self._apply_policy(breaches, crossing, value, computed=computed, tool=tool)
        if redaction is None:
            return value
        masks = await self._masks_for(redaction)
        masked = redaction.with_masks(masks)
        if masks and crossing == "reply":  # Only the masks of values that it spelled out are trusted literals.
            await self.ctx.log.hold(written_masks_held_at(at), list(masks.values()))
        if masks and crossing in _INCOMING:  # A value may stand there a second time, with no label.
            return await self.conceal(masked)
        return masked

    async def suspect_items(self, at: Position, value: Json) -> dict[int, Sequence[str]]:
        """By index, what the shields find in the items of a call's quarantined result."""

        async def findings_in(part: Json) -> list[str]:
            breaches = await self._scan(at / "result", "result", part, computed=())
            if any(breach.scanner_failed for breach in breaches):
                raise _NoVerdict
            return [finding for breach in breaches for finding in breach.event.findings]

        try:
            return await find_suspects(self.with_kinds(value), findings_in)
        except _NoVerdict:
            return {}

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
        shield, event, _ = min(breaches, key=lambda breach: _STRICTEST_FIRST.index(breach.event.policy))
        message = f"The shield {event.shield} stopped the {crossing.replace('_', ' ')}: {'; '.join(event.findings)}."
        match shield.declaration.on_breach:
            case "quarantine":
                raise Quarantined(message)
            case "escalate":
                await self.ctx.log.hold(event.at, await self.mask(value))
                return await self._as_reviewed(Escalated(event.at, self.ctx.lane, "breach", message, tool=tool))
            case "sanitize_and_retry" if crossing not in _WRITTEN_BY_THE_MODEL:
                self.ctx.log.require_scrub()
                value = await self.mask(value)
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
            if findings := await shield.scanner.scan(value, crossing, evidence, judge, own=own):
                declaration = shield.declaration
                event = Breached(place, declaration.name, crossing, in_words(findings), policy=declaration.on_breach)
                breaches.append(_Breach(shield, event, any(finding.scanner_failed for finding in findings)))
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
