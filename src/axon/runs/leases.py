"""Watches the leases of this process: it stores their time at work, and stops the work whose lease is lost."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

from axon.errors import StorageError
from axon.journal.journal import Journal
from axon.journal.lease import Lease
from axon.journal.signals import run_stopped

_POLL_SECONDS = 0.5

_Tasks = dict[Lease, asyncio.Task[object]]
"""The task that works under each lease."""


@dataclass(frozen=True)
class _WatchedLoop:
    """The leased work on one event loop, and the one task that polls for all of it."""

    tasks: _Tasks
    poller: asyncio.Task[None]


class LeaseWatcher:
    """A lease watcher polls the journal, and cancels the work whose lease is gone.

    The journal already refuses such work its next write. This also cuts short the step that it is in.
    A run that is stopped from this process needs no poll.
    """

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._loops: dict[asyncio.AbstractEventLoop, _WatchedLoop] = {}

    @contextmanager
    def watching(self, lease: Lease, task: asyncio.Task[object]) -> Iterator[None]:
        """Surrounds a wait for `task`. If the lease is lost, the task is cancelled and the block ends quietly."""
        loop = asyncio.get_running_loop()
        if loop not in self._loops:
            tasks: _Tasks = {}
            self._loops[loop] = _WatchedLoop(tasks, loop.create_task(self._poll(tasks)))
        watched = self._loops[loop]
        watched.tasks[lease] = task
        try:
            with (
                self._journal.time_keeper.keeping(lease),
                run_stopped.receiving(lease.run, partial(_stop, lease, task)),
            ):
                yield
        except asyncio.CancelledError:
            waiter = asyncio.current_task()
            if waiter and waiter.cancelling():
                raise
        finally:
            del watched.tasks[lease]
            if not watched.tasks:
                del self._loops[loop]
                watched.poller.cancel()

    async def _poll(self, tasks: _Tasks) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            asked_about = dict(tasks)  # A lease that is taken during the query may be missing from its answer.
            with suppress(StorageError):
                owners = await self._journal.owners()
                for lease, task in asked_about.items():
                    if lease.owner not in owners:
                        _stop(lease, task)


def _stop(lease: Lease, task: asyncio.Task[object]) -> None:
    """Cancels the work under a lease that is gone, unless its owner gave it up."""
    if not lease.ending and not task.cancelling():
        task.cancel()
