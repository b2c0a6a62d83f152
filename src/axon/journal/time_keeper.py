"""`TimeKeeper`, which stores the time at work of leased runs while they write no rows, as during a long call."""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import contextmanager

from axon.background import pipes
from axon.errors import StorageError
from axon.forks import ForkAware
from axon.journal.keys import HEARTBEAT_SECONDS
from axon.journal.lease import Lease

_log = logging.getLogger(__name__)


class TimeKeeper(ForkAware):
    """A time keeper gives the leases that are at work to `store` at each heartbeat, from a loop that no tool can block.

    Its one task ends at the first heartbeat that finds no lease, so runs that follow each other share it.
    """

    def __init__(self, store: Callable[[Collection[Lease]], Awaitable[None]]) -> None:
        self._store = store
        self._reset()
        self.follow_forks()

    def after_fork_in_child(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._leases: set[Lease] = set()
        self._is_beating = False

    @contextmanager
    def keeping(self, lease: Lease) -> Iterator[None]:
        """Surrounds the work under a lease."""
        with self._lock:
            self._leases.add(lease)
            if not self._is_beating:
                self._is_beating = True
                pipes.submit(self._beat())
        try:
            yield
        finally:
            self._leases.discard(lease)

    async def _beat(self) -> None:
        while True:
            await asyncio.sleep(HEARTBEAT_SECONDS)
            with self._lock:
                leases = self._leases.copy()
                self._is_beating = bool(leases)
            if not leases:
                return
            try:
                await self._store(leases)
            except StorageError:
                pass  # The runs' own writes meet it too, and report it.
            except Exception:  # This task serves every later run as well.
                _log.exception("The time at work could not be stored.")
