"""Stops the work on a run once its lease is lost, as when the run is cancelled from another process."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass

from axon.errors import StorageError
from axon.journal.journal import Journal
from axon.journal.lease import Lease

_POLL_SECONDS = 0.5

_Scopes = dict[Lease, asyncio.Timeout]
"""The block of work under each lease. A timeout with no deadline is asyncio's way to cancel one block of a task."""


@dataclass(frozen=True)
class _WatchedLoop:
    """The leased work on one event loop, and the one task that polls for all of it."""

    scopes: _Scopes
    poller: asyncio.Task[None]


class LeaseWatcher:
    """A lease watcher polls the journal, and cancels the work whose lease is gone.

    The journal already refuses such work its next write. This also cuts short the step that it is in.
    """

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._loops: dict[asyncio.AbstractEventLoop, _WatchedLoop] = {}

    @asynccontextmanager
    async def watching(self, lease: Lease) -> AsyncIterator[None]:
        """Surrounds the work under a lease. If the lease is lost, the block is cancelled and ends quietly."""
        scope = asyncio.timeout(None)
        try:
            async with scope:
                with self._polled(lease, scope):
                    yield
        except TimeoutError:
            if not scope.expired():
                raise

    @contextmanager
    def _polled(self, lease: Lease, scope: asyncio.Timeout) -> Iterator[None]:
        loop = asyncio.get_running_loop()
        if loop not in self._loops:
            scopes: _Scopes = {}
            self._loops[loop] = _WatchedLoop(scopes, loop.create_task(self._poll(scopes)))
        watched = self._loops[loop]
        watched.scopes[lease] = scope
        try:
            yield
        finally:
            del watched.scopes[lease]
            if not watched.scopes:
                del self._loops[loop]
                watched.poller.cancel()

    async def _poll(self, scopes: _Scopes) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            asked_about = list(scopes)  # A lease that is taken during the query may be missing from its answer.
            with suppress(StorageError):
                owners = await self._journal.owners()
                for lease in asked_about:
                    is_lost = lease.owner not in owners and not lease.ending
                    if is_lost and lease in scopes and not scopes[lease].expired():
                        scopes[lease].reschedule(0)
