"""What a project spent in one month: by day, by what was run, and by tenant.

Two records make up the report. The table `costs` has what the kept runs spent. The table `spending` has the figures
that the limits are enforced against, which also count plain requests, pruned runs and calls that are under way.
"""

import calendar
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

from axon.journal import costs, spending
from axon.journal.costs import Cost, DailyCost
from axon.storage.database import Database, Sql


@dataclass(frozen=True)
class Spent:
    """What was spent in some period, by the project, by a tenant or by the runs of one name."""

    runs: Cost
    """What the kept runs spent."""
    recorded: Decimal | None = None
    """The figure in the table `spending`, which has one only where a call was made under a limit."""

    @property
    def counted(self) -> Decimal:
        """The figure that a limit is enforced against. It lacks what was spent while all limits were taken away."""
        if self.recorded is None:
            return self.runs.amount
        return self.recorded

    @property
    def total(self) -> Decimal:
        """All that is known to have been spent."""
        return max(self.runs.amount, self.counted)

    @property
    def other(self) -> Decimal:
        """The part of the total that no kept run accounts for."""
        return self.total - self.runs.amount


@dataclass(frozen=True)
class SpendingReport:
    """The spending of one month. `names` and `tenants` have the largest first."""

    month: Spent
    days: Mapping[str, Spent]
    """Every day of the month, in order."""
    names: Mapping[str, Spent]
    tenants: Mapping[str, Spent]


async def read_report(database: Database, month: str, tenant: str | None) -> SpendingReport:
    """The report on a month such as `2027-01`. With a `tenant`, no figure in it depends on any other tenant."""
    days = _days_of(month)

    def work(sql: Sql) -> SpendingReport:
        daily = costs.daily_costs(sql, database.dialect, month, tenant)
        by_day = _sum_by(daily, lambda each: each.day)
        by_name = _sum_by(daily, lambda each: each.name)
        by_tenant = _sum_by(daily, lambda each: each.tenant)
        of_tenants = spending.recorded_for_tenants(sql, month, tenant)
        of_periods: dict[str, Decimal] = {}
        if tenant is None:
            of_periods = spending.recorded_for_project(sql, [month, *days])
        elif tenant in of_tenants:  # No record is kept of a tenant's days.
            of_periods = {month: of_tenants[tenant]}
        tenants = {name: Spent(by_tenant[name], of_tenants.get(name)) for name in by_tenant.keys() | of_tenants.keys()}
        return SpendingReport(
            month=Spent(Cost.sum(by_name.values()), of_periods.get(month)),
            days={day: Spent(by_day[day], of_periods.get(day)) for day in days},
            names=_largest_first({name: Spent(cost) for name, cost in by_name.items()}),
            tenants=_largest_first(tenants),
        )

    return await database.read(work)


def _days_of(month: str) -> list[str]:
    year, number = map(int, month.split("-"))
    _, length = calendar.monthrange(year, number)
    return [f"{month}-{day:02}" for day in range(1, length + 1)]


def _sum_by(daily: Sequence[DailyCost], key: Callable[[DailyCost], str]) -> defaultdict[str, Cost]:
    groups: defaultdict[str, list[Cost]] = defaultdict(list)
    for each in daily:
        groups[key(each)].append(each.cost)
    return defaultdict(Cost, {name: Cost.sum(group) for name, group in groups.items()})


def _largest_first(figures: Mapping[str, Spent]) -> dict[str, Spent]:
    names = sorted(figures, key=lambda name: (-figures[name].total, name))
    return {name: figures[name] for name in names}
