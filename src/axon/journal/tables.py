"""The journal's tables, and the statements that keep a run's summary in step with its chain.

| Table | Has a row for each |
|---|---|
| `runs` | Run: its status, its usage, the start of its input and the head of its chain |
| `chain` | Event of a run |
| `programs` | Set of `.axon` sources that some run started with |
| `held` | Piece of content that is kept outside the chain, so that it can be deleted |
| `sealed` | Event whose content is kept outside the chain, since a shield may yet stop it |
| `images` | Image that a tool has returned in a run |
| `owners` | Lease |
| `requests` | Idempotency key |
| `effects` | Business key |
| `costs` | Run and day on which it spent something |
| `spending` | Day and month, and each tenant's month, in which a spending limit was in force |
| `reservations` | Model call that is under way under a spending limit |
| `notices` | Notice that is not yet delivered |
"""

import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

from axon.errors import UnknownRun
from axon.events import Accepted, Billed, Ended, Escalated, Event, Replied, Started, encode
from axon.journal import bills, chain, costs, previews, sealing
from axon.journal.chain import Head, Row
from axon.journal.images import add_images
from axon.journal.overview_migration import add_costs_and_previews
from axon.journal.runs import Run
from axon.position import Position
from axon.storage.database import Migration, Sql
from axon.usage import Usage
from axon.values import Json

NO_LIMIT = 2**62
"""A `LIMIT` that both stores take, and that no table reaches."""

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
"""The columns of each table of format 1. Later migrations add to these."""


def _create_tables(sql: Sql) -> None:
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


def _add_spending(sql: Sql) -> None:
    sql("""CREATE TABLE spending (
        period TEXT NOT NULL, tenant TEXT NOT NULL, amount TEXT NOT NULL, PRIMARY KEY (period, tenant))""")
    sql("CREATE TABLE reservations (id TEXT PRIMARY KEY, tenant TEXT NOT NULL, heartbeat DOUBLE PRECISION NOT NULL)")


def _add_usage_flags(sql: Sql) -> None:
    sql("ALTER TABLE runs ADD COLUMN cost_known BIGINT NOT NULL DEFAULT 1")
    sql("ALTER TABLE runs ADD COLUMN estimated BIGINT NOT NULL DEFAULT 0")
    sql("ALTER TABLE runs ADD COLUMN seconds_stored_at DOUBLE PRECISION NOT NULL DEFAULT 0")
    # Only a bill with a fault, or with a cost of zero however it is written, can change a flag.
    query = """SELECT DISTINCT run FROM chain WHERE data LIKE ?
               AND (data NOT LIKE ? OR replace(replace(data, '0', ''), '.', '') LIKE ?)"""
    for (run,) in sql(query, '{"kind":"billed"%', '%"fault":null%', '%"cost":""%'):
        used = sum(map(bills.usage_of, bills.read(sql, run).settled), Usage())
        update = "UPDATE runs SET cost_known = ?, estimated = ? WHERE id = ?"
        sql(update, int(used.cost_known), int(used.estimated), run)


def _add_notices(sql: Sql) -> None:
    sql("""CREATE TABLE notices (
        id TEXT PRIMARY KEY, run TEXT NOT NULL, created TEXT NOT NULL, body TEXT NOT NULL,
        attempts BIGINT NOT NULL DEFAULT 0, due DOUBLE PRECISION NOT NULL DEFAULT 0,
        claimed_until DOUBLE PRECISION NOT NULL DEFAULT 0)""")
    sql("CREATE INDEX notices_by_due ON notices (due, created)")
    sql("CREATE INDEX notices_by_run ON notices (run)")


def _add_context_of_keys(sql: Sql) -> None:
    sql("ALTER TABLE effects ADD COLUMN context TEXT")


def _add_labels_and_sealed(sql: Sql) -> None:
    sql("ALTER TABLE effects ADD COLUMN untrusted TEXT")
    sealing.add_sealed(sql)


MIGRATIONS: tuple[Migration, ...] = (
    _create_tables,
    _add_business_keys,
    _add_spending,
    _add_usage_flags,
    _add_notices,
    add_costs_and_previews,
    _add_context_of_keys,
    add_images,
    _add_labels_and_sealed,
)
"""The steps that build the journal's tables. The format version is their count. A released step never changes."""


@dataclass(frozen=True)
class Entry:
    """An event that is ready to join a chain."""

    time: str
    tag: str
    event: Event
    text: str
    sealed: str | None = None
    """The content that is stored apart. `event` and `text` then have placeholders."""

    @staticmethod
    def of(tag: str, event: Event) -> "Entry":
        """The entry for an event that happens now."""
        return Entry(chain.now(), tag, event, encode(event))

    @staticmethod
    def sealing(tag: str, event: Event) -> "Entry":
        """As `of`, with the event's content kept out of the chain."""
        blank, content = sealing.seal(event)
        if content is None:
            return Entry.of(tag, event)
        return Entry(chain.now(), tag, blank, encode(blank, sealed=sealing.digest_of(content)), sealed=content)


class Tip(NamedTuple):
    """What the next row of a run builds on: the head of its chain, and its cost so far."""

    head: Head
    cost: Decimal


def insert_run(sql: Sql, id: str, accepted: Accepted, sources: Mapping[str, str]) -> Tip:
    """Adds a run with an empty chain, and returns its tip. The `sources` of its program are stored only once."""
    # The update writes nothing, but it locks the row against a prune that would find it unused.
    keep = "INSERT INTO programs VALUES (?, ?) ON CONFLICT (digest) DO UPDATE SET digest = excluded.digest WHERE false"
    sql(keep, accepted.program, json.dumps(sources))
    insert = """INSERT INTO runs (id, name, tenant, session, program, follows, created, updated, status, head_seq,
                head_hash) VALUES (?, ?, ?, ?, ?, ?, ?, ?, 'running', 0, ?)"""
    now = chain.now()
    columns = (id, accepted.name, accepted.tenant, accepted.session, accepted.program, accepted.after, now, now)
    head = Head.empty(id)
    sql(insert, *columns, head.hash)
    return Tip(head, cost=Decimal(0))


def lock(sql: Sql, run: str) -> Tip:
    """Keeps other writers off the run until the transaction ends, and returns its tip."""
    found = sql("UPDATE runs SET head_seq = head_seq WHERE id = ? RETURNING head_seq, head_hash, cost", run)
    if not found:
        raise UnknownRun(run)
    [(seq, head_hash, cost)] = found
    return Tip(Head(seq, head_hash), Decimal(cost))


def append(sql: Sql, run: str, entries: Sequence[Entry], seconds: float = 0.0, *, tip: Tip | None = None) -> list[Row]:
    """Adds `entries` to a run's chain, brings the run's summary up to date, and returns the new rows.

    `seconds` is the run's total time at work. The stored total never falls.
    A caller that has just locked or inserted the run gives its `tip`.
    """
    head, cost = tip or lock(sql, run)
    new_rows = []
    used = Usage(cost=cost)
    for entry in entries:
        row = chain.link(head, entry.time, entry.tag, entry.text)
        new_rows.append(row)
        head = Head(row.seq, row.hash)
        columns = (run, row.seq, row.time, row.tag, row.text, row.hash)
        sql("INSERT INTO chain VALUES (?, ?, ?, ?, ?, ?)", *columns)
        if entry.sealed:
            sealing.store(sql, run, row.seq, entry.event, entry.sealed)
        match entry.event:
            case Billed() as bill:
                used += bills.usage_of(bill)
                costs.record_bill(sql, run, row, bill)
            case Started() as started if started.at.is_root and not entry.sealed:
                previews.store_preview(sql, run, started.input)
            case Replied(iteration=True):
                used += Usage(iterations=1)
            case Ended(status=status):
                sql("UPDATE runs SET status = ?, ending = ?, questions = '[]' WHERE id = ?", status, row.seq, run)
    update = """UPDATE runs SET head_seq = ?, head_hash = ?, updated = ?,
                iterations = iterations + ?, tokens = tokens + ?, cost = ?,
                cost_known = cost_known & ?, estimated = estimated | ?,
                seconds = CASE WHEN seconds < ? THEN ? ELSE seconds END, seconds_stored_at = ? WHERE id = ?"""
    new_head = (head.seq, head.hash, chain.now())
    new_usage = (used.iterations, used.tokens, format(used.cost, "f"), int(used.cost_known), int(used.estimated))
    new_time = (seconds, seconds, time.time())
    sql(update, *new_head, *new_usage, *new_time, run)
    return new_rows


def reopen(sql: Sql, run: str) -> None:
    """Marks a run as `running` again, with no ending and no questions."""
    sql("UPDATE runs SET status = 'running', ending = NULL, questions = '[]' WHERE id = ?", run)
    sealing.hide_all(sql, run)


def rows(sql: Sql, run: str, after: int = 0, limit: int = NO_LIMIT, *, with_hidden: bool = False) -> list[Row]:
    """The rows of a run's chain that follow row number `after`, in order.

    A sealed row comes with its content if that is readable, or if the caller asks `with_hidden`.
    """
    query = """SELECT chain.seq, time, tag, data, hash, content FROM chain
               LEFT JOIN sealed ON sealed.run = chain.run AND sealed.seq = chain.seq AND readable + ? > 0
               WHERE chain.run = ? AND chain.seq > ? ORDER BY chain.seq LIMIT ?"""
    return [Row(*columns) for columns in sql(query, int(with_hidden), run, after, limit)]


def hold(sql: Sql, run: str, at: Position, content: Json) -> None:
    """Keeps `content` outside the chain, in place of anything that was held at `at`."""
    statement = "INSERT INTO held VALUES (?, ?, ?) ON CONFLICT (run, at) DO UPDATE SET content = excluded.content"
    sql(statement, run, at, json.dumps(content))


def held(sql: Sql, run: str, at: Position) -> Json:
    """The content that is held at `at`, or None."""
    found = sql("SELECT content FROM held WHERE run = ? AND at = ?", run, at)
    if not found:
        return None
    content: Json = json.loads(found[0][0])
    return content


def drop(sql: Sql, run: str, at: Position) -> None:
    """Deletes the content that is held at `at`."""
    sql("DELETE FROM held WHERE run = ? AND at = ?", run, at)


def runs(sql: Sql, where: str, *parameters: object) -> list[Run]:
    """The runs that a `WHERE` clause selects. The clause may end in `ORDER BY` and `LIMIT`."""
    query = f"""
        SELECT id, name, status, data, questions, tenant, session, created, updated,
               iterations, tokens, seconds, cost, cost_known, estimated
        FROM runs LEFT JOIN chain ON chain.run = runs.id AND chain.seq = runs.ending WHERE {where}"""
    return [_run_from_columns(columns) for columns in sql(query, *parameters)]


def run(sql: Sql, id: str) -> Run:
    """The run with this id. Raises `UnknownRun` if there is none."""
    found = runs(sql, "id = ?", id)
    if not found:
        raise UnknownRun(id)
    return found[0]


def _run_from_columns(columns: tuple[Any, ...]) -> Run:
    id, name, status, ending, questions, tenant, session, created, updated, *used = columns
    iterations, tokens, seconds, cost, cost_known, estimated = used
    ended = json.loads(ending or "{}")
    return Run(
        id=id,
        name=name,
        status=status,
        output=ended.get("output"),
        usage=Usage(iterations, tokens, seconds, Decimal(cost), cost_known=bool(cost_known), estimated=bool(estimated)),
        stuck_on=ended.get("stuck_on"),
        error=ended.get("error"),
        questions=tuple(Escalated(**question) for question in json.loads(questions)),
        tenant=tenant,
        session=session,
        created=created,
        updated=updated,
    )
