"""Reads a run from the journal: what it holds already, and what is added while someone works on it."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass

from axon.background import sleep_unless
from axon.errors import DamagedRun
from axon.events import Accepted, Event, Resumed, Reviewed
from axon.journal.chain import Row
from axon.journal.journal import Journal
from axon.journal.lease import Lease
from axon.journal.runs import Run
from axon.journal.signals import run_changed

_FIRST_POLL_SECONDS = 0.01
_LONGEST_POLL_SECONDS = 0.2
_PAGE_ROWS = 50


async def read_accepted(journal: Journal, id: str) -> Accepted:
    """Returns the run's first event, which says what was asked for."""
    return accepted_in(await journal.rows(id, limit=1), id)


def accepted_in(rows: Sequence[Row], id: str) -> Accepted:
    """As `read_accepted`, for a caller that has read the run's rows."""
    if rows and isinstance(accepted := rows[0].event, Accepted):
        return accepted
    raise _damaged(id)


async def read_events(journal: Journal, id: str) -> list[Event]:
    """Returns all the events of a run, oldest first."""
    return [row.event for row in await journal.rows(id)]


async def require_whole_chain(journal: Journal, id: str) -> None:
    """Raises `DamagedRun` unless the run's audit chain verifies."""
    if await journal.verify(id):
        raise _damaged(id)


def was_reopened(lease: Lease) -> bool:
    """Whether someone has resumed or reviewed the run, so that the work is no longer that of whoever started it."""
    return any(isinstance(row.event, Resumed | Reviewed) for row in lease.rows)


def _damaged(id: str) -> DamagedRun:
    return DamagedRun(f"The journal of run {id} was changed, so the run cannot go on. See `axon audit {id} --verify`.")


@dataclass(frozen=True)
class RunUpdate:
    """What one look at the journal found: the run, and the rows that are new since the look before."""

    run: Run
    rows: Sequence[Row]

    @property
    def caught_up(self) -> bool:
        """Whether no more rows were waiting to be read."""
        return len(self.rows) < _PAGE_ROWS

    @property
    def is_last(self) -> bool:
        """Whether the run has finished or parked, and all its rows have been read."""
        return self.caught_up and self.run.status != "running"


async def follow(journal: Journal, id: str, after: int | None) -> AsyncGenerator[RunUpdate]:
    """Yields an update at each look, also an empty one, until the run has finished or parked.

    It looks when the run's change is signalled, and otherwise after a pause that grows while nothing is new.
    The rows are those whose `seq` is above `after`. With None, only the run's status is read.
    Each follower reads the journal at its own pace, so none holds up the run.
    """
    changed = asyncio.Event()
    pause = _FIRST_POLL_SECONDS
    with run_changed.receiving(id, changed.set):
        await journal.database.listen(run_changed.send)
        while True:
            changed.clear()
            update = await _look(journal, id, after)
            yield update
            if update.is_last:
                return
            if update.rows:
                after = update.rows[-1].seq
                pause = _FIRST_POLL_SECONDS
            if update.caught_up:
                await sleep_unless(changed, pause)
                pause = min(2 * pause, _LONGEST_POLL_SECONDS)


async def _look(journal: Journal, id: str, after: int | None) -> RunUpdate:
    # The status is read first, so that no row can come between the last one read and the end.
    run = await journal.run(id)
    if after is None:
        return RunUpdate(run, rows=())
    return RunUpdate(run, await journal.rows(id, after, _PAGE_ROWS))
