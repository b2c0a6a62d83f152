"""One owner's right to write a run. A former owner's writes are refused."""

import asyncio
import json
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from axon.background import pipes
from axon.errors import AxonError, StorageError
from axon.events import Ended, Escalated
from axon.journal import tables
from axon.journal.chain import Row
from axon.journal.runs import Run
from axon.journal.tables import Entry
from axon.journal.timing import Timing, store_lane_starts, time_worked
from axon.position import Position
from axon.storage.database import Database, Sql
from axon.values import Json

T = TypeVar("T")

RowWatcher = Callable[[str, Sequence[Row]], None]
"""A function that is given a run's id and its new rows, once they are stored."""

_STALE_SECONDS = 2.0
"""A write that took longer may have outlasted its owner's claim, as when the process was frozen."""

_RETRY_SECONDS = 0.5


class LeaseLost(AxonError):
    """The run was cancelled, or another process has it now."""


class Lease:
    def __init__(
        self,
        database: Database,
        run: str,
        lane: Position,
        owner: str,
        rows: Sequence[Row],
        measured: Timing | None = None,
        on_rows: RowWatcher | None = None,
    ) -> None:
        self._database, self.run, self.lane, self.owner = database, run, lane, owner
        self.rows = rows
        """The chain as it stood when the claim was made."""
        self.timing = time_worked(rows, measured)
        """The time worked until then."""
        self._on_rows = on_rows or _ignore_rows
        self.ending = False
        self._unwritten_starts: dict[str, float] = {}

    async def open_database(self) -> Database:
        """The store that holds the run, for what outlasts it."""
        return self._database

    def note_lane_start(self, lane: str, seconds: float) -> None:
        """Has the next `append` store that `lane` began after `seconds` of work on the run."""
        self._unwritten_starts[lane] = seconds

    async def append(self, entries: Sequence[Entry], seconds: float) -> None:
        """Adds to the chain. `seconds` is the run's time at work so far."""
        starts, self._unwritten_starts = self._unwritten_starts, {}

        def work(sql: Sql) -> list[Row]:
            store_lane_starts(sql, self.run, starts)
            return tables.append(sql, self.run, entries, seconds)

        began = time.monotonic()
        self._on_rows(self.run, await self._write(work))
        while time.monotonic() - began > _STALE_SECONDS:
            began = time.monotonic()
            await self._database.read(self._confirm)

    async def hold(self, at: str, content: Json) -> None:
        """Keeps content outside the chain, where it can be deleted."""
        statement = "INSERT INTO held VALUES (?, ?, ?) ON CONFLICT (run, at) DO UPDATE SET content = excluded.content"
        await self._write(lambda sql: sql(statement, self.run, at, json.dumps(content)))

    async def held(self, at: str) -> Json:
        return await self._database.read(lambda sql: tables.held(sql, self.run, at))

    async def drop(self, at: str) -> None:
        await self._write(lambda sql: sql("DELETE FROM held WHERE run = ? AND at = ?", self.run, at))
        await self._database.scrub()

    async def end(self, ended: Ended, questions: Sequence[Escalated], seconds: float, *, scrub: bool) -> Run:
        def work(sql: Sql) -> tuple[list[Row], Run]:
            rows = tables.append(sql, self.run, [Entry.of(f"run:{ended.status}", ended)], seconds)
            sql("UPDATE runs SET questions = ? WHERE id = ?", json.dumps([vars(q) for q in questions]), self.run)
            sql("DELETE FROM owners WHERE run = ?", self.run)
            if not (run := tables.run(sql, self.run)).resumable:
                sql("DELETE FROM held WHERE run = ?", self.run)
            return rows, run

        self.ending = True
        rows, run = await self._write(work)
        self._on_rows(self.run, rows)
        if scrub:
            await self._database.scrub()
        return run

    async def release(self) -> None:
        """Leaves the run as it stands, for the next owner."""
        self.ending = True  # Or the work would be cancelled as disowned, and the error that ended it lost.
        statement = "DELETE FROM owners WHERE run = ? AND owner = ?"
        try:
            await self._database.write(lambda sql: sql(statement, self.run, self.owner))
        except StorageError:  # Once the store is mended, the run must not stay ours for as long as this process lives.
            pipes.submit(self._release_later())

    async def _release_later(self) -> None:
        await asyncio.sleep(_RETRY_SECONDS)
        await self.release()

    async def _write(self, work: Callable[[Sql], T]) -> T:
        def fenced(sql: Sql) -> T:
            tables.lock(sql, self.run)
            self._confirm(sql)
            return work(sql)

        return await self._database.write(fenced)

    def _confirm(self, sql: Sql) -> None:
        if not sql("SELECT 1 FROM owners WHERE run = ? AND lane = ? AND owner = ?", self.run, self.lane, self.owner):
            raise LeaseLost(f"Run {self.run} was cancelled, or another process has taken it.")


def _ignore_rows(run: str, rows: Sequence[Row]) -> None:
    pass
