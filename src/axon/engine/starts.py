"""The clock and the random numbers that each script starts from. A rewrite gets those of the script that failed."""

import secrets
import time

from axon.engine.history import Turn
from axon.events import Called, Checked


class ScriptStarts:
    """Follows the turns of one thread. `rewrites` is a script that its first one is a rewrite of.

    All its scripts have one seed. The capsule undoes a failed script, which puts the sequence back to where it stood.
    """

    def __init__(self, rewrites: Checked | None) -> None:
        self.seed = secrets.randbits(48)
        self._failed_at: float | None = None
        self._failure_acted = False
        if rewrites:
            self.seed = rewrites.seed or self.seed
            self._failed_at = rewrites.clock

    @property
    def clock(self) -> float:
        return self._failed_at or time.time()

    def follow(self, turn: Turn) -> None:
        if turn.script and turn.script.seed is not None:
            self.seed = turn.script.seed
        if turn.script and turn.failed:
            self._failed_at = turn.script.clock
            self._failure_acted |= any(isinstance(event, Called) and not event.read_only for event in turn.events)
        elif turn.script or turn.answered:
            self._failed_at, self._failure_acted = None, False

    def go_on_after_stall(self) -> None:
        """Days may have passed. The old clock is worth keeping only if a rewrite has calls to match."""
        if not self._failure_acted:
            self._failed_at = None
