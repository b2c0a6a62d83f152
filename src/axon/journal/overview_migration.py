"""The step of the journal's migration that adds `costs` and `runs.input_preview`, and fills them from the chains."""

import json
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress

from axon.events import Asked
from axon.journal import bills
from axon.journal.chain import Row
from axon.journal.costs import Cost, day_of
from axon.journal.previews import store_preview
from axon.position import Position
from axon.storage.database import Sql

_RUNS_AT_ONCE = 50


def add_costs_and_previews(sql: Sql) -> None:
    """Adds the table, the column and the indexes of `listing`, and fills them for the runs that are stored already."""
    sql("ALTER TABLE runs ADD COLUMN input_preview TEXT")
    sql("""CREATE TABLE costs (
        run TEXT NOT NULL, day TEXT NOT NULL, tenant TEXT NOT NULL, name TEXT NOT NULL, amount TEXT NOT NULL,
        unpriced_calls BIGINT NOT NULL, PRIMARY KEY (run, day))""")
    sql("CREATE INDEX costs_by_day ON costs (day, tenant, name, amount, unpriced_calls)")
    sql("CREATE INDEX runs_by_tenant_and_status ON runs (tenant, status, created, id)")
    sql("CREATE INDEX runs_by_name ON runs (name, created, id)")
    for first, last in _ranges_of_ids(sql):
        _fill_previews(sql, first, last)
        _fill_costs(sql, first, last)


def _ranges_of_ids(sql: Sql) -> Iterator[tuple[str, str]]:
    ids = [id for (id,) in sql("SELECT id FROM runs ORDER BY id")]
    for start in range(0, len(ids), _RUNS_AT_ONCE):
        batch = ids[start : start + _RUNS_AT_ONCE]
        yield batch[0], batch[-1]


def _fill_previews(sql: Sql, first: str, last: str) -> None:
    query = "SELECT run, data FROM chain WHERE run BETWEEN ? AND ? AND data LIKE ?"
    for run, data in sql(query, first, last, '{"kind":"started","at":"",%'):
        with suppress(*bills.DAMAGED_ROW):
            store_preview(sql, run, json.loads(data)["input"])


def _fill_costs(sql: Sql, first: str, last: str) -> None:
    insert = "INSERT INTO costs SELECT id, ?, tenant, name, ?, ? FROM runs WHERE id = ?"
    for run, rows in _rows_about_calls(sql, first, last).items():
        for day, cost in _costs_by_day(rows).items():
            if cost != Cost():
                sql(insert, day, format(cost.amount, "f"), cost.unpriced_calls, run)


def _rows_about_calls(sql: Sql, first: str, last: str) -> dict[str, list[Row]]:
    query = f"""SELECT run, seq, time, tag, data, hash FROM chain
                WHERE run BETWEEN ? AND ? AND ({bills.ROW_CONDITION}) ORDER BY run, seq"""
    rows = defaultdict(list)
    for run, *columns in sql(query, first, last, *bills.ROW_PATTERNS):
        rows[run].append(Row(*columns))
    return rows


def _costs_by_day(rows: Sequence[Row]) -> dict[str, Cost]:
    # The calls at one position follow each other, so its first bill is for its first call.
    days_of_calls: defaultdict[Position, deque[str]] = defaultdict(deque)
    for row in rows:
        with suppress(*bills.DAMAGED_ROW):
            if isinstance(row.event, Asked):
                days_of_calls[row.event.at].append(day_of(row.time))
    costs = defaultdict(list)
    for bill in bills.of_rows(rows).settled:
        costs[days_of_calls[bill.at].popleft()].append(Cost.of(bill))
    return {day: Cost.sum(of_day) for day, of_day in costs.items()}
