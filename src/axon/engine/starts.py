"""The clock and the random numbers that each script starts from. A rewrite gets those of the script that failed."""

import secrets
import time
from collections.abc import Sequence

from axon.engine.history import Turn
from axon.engine.log import EventLog
from axon.events import Called, Checked, Event, Returned


class ScriptStarts:
    """Follows the turns of one thread. `rewrites` is the failed script that its next one starts as.

    All its scripts have one seed. The capsule undoes a failed script, which puts the sequence back to where it stood.
    """

    def __init__(self, rewrites: Checked | None) -> None:
        self.seed = (rewrites and rewrites.seed) or secrets.randbits(48)
        self.rewrites = rewrites
        self._failure_acted = False

    @property
    def clock(self) -> float:
        return self.rewrites.clock if self.rewrites else time.time()

    def follow(self, turn: Turn) -> None:
        if turn.script and turn.script.seed is not None:
            self.seed = turn.script.seed
        if turn.failed:
            self.rewrites = turn.script
            self._failure_acted |= any(isinstance(event, Called) and not event.read_only for event in turn.events)
        elif turn.script or turn.answered:
            self.rewrites, self._failure_acted = None, False

    def go_on_after_stall(self) -> None:
        """Days may have passed. The old clock is worth keeping only if a rewrite has calls to match."""
        if not self._failure_acted:
            self.rewrites = None


class ScriptClock:
    """The times at which one script's calls end, as that script sees them.

    A rewrite sees its reads and reused calls end when the failed script's did, up to that script's last effect. So
    a line that puts the time into an argument gives the same argument. The clock never goes back.
    """

    def __init__(self, record: EventLog, script: str) -> None:
        checked = record.find(Checked, script)
        assert checked
        self._now = checked.clock
        self._record, self._script, self._events_read = record, script, 0
        self._retraced: dict[tuple[str, str], float] = {}
        while checked and checked.rewrites:
            self._retraced = _clocks_up_to_last_effect(record, checked.rewrites) | self._retraced
            checked = record.find(Checked, checked.rewrites)

    def at_end_of(self, call: str, tool: str, otherwise: float) -> float:
        """For a call that made no effect. `otherwise` holds if the failed script had no such call in that place."""
        events = self._record.under(self._script)
        for returned in _results(events[self._events_read :], self._script):
            self._now = max(self._now, returned.clock)
        self._events_read = len(events)
        return max(self._now, self._retraced.get((_number(call), tool), otherwise))


def _clocks_up_to_last_effect(record: EventLog, script: str) -> dict[tuple[str, str], float]:
    """By each call's number and tool."""
    results = _results(record.under(script), script)
    while results and (called := record.find(Called, results[-1].at)) and called.read_only:
        results.pop()
    return {(_number(returned.at), returned.tool): returned.clock for returned in results}


def _results(events: Sequence[Event], script: str) -> list[Returned]:
    return [event for event in events if isinstance(event, Returned) and event.at.rpartition("/")[0] == script]


def _number(call: str) -> str:
    return call.rpartition("/")[2]
