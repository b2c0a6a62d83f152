"""The table `costs`: what each run spent on each day. It is kept in step with the chains, so a report reads no chain.

A model call counts on the UTC day on which it began, as it does under a spending limit.
"""

import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from decimal import Decimal

from axon.events import Billed
from axon.journal.chain import Row
from axon.storage.database import Sql

_DAY_LENGTH = len("2027-01-31")
_IN_PERIOD = "day BETWEEN ? AND ? AND tenant = coalesce(?, tenant)"


@dataclass(frozen=True)
class Cost:
    """What some model calls cost."""

    amount: Decimal = Decimal(0)
    unpriced_calls: int = 0
    """The calls of a model with no price. What they cost is unknown, and is not in `amount`."""

    @staticmethod
    def of(bill: Billed) -> "Cost":
        """What one call cost."""
        return Cost(bill.cost, unpriced_calls=int(not bill.cost_known))

    @staticmethod
    def sum(costs: Collection["Cost"]) -> "Cost":
        """The cost of all their calls together."""
        amount = sum((cost.amount for cost in costs), Decimal(0))
        return Cost(amount, sum(cost.unpriced_calls for cost in costs))


@dataclass(frozen=True)
class DailyCost:
    """What the kept runs of one name cost one tenant on one day."""

    day: str
    tenant: str
    name: str
    cost: Cost


def record_bill(sql: Sql, run: str, row: Row, bill: Billed) -> None:
    """Adds the bill in a new `row` of a run's chain to the run's costs. The caller has locked the run."""
    cost = Cost.of(bill)
    if cost == Cost():
        return
    [(tenant, name, created)] = sql("SELECT tenant, name, created FROM runs WHERE id = ?", run)
    day = day_of(row.time)
    if day != day_of(created):
        day = _day_of_call(sql, run, bill) or day
    query = "SELECT amount, unpriced_calls FROM costs WHERE run = ? AND day = ?"
    for amount, unpriced_calls in sql(query, run, day):
        cost = Cost.sum([cost, Cost(Decimal(amount), unpriced_calls)])
    store = """INSERT INTO costs VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (run, day)
               DO UPDATE SET amount = excluded.amount, unpriced_calls = excluded.unpriced_calls"""
    columns = (run, day, tenant, name, format(cost.amount, "f"), cost.unpriced_calls)
    sql(store, *columns)


def daily_costs(sql: Sql, dialect: str, month: str, tenant: str | None) -> list[DailyCost]:
    """The costs of the kept runs in a month such as `2027-01`, for one tenant or for all."""
    # SQLite has no exact sum of decimals, so each group's amounts are joined there and added here.
    join = {"sqlite": "group_concat", "postgres": "string_agg"}[dialect]
    query = f"""SELECT day, tenant, name, {join}(amount, ' '), sum(unpriced_calls) FROM costs
                WHERE {_IN_PERIOD} GROUP BY day, tenant, name"""
    return [
        DailyCost(day, tenant, name, Cost(_sum(amounts.split()), int(unpriced_calls)))
        for day, tenant, name, amounts, unpriced_calls in sql(query, *_first_and_last_day(month), tenant)
    ]


def total(sql: Sql, period: str, tenant: str | None) -> Decimal:
    """What the kept runs spent in a day such as `2027-01-31` or in a month, for one tenant or for all."""
    found = sql(f"SELECT amount FROM costs WHERE {_IN_PERIOD}", *_first_and_last_day(period), tenant)
    return _sum(amount for (amount,) in found)


def day_of(time: str) -> str:
    """The day of a time that the journal has stored."""
    return time[:_DAY_LENGTH]


def _day_of_call(sql: Sql, run: str, bill: Billed) -> str | None:
    """The day on which the call began that `bill` is for."""
    start = f'{{"kind":"asked","at":{json.dumps(bill.at)},'
    query = f"SELECT time FROM chain WHERE run = ? AND substr(data, 1, {len(start)}) = ? ORDER BY seq DESC LIMIT 1"
    if found := sql(query, run, start):
        return day_of(found[0][0])
    return None


def _first_and_last_day(period: str) -> tuple[str, str]:
    if len(period) == _DAY_LENGTH:
        return period, period
    return f"{period}-01", f"{period}-31"


def _sum(amounts: Iterable[str]) -> Decimal:
    return sum(map(Decimal, amounts), Decimal(0))
