"""Keeps the totals of tokens, money and time, and lends from them before a call so that none is ever passed."""

import asyncio
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

from axon.engine.stops import Stuck
from axon.models.prices import Price
from axon.usage import BudgetName, Budgets

MIN_OUTPUT = 32
"""With room for fewer tokens than this, no reply could be whole, so the call is not made."""

_FORGE_TOKENS = 3000
_FORGE_SECONDS = 60.0


@dataclass(frozen=True)
class Amount:
    tokens: int = 0
    cost: Decimal = Decimal(0)

    def __add__(self, other: "Amount") -> "Amount":
        return Amount(self.tokens + other.tokens, self.cost + other.cost)

    def __sub__(self, other: "Amount") -> "Amount":
        return Amount(self.tokens - other.tokens, self.cost - other.cost)


@dataclass(frozen=True)
class Reservation:
    """`short` is set when a budget, and not the size for one call, set the cap on the output."""

    amount: Amount
    input_tokens: int
    cap: int | None
    short: Stuck | None = None


def headroom(budgets: Budgets, price: Price | None) -> Budgets:
    """What is kept back for `forge`: a fifth of each total, or, of a small one, up to half."""

    def kept(limit: Decimal, enough: Decimal) -> Decimal:
        return max(limit / 5, min(limit / 2, enough))

    tokens, seconds, cost = budgets.max_tokens, budgets.max_time, budgets.max_cost
    per_input, per_output = price.ceiling(_FORGE_TOKENS) if price else (Decimal(0), Decimal(0))
    return Budgets(
        max_tokens=tokens and int(kept(Decimal(tokens), Decimal(_FORGE_TOKENS))),
        max_time=seconds and min(seconds / 5, _FORGE_SECONDS),
        max_cost=cost and kept(cost, per_input + per_output * _FORGE_TOKENS / 4),
    )


class Ledger:
    """One for each lane. A call draws on its own lane's ledger and on every one above it."""

    def __init__(self, lane: str, budgets: Budgets, parent: "Ledger | None", spent: Amount, seconds: float) -> None:
        self.lane, self.budgets = lane, budgets
        self.kept = Budgets()
        self._chain: tuple[Ledger, ...] = (self, *parent._chain) if parent else (self,)
        self._taken = spent
        self._open = 0
        self._waiting: list[asyncio.Future[None]] = []
        self._began = time.monotonic() - seconds

    @property
    def own_seconds_left(self) -> float:
        if self.budgets.max_time is None:
            return math.inf
        return self.budgets.max_time - (self.kept.max_time or 0) - (time.monotonic() - self._began)

    @property
    def seconds_left(self) -> float:
        return min(ledger.own_seconds_left for ledger in self._chain)

    @property
    def counts_money(self) -> bool:
        return any(ledger.budgets.max_cost is not None for ledger in self._chain)

    def check_time(self) -> None:
        for ledger in reversed(self._chain):
            if ledger.own_seconds_left <= 0:
                raise Stuck(ledger.lane, "max_time")

    def affords(self, input_tokens: int, output_tokens: int, price: Price | None) -> bool:
        return all(room >= output_tokens for room, _, _ in self._rooms(input_tokens, price))

    def _rooms(self, input_tokens: int, price: Price | None) -> Iterator[tuple[float, "Ledger", BudgetName]]:
        """How many tokens of output each budget has room for, after this input."""
        for ledger in reversed(self._chain):
            budgets, kept, taken = ledger.budgets, ledger.kept, ledger._taken
            if budgets.max_tokens is not None:
                yield budgets.max_tokens - (kept.max_tokens or 0) - taken.tokens - input_tokens, ledger, "max_tokens"
            if budgets.max_cost is not None:
                assert price, "an unpriced model is refused before it gets here"
                for_input, per_token = price.ceiling(input_tokens)
                left = budgets.max_cost - (kept.max_cost or 0) - taken.cost - for_input
                if left < 0 or not budgets.max_cost:
                    yield -math.inf, ledger, "max_cost"
                elif per_token:
                    yield math.floor(left / per_token), ledger, "max_cost"

    async def reserve(self, input_tokens: int, size: int, price: Price | None) -> Reservation:
        """Sets aside the most that a call can use. With no budget to keep, its output is not capped."""
        while rooms := list(self._rooms(input_tokens, price)):
            room, tightest, budget = min(rooms, key=lambda found: found[0])
            if room >= size or not tightest._open:
                if room < min(size, MIN_OUTPUT):
                    raise Stuck(tightest.lane, budget)
                short = Stuck(tightest.lane, budget) if room < size else None
                return self._take(input_tokens, int(min(room, size)), price, short)
            # Open calls mostly use far less than they reserved.
            tightest._waiting.append(settled := asyncio.get_running_loop().create_future())
            await settled
        return self._take(input_tokens, None, price, None)

    def _take(self, input_tokens: int, cap: int | None, price: Price | None, short: Stuck | None) -> Reservation:
        for_input, per_token = price.ceiling(input_tokens) if price else (Decimal(0), Decimal(0))
        amount = Amount(input_tokens + (cap or 0), for_input + per_token * (cap or 0))
        for ledger in self._chain:
            ledger._taken += amount
            ledger._open += 1
        return Reservation(amount, input_tokens, cap, short)

    def settle(self, reservation: Reservation, billed: Amount) -> None:
        for ledger in self._chain:
            ledger._taken += billed - reservation.amount
            ledger._open -= 1
            waiting, ledger._waiting = ledger._waiting, []
            for settled in waiting:
                if not settled.done():
                    settled.set_result(None)
