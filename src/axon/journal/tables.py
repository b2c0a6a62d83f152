"""The journal's tables, and the statements that keep a run's summary in step with its chain."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from axon.errors import UnknownRun
from axon.events import Billed, Ended, Escalated, Event, Replied, encode
from axon.journal import chain
from axon.journal.chain import Head, Row
from axon.journal.runs import Run
from axon.storage.database import Migration, Sql
from axon.usage import Usage
from axon.values import Json

TABLES = {
    "programs": "digest TEXT PRIMARY KEY, sources TEXT NOT NULL",
    "runs": """
        id TEXT PRIMARY KEY, name TEXT NOT NULL, tenant TEXT NOT NULL, session TEXT, program TEXT NOT NULL,
        follows TEXT, created TEXT NOT NULL, updated TEXT NOT NULL, status TEXT NOT NULL,
        head_seq BIGINT NOT NULL, head_hash TEXT NOT NULL, ending BIGINT, questions TEXT NOT NULL DEFAULT '[]',
        iterations BIGINT NOT NULL DEFAULT 0, tokens BIGINT NOT NULL DEFAULT 0,
        seconds DOUBLE PRECISION NOT NULL DEFAULT 0, cost TEXT NOT NULL DEFAULT '0'""",
    "chain": """
        run TEXT NOT NULL, seq BIGINT NOT NULL, time TEXT NOT NULL, tag TEXT NOT NULL, data TEXT NOT NULL,
        hash TEXT NOT NULL, PRIMARY KEY (run, seq)""",
    "held": "run TEXT NOT NULL, at TEXT NOT NULL, content TEXT NOT NULL, PRIMARY KEY (run, at)",
    "owners": "run TEXT NOT NULL, lane TEXT NOT NULL, owner TEXT NOT NULL, PRIMARY KEY (run, lane)",
    "requests": "request_key TEXT PRIMARY KEY, run TEXT NOT NULL, digest TEXT NOT NULL",
}


def _create(sql: Sql) -> None:
    for name, columns in TABLES.items():
        sql(f"CREATE TABLE {name} ({columns})")
    for columns in ("created, id", "status, created", "tenant, created", "program", "follows"):
        sql(f"CREATE INDEX runs_by_{columns.partition(',')[0]} ON runs ({columns})")
    sql("CREATE INDEX requests_by_run ON requests (run)")


def _add_business_keys(sql: Sql) -> None:
    sql("""CREATE TABLE effects (
        tenant TEXT NOT NULL, tool TEXT NOT NULL, digest TEXT NOT NULL, state TEXT NOT NULL, attempts BIGINT NOT NULL,
        holder TEXT NOT NULL, heartbeat DOUBLE PRECISION NOT NULL, run TEXT, at TEXT NOT NULL, digests TEXT NOT NULL,
        arguments TEXT, result TEXT, PRIMARY KEY (tenant, tool, digest))""")
    sql("CREATE INDEX effects_by_run ON effects (run)")


MIGRATIONS: tuple[Migration, ...] = (_create, _add_business_keys)
"""The format version is their count. A released one never changes."""


@dataclass(frozen=True)
class Entry:
    """An event that is ready to join a chain."""

    time: str
    tag: str
    event: Event
    text: str

    @staticmethod
    def of(tag: str, event: Event) -> "Entry":
        return Entry(chain.now(), tag, event, encode(event))


def lock(sql: Sql, run: str) -> tuple[Head, Decimal]:
    """Keeps other writers off the run until the transaction ends. Gives its head and its cost so far."""
    for seq, digest, cost in sql(
        "UPDATE runs SET head_seq = head_seq WHERE id = ? RETURNING head_seq, head_hash, cost", run
    ):
        return Head(seq, digest), Decimal(cost)
    raise UnknownRun(run)


def append(sql: Sql, run: str, entries: Sequence[Entry], seconds: float = 0.0) -> list[Row]:
    head, cost = lock(sql, run)
    rows, used = [], Usage(cost=cost)
    for entry in entries:
        rows.append(row := chain.link(head, entry.time, entry.tag, entry.text))
        head = Head(row.seq, row.hash)
        sql("INSERT INTO chain VALUES (?, ?, ?, ?, ?, ?)", run, row.seq, row.time, row.tag, row.text, row.hash)
        match entry.event:
            case Billed() as bill:
                used += Usage(tokens=bill.input_tokens + bill.output_tokens, cost=bill.cost)
            case Replied(iteration=True):
                used += Usage(iterations=1)
            case Ended(status=status):
                sql("UPDATE runs SET status = ?, ending = ?, questions = '[]' WHERE id = ?", status, row.seq, run)
    sql(
        """UPDATE runs SET head_seq = ?, head_hash = ?, updated = ?, iterations = iterations + ?, tokens = tokens + ?,
           cost = ?, seconds = CASE WHEN seconds < ? THEN ? ELSE seconds END WHERE id = ?""",
        *(
            head.seq,
            head.hash,
            chain.now(),
            used.iterations,
            used.tokens,
            format(used.cost, "f"),
            seconds,
            seconds,
            run,
        ),
    )
    return rows


def reopen(sql: Sql, run: str) -> None:
    sql("UPDATE runs SET status = 'running', ending = NULL, questions = '[]' WHERE id = ?", run)


def rows(sql: Sql, run: str, after: int = 0, limit: int = 2**62) -> list[Row]:
    query = "SELECT seq, time, tag, data, hash FROM chain WHERE run = ? AND seq > ? ORDER BY seq LIMIT ?"
    return [Row(*columns) for columns in sql(query, run, after, limit)]


def held(sql: Sql, run: str, at: str) -> Json:
    found = sql("SELECT content FROM held WHERE run = ? AND at = ?", run, at)
    content: Json = json.loads(found[0][0]) if found else None
    return content


def runs(sql: Sql, where: str, *parameters: object) -> list[Run]:
    query = f"""
        SELECT id, name, status, data, questions, iterations, tokens, seconds, cost, tenant, session, created, updated
        FROM runs LEFT JOIN chain ON chain.run = runs.id AND chain.seq = runs.ending WHERE {where}"""
    return [_run(columns) for columns in sql(query, *parameters)]


def run(sql: Sql, id: str) -> Run:
    for found in runs(sql, "id = ?", id):
        return found
    raise UnknownRun(id)


def _run(columns: tuple[Any, ...]) -> Run:
    id, name, status, ending, questions, iterations, tokens, seconds, cost, *rest = columns
    ended = json.loads(ending or "{}")
    return Run(
        id,
        name,
        status,
        ended.get("output"),
        Usage(iterations, tokens, seconds, Decimal(cost)),
        ended.get("stuck_on"),
        ended.get("error"),
        tuple(Escalated(**question) for question in json.loads(questions)),
        *rest,
    )
