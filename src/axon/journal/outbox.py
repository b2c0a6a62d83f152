"""The outbox: the notices that the project's receiver has not yet taken.

A notice is stored in the transaction that parks or ends its run, and is deleted once it is delivered.
A process claims a notice before it posts it, so that other processes leave that notice alone.
"""

import json
import math
import time
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass

from axon.journal.chain import Row
from axon.journal.runs import Run
from axon.storage.database import Database, Sql

NoticeWatcher = Callable[[], None]
"""A function that is called when a notice has been stored. It returns at once."""

_CLAIMABLE = "SELECT id FROM notices WHERE due <= ? AND claimed_until <= ? ORDER BY due, created LIMIT ?"


@dataclass(frozen=True)
class Notice:
    """A notice that this process has claimed."""

    id: str
    body: str
    """The JSON to post, which is the same at every attempt."""
    attempt: int
    """The number of this attempt, from 1."""


def add(sql: Sql, run: Run, ending: Row) -> None:
    """Stores the notice of a run that the row `ending` has just parked or ended. It holds none of the run's content."""
    questions = [{"at": each.at, "reason": each.reason, "expires": each.expires} for each in run.questions]
    data = {
        "id": run.id,
        "seq": ending.seq,
        "name": run.name,
        "tenant": run.tenant,
        "status": run.status,
        "stuck_on": run.stuck_on,
        "questions": questions,
    }
    body = json.dumps({"type": f"run.{run.status}", "timestamp": ending.time, "data": data}, separators=(",", ":"))
    insert = "INSERT INTO notices (id, run, created, body) VALUES (?, ?, ?, ?)"
    sql(insert, f"msg_{run.id}_{ending.seq}", run.id, ending.time, body)


class Outbox:
    """The table `notices`, as a process that posts them uses it. No method's cost grows with the table."""

    def __init__(self, open_database: Callable[[], Awaitable[Database]]) -> None:
        self._open_database = open_database

    async def is_empty(self) -> bool:
        """Whether every notice has been delivered."""
        database = await self._open_database()
        return not await database.read(lambda sql: sql("SELECT 1 FROM notices LIMIT 1"))

    async def claim(self, limit: int, seconds: float, *, only_due: bool) -> list[Notice]:
        """Takes up to `limit` notices that nobody else has, for `seconds`. Those that were never tried come first.

        With `only_due`, it leaves each notice whose pause after a failed attempt is not over.
        """
        database = await self._open_database()
        now = time.time()
        due_by = now if only_due else math.inf
        if not await database.read(lambda sql: sql(_CLAIMABLE, due_by, now, 1)):
            return []
        # The claim is tested twice, since PostgreSQL repeats only the outer test after it has waited for a row.
        update = f"""UPDATE notices SET claimed_until = ?, attempts = attempts + 1
                     WHERE claimed_until <= ? AND id IN ({_CLAIMABLE}) RETURNING id, body, attempts"""
        claimed = await database.write(lambda sql: sql(update, time.time() + seconds, now, due_by, now, limit))
        return [Notice(*columns) for columns in claimed]

    async def settle(self, delivered: Collection[Notice], pauses: Mapping[Notice, float]) -> None:
        """Deletes the notices that were `delivered`, and gives up each of the others until its pause is over."""
        release = "UPDATE notices SET claimed_until = 0, due = ? WHERE id = ? AND attempts = ?"

        def work(sql: Sql) -> None:
            for notice in delivered:
                sql("DELETE FROM notices WHERE id = ?", notice.id)
            for notice, seconds in pauses.items():
                sql(release, time.time() + seconds, notice.id, notice.attempt)

        database = await self._open_database()
        await database.write(work)
