"""The four budgets, and what has been used of them.

`docs/architecture.md` says how to add a kind of budget.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from decimal import Decimal, InvalidOperation
from typing import Any, Literal, Self, TypeAlias, TypedDict, Unpack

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
    """The limits on a request, a run or an agent. None is no limit, except that iterations then stop at 25."""

    max_iterations: int | None = None
    """Replies of the model."""
    max_tokens: int | None = None
    """Tokens of input and output together."""
    max_time: float | None = None
    """Seconds of work. Parked time does not count."""
    max_cost: Decimal | None = None
    """Money, in the project's currency."""

    @classmethod
    def read(cls, **given: Unpack[BudgetKeywords]) -> Self:
        """The budgets that a caller gave. Raises `InvalidInput` for a value that is no limit."""
        if unknown := sorted(given.keys() - _READERS.keys()):
            raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
        return cls(**{name: _READERS[name](name, value) for name, value in given.items() if value is not None})

    def overridden(self, by: "Budgets") -> Self:
        """These budgets, with each that `by` sets in its place."""
        return replace(self, **{name: limit for name, limit in vars(by).items() if limit is not None})


@dataclass(frozen=True)
class Usage:
    """What a run has used of its budgets, with all its children."""

    iterations: int = 0
    """Replies of the model."""
    tokens: int = 0
    """Tokens of input and output together."""
    seconds: float = 0.0
    """Time at work. Parked time does not count."""
    cost: Decimal = Decimal(0)
    """Money, in the project's currency. It leaves out calls to a model with no known price."""
    cost_known: bool = True
    """False if a model with no known price was called. The run's cost is then unknown, and `cost` is a part of it."""
    estimated: bool = False
    """True if a call's bill never came, so that `tokens` and `cost` hold Axon's estimate for that call."""

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            iterations=self.iterations + other.iterations,
            tokens=self.tokens + other.tokens,
            seconds=self.seconds + other.seconds,
            cost=self.cost + other.cost,
            cost_known=self.cost_known and other.cost_known,
            estimated=self.estimated or other.estimated,
        )

    def as_json(self) -> dict[str, Any]:
        """The fields as a JSON object. The cost is a string, so that it stays exact."""
        return dict(vars(self), seconds=round(self.seconds, 3), cost=format(self.cost, "f"))


def rounded(amount: Decimal) -> str:
    """An amount of money as a message gives it: to six decimal places at most."""
    return f"{amount:.6f}".rstrip("0").rstrip(".")


# Reading a caller's values. Each function raises `InvalidLimit`, with `name` for what was wrong.


def count(name: str, given: object) -> int:
    """A whole number, zero or more."""
    if type(given) is not int or given < 0:
        raise InvalidLimit(f"{name} must be a whole number, zero or more", given)
    return given


def seconds(name: str, given: float | str | timedelta) -> float:
    """A length of time in seconds."""
    length = given
    if isinstance(given, timedelta):
        length = given.total_seconds()
    elif isinstance(given, str) and (found := re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*(ms|[smhdw])\s*", given)):
        length = float(found[1]) * _UNITS[found[2]]
    if isinstance(length, bool) or not isinstance(length, int | float) or not 0 <= length < 10**_MAX_DIGITS:
        raise InvalidLimit(f"{name} must be a length of time such as 30s, 5m, 1h or 7d", given)
    return float(length)


def money(name: str, given: float | str | Decimal) -> Decimal:
    """An amount of money, zero or more."""
    try:
        amount = Decimal(str(given))
    except InvalidOperation:
        amount = Decimal("NaN")
    if not amount.is_finite() or amount < 0 or abs(amount.adjusted()) > _MAX_DIGITS:
        raise InvalidLimit(f"{name} must be an amount such as 1.50, zero or more", given)
    return amount


_READERS: Mapping[str, Callable[[str, Any], Any]] = {
    "max_iterations": count,
    "max_tokens": count,
    "max_time": seconds,
    "max_cost": money,
}
