"""One call of the model, as the gate makes it: reserve, journal, call, settle. A provider's faults are retried."""

import asyncio
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal

from axon.engine.budget import Amount, Reservation
from axon.engine.context import RunContext
from axon.engine.stops import Stuck
from axon.errors import ModelError
from axon.events import Asked, Billed
from axon.models.model import Completion, Message, PromptRefused, ProviderFault
from axon.models.prices import Tokens
from axon.position import Position

ATTEMPTS = 4
FIRST_WAIT = 0.5
LONGEST_WAIT = 600.0

_NO_TOKENS = Tokens(0, 0)


@dataclass(frozen=True)
class ModelReply:
    """What a model call gave."""

    completion: Completion
    starved_by: Stuck | None
    """The stop of the budget that cut the reply off, if one did."""


async def complete(
    ctx: RunContext,
    at: Position,
    messages: Sequence[Message],
    input_bound: int,
    *,
    repair: bool = False,
    on_text: Callable[[str], None] | None = None,
) -> ModelReply:
    """Calls the model within the budgets. `input_bound` is the most tokens that `messages` can count as."""
    model = ctx.binding.model
    if ctx.ledger.counts_money:
        ctx.binding.require_price()
    for attempt in range(1, ATTEMPTS + 1):
        reservation = await ctx.ledger.reserve(input_bound, ctx.binding.output_cap, ctx.binding.price)
        await _announce(ctx, at, reservation)
        try:
            completion = await model.complete(messages, max_output=reservation.cap, repair=repair, on_text=on_text)
        except ProviderFault as fault:
            _settle(ctx, at, reservation, _tokens_of_fault(fault), fault="The provider failed.")
            wait = _wait_before_retry(ctx, fault, attempt)
        except ModelError:
            _settle(ctx, at, reservation, _NO_TOKENS, fault="The call was refused.")
            raise
        except BaseException:
            _settle(ctx, at, reservation, None, fault="It was cut off.")
            raise
        else:
            _settle(ctx, at, reservation, _tokens_of_reply(completion, reservation))
            return ModelReply(completion, reservation.stop_if_cut_off if completion.cut_off else None)
        await asyncio.sleep(wait)
    raise AssertionError("the last attempt never waits")


async def _announce(ctx: RunContext, at: Position, reservation: Reservation) -> None:
    """Stores the call before it is sent, so that it is charged even if this process dies."""
    ctx.record(Asked(at, ctx.binding.model.name, reservation.amount.tokens, reservation.amount.cost))
    try:
        await ctx.log.flush()
        ctx.raise_if_stopped()
    except BaseException:
        _settle(ctx, at, reservation, _NO_TOKENS, fault="It was not sent.")
        raise


def _tokens_of_reply(completion: Completion, reservation: Reservation) -> Tokens | None:
    """What a reply was billed. None if that is not known, and the reservation bounds it."""
    if completion.tokens is None and reservation.cap is None:
        return Tokens(reservation.input_tokens, len(completion.text.encode()))
    return completion.tokens


def _tokens_of_fault(fault: ProviderFault) -> Tokens | None:
    """What a failed call was billed. None if that is not known."""
    match fault.billed:
        case "unknown":
            return None
        case "nothing":
            return _NO_TOKENS
        case tokens:
            return tokens


def _settle(
    ctx: RunContext, at: Position, reservation: Reservation, tokens: Tokens | None, *, fault: str | None = None
) -> None:
    """Charges a call for its `tokens` or, if they are not known, for all that it reserved."""
    if tokens is None:
        tokens = Tokens(reservation.input_tokens, reservation.cap or 0)
        cost = reservation.amount.cost
    elif price := ctx.binding.price:
        cost = price.cost(tokens)
    else:
        cost = Decimal(0)
    bill = Billed(at, input_tokens=tokens.input, output_tokens=tokens.output, cost=cost, fault=fault)
    ctx.ledger.settle(reservation, Amount.of(bill))
    ctx.record(bill)


def _wait_before_retry(ctx: RunContext, fault: ProviderFault, attempt: int) -> float:
    """The seconds until the next attempt. Raises `ModelError` if there is to be none."""
    if fault.blames_prompt and not fault.transient:
        raise PromptRefused(str(fault)) from None
    if not fault.transient:
        raise ModelError(str(fault)) from None
    if attempt == ATTEMPTS:
        raise ModelError(f"{fault} It failed {ATTEMPTS} times in a row.") from None
    if fault.retry_after is None:
        return float(FIRST_WAIT * 2 ** (attempt - 1) * random.uniform(1, 1.5))
    if fault.retry_after > min(ctx.ledger.seconds_left, LONGEST_WAIT):
        message = f"{fault} It asks for a wait of {fault.retry_after:g} s, more than there is time for."
        raise ModelError(message) from None
    return fault.retry_after
