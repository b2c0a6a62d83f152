"""The timers of one script. The host waits for each, and records that it fired as it does the end of a call."""

import heapq
import time
from collections.abc import Sequence
from typing import NamedTuple

from axon.capsule import Progress, ScriptLimits, Timer
from axon.events import TIMERS, Event, Returned
from axon.position import Position


class _Waiting(NamedTuple):
    """A pending timer. Timers fire in the order of these tuples."""

    place: float
    """When it would fire if the script's own work took no time. So the machine's speed does not change their order."""
    id: int
    ready_at: float
    """By `time.monotonic`."""


class PendingTimers:
    """The timers that a script has set, and that have neither fired nor been cleared."""

    def __init__(self, script: Position, limits: ScriptLimits) -> None:
        self._script = script
        self._limits = limits
        self._pending: dict[int, Timer] = {}
        self._queue: list[_Waiting] = []
        self._present = time.monotonic()
        """The `place` of what the script was last handed."""
        self._fired = 0
        self._seconds_waited = 0.0

    def __contains__(self, id: int) -> bool:
        return id in self._pending

    def follow(self, progress: Progress) -> None:
        """Takes in the timers that the script has set and cleared."""
        for timer in progress.timers:
            self._pending[timer.id] = timer
            ready_at = time.monotonic() + timer.seconds
            heapq.heappush(self._queue, _Waiting(self._present + timer.seconds, timer.id, ready_at))
        for id in progress.cleared:
            self._pending.pop(id, None)  # A call that ends after the last line may clear a timer that was dropped.
        if progress.drops_timers:
            self._pending.clear()

    def note_delivery(self, result: Returned) -> None:
        """Takes in a result that the script is about to be handed, of a timer or of a call."""
        if result.is_timer:
            del self._pending[result.at.number]
            self._fired += 1
        else:
            self._present = max(self._present, time.monotonic())

    def seconds_to_next(self, *, has_open_calls: bool) -> float | None:
        """How long it is until `fire_next` is due, or None with no timer. A wait past the limit is not begun."""
        waiting = self._next()
        if waiting is None:
            return None
        if self._passed_limit(waiting, has_open_calls=has_open_calls):
            return 0
        return max(0, waiting.ready_at - time.monotonic())

    def fire_next(self, *, has_open_calls: bool) -> Returned:
        """The event for the next timer. It has an error if the script has passed a limit."""
        waiting = self._next()
        assert waiting
        timer = self._pending[waiting.id]
        at = self._script / TIMERS / timer.id
        if error := self._passed_limit(waiting, has_open_calls=has_open_calls):
            return Returned(at, "timer", "refused", timer.due, error=error)
        if not has_open_calls:
            self._seconds_waited += self._wait_for(waiting)
        self._present = max(self._present, waiting.place)
        return Returned(at, "timer", "ok", timer.due)

    def _next(self) -> _Waiting | None:
        while self._queue and self._queue[0].id not in self._pending:
            heapq.heappop(self._queue)
        if self._queue:
            return self._queue[0]
        return None

    def _wait_for(self, waiting: _Waiting) -> float:
        return max(0, waiting.place - self._present)

    def _passed_limit(self, waiting: _Waiting, *, has_open_calls: bool) -> str | None:
        limits = self._limits
        if self._fired >= limits.timers:
            return f"The script passed its limit of {limits.timers:,} timers. Look for a loop that never ends."
        if not has_open_calls and self._seconds_waited + self._wait_for(waiting) > limits.waiting_seconds:
            return f"The script would pass its limit of {limits.waiting_seconds:g} seconds of waiting. Give up sooner."
        return None


def deliveries_to(script: Position, events: Sequence[Event]) -> list[Returned]:
    """All that a script was handed, in order: the results of its calls, and its timers as they fired."""
    parents = (script, script / TIMERS)
    return [event for event in events if isinstance(event, Returned) and event.at.parent in parents]
