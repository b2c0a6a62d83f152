"""The lease: one owner's right to write a run."""

import asyncio
import json
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from axon.background import pipes
from axon.errors import AxonError, StorageError
from axon.events import Ended, Escalated
from axon.images import Image
from axon.journal import images, outbox, sealing, tables
from axon.journal.chain import Row
from axon.journal.outbox import NoticeWatcher
from axon.journal.runs import Run
from axon.journal.signals import run_changed
from axon.journal.tables import Entry, Tip
from axon.journal.timing import Timing, store_lane_starts, time_worked
from axon.position import Position
from axon.storage.database import Database, Sql
from axon.values import Json

T = TypeVar("T")

RowWatcher = Callable[[str, Sequence[Row]], None]
"""A function that is given a run's id and its new rows, once they are stored."""

_STALE_SECONDS = 2.0
"""A write that took longer may have outlasted its lease, as when the process was frozen."""

_RETRY_SECONDS = 0.5


class LeaseLost(AxonError):
    """A lease is no longer valid: the run was cancelled, or another process has it now."""


@dataclass(frozen=True)
class Given:
    """What the caller gave a run, which is held outside its chain."""

    input: Json = None
    """None once a shield has had it deleted."""
    context: Json = None


class Lease:
    """One owner's right to write a run, or one member's lane of it. `Journal.lease` gives one.

    Every write first checks, in its own transaction, that the lease still stands. A former owner gets `LeaseLost`.
    The lease lasts until `end` or `release`, or until the run is stopped or leased anew.
    """

    def __init__(
        self,
        database: Database,
        run: str,
        lane: Position,
        owner: str,
        rows: Sequence[Row],
        measured: Timing | None = None,
        on_rows: RowWatcher | None = None,
        on_notice: NoticeWatcher | None = None,
        given: Given | None = None,
    ) -> None:
        self._database = database
        self.run = run
        """The run's id."""
        self.lane = lane
        """The root for the whole run, or else the position of one member of its ensemble."""
        self.owner = owner
        """A name that no other lease has."""
        self.rows = rows
        """The chain as it stood when the lease was taken."""
        self.given = given or Given()
        """The input and the context, as they were held then."""
        self.timing = time_worked(rows, measured)
        """The time worked until then."""
        self._taken_at = time.monotonic()
        self._on_rows = on_rows or _ignore_rows
        self._on_notice = on_notice
        self.ending = False
        """Whether the owner has begun to give the lease up, so that its loss is no surprise."""
        self._unwritten_starts: dict[Position, float] = {}

    async def open_database(self) -> Database:
        """Returns the store that holds the run, for data that outlasts the run, such as business keys."""
        return self._database

    @property
    def seconds(self) -> float:
        """The run's time at work, with the time for which this lease has been held."""
        return self.timing.seconds + time.monotonic() - self._taken_at

    def note_lane_start(self, lane: Position, seconds: float) -> None:
        """Has the next `append` store that `lane` began after `seconds` of work on the run."""
        self._unwritten_starts[lane] = seconds

    async def append(self, entries: Sequence[Entry], seconds: float) -> None:
        """Adds `entries` to the chain, durably. `seconds` is the run's time at work so far."""
        starts, self._unwritten_starts = self._unwritten_starts, {}

        def work(sql: Sql, tip: Tip) -> list[Row]:
            store_lane_starts(sql, self.run, starts)
            return tables.append(sql, self.run, entries, seconds, tip=tip)

        began = time.monotonic()
        rows = await self._write(work)
        self._on_rows(self.run, rows)
        while time.monotonic() - began > _STALE_SECONDS:
            began = time.monotonic()
            await self._database.read(self._check_still_owner)

    async def rows_now(self) -> list[Row]:
        """The chain as it stands, with all its sealed content."""
        return await self._database.read(lambda sql: tables.rows(sql, self.run, with_hidden=True))

    async def hold(self, at: Position, content: Json) -> None:
        """Keeps content outside the chain, where it can be deleted."""
        await self._write(lambda sql, _: tables.hold(sql, self.run, at, content))

    async def held(self, at: Position) -> Json:
        """The content that is held at `at`, or None."""
        return await self._database.read(lambda sql: tables.held(sql, self.run, at))

    async def drop(self, at: Position) -> None:
        """Deletes the content that is held at `at`, and scrubs it from the store's files."""
        await self._write(lambda sql, _: tables.drop(sql, self.run, at))
        await self._database.scrub()

    async def store_image(self, image: Image) -> None:
        """Keeps an image outside the chain, until the run is pruned."""
        await self._write(lambda sql, _: images.store(sql, self.run, image))

    async def image(self, id: str) -> Image | None:
        """The image with this id, of this run or of one that it continues."""
        return await self._database.read(lambda sql: images.find(sql, self.run, id))

    async def end(
        self,
        ended: Ended,
        questions: Sequence[Escalated],
        seconds: float,
        *,
        scrub: bool,
        verdicts: sealing.Verdicts | None = None,
        last_entries: Sequence[Entry] = (),
    ) -> Run:
        """Records that the run has finished or parked, ends every lease on it, and returns the run.

        `last_entries` join the chain before the ending.
        `verdicts` say which sealed content becomes readable. With None, all of it stays hidden.
        A run that cannot be resumed loses what is held or stopped. With `scrub`, the store's files are cleared of it.
        """
        starts, self._unwritten_starts = self._unwritten_starts, {}

        def work(sql: Sql, tip: Tip) -> tuple[list[Row], Run]:
            ending = ended
            if verdicts is not None:
                sealing.record(sql, self.run, verdicts)
                ending = replace(ended, error=sealing.with_note_on_unscanned(sql, self.run, ended.error))
            store_lane_starts(sql, self.run, starts)
            entries = [*last_entries, Entry.of(f"run:{ended.status}", ending)]
            rows = tables.append(sql, self.run, entries, seconds, tip=tip)
            if questions:
                stored_questions = json.dumps([vars(question) for question in questions])
                sql("UPDATE runs SET questions = ? WHERE id = ?", stored_questions, self.run)
            sql("DELETE FROM owners WHERE run = ?", self.run)
            run = tables.run(sql, self.run)
            if not run.resumable:
                sql("DELETE FROM held WHERE run = ?", self.run)
                sealing.erase_stopped(sql, self.run)
            if self._on_notice:
                outbox.add(sql, run, rows[-1])
            self._database.notify(sql, self.run)
            return rows, run

        self.ending = True
        rows, run = await self._write(work)
        self._on_rows(self.run, rows)
        if self._on_notice:
            self._on_notice()
        if scrub:
            await self._database.scrub()
        return run

    async def release(self) -> None:
        """Gives up the lease, and leaves the run as it stands for the next owner."""
        self.ending = True  # Or the work would be cancelled for its lost lease, hiding the error that ended it.
        statement = "DELETE FROM owners WHERE run = ? AND owner = ?"
        try:
            await self._database.write(lambda sql: sql(statement, self.run, self.owner))
        except StorageError:  # Once the store is mended, the run must not stay ours for as long as this process lives.
            pipes.submit(self._release_later())

    async def _release_later(self) -> None:
        await asyncio.sleep(_RETRY_SECONDS)
        await self.release()

    async def _write(self, work: Callable[[Sql, Tip], T]) -> T:
        def work_if_still_owner(sql: Sql) -> T:
            tip = tables.lock(sql, self.run)
            self._check_still_owner(sql)
            return work(sql, tip)

        result = await self._database.write(work_if_still_owner)
        run_changed.send(self.run)
        return result

    def _check_still_owner(self, sql: Sql) -> None:
        if not sql("SELECT 1 FROM owners WHERE run = ? AND lane = ? AND owner = ?", self.run, self.lane, self.owner):
            raise LeaseLost(f"Run {self.run} was cancelled, or another process has taken it.")


def _ignore_rows(run: str, rows: Sequence[Row]) -> None:
    pass
