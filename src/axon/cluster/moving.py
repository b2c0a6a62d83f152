"""Moves a project's runs and memories from its SQLite file into a cluster's PostgreSQL."""

import asyncio
import json
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from axon.journal.database import Sql
from axon.journal.journal import Conflict, Journal
from axon.memory import Memories

_PAGE = 8
_OF_A_RUN = {
    "programs": "digest = (SELECT program FROM runs WHERE id = ?)",
    "runs": "id = ?",
    "chain": "run = ?",
    "held": "run = ?",
    "requests": "run = ?",
}
_SEALED = (
    "its runs were moved to a cluster. Set AXON_DATABASE_URL and AXON_TEMPORAL, or delete this file to start afresh"
)


@dataclass(frozen=True)
class Moved:
    runs: int
    memories: int
    broken: Sequence[str]
    """The runs whose chains do not verify."""


async def move(local: Journal, cluster: Journal) -> Moved | None:
    """None if it was done before. A move that was interrupted goes on when it is repeated."""
    await cluster.prepare()
    await cluster.database.migrate("moves", [_create])
    seal = await _seal(local)
    # A second copy would bring back what has since been deleted in the cluster.
    if await cluster.database.read(lambda sql: sql("SELECT 1 FROM moves WHERE seal = ?", seal)):
        return None
    # Memories and older runs come first, since a worker may take up a run as soon as it is there.
    memories = await Memories(local.database).copy_to(Memories(cluster.database))
    listing = "SELECT id, status = 'running' FROM runs ORDER BY created"
    runs = await local.database.read(lambda sql: sql(listing))
    broken = []
    for ids in ([id for id, running in runs if not running], [id for id, running in runs if running]):
        for page in (ids[start : start + _PAGE] for start in range(0, len(ids), _PAGE)):
            faults = await asyncio.gather(*(_copy(local, cluster, id) for id in page))
            broken += [id for id, found in zip(page, faults, strict=True) if found]
    await cluster.database.write(lambda sql: sql("INSERT INTO moves VALUES (?) ON CONFLICT DO NOTHING", seal))
    return Moved(len(runs), memories, broken)


async def _seal(local: Journal) -> str:
    """Closes the file to new rows, since a run that went on in both stores would cause its effects twice."""

    def work(sql: Sql) -> str:
        for (id,) in sql("SELECT run FROM owners"):
            if local.is_owned(sql, id):
                raise Conflict(f"A process on this machine is working on run {id}. Stop it, or wait, and try again.")
        if not sql("SELECT 1 FROM sqlite_schema WHERE name = 'seal'"):
            sql("CREATE TABLE seal AS SELECT ? AS id", secrets.token_hex(8))
            sql(f"CREATE TRIGGER sealed BEFORE INSERT ON chain BEGIN SELECT RAISE(ABORT, '{_SEALED}'); END")
        return str(sql("SELECT id FROM seal")[0][0])

    await local.prepare()
    return await local.database.write(work)


async def _copy(local: Journal, cluster: Journal, id: str) -> list[str]:
    await cluster.database.write(partial(_write, id, await local.database.read(partial(_read, id))))
    return await cluster.verify(id)


def _read(id: str, sql: Sql) -> dict[str, str]:
    tables = {}
    for table, condition in _OF_A_RUN.items():
        columns = [name for (name,) in sql("SELECT name FROM pragma_table_info(?)", table)]
        rows = sql(f"SELECT * FROM {table} WHERE {condition}", id)
        tables[table] = json.dumps([dict(zip(columns, row, strict=True)) for row in rows])
    return tables


def _write(id: str, tables: dict[str, str], sql: Sql) -> None:
    if not sql("SELECT 1 FROM runs WHERE id = ?", id):
        for table, rows in tables.items():
            source = f"json_populate_recordset(NULL::{table}, ?::json)"
            sql(f"INSERT INTO {table} SELECT * FROM {source} ON CONFLICT DO NOTHING", rows)


def _create(sql: Sql) -> None:
    sql("CREATE TABLE moves (seal TEXT PRIMARY KEY)")
