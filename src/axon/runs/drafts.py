"""The draft of a streamed run's answer. Its worker keeps it in the journal, for readers in other processes."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from axon.background import sleep_unless
from axon.engine.reader import ReaderText
from axon.errors import StorageError
from axon.events import Text, Withdrawn
from axon.journal.journal import Journal
from axon.journal.lease import Lease, LeaseLost
from axon.journal.runs import Run
from axon.position import DRAFT, Position

_PAUSE_SECONDS = 0.1


class DraftWriter:
    """Stores the text of its `reader` as that grows, at most ten times a second. The run never waits for it.

    Each change is also given to `announce` at once, for a reader in this process.
    """

    def __init__(self, lease: Lease, announce: Callable[[Text | Withdrawn], None]) -> None:
        self.reader = ReaderText(self._note_change)
        self._lease = lease
        self._announce = announce
        self._is_finishing = asyncio.Event()
        self._is_abandoned = False
        self._has_changed = False
        self._writer: asyncio.Task[None] | None = None

    async def finish(self) -> None:
        """Waits until the last change is stored, so that a resumed run shows no old draft."""
        self._is_finishing.set()
        if self._writer:
            await self._writer

    def abandon(self) -> None:
        """Withdraws the text from the reader in this process. The lease is gone, so that is not stored."""
        self._is_abandoned = True
        self.reader.withdraw()

    def _note_change(self, event: Text | Withdrawn) -> None:
        self._has_changed = not self._is_abandoned
        if self._has_changed and self._writer is None:
            self._writer = asyncio.create_task(self._write())
        self._announce(event)

    async def _write(self) -> None:
        with suppress(StorageError, LeaseLost):  # The run's own writes meet these too.
            while self._has_changed:
                self._has_changed = False
                await self._lease.hold(DRAFT, [self.reader.at, self.reader.text])
                await sleep_unless(self._is_finishing, _PAUSE_SECONDS)
        self._writer = None


class DraftReader:
    """Turns the draft that another process stores into the events of a stream, which it gives to `emit`."""

    def __init__(self, journal: Journal, emit: Callable[[Text | Withdrawn], None]) -> None:
        self._journal = journal
        self._reader = ReaderText(emit)

    async def catch_up(self, run: Run) -> None:
        """Emits what is new in the draft or, once the run has finished or parked, in its output."""
        if run.status != "running":
            self._reader.end_with(run.output)
            return
        match await self._journal.held(run.id, DRAFT):
            case [str(at), str(text)]:
                self._reader.replace(text, Position(at))
