"""Finds what a run's shields have stopped or masked, in the places where it stood before they saw it.

A flow can copy a value, cut it up or put it into a prompt. So nothing is traced: each shield reads the places anew.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self, cast

from axon.agents.registry import Registry
from axon.agents.set_aside import was_stopped
from axon.engine.log import EventLog
from axon.events import Breached, Started
from axon.journal.chain import Row
from axon.lang.program import ShieldBlock
from axon.position import ROOT, Position
from axon.shields.findings import Crossing, Evidence
from axon.values import Json


@dataclass(frozen=True)
class StoppedContent:
    """The shields of one run that have stopped or masked something."""

    registry: Registry
    log: EventLog
    stops: frozenset[tuple[str, str]]
    """The shield's name and the crossing, for each breach that no reviewer let through."""
    masking: Sequence[ShieldBlock]

    @classmethod
    def of(cls, registry: Registry, log: EventLog, name: str) -> Self:
        """What the shields have done so far in a run of `name`."""
        breaches = [event for event in log.within(ROOT) if isinstance(event, Breached) and was_stopped(log, event.at)]
        masking = []
        if log.needs_scrub:  # Masking leaves no event.
            masking = [shield for shield in registry.shields_reached(name) if shield.redact]
        return cls(registry, log, frozenset((breach.shield, breach.crossing) for breach in breaches), masking)

    @classmethod
    def of_rows(cls, registry: Registry, rows: Sequence[Row], name: str) -> Self:
        """As `of`, for a run that this process is not working on."""
        log = EventLog()
        for row in rows:
            log.append(row.tag, row.event)
        return cls.of(registry, log, name)

    def with_all_shields_of(self, name: str) -> Self:
        """As if every shield had acted. This is for a run that is cut short, whose shields have not seen all."""
        shields = self.registry.shields_reached(name)
        inputs = {(shield.name, "input") for shield in shields}
        return replace(self, stops=self.stops | inputs, masking=[shield for shield in shields if shield.redact])

    def __bool__(self) -> bool:
        return bool(self.stops or self.masking)

    async def may_be_in(self, value: Json, at: Position) -> bool:
        """Whether one of these shields would stop or mask a value that stands at `at`."""
        for shield in self.masking:
            if (await self.registry.scanner(shield)).redact(value) != value:
                return True
        for name, crossing in self.stops:
            if await self._would_stop(name, crossing, value, at):
                return True
        return False

    async def rows_to_erase(self, rows: Sequence[Row]) -> set[int]:
        """The numbers of the rows whose sealed content may hold what was stopped or masked."""
        sealed = [row for row in rows if row.sealed is not None]
        found = {row.seq for row in sealed if await self.may_be_in(list(row.content.values()), row.event.at)}
        for row in rows:
            if self._is_stopped_input(row) and all(seq > row.seq for seq in found):
                # The flow put that input together from parts that each look harmless, and any row may hold one.
                found |= {earlier.seq for earlier in sealed if earlier.seq < row.seq}
        return found

    def _is_stopped_input(self, row: Row) -> bool:
        event = row.event
        return isinstance(event, Breached) and event.crossing == "input" and was_stopped(self.log, event.at)

    async def _would_stop(self, name: str, crossing: str, value: Json, at: Position) -> bool:
        scanner = await self.registry.scanner(self.registry.program.shields[name])
        judge = partial(_judge_without_model, has_passed=self._is_in_force(name, at))
        return bool(await scanner.scan(value, cast(Crossing, crossing), Evidence(given=[value]), judge))

    def _is_in_force(self, name: str, at: Position) -> bool:
        lanes = (self.log.find(Started, position) for position in at.lineage())
        shields = (self.registry.shield_of(started.name) for started in lanes if started)
        return any(shield.name == name for shield in shields if shield)


async def _judge_without_model(question: str, content: Json, *, has_passed: bool) -> float:
    """Stands in for a judge, since the work is over. What the real one has not passed counts as a breach."""
    if has_passed:
        return 0.0
    return 1.0
