"""What a project has spent in each day and month, shared by all its runs, requests and processes.

A model call adds the most that it can cost before it is made, and takes back afterwards what it did not use.
So if its process dies, the call stays charged in full.
"""

import secrets
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import Literal, TypeAlias

from axon.journal import costs
from axon.journal.keys import SILENT_SECONDS
from axon.storage.database import Database, Sql

LimitName: TypeAlias = Literal["daily", "monthly", "tenant_monthly"]

_ALL_TENANTS = ""
"""Stands for the whole project in the column `tenant`. No tenant has an empty name."""

_MONTH_LENGTH = len("2027-01")

_FORGOTTEN_SECONDS = 7 * 86_400
"""A reservation that has been silent for this long will never be settled, so its row is deleted."""


@dataclass(frozen=True)
class SpendingLimits:
    """The most that a project may spend in a UTC day, in a UTC month, and for one tenant in a month."""

    daily: Decimal | None = None
    monthly: Decimal | None = None
    tenant_monthly: Decimal | None = None

    def __bool__(self) -> bool:
        return any(limit is not None for limit in vars(self).values())


@dataclass(frozen=True)
class _Account:
    """One row of the table `spending`."""

    period: str
    """A day such as `2027-01-31`, or a month such as `2027-01`."""
    tenant: str

    @property
    def limit(self) -> LimitName:
        """The name of the limit that applies to it."""
        if self.tenant != _ALL_TENANTS:
            return "tenant_monthly"
        if len(self.period) == _MONTH_LENGTH:
            return "monthly"
        return "daily"


@dataclass(frozen=True)
class Headroom:
    """What is left under the tightest limit."""

    limit: LimitName
    left: Decimal
    may_grow: bool
    """Calls that are under way have reserved under this limit, and will give back what they do not use."""


@dataclass(frozen=True)
class SpendingReservation:
    """Money that is set aside for one model call. Its holder sends heartbeats until it settles."""

    database: Database
    id: str
    accounts: tuple[_Account, ...]
    amount: Decimal
    limit: LimitName
    """The limit that was the tightest when it was made."""

    async def beat(self) -> None:
        """Records that the call is still under way, so that others wait for it."""
        statement = "UPDATE reservations SET heartbeat = ? WHERE id = ?"
        await self.database.write(lambda sql: sql(statement, time.time(), self.id))

    async def settle(self, cost: Decimal) -> None:
        """Replaces the amount with what the call cost, in the day in which it began. A second time does nothing."""

        def work(sql: Sql) -> None:
            spent = {account: _lock(sql, account) for account in self.accounts}
            if sql("DELETE FROM reservations WHERE id = ? RETURNING id", self.id):
                for account in self.accounts:
                    _store(sql, account, spent[account] - self.amount + cost)

        await self.database.write(work)


class SpendingStore:
    """The spending that one tenant's calls count towards, and the limits on it. The store opens at the first use."""

    def __init__(self, open_database: Callable[[], Awaitable[Database]], tenant: str, limits: SpendingLimits) -> None:
        self._open_database = open_database
        self.tenant = tenant
        self.limits = limits

    async def headroom(self) -> Headroom:
        """What is left now. This locks nothing."""
        database = await self._open_database()
        accounts = self._accounts()
        return await database.read(lambda sql: self._headroom(sql, {each: _spent(sql, each) for each in accounts}))

    async def reserve(self, *, least: Decimal, most: Decimal) -> SpendingReservation | Headroom:
        """Sets aside `most` or, if no more will come free, all that is left, provided that is at least `least`.

        Otherwise nothing is set aside, and this returns what is left.
        """
        database = await self._open_database()
        accounts = self._accounts()
        id = secrets.token_hex(16)

        def work(sql: Sql) -> SpendingReservation | Headroom:
            spent = {account: _lock(sql, account) for account in accounts}
            headroom = self._headroom(sql, spent)
            if headroom.left < most and (headroom.may_grow or headroom.left < least):
                return headroom
            amount = min(most, headroom.left)
            for account in accounts:
                _store(sql, account, spent[account] + amount)
            sql("DELETE FROM reservations WHERE heartbeat < ?", time.time() - _FORGOTTEN_SECONDS)
            sql("INSERT INTO reservations VALUES (?, ?, ?)", id, self.tenant, time.time())
            return SpendingReservation(database, id, accounts, amount=amount, limit=headroom.limit)

        return await database.write(work)

    def _accounts(self) -> tuple[_Account, ...]:
        """The accounts of this moment, in the order in which every transaction locks them."""
        day = today()
        month = day[:_MONTH_LENGTH]
        return _Account(day, _ALL_TENANTS), _Account(month, _ALL_TENANTS), _Account(month, self.tenant)

    def _headroom(self, sql: Sql, spent: dict[_Account, Decimal]) -> Headroom:
        left = dict(self._left(spent))
        tightest = min(left, key=left.__getitem__)
        query = "SELECT 1 FROM reservations WHERE heartbeat > ? AND ? IN (tenant, '') LIMIT 1"
        open_calls = sql(query, time.time() - SILENT_SECONDS, tightest.tenant)
        return Headroom(tightest.limit, left[tightest], may_grow=bool(open_calls))

    def _left(self, spent: dict[_Account, Decimal]) -> Iterator[tuple[_Account, Decimal]]:
        for account, amount in spent.items():
            limit: Decimal | None = getattr(self.limits, account.limit)
            if limit is not None:
                yield account, limit - amount


def add_spent(sql: Sql, period: str, tenant: str, amount: Decimal) -> None:
    """Adds an amount to one row of the table `spending`, such as what was spent in another store."""
    account = _Account(period, tenant)
    _store(sql, account, _lock(sql, account) + amount)


def today() -> str:
    """The day in UTC, such as `2027-01-31`."""
    return datetime.now(UTC).date().isoformat()


def recorded_for_project(sql: Sql, periods: Sequence[str]) -> dict[str, Decimal]:
    """What counts towards the project's limits in each of these days and months that had a call under a limit."""
    query = f"SELECT period, amount FROM spending WHERE tenant = ? AND period IN ({', '.join('?' for _ in periods)})"
    return {period: Decimal(amount) for period, amount in sql(query, _ALL_TENANTS, *periods)}


def recorded_for_tenants(sql: Sql, month: str, tenant: str | None) -> dict[str, Decimal]:
    """What counts towards the limit of each tenant, or of one `tenant`, that made a call under a limit in a month."""
    query = "SELECT tenant, amount FROM spending WHERE period = ? AND tenant <> ? AND tenant = coalesce(?, tenant)"
    return {name: Decimal(amount) for name, amount in sql(query, month, _ALL_TENANTS, tenant)}


def _lock(sql: Sql, account: _Account) -> Decimal:
    """Keeps other writers off an account until the transaction ends, and returns what it has spent."""
    statement = """INSERT INTO spending VALUES (?, ?, ?)
                   ON CONFLICT (period, tenant) DO UPDATE SET amount = spending.amount RETURNING amount"""
    [(amount,)] = sql(statement, account.period, account.tenant, format(_spent(sql, account), "f"))
    return Decimal(amount)


def _spent(sql: Sql, account: _Account) -> Decimal:
    if found := sql("SELECT amount FROM spending WHERE period = ? AND tenant = ?", account.period, account.tenant):
        return Decimal(found[0][0])
    # The limits may have been set just now. Runs are stored, so what they have spent without them can be counted.
    return costs.total(sql, account.period, account.tenant or None)


def _store(sql: Sql, account: _Account, amount: Decimal) -> None:
    statement = "UPDATE spending SET amount = ? WHERE period = ? AND tenant = ?"
    sql(statement, format(amount, "f"), account.period, account.tenant)
