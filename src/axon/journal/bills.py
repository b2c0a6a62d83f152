"""What a run's model calls were charged, as its chain tells, and what is still due for those that have no bill."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

from axon.events import Accepted, Asked, Billed, Resumed, Started
from axon.journal.chain import Row
from axon.position import Position
from axon.storage.database import Sql
from axon.usage import Usage

ROW_PATTERNS = tuple(f'{{"kind":"{kind}"%' for kind in ("accepted", "started", "resumed", "asked", "billed"))
ROW_CONDITION = " OR ".join("data LIKE ?" for _ in ROW_PATTERNS)
"""With `ROW_PATTERNS` as its parameters, this selects the rows of a chain that `of_rows` looks at."""

DAMAGED_ROW = (ValueError, LookupError, TypeError, ArithmeticError)
"""What reading a row can raise that someone has changed."""


@dataclass(frozen=True)
class Bills:
    """The model calls of one run."""

    settled: tuple[Billed, ...]
    """The bills on record, oldest first."""
    open_calls: tuple[Asked, ...]
    """The calls that have begun and have no bill."""


def read(sql: Sql, run: str) -> Bills:
    """The model calls of a stored run."""
    query = f"SELECT seq, time, tag, data, hash FROM chain WHERE run = ? AND ({ROW_CONDITION}) ORDER BY seq"
    return of_rows(Row(*columns) for columns in sql(query, run, *ROW_PATTERNS))


def of_rows(rows: Iterable[Row]) -> Bills:
    """The model calls among a chain's rows. Where a row of format 1 lacks a flag, the rows before it supply one."""
    settled: list[Billed] = []
    open_calls: dict[Position, list[Asked]] = defaultdict(list)
    with_max_cost: set[Position] = set()
    for row in rows:
        # A damaged row must not keep its run from being cancelled, or its store from being upgraded.
        with suppress(*DAMAGED_ROW):
            match row.event:
                case Accepted() | Started() | Resumed() as event if event.budgets.max_cost is not None:
                    with_max_cost.add(event.at)
                case Asked() as asked:
                    if "cost_known" not in row.data:
                        asked = replace(asked, cost_known=_had_price(asked, with_max_cost))
                    open_calls[asked.at].append(asked)
                case Billed() as bill:
                    asked = open_calls[bill.at].pop()
                    if "cost_known" not in row.data:
                        bill = _with_flags(bill, asked)
                    settled.append(bill)
    return Bills(tuple(settled), tuple(asked for calls in open_calls.values() for asked in calls))


def of_reservation(asked: Asked, fault: str) -> Billed:
    """The bill for a call whose own never came. The provider may have charged for it, so it costs its reservation."""
    return Billed(
        asked.at,
        input_tokens=asked.tokens,
        output_tokens=0,
        cost=asked.cost,
        fault=fault,
        cost_known=asked.cost_known,
        estimated=True,
    )


def usage_of(bill: Billed) -> Usage:
    """What one bill adds to the usage of its run."""
    tokens = bill.input_tokens + bill.output_tokens
    return Usage(tokens=tokens, cost=bill.cost, cost_known=bill.cost_known, estimated=bill.estimated)


def _had_price(asked: Asked, with_max_cost: set[Position]) -> bool:
    """Whether a call of format 1 shows that its model had a price. No call was made under `max_cost` without one."""
    is_under_max_cost = not with_max_cost.isdisjoint(asked.at.lineage())
    return asked.cost > 0 or asked.model.startswith("local:") or is_under_max_cost


def _with_flags(bill: Billed, asked: Asked) -> Billed:
    """A bill of format 1, with the flags that it would have today."""
    tokens = bill.input_tokens + bill.output_tokens
    cost_known = asked.cost_known or bill.cost > 0 or tokens == 0
    return replace(bill, cost_known=cost_known, estimated=bill.fault is not None and tokens == asked.tokens)
