"""Decides when an inner loop has gone on long enough."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from axon.engine.call_history import acted
from axon.engine.history import Turn
from axon.engine.stops import Stuck
from axon.events import Continued, Observed, Rejected
from axon.usage import DEFAULT_ITERATIONS

DEFAULT_RETRIES = 2
MAX_REPEATS = 2
"""An agent is stuck once this many looks in a row each repeat an earlier one, and see what it saw."""

MAX_HELD_BACK = 3
"""A request or an agent is stuck once this many scripts in a row have had a call held back."""


@dataclass
class StallDetector:
    """A request counts its rejections in all. An `agent` counts them in a row, and also notices repeats."""

    lane: str
    max_iterations: int | None
    retries: int = DEFAULT_RETRIES
    agent: bool = False
    pending: Sequence[Continued] = ()
    """What people have said since the loop last stalled. It takes effect at the first new step."""
    _iterations: int = 0
    _rejections: list[Sequence[str]] = field(default_factory=list)
    _held_back: list[str] = field(default_factory=list)
    _seen: set[int] = field(default_factory=set)
    _seen_since_change: set[int] = field(default_factory=set)
    _repeats: int = 0

    def check(self) -> None:
        if len(self._rejections) > self.retries or self._repeats >= MAX_REPEATS:
            raise Stuck(self.lane, "no_progress", [line for lines in self._rejections for line in lines])
        if len(self._held_back) >= MAX_HELD_BACK:
            raise Stuck(self.lane, "no_progress", list(self._held_back))
        if self._iterations >= (DEFAULT_ITERATIONS if self.max_iterations is None else self.max_iterations):
            raise Stuck(self.lane, "max_iterations")

    def count(self, turn: Turn) -> None:
        verdict = turn.verdict
        self._iterations += turn.reply.spoiled != "starved"
        if isinstance(verdict, Rejected) and verdict.held_back:
            self._held_back += verdict.diagnostics
            return
        self._held_back.clear()
        if isinstance(verdict, Rejected):
            if not verdict.free:
                self._rejections.append(verdict.diagnostics)
        elif self.agent:
            self._rejections.clear()
            self._count_repeat(turn)

    def _count_repeat(self, turn: Turn) -> None:
        """A new effect changes the world, so an earlier look is then worth making again."""
        if not isinstance(turn.verdict, Observed):
            self._repeats = 0
            return
        look = hash((turn.script and turn.script.source, turn.verdict.text))
        self._repeats = self._repeats + 1 if look in self._seen_since_change else 0
        if look not in self._seen and acted(turn.events):
            self._seen_since_change.clear()
        self._seen.add(look)
        self._seen_since_change.add(look)

    def go_on(self, continued: Continued) -> None:
        self._rejections.clear()
        self._held_back.clear()
        self._repeats = 0
        if continued.afresh:
            self._iterations = 0
