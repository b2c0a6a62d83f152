"""Moves a project's runs, memories, spending and tokens from its SQLite file into a cluster's PostgreSQL."""

import asyncio
import json
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import partial

from axon.errors import Conflict
from axon.journal.journal import Journal
from axon.journal.spending import add_spent
from axon.memory import Memories
from axon.service.tokens import TokenStore
from axon.storage.database import Sql

_RUNS_AT_ONCE = 8
_KEYS_AT_ONCE = 500

_ROWS_OF_A_RUN = {
    "programs": "digest = (SELECT program FROM runs WHERE id = ?)",
    "runs": "id = ?",
    "chain": "run = ?",
    "held": "run = ?",
    "sealed": "run = ?",
    "images": "run = ?",
    "requests": "run = ?",
    "notices": "run = ?",
    "costs": "run = ?",
}
"""For each table, the condition that selects one run's rows."""

_SEALED = (
    "its runs were moved to a cluster. Set AXON_DATABASE_URL and AXON_TEMPORAL, or delete this file to start afresh"
)


@dataclass(frozen=True)
class Migrated:
    """The numbers of runs and memories that `migrate_store` has copied."""

    runs: int
    memories: int
    broken: Sequence[str]
    """The ids of the runs whose chains do not verify."""


async def migrate_store(local: Journal, cluster: Journal) -> Migrated | None:
    """Seals the local store, and copies it into the cluster's. Returns None if that was done before.

    A migration that was interrupted goes on when it is repeated.
    """
    await cluster.prepare()
    await cluster.database.migrate("moves", [_create_table])
    seal = await _seal(local)
    # A second copy would bring back what has since been deleted in the cluster.
    if await cluster.database.read(lambda sql: sql("SELECT 1 FROM moves WHERE seal = ?", seal)):
        return None
    # The runs that wait for work come last, since a worker may take up a run as soon as it is there.
    memories = await Memories(local.database).copy_to(Memories(cluster.database))
    await _copy_business_keys(local, cluster)
    await _add_spending(local, cluster, seal)
    await _copy_tokens(local, cluster)
    runs = await local.database.read(lambda sql: sql("SELECT id, status FROM runs ORDER BY created"))
    broken = await _copy_runs(local, cluster, [id for id, status in runs if status != "running"])
    broken += await _copy_runs(local, cluster, [id for id, status in runs if status == "running"])
    await cluster.database.write(lambda sql: sql("INSERT INTO moves VALUES (?) ON CONFLICT DO NOTHING", seal))
    return Migrated(len(runs), memories, broken)


async def _seal(local: Journal) -> str:
    """Closes the file to new rows, and returns the id of its seal.

    A run that went on in both stores would cause its effects twice.
    """

    def work(sql: Sql) -> str:
        for (id,) in sql("SELECT run FROM owners"):
            if local.is_owned(sql, id):
                raise Conflict(f"A process on this machine is working on run {id}. Stop it, or wait, and try again.")
        if not sql("SELECT 1 FROM sqlite_schema WHERE name = 'seal'"):
            sql("CREATE TABLE seal AS SELECT ? AS id", secrets.token_hex(8))
            sql(f"CREATE TRIGGER sealed BEFORE INSERT ON chain BEGIN SELECT RAISE(ABORT, '{_SEALED}'); END")
        for change in ("INSERT", "UPDATE OF attempts"):
            name = f"sealed_effects_{change.split()[0].lower()}"
            refusal = f"BEGIN SELECT RAISE(ABORT, '{_SEALED}'); END"
            sql(f"CREATE TRIGGER IF NOT EXISTS {name} BEFORE {change} ON effects {refusal}")
        return str(sql("SELECT id FROM seal")[0][0])

    await local.prepare()
    return await local.database.write(work)


async def _copy_runs(local: Journal, cluster: Journal, ids: Sequence[str]) -> list[str]:
    """Copies these runs, and returns the ids of those whose chains do not verify."""
    broken = []
    for start in range(0, len(ids), _RUNS_AT_ONCE):
        batch = ids[start : start + _RUNS_AT_ONCE]
        faults = await asyncio.gather(*(_copy_run(local, cluster, id) for id in batch))
        broken += [id for id, found in zip(batch, faults, strict=True) if found]
    return broken


async def _copy_run(local: Journal, cluster: Journal, id: str) -> list[str]:
    """Copies one run, and returns the faults of its chain."""
    tables = await local.database.read(partial(_read_run, id))
    await cluster.database.write(partial(_write_run, id, tables))
    return await cluster.verify(id)


async def _copy_business_keys(local: Journal, cluster: Journal) -> None:
    [(last,)] = await local.database.read(lambda sql: sql("SELECT coalesce(max(rowid), 0) FROM effects"))
    for start in range(0, last, _KEYS_AT_ONCE):
        page = f"rowid > {start} AND rowid <= {start + _KEYS_AT_ONCE}"
        rows = await local.database.read(partial(_rows, table="effects", condition=page))
        await cluster.database.write(partial(_insert, table="effects", rows=rows))


async def _add_spending(local: Journal, cluster: Journal, seal: str) -> None:
    """Adds the local totals to the cluster's, once, so that the move gives no spending limit a fresh start."""
    totals = await local.database.read(lambda sql: sql("SELECT period, tenant, amount FROM spending"))

    def work(sql: Sql) -> None:
        if sql("INSERT INTO moves VALUES (?) ON CONFLICT DO NOTHING RETURNING seal", f"{seal} spending"):
            for period, tenant, amount in totals:
                add_spent(sql, period, tenant, Decimal(amount))

    await cluster.database.write(work)


async def _copy_tokens(local: Journal, cluster: Journal) -> None:
    """Copies the tokens. Where both stores have one of the same name in force, the cluster's stays."""
    for journal in (local, cluster):
        await TokenStore(journal.database).prepare()
    rows = await local.database.read(partial(_rows, table="tokens", condition="TRUE"))
    await cluster.database.write(partial(_insert, table="tokens", rows=rows))


def _read_run(id: str, sql: Sql) -> dict[str, str]:
    return {table: _rows(sql, id, table=table, condition=condition) for table, condition in _ROWS_OF_A_RUN.items()}


def _write_run(id: str, tables: dict[str, str], sql: Sql) -> None:
    if not sql("SELECT 1 FROM runs WHERE id = ?", id):
        for table, rows in tables.items():
            _insert(sql, table=table, rows=rows)


def _rows(sql: Sql, *parameters: object, table: str, condition: str) -> str:
    """Returns rows of SQLite as a JSON list of objects."""
    columns = [name for (name,) in sql("SELECT name FROM pragma_table_info(?)", table)]
    rows = sql(f"SELECT * FROM {table} WHERE {condition}", *parameters)
    return json.dumps([dict(zip(columns, row, strict=True)) for row in rows])


def _insert(sql: Sql, *, table: str, rows: str) -> None:
    source = f"json_populate_recordset(NULL::{table}, ?::json)"
    sql(f"INSERT INTO {table} SELECT * FROM {source} ON CONFLICT DO NOTHING", rows)


def _create_table(sql: Sql) -> None:
    sql("CREATE TABLE moves (seal TEXT PRIMARY KEY)")
