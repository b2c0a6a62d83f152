"""The ledger, which keeps the budgets of tokens, money and time.

A model call reserves the most that it can use before it is made, and settles afterwards. So no budget is passed.
"""

import asyncio
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import NamedTuple

from axon.engine.stops import Stuck
from axon.events import Billed
from axon.models.prices import Price
from axon.position import ROOT, Position
from axon.usage import BudgetName, Budgets, rounded

MIN_OUTPUT = 32
"""With room for fewer tokens than this, no reply could be whole, so the call is not made."""

USUAL_OUTPUT = 2048
"""Most replies are shorter than this. A cap is never lowered below it for the sake of another attempt."""

_RETRY_OUTPUT = 1024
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
    def counts_tokens(self) -> bool:
        """Whether this lane, or one above it, has a `max_tokens`."""
        return any(ledger.budgets.max_tokens is not None for ledger in self._outermost_first)

    @property
    def counts_money(self) -> bool:
        """Whether a call here needs a price."""
        return any(ledger.budgets.max_cost is not None for ledger in self._outermost_first)

    def affords(self, input_tokens: int, output_tokens: int, price: Price | None) -> bool:
        """Whether every budget has room for a call of this size."""
        return all(room.tokens >= output_tokens for room in self._rooms(input_tokens, price))

    async def reserve(
        self, input_tokens: int, output_tokens: int, price: Price | None, *, least_output: int = MIN_OUTPUT
    ) -> Reservation:
        """Sets aside a call's input, and up to `output_tokens` of output. Raises `Stuck` if a budget has no room.

        While other calls hold the room, this waits for them, since most use far less than they reserved.
        """
        while rooms := list(self._rooms(input_tokens, price)):
            tightest = min(rooms, key=lambda room: room.tokens)
            if tightest.ledger._open_calls:
                if tightest.tokens >= output_tokens:
                    return self._take(input_tokens, price, cap=output_tokens)
                await tightest.ledger._next_settlement()
                continue
            if tightest.tokens < least_output:
                needed = _highest_amount(price, input_tokens, least_output)
                refusal = tightest.ledger._refusal(tightest.budget, needed, input_tokens)
                usual = _highest_amount(price, input_tokens, least_output + USUAL_OUTPUT)
                raise replace(refusal, enough=tightest.ledger._total_after(tightest.budget, usual))
            cap = self._cap_that_allows_a_retry(input_tokens, price, least_output) or int(tightest.tokens)
            if cap >= output_tokens:
                return self._take(input_tokens, price, cap=output_tokens)
            cut_off = _highest_amount(price, input_tokens, cap)
            longer = _highest_amount(price, input_tokens, cap + USUAL_OUTPUT)
            enough = tightest.ledger._total_after(tightest.budget, cut_off + longer)
            stuck = Stuck(tightest.ledger.lane, tightest.budget, enough=enough)
            return self._take(input_tokens, price, cap=cap, stop_if_cut_off=stuck)
        return self._take(input_tokens, price, cap=None)

    def _cap_that_allows_a_retry(self, input_tokens: int, price: Price | None, least_output: int) -> int | None:
        """The highest cap after which a second attempt has room, should this one be charged all that it reserves.

        None if that would leave this attempt with less than a third of the room, or too little for a usual reply.
        """
        room = min(room.tokens for room in self._rooms(input_tokens, price))
        room_for_two = min(room.tokens for room in self._rooms(2 * input_tokens, price))
        cap = room_for_two - least_output - _RETRY_OUTPUT
        if cap < max(room / 3, least_output + USUAL_OUTPUT):
            return None
        return int(cap)

    def settle(self, reservation: Reservation, billed: Amount) -> None:
        """Replaces a reservation with what the call really used."""
        for ledger in reversed(self._outermost_first):
            ledger._taken += billed - reservation.amount
            ledger._open_calls -= 1
            ledger._wake_waiting()

    def with_cap(self, reservation: Reservation, cap: int, price: Price | None) -> Reservation:
        """Replaces an open reservation with one whose cap a spending limit has set."""
        amount = _highest_amount(price, reservation.input_tokens, cap)
        for ledger in self._outermost_first:
            ledger._taken += amount - reservation.amount
        return replace(reservation, amount=amount, cap=cap)

    def stop_if_overbilled(self, reservation: Reservation, billed: Amount, model: str) -> Stuck | None:
        """The stop for a bill above its reservation, in the outermost lane whose budget can no longer be promised."""
        reserved = reservation.amount
        for ledger in self._outermost_first:
            if ledger.budgets.max_tokens is not None and billed.tokens > reserved.tokens:
                budget, bill, expected = "max_tokens", f"{billed.tokens:,} tokens", f"{reserved.tokens:,}"
            elif ledger.budgets.max_cost is not None and billed.cost > reserved.cost:
                budget, bill, expected = "max_cost", rounded(billed.cost), rounded(reserved.cost)
            else:
                continue
            detail = (
                f"{model} billed {bill} for a call that had reserved {expected}, so the budget {budget} may not hold. "
                "Check the model's price, and that its server keeps to the cap on output and adds nothing to a prompt."
            )
            return Stuck(ledger.lane, budget, detail=detail, overbilled=True)
        return None

    def _rooms(self, input_tokens: int, price: Price | None) -> Iterator[_Room]:
        """The room that is left after this input, in each budget that bounds a call's output."""
        for ledger in self._outermost_first:
            if (max_tokens := ledger.budgets.max_tokens) is not None:
                yield _Room(ledger._tokens_left(max_tokens) - input_tokens, ledger, "max_tokens")
            if (max_cost := ledger.budgets.max_cost) is not None:
                assert price, "an unpriced model is refused before it gets here"
                room = ledger._room_in_money(max_cost, input_tokens, price)
                if room < math.inf:
                    yield _Room(room, ledger, "max_cost")

    def _refusal(self, budget: BudgetName, needed: Amount, input_tokens: int) -> Stuck:
        """The stop for a call that one of this lane's own budgets has no room for."""
        if budget == "max_tokens":
            tokens = self._tokens_left(self.budgets.max_tokens or 0)
            left, wanted = f"{max(tokens, 0):,}", f"{needed.tokens:,}"
        else:
            cost = self._money_left(self.budgets.max_cost or Decimal(0))
            left, wanted = rounded(max(cost, Decimal(0))), rounded(needed.cost)
        detail = (
            f"The budget {budget} has {left} left, and the next call needs room for {wanted}: up to {input_tokens:,} "
            f"tokens of input, and at least {needed.tokens - input_tokens:,} of output. Raise it, or narrow the job."
        )
        return Stuck(self.lane, budget, detail=detail)

    def _total_after(self, budget: BudgetName, more: Amount) -> Decimal:
        """What one of this lane's own budgets must be to have room for `more`."""
        total = self._taken + more
        if budget == "max_tokens":
            return Decimal(total.tokens)
        return total.cost

    def _tokens_left(self, max_tokens: int) -> int:
        return max_tokens - (self._kept_back.max_tokens or 0) - self._taken.tokens

    def _money_left(self, max_cost: Decimal) -> Decimal:
        return max_cost - (self._kept_back.max_cost or 0) - self._taken.cost

    def _room_in_money(self, max_cost: Decimal, input_tokens: int, price: Price) -> float:
        input_cost, cost_per_token = price.ceiling(input_tokens)
        left = self._money_left(max_cost) - input_cost
        if left < 0 or max_cost == 0:
            return -math.inf
        if cost_per_token == 0:
            return math.inf
        return math.floor(left / cost_per_token)

    def _take(
        self, input_tokens: int, price: Price | None, *, cap: int | None, stop_if_cut_off: Stuck | None = None
    ) -> Reservation:
        amount = _highest_amount(price, input_tokens, cap or 0)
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


def _highest_amount(price: Price | None, input_tokens: int, output_tokens: int) -> Amount:
    input_cost, cost_per_token = _highest_costs(price, input_tokens)
    return Amount(input_tokens + output_tokens, input_cost + cost_per_token * output_tokens)


def _highest_costs(price: Price | None, input_tokens: int) -> tuple[Decimal, Decimal]:
    """The most that this input can cost, and the most that each token of output can."""
    if price is None:
        return Decimal(0), Decimal(0)
    return price.ceiling(input_tokens)
