"""Keeps a project's spending limits: a model call waits for room under them, gets a lower cap, or is stopped."""

import asyncio
import random
from decimal import Decimal

from axon.background import acquire
from axon.engine.context import RunContext
from axon.engine.stops import Parked, Stuck
from axon.journal.spending import Headroom, LimitName, SpendingReservation
from axon.position import ROOT
from axon.usage import rounded

_FIRST_POLL_SECONDS = 0.02
_LONGEST_POLL_SECONDS = 0.5


async def reserve_spending(ctx: RunContext, *, least: Decimal, most: Decimal) -> SpendingReservation:
    """Sets aside between `least` and `most` for a call. Raises `spending_stop` if a limit has no room for `least`.

    While other calls hold the room, this waits for them, since most use far less than they reserved.
    """
    while True:
        match await acquire(ctx.spending.reserve(least=least, most=most), _give_back):
            case SpendingReservation() as reservation:
                return reservation
            case Headroom(may_grow=True):
                await _wait_for_room(ctx, most)
            case Headroom(limit, left):
                problem = f"has {rounded(max(left, Decimal(0)))} left, and the next call needs {rounded(least)}"
                raise spending_stop(ctx, limit, problem)


def spending_stop(ctx: RunContext, limit: LimitName, problem: str, advice: str | None = None) -> Parked | Stuck:
    """What stops the work at a limit. It parks a run whatever its stall policy, since no agent can cure it."""
    period = "day" if limit == "daily" else "month"
    advice = advice or f"Raise it in axon.toml, or wait for the next {period} in UTC."
    detail = f"The spending limit `{limit}` {problem}. {advice}"
    if ctx.is_run:
        return Parked("spending", detail=detail)
    return Stuck(ROOT, "spending", detail=detail)


async def _wait_for_room(ctx: RunContext, amount: Decimal) -> None:
    """Waits until `amount` is free, or no more will come free. The calls that hold it may be in other processes."""
    seconds = _FIRST_POLL_SECONDS
    while True:
        await asyncio.sleep(seconds * random.uniform(0.5, 1))
        ctx.raise_if_stopped()
        headroom = await ctx.spending.headroom()
        if headroom.left >= amount or not headroom.may_grow:
            return
        seconds = min(seconds * 2, _LONGEST_POLL_SECONDS)


async def _give_back(taken: SpendingReservation | Headroom) -> None:
    if isinstance(taken, SpendingReservation):
        await taken.settle(Decimal(0))
