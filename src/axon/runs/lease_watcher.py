"""Stops the work on a run once its claim is gone, as when it is cancelled from another process."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from axon.errors import StorageError
from axon.journal.journal import Journal
from axon.journal.lease import Lease

_POLL_SECONDS = 0.5


class LeaseWatcher:
    """The fence already refuses such work its next step. This also cuts the step that it is in."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._held: dict[asyncio.AbstractEventLoop, dict[Lease, asyncio.Task[None]]] = {}
        self._watchers: dict[asyncio.AbstractEventLoop, asyncio.Task[None]] = {}

    async def keep(self, lease: Lease, work: Coroutine[Any, Any, None]) -> None:
        loop, me = asyncio.get_running_loop(), asyncio.current_task()
        if loop not in self._held:  # One query serves all the runs of a loop.
            self._held[loop] = {}
            self._watchers[loop] = loop.create_task(self._watch(self._held[loop]))
        held = self._held[loop]
        held[lease] = loop.create_task(work)
        try:
            await held[lease]
        except asyncio.CancelledError:
            if me and me.cancelling():
                raise
        finally:
            del held[lease]
            if not held:
                del self._held[loop]
                self._watchers.pop(loop).cancel()

    async def _watch(self, held: dict[Lease, asyncio.Task[None]]) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            asked_about = dict(held)
            with suppress(StorageError):
                owners = await self._journal.owners()
                for lease, task in asked_about.items():
                    if lease.owner not in owners and not lease.ending and not task.cancelling():
                        task.cancel()
