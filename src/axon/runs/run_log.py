"""`RunLog`, the log of a leased run, which stores events that follow each other closely in one transaction."""

import asyncio
from collections.abc import Sequence

from axon.background import sleep_unless
from axon.engine.log import JournalLog, Watch
from axon.events import Called, Event, Returned
from axon.journal.lease import Lease
from axon.journal.tables import Entry
from axon.position import Position
from axon.storage.database import Database
from axon.values import Json

_GATHER_SECONDS = 0.01
_EFFECT_GATHER_SECONDS = 0.001
"""How long the result of an effect waits for the script's next call. Until it is stored, a crash leaves a doubt."""


class RunLog(JournalLog):
    """A `JournalLog` whose events wait a moment for others, unless a `flush` comes first."""

    def __init__(self, lease: Lease, watch: Watch | None, earlier: Sequence[Sequence[Event]]) -> None:
        super().__init__(lease, watch, earlier)
        self._is_due = asyncio.Event()
        """It is set from when the events may wait no longer until they are all written."""

    async def flush(self) -> None:
        self._write_now()
        await super().flush()

    async def hold(self, at: Position, content: Json) -> None:
        await self.flush()  # Held content must not outlast the events that led to it.
        await super().hold(at, content)

    async def open_database(self) -> Database:
        """Returns the store once every event is durable, so that a key cannot outlast the script that takes it."""
        await self.flush()
        return await self._lease.open_database()

    async def take_unwritten(self) -> Sequence[Entry]:
        """Returns the events that still wait for others, which the caller then has to store. All others are durable."""
        if self._writer is None or self._is_due.is_set():
            await self.flush()
            return ()
        self._writer.cancel()
        self._writer = None
        entries, self._unwritten = self._unwritten, []
        return entries

    def _store(self, tag: str, event: Event) -> None:
        super()._store(tag, event)
        if self._is_result_of_effect(event):
            asyncio.get_running_loop().call_later(_EFFECT_GATHER_SECONDS, self._write_if_waiting, self._unwritten)

    def _write_if_waiting(self, entries: Sequence[Entry]) -> None:
        """Each write starts a new list of entries, so a list that is still the current one has not been written."""
        if entries is self._unwritten:
            self._write_now()

    def _is_result_of_effect(self, event: Event) -> bool:
        if not isinstance(event, Returned):
            return False
        called = self.find(Called, event.at)
        return called is not None and not called.read_only

    def _write_now(self) -> None:
        if self._writer:
            self._is_due.set()

    async def _write_batches(self) -> None:
        await sleep_unless(self._is_due, _GATHER_SECONDS)
        self._is_due.set()
        await super()._write_batches()
        self._is_due.clear()
