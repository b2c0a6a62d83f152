"""Which lanes of a run have their events sealed: those in a flow whose content a shield may yet stop."""

from collections.abc import Iterable
from dataclasses import dataclass

from axon.position import Position


@dataclass(frozen=True)
class _Lane:
    """The shields of one lane, by name."""

    ahead: frozenset[str] = frozenset()
    """Those that the flows around it can reach."""
    in_force: frozenset[str] = frozenset()


class SealedLanes:
    """The lanes that have been opened. One is sealed if a flow around it can reach a shield that does not cover it."""

    def __init__(self) -> None:
        self._lanes: dict[Position, _Lane] = {}

    def open(self, lane: Position, *, reached: Iterable[str], in_force: Iterable[str]) -> None:
        """Adds a lane. `reached` are the shields that it can reach, if it is a flow's or a listener's."""
        ahead = self._around(lane).ahead.union(reached)
        if ahead:
            self._lanes[lane] = _Lane(ahead, frozenset(in_force))

    def covers(self, at: Position) -> bool:
        """Whether an event at this position is sealed."""
        if not self._lanes:
            return False
        lane = self._around(at)
        return not lane.ahead <= lane.in_force

    def _around(self, at: Position) -> _Lane:
        for position in at.lineage():
            if lane := self._lanes.get(position):
                return lane
        return _Lane()
