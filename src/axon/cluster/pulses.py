"""Tells a dead worker from one that only lost touch with Temporal.

After an outage Temporal hands out every run anew. To fence a living owner then would put its open calls in doubt.
"""

import asyncio
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from axon.cluster.workflows import Share
from axon.errors import StorageError
from axon.storage.database import Database, Sql

BEAT_SECONDS = 2.0

_FRESH = "time > now() - interval '8 seconds'"


class Pulses:
    def __init__(self, database: Database) -> None:
        self._database, self._worker = database, secrets.token_hex(8)
        self._busy: list[str] = []

    async def prepare(self) -> None:
        await self._database.migrate("pulses", [_create])
        await self._database.write(lambda sql: sql("DELETE FROM pulses WHERE time < now() - interval '1 day'"))

    async def beat(self) -> None:
        """Goes on until it is cancelled."""
        statement = """INSERT INTO pulses VALUES (?, now(), ?)
                       ON CONFLICT (worker) DO UPDATE SET time = excluded.time, shares = excluded.shares"""
        while True:
            await asyncio.sleep(BEAT_SECONDS)
            with suppress(StorageError):
                await self._database.write(lambda sql: sql(statement, self._worker, list(self._busy)))

    @contextmanager
    def working_on(self, share: Share) -> Iterator[None]:
        self._busy.append(share.run + share.lane)
        try:
            yield
        finally:
            self._busy.remove(share.run + share.lane)

    async def is_taken(self, share: Share) -> bool:
        """Whether a living worker still has its claim on the share."""
        query = f"SELECT 1 FROM owners, pulses WHERE run = ? AND lane = ? AND run || lane = ANY(shares) AND {_FRESH}"
        return bool(await self._database.read(lambda sql: sql(query, share.run, share.lane)))


def _create(sql: Sql) -> None:
    sql("CREATE TABLE pulses (worker TEXT PRIMARY KEY, time TIMESTAMPTZ NOT NULL, shares TEXT[] NOT NULL)")
