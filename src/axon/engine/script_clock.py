"""The clock and the random numbers that scripts see. A rewrite sees those of the script that failed."""

import secrets
import time
from collections.abc import Sequence

from axon.engine.conversation import Turn
from axon.engine.log import EventLog
from axon.events import Called, Checked, Event, Returned
from axon.position import Position


class NextScriptStart:
    """The clock and the seed that the next script of one loop starts from.

    All the loop's scripts have one seed. The capsule undoes a failed script, which puts the sequence of random numbers
    back to where it stood.
    """

    def __init__(self, rewrites: Checked | None) -> None:
        self.rewrites = rewrites
        """The failed script that the next one starts as."""
        self.seed = secrets.randbits(48)
        if rewrites and rewrites.seed:
            self.seed = rewrites.seed
        self._failure_acted = False

    @property
    def clock(self) -> float:
        if self.rewrites:
            return self.rewrites.clock
        return time.time()

    def follow(self, turn: Turn) -> None:
        """Takes in a turn that has just ended."""
        if turn.script and turn.script.seed is not None:
            self.seed = turn.script.seed
        if turn.failed:
            self.rewrites = turn.script
            if any(isinstance(event, Called) and not event.read_only for event in turn.events):
                self._failure_acted = True
        elif turn.script or turn.answered:
            self.rewrites = None
            self._failure_acted = False

    def continue_after_stall(self) -> None:
        """Drops the old clock unless a rewrite has calls to match, since days may have passed."""
        if not self._failure_acted:
            self.rewrites = None


class ScriptClock:
    """The times at which one script's calls end, as that script sees them.

    A rewrite sees its reads and reused calls end when the failed script's did, up to that script's last effect. So
    a line that puts the time into an argument gives the same argument. The clock never goes back.
    """

    def __init__(self, log: EventLog, script: Checked) -> None:
        self._log = log
        self._script = script.at
        self._now = script.clock
        self._events_read = 0
        self._clocks_of_failed: dict[tuple[int, str], float] = {}
        rewrite: Checked | None = script
        while rewrite and rewrite.rewrites:
            self._clocks_of_failed = _clocks_up_to_last_effect(log, rewrite.rewrites) | self._clocks_of_failed
            rewrite = log.find(Checked, rewrite.rewrites)

    def at_end_of(self, call: Position, tool: str, otherwise: float) -> float:
        """The time after a call that made no effect. `otherwise` holds if no failed script had that call there."""
        events = self._log.within(self._script)
        for returned in results_of(self._script, events[self._events_read :]):
            self._now = max(self._now, returned.clock)
        self._events_read = len(events)
        return max(self._now, self._clocks_of_failed.get((call.number, tool), otherwise))


def results_of(script: Position, events: Sequence[Event]) -> list[Returned]:
    """The results of a script's own calls, in the order in which it got them."""
    return [event for event in events if isinstance(event, Returned) and event.at.is_child_of(script)]


def _clocks_up_to_last_effect(log: EventLog, script: Position) -> dict[tuple[int, str], float]:
    """When each call of a script ended, by the call's number and tool."""
    results = results_of(script, log.within(script))
    while results and _was_a_read(log, results[-1]):
        results.pop()
    return {(returned.at.number, returned.tool): returned.clock for returned in results}


def _was_a_read(log: EventLog, returned: Returned) -> bool:
    called = log.find(Called, returned.at)
    return called is not None and called.read_only
