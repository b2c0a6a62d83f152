"""One call of a model, as the gate makes it. Each attempt is reserved, journalled, made and settled."""

import asyncio
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial
from typing import Self

from axon.engine.attempts import Attempts, CallPlan, PromptFor
from axon.engine.binding import ModelBinding
from axon.engine.budget import Amount, Reservation
from axon.engine.call_site import calling_model
from axon.engine.context import RunContext
from axon.engine.heartbeats import heartbeats
from axon.engine.spending import reserve_spending, spending_stop
from axon.engine.stops import Stop
from axon.errors import AxonError, ModelError, StorageError
from axon.events import Asked, Billed, ImagesShown
from axon.journal.spending import SpendingReservation
from axon.models.model import Completion, Model, ProviderFault, StandInModel, lowest_cap
from axon.models.prices import FREE, Tokens
from axon.position import Position
from axon.usage import rounded

_NO_TOKENS = Tokens(0, 0)


@dataclass(frozen=True)
class ModelReply:
    """What a model call gave."""

    completion: Completion
    model: Model
    """The model that replied, which may be a fallback."""
    starved_by: Stop | None
    """The stop of the budget or the spending limit that cut the reply off, if one did."""
    overbilled: Stop | None
    """The stop to raise once the reply is on record, if its bill was above its reservation."""


class _WatchFailed(Exception):
    """Carries what the caller's `watch` raised out through the model, so that it is not taken for the model's fault."""

    def __init__(self, error: Exception) -> None:
        self.error = error


async def complete(
    ctx: RunContext,
    at: Position,
    binding: ModelBinding,
    prompt_for: PromptFor,
    *,
    repair: bool = False,
    open_stream: Callable[[], Callable[[str], None]] | None = None,
) -> ModelReply:
    """Calls a model, or its fallbacks, within the budgets and the spending limits.

    `open_stream` is called before each attempt, and gives what takes the pieces of its reply.
    """
    counts_money = ctx.ledger.counts_money or bool(ctx.spending.limits)
    binding.check(counts_tokens=ctx.ledger.counts_tokens, counts_money=counts_money)
    attempts = Attempts(ctx, binding, prompt_for)
    while True:
        plan = await attempts.next_plan()
        model = plan.binding.model
        on_text = partial(_pass_on_text, open_stream()) if open_stream else None
        meter = await _Meter.open(ctx, at, plan)
        cap = lowest_cap(meter.cap, plan.server_limit)
        try:
            with calling_model(ctx, at):
                completion = await model.complete(plan.prompt.messages, max_output=cap, repair=repair, on_text=on_text)
            if not isinstance(completion, Completion):
                raise TypeError(f"`complete` must return a Completion, not {type(completion).__name__}")
        except ProviderFault as fault:
            if overbilled := await meter.settle(_tokens_of_fault(fault), fault="The provider failed."):
                raise overbilled from None
            await attempts.after_fault(plan, fault)
            continue
        except AxonError:
            await meter.settle(_NO_TOKENS, fault="The call was refused.")
            raise
        except BaseException as error:
            await meter.settle(None, fault="It was cut off.")
            if isinstance(error, _WatchFailed):
                raise error.error from error.error.__cause__
            # What a test's model raises is meant for that test.
            if isinstance(error, Exception) and not isinstance(model, StandInModel):
                raise ModelError(f"{model.name} raised {type(error).__name__}: {error}") from error
            raise
        overbilled = await meter.settle_reply(completion)
        if not overbilled and meter.cap == plan.output and attempts.grow_after(plan, completion):
            continue
        starved_by = meter.stop_if_cut_off if completion.cut_off else None
        return ModelReply(completion, model, starved_by, overbilled)


def _pass_on_text(on_text: Callable[[str], None], piece: str) -> None:
    try:
        on_text(piece)
    except Exception as error:
        raise _WatchFailed(error) from None


class _Meter:
    """What one attempt has reserved, in its ledger and under the spending limits, until it is settled."""

    def __init__(self, ctx: RunContext, at: Position, binding: ModelBinding, reservation: Reservation) -> None:
        self._ctx = ctx
        self._at = at
        self._binding = binding
        self._reservation = reservation
        self._spending: SpendingReservation | None = None
        self._heartbeats = ExitStack()
        self.stop_if_cut_off: Stop | None = reservation.stop_if_cut_off

    @classmethod
    async def open(cls, ctx: RunContext, at: Position, plan: CallPlan) -> Self:
        """Reserves for an attempt, and stores it before it is sent, so that it is charged even if this process dies."""
        binding = plan.binding
        reservation = await ctx.ledger.reserve(
            plan.prompt.bound, plan.output, binding.price, least_output=plan.least_output
        )
        meter = cls(ctx, at, binding, reservation)
        try:
            if ctx.spending.limits:
                await meter._reserve_spending(plan)
        except BaseException:
            ctx.ledger.settle(reservation, Amount())
            raise
        try:
            amount = meter._reservation.amount
            if plan.prompt.images:
                ctx.record(ImagesShown(at, binding.model.name, list(plan.prompt.images)))
            ctx.record(Asked(at, binding.model.name, amount.tokens, amount.cost, cost_known=binding.price is not None))
            await ctx.log.flush()
            ctx.raise_if_stopped()
        except BaseException:
            await meter.settle(_NO_TOKENS, fault="It was not sent.")
            raise
        return meter

    async def _reserve_spending(self, plan: CallPlan) -> None:
        ctx = self._ctx
        price = self._binding.price or FREE
        cap = self.cap or plan.output
        input_cost, cost_per_token = price.ceiling(plan.prompt.bound)
        most = input_cost + cost_per_token * cap
        least = input_cost + cost_per_token * plan.least_output
        self._spending = await reserve_spending(ctx, least=least, most=most)
        self._heartbeats.enter_context(heartbeats(self._spending.beat))
        if self._spending.amount < most:
            cap = int((self._spending.amount - input_cost) / cost_per_token)
            self.stop_if_cut_off = spending_stop(ctx, self._spending.limit, "ran out before there was an answer")
        self._reservation = ctx.ledger.with_cap(self._reservation, cap, price)

    @property
    def cap(self) -> int | None:
        """The most tokens of output that the attempt may have. None if there is no total to keep."""
        return self._reservation.cap

    async def settle_reply(self, completion: Completion) -> Stop | None:
        """Like `settle`, for an attempt that gave a reply. With no usage and no cap, the reply's size bounds it."""
        if completion.tokens is None and self.cap is None:
            bound = Tokens(self._reservation.input_tokens, len(completion.text.encode()))
            return await self._charge(replace(self._bill_for(bound), estimated=True))
        return await self.settle(completion.tokens)

    async def settle(self, tokens: Tokens | None, *, fault: str | None = None) -> Stop | None:
        """Charges the attempt for its `tokens` or, if they are not known, for all that it reserved.

        Returns the stop that is due if the bill is above the reservation.
        """
        bill = self._bill_for_reservation() if tokens is None else self._bill_for(tokens)
        return await self._charge(replace(bill, fault=fault))

    def _bill_for(self, tokens: Tokens) -> Billed:
        cost = self._binding.cost(tokens)
        return Billed(self._at, tokens.input, tokens.output, cost=cost or Decimal(0), cost_known=cost is not None)

    def _bill_for_reservation(self) -> Billed:
        reservation = self._reservation
        return Billed(
            self._at,
            input_tokens=reservation.input_tokens,
            output_tokens=reservation.cap or 0,
            cost=reservation.amount.cost,
            cost_known=self._binding.price is not None,
            estimated=True,
        )

    async def _charge(self, bill: Billed) -> Stop | None:
        self._ctx.ledger.settle(self._reservation, Amount.of(bill))
        try:
            self._ctx.record(bill)
        finally:
            await self._settle_spending(bill.cost)
        return self._stop_if_overbilled(Amount.of(bill))

    async def _settle_spending(self, cost: Decimal) -> None:
        self._heartbeats.close()
        if self._spending:
            # The reservation then stays charged, which keeps the limit. A reply that is paid for must not be lost.
            with suppress(StorageError):
                await asyncio.shield(self._spending.settle(cost))

    def _stop_if_overbilled(self, billed: Amount) -> Stop | None:
        name = self._binding.model.name
        if stuck := self._ctx.ledger.stop_if_overbilled(self._reservation, billed, name):
            return stuck
        if self._spending and billed.cost > self._spending.amount:
            reserved = rounded(self._spending.amount)
            problem = f"may not hold: {name} billed {rounded(billed.cost)} for a call that had reserved {reserved}"
            return spending_stop(self._ctx, self._spending.limit, problem, advice="Check the model's price.")
        return None


def _tokens_of_fault(fault: ProviderFault) -> Tokens | None:
    """What a failed call was billed. None if that is not known."""
    match fault.billed:
        case "unknown":
            return None
        case "nothing":
            return _NO_TOKENS
        case tokens:
            return tokens
