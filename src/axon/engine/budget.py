"""The ledger, which keeps the budgets of tokens, money and time.

A model call reserves the most that it can use before it is made, and settles afterwards. So no budget is passed.
"""

import asyncio
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from axon.engine.stops import Stuck
from axon.events import Billed
from axon.models.prices import Price
from axon.position import ROOT, Position
from axon.usage import BudgetName, Budgets

MIN_OUTPUT = 32
"""With room for fewer tokens than this, no reply could be whole, so the call is not made."""

_FORGE_TOKENS = 3000
_FORGE_SECONDS = 60.0


@dataclass(frozen=True)
class Amount:
    """A quantity of what model calls use up."""

    tokens: int = 0
    cost: Decimal = Decimal(0)

    @staticmethod
    def of(bill: Billed) -> "Amount":
        return Amount(bill.input_tokens + bill.output_tokens, bill.cost)

    def __add__(self, other: "Amount") -> "Amount":
        return Amount(self.tokens + other.tokens, self.cost + other.cost)

    def __sub__(self, other: "Amount") -> "Amount":
        return Amount(self.tokens - other.tokens, self.cost - other.cost)


_NOTHING = Amount()
_UNLIMITED = Budgets()


@dataclass(frozen=True)
class Reservation:
    """What is set aside for one model call."""

    amount: Amount
    input_tokens: int
    cap: int | None
    """The most tokens of output that the call may have. None if there is no budget to keep."""
    stop_if_cut_off: Stuck | None
    """Set when a budget set the cap, and not the size for one call. A reply that reaches the cap has spent it."""


class _Room(NamedTuple):
    """The tokens of output that one budget of one ledger has room for."""

    tokens: float
    ledger: "Ledger"
    budget: BudgetName


class Ledger:
    """The budgets of one lane, and what has been spent or reserved of them.

    A model call draws on its own lane's ledger and on every one above it.
    """

    def __init__(
        self,
        lane: Position = ROOT,
        budgets: Budgets = _UNLIMITED,
        *,
        parent: "Ledger | None" = None,
        spent: Amount = _NOTHING,
        seconds_spent: float = 0.0,
    ) -> None:
        self.lane = lane
        self.budgets = budgets
        self._outermost_first: tuple[Ledger, ...] = (self,)
        if parent:
            self._outermost_first = (*parent._outermost_first, self)
        self._kept_back = Budgets()
        self._taken = spent
        """What is spent, and what is reserved for open calls."""
        self._open_calls = 0
        self._waiting: list[asyncio.Future[None]] = []
        self._began = time.monotonic() - seconds_spent

    # Time

    @property
    def own_seconds_left(self) -> float:
        """The time left of this lane's own budget."""
        if self.budgets.max_time is None:
            return math.inf
        kept_back = self._kept_back.max_time or 0
        return self.budgets.max_time - kept_back - (time.monotonic() - self._began)

    @property
    def seconds_left(self) -> float:
        """The time left until this lane's budget, or one above it, runs out."""
        return min(ledger.own_seconds_left for ledger in self._outermost_first)

    def check_time(self) -> None:
        """Raises `Stuck` for the outermost lane whose time is up."""
        for ledger in self._outermost_first:
            if ledger.own_seconds_left <= 0:
                raise Stuck(ledger.lane, "max_time")

    # Tokens and money

    @property
    def counts_money(self) -> bool:
        """Whether a call here needs a price."""
        return any(ledger.budgets.max_cost is not None for ledger in self._outermost_first)

    def affords(self, input_tokens: int, output_tokens: int, price: Price | None) -> bool:
        """Whether every budget has room for a call of this size."""
        return all(room.tokens >= output_tokens for room in self._rooms(input_tokens, price))

    async def reserve(self, input_tokens: int, output_tokens: int, price: Price | None) -> Reservation:
        """Sets aside a call's input, and up to `output_tokens` of output. Raises `Stuck` if a budget has no room.

        While other calls hold the room, this waits for them, since most use far less than they reserved.
        """
        while rooms := list(self._rooms(input_tokens, price)):
            tightest = min(rooms, key=lambda room: room.tokens)
            if tightest.tokens >= output_tokens:
                return self._take(input_tokens, price, cap=output_tokens)
            if tightest.ledger._open_calls:
                await tightest.ledger._next_settlement()
                continue
            stuck = Stuck(tightest.ledger.lane, tightest.budget)
            if tightest.tokens < MIN_OUTPUT:
                raise stuck
            return self._take(input_tokens, price, cap=int(tightest.tokens), stop_if_cut_off=stuck)
        return self._take(input_tokens, price, cap=None)

    def settle(self, reservation: Reservation, billed: Amount) -> None:
        """Replaces a reservation with what the call really used."""
        for ledger in reversed(self._outermost_first):
            ledger._taken += billed - reservation.amount
            ledger._open_calls -= 1
            ledger._wake_waiting()

    def _rooms(self, input_tokens: int, price: Price | None) -> Iterator[_Room]:
        """The room that is left after this input, in each budget that bounds a call's output."""
        for ledger in self._outermost_first:
            if (max_tokens := ledger.budgets.max_tokens) is not None:
                yield _Room(ledger._room_in_tokens(max_tokens, input_tokens), ledger, "max_tokens")
            if (max_cost := ledger.budgets.max_cost) is not None:
                assert price, "an unpriced model is refused before it gets here"
                room = ledger._room_in_money(max_cost, input_tokens, price)
                if room < math.inf:
                    yield _Room(room, ledger, "max_cost")

    def _room_in_tokens(self, max_tokens: int, input_tokens: int) -> float:
        kept_back = self._kept_back.max_tokens or 0
        return max_tokens - kept_back - self._taken.tokens - input_tokens

    def _room_in_money(self, max_cost: Decimal, input_tokens: int, price: Price) -> float:
        input_cost, cost_per_token = price.ceiling(input_tokens)
        kept_back = self._kept_back.max_cost or 0
        left = max_cost - kept_back - self._taken.cost - input_cost
        if left < 0 or max_cost == 0:
            return -math.inf
        if cost_per_token == 0:
            return math.inf
        return math.floor(left / cost_per_token)

    def _take(
        self, input_tokens: int, price: Price | None, *, cap: int | None, stop_if_cut_off: Stuck | None = None
    ) -> Reservation:
        output_tokens = cap or 0
        input_cost, cost_per_token = _highest_costs(price, input_tokens)
        amount = Amount(input_tokens + output_tokens, input_cost + cost_per_token * output_tokens)
        for ledger in self._outermost_first:
            ledger._taken += amount
            ledger._open_calls += 1
        return Reservation(amount, input_tokens, cap, stop_if_cut_off)

    async def _next_settlement(self) -> None:
        settled = asyncio.get_running_loop().create_future()
        self._waiting.append(settled)
        await settled

    def _wake_waiting(self) -> None:
        waiting, self._waiting = self._waiting, []
        for settled in waiting:
            if not settled.done():
                settled.set_result(None)

    # The stall policy `forge`

    def keep_back_for_forge(self, price: Price | None) -> None:
        """Withholds enough for one last call: a fifth of each budget or, of a small one, up to half."""
        tokens, seconds, cost = self.budgets.max_tokens, self.budgets.max_time, self.budgets.max_cost
        if tokens:
            tokens = int(_share(Decimal(tokens), enough=Decimal(_FORGE_TOKENS)))
        if seconds:
            seconds = min(seconds / 5, _FORGE_SECONDS)
        if cost:
            input_cost, cost_per_token = _highest_costs(price, _FORGE_TOKENS)
            cost = _share(cost, enough=input_cost + cost_per_token * _FORGE_TOKENS / 4)
        self._kept_back = Budgets(max_tokens=tokens, max_time=seconds, max_cost=cost)

    def release_kept_back(self) -> None:
        """Makes all that was withheld available."""
        self._kept_back = Budgets()


def _share(limit: Decimal, *, enough: Decimal) -> Decimal:
    return max(limit / 5, min(limit / 2, enough))


def _highest_costs(price: Price | None, input_tokens: int) -> tuple[Decimal, Decimal]:
    """The most that this input can cost, and the most that each token of output can."""
    if price is None:
        return Decimal(0), Decimal(0)
    return price.ceiling(input_tokens)
