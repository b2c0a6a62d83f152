"""The four budgets, and what has been used of them."""

import re
from dataclasses import dataclass, replace
from datetime import timedelta
from decimal import Decimal, InvalidOperation
from typing import Literal, Self, TypeAlias, TypedDict, Unpack

from axon.errors import InvalidInput

BudgetName: TypeAlias = Literal["max_iterations", "max_tokens", "max_time", "max_cost"]

DEFAULT_ITERATIONS = 25

_MAX_DIGITS = 100
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


class InvalidLimit(InvalidInput):
    """A count, a length of time or an amount is refused. `requirement` says why, and does not quote the value."""

    def __init__(self, requirement: str, given: object) -> None:
        super().__init__(requirement, given)
        self.requirement = requirement
        self.given = given

    def __str__(self) -> str:
        return f"{self.requirement}, not {self.given!r}."


class BudgetKeywords(TypedDict, total=False):
    """The budgets as callers give them. A time is seconds, a `timedelta` or text such as `"5m"`."""

    max_iterations: int | None
    max_tokens: int | None
    max_time: float | str | timedelta | None
    max_cost: float | str | Decimal | None


@dataclass(frozen=True)
class Budgets:
    """None is no limit, except that iterations then stop at `DEFAULT_ITERATIONS`."""

    max_iterations: int | None = None
    max_tokens: int | None = None
    max_time: float | None = None
    max_cost: Decimal | None = None

    @classmethod
    def read(cls, **given: Unpack[BudgetKeywords]) -> Self:
        if unknown := sorted(given.keys() - BudgetKeywords.__annotations__.keys()):
            raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
        iterations, tokens = given.get("max_iterations"), given.get("max_tokens")
        time, cost = given.get("max_time"), given.get("max_cost")
        return cls(
            None if iterations is None else count("max_iterations", iterations),
            None if tokens is None else count("max_tokens", tokens),
            None if time is None else seconds("max_time", time),
            None if cost is None else _money(cost),
        )

    def overridden(self, by: "Budgets") -> Self:
        return replace(self, **{name: limit for name, limit in vars(by).items() if limit is not None})


@dataclass(frozen=True)
class Usage:
    """`seconds` leaves out parked time. `cost` leaves out calls to a model with no known price."""

    iterations: int = 0
    tokens: int = 0
    seconds: float = 0.0
    cost: Decimal = Decimal(0)

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.iterations + other.iterations,
            self.tokens + other.tokens,
            self.seconds + other.seconds,
            self.cost + other.cost,
        )


def count(name: str, given: object) -> int:
    if type(given) is not int or given < 0:
        raise InvalidLimit(f"{name} must be a whole number, zero or more", given)
    return given


def seconds(name: str, given: float | str | timedelta) -> float:
    length = given.total_seconds() if isinstance(given, timedelta) else given
    if isinstance(given, str) and (found := re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*(ms|[smhdw])\s*", given)):
        length = float(found[1]) * _UNITS[found[2]]
    if isinstance(length, bool) or not isinstance(length, int | float) or not 0 <= length < 10**_MAX_DIGITS:
        raise InvalidLimit(f"{name} must be a length of time such as 30s, 5m, 1h or 7d", given)
    return float(length)


def _money(given: float | str | Decimal) -> Decimal:
    try:
        amount = Decimal(str(given))
    except InvalidOperation:
        amount = Decimal("NaN")
    if not amount.is_finite() or amount < 0 or abs(amount.adjusted()) > _MAX_DIGITS:
        raise InvalidLimit("max_cost must be an amount such as 1.50, zero or more", given)
    return amount
