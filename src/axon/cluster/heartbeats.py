"""Heartbeats in PostgreSQL, which tell a dead worker from one that only lost touch with Temporal.

After an outage Temporal hands out every run anew. To take the lease from a living owner then would put its open
calls in doubt.
"""

import asyncio
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from axon.cluster.workflows import WorkItem
from axon.errors import StorageError
from axon.storage.database import Database, Sql

HEARTBEAT_SECONDS = 2.0

_IS_RECENT = "time > now() - interval '8 seconds'"


class Heartbeats:
    """The heartbeats of a cluster's workers. Each lists the items that its worker has, and this one writes its own.

    They are stored in the table `pulses`, whose column `shares` has each item as its run's id and then its lane.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._worker = secrets.token_hex(8)
        self._items: list[str] = []

    async def prepare(self) -> None:
        """Creates the table, and deletes the heartbeats of workers that are long gone."""
        await self._database.migrate("pulses", [_create_table])
        await self._database.write(lambda sql: sql("DELETE FROM pulses WHERE time < now() - interval '1 day'"))

    async def beat(self) -> None:
        """Writes heartbeats until it is cancelled."""
        statement = """INSERT INTO pulses VALUES (?, now(), ?)
                       ON CONFLICT (worker) DO UPDATE SET time = excluded.time, shares = excluded.shares"""
        while True:
            await asyncio.sleep(HEARTBEAT_SECONDS)
            with suppress(StorageError):
                await self._database.write(lambda sql: sql(statement, self._worker, list(self._items)))

    @contextmanager
    def working_on(self, item: WorkItem) -> Iterator[None]:
        """Lists the item in this worker's heartbeats until the block ends."""
        key = item.run + item.lane
        self._items.append(key)
        try:
            yield
        finally:
            self._items.remove(key)

    async def is_taken(self, item: WorkItem) -> bool:
        """Returns whether a living worker still has its lease on the item."""
        query = f"""SELECT 1 FROM owners, pulses
                    WHERE run = ? AND lane = ? AND run || lane = ANY(shares) AND {_IS_RECENT}"""
        return bool(await self._database.read(lambda sql: sql(query, item.run, item.lane)))


def _create_table(sql: Sql) -> None:
    sql("CREATE TABLE pulses (worker TEXT PRIMARY KEY, time TIMESTAMPTZ NOT NULL, shares TEXT[] NOT NULL)")
