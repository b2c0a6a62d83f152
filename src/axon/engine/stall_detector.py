"""Decides when a loop has gone on for long enough."""

from collections.abc import Sequence
from typing import Literal

from axon.engine.call_history import acted
from axon.engine.conversation import Turn
from axon.engine.stops import Stuck
from axon.events import Observed, Rejected
from axon.position import Position
from axon.usage import DEFAULT_ITERATIONS

DEFAULT_RETRIES = 2
"""How many rejected replies the model may repair."""

MAX_REPEATS = 2
"""An agent is stuck once this many looks in a row each repeat an earlier one, and see what it saw."""

MAX_HELD_BACK = 3
"""A request or an agent is stuck once this many scripts in a row have had a call held back."""


class StallDetector:
    """Counts the turns of one lane, keeps `max_iterations`, and notices when there is no progress.

    A request's rejections count in all. An agent's count only in a row, and its repeated looks count too.
    """

    def __init__(
        self,
        lane: Position,
        max_iterations: int | None,
        kind: Literal["request", "agent"],
        *,
        retries: int = DEFAULT_RETRIES,
    ) -> None:
        self._lane = lane
        self._max_iterations = DEFAULT_ITERATIONS if max_iterations is None else max_iterations
        self._kind = kind
        self._retries = retries
        self._iterations = 0
        self._rejections: list[Sequence[str]] = []
        """The diagnostics of each rejection that counts."""
        self._held_back: list[str] = []
        self._looks: set[int] = set()
        self._looks_since_effect: set[int] = set()
        self._repeats = 0

    @property
    def iterations_left(self) -> int:
        """How many more turns `max_iterations` allows."""
        return self._max_iterations - self._iterations

    def check(self) -> None:
        """Raises `Stuck` if the loop may not take another turn."""
        if len(self._rejections) > self._retries or self._repeats >= MAX_REPEATS:
            diagnostics = [line for rejection in self._rejections for line in rejection]
            raise Stuck(self._lane, "no_progress", diagnostics)
        if len(self._held_back) >= MAX_HELD_BACK:
            raise Stuck(self._lane, "no_progress", list(self._held_back))
        if self._iterations >= self._max_iterations:
            raise Stuck(self._lane, "max_iterations")

    def count(self, turn: Turn) -> None:
        """Takes in a turn that has just ended."""
        result = turn.result
        if turn.reply.spoiled != "starved":
            self._iterations += 1
        if isinstance(result, Rejected) and result.held_back:
            self._held_back += result.diagnostics
            return
        self._held_back.clear()
        if isinstance(result, Rejected):
            if not result.free:
                self._rejections.append(result.diagnostics)
        elif self._kind == "agent":
            self._rejections.clear()
            self._count_repeat(turn)

    def reset(self, *, afresh: bool) -> None:
        """Lets the loop go on after a stall. With `afresh`, the iterations are counted from 0 again."""
        self._rejections.clear()
        self._held_back.clear()
        self._repeats = 0
        if afresh:
            self._iterations = 0

    def _count_repeat(self, turn: Turn) -> None:
        if not isinstance(turn.result, Observed):
            self._repeats = 0
            return
        assert turn.script, "only a script is observed"
        look = hash((turn.script.source, turn.result.text))
        if look in self._looks_since_effect:
            self._repeats += 1
        else:
            self._repeats = 0
        # A new effect changes the world, so an earlier look is then worth making again.
        if look not in self._looks and acted(turn.events):
            self._looks_since_effect.clear()
        self._looks.add(look)
        self._looks_since_effect.add(look)
