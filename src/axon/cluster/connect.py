"""Connects a project to its cluster's queue."""

import re
import secrets

from axon.cluster.forked_queue import ForkedQueue
from axon.cluster.queue import TemporalQueue
from axon.errors import ConfigError
from axon.forks import was_imported_before_fork
from axon.runs.queue import RunQueue
from axon.storage.database import Database, Sql


async def connect_queue(address: str, database: Database) -> RunQueue:
    """Returns the queue of the project that has this database, at the Temporal that has this address."""
    address = address.strip()
    if not re.fullmatch(r"([\w.-]+|\[[\w:.]+\]):\d{1,5}", address):
        raise ConfigError("AXON_TEMPORAL is not like host:7233. A key goes in TEMPORAL_API_KEY.")
    await database.migrate("cluster", [_create_table])
    [(name,)] = await database.read(lambda sql: sql("SELECT queue FROM cluster"))
    if was_imported_before_fork("temporalio"):
        return await ForkedQueue.connect(address, name)
    return await TemporalQueue.connect(address, name)


def _create_table(sql: Sql) -> None:
    # The queue's name lives with the runs, so that projects which share a Temporal never take each other's work.
    sql("CREATE TABLE cluster (queue TEXT NOT NULL)")
    sql("INSERT INTO cluster VALUES (?)", f"axon-{secrets.token_hex(6)}")
