"""How a run that waits for work is announced to whatever will work on it.

The journal is the record of what waits: each run whose status is `running` and that no living process owns.
A queue only makes the work start sooner, so a run that it loses is still found.
"""

from collections.abc import Callable
from typing import Protocol


class RunQueue(Protocol):
    """A queue tells workers of waiting runs. `LocalQueue` serves one machine, and `TemporalQueue` a cluster."""

    @property
    def workers_only(self) -> bool:
        """Whether only the queue's workers may work on a run. If not, a caller works on its own run."""

    async def wake(self, run: str) -> None:
        """Announces that the run with this id is stored and waits for work. A run may be announced twice."""

    async def warn_if_unserved(self) -> None:
        """Logs a warning if a caller who waits for a run would wait in vain."""


class LocalQueue:
    """The queue of one machine. Under `axon serve` the supervisor listens to it, and otherwise nothing does."""

    workers_only = False

    def __init__(self) -> None:
        self._listeners: list[Callable[[str], None]] = []

    def listen(self, listener: Callable[[str], None]) -> None:
        """Has `listener` called with the id of each run that this process announces."""
        self._listeners.append(listener)

    async def wake(self, run: str) -> None:
        """Calls each listener with the run's id."""
        for listener in self._listeners:
            listener(run)

    async def warn_if_unserved(self) -> None:
        """Does nothing, since the caller works on the run itself."""
