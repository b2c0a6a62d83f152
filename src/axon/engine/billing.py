"""A model call, paid for in advance: reserve, journal, call, settle. It also waits out a provider's faults."""

import asyncio
import random
from collections.abc import Callable, Sequence
from decimal import Decimal

from axon.engine.context import RunContext
from axon.engine.ledger import Amount, Reservation
from axon.engine.log import EventLog
from axon.engine.stops import Stuck
from axon.errors import ModelError
from axon.events import Asked, Billed
from axon.models.model import Completion, Message, PromptRefused, ProviderFault, Tokens

ATTEMPTS = 4
FIRST_WAIT = 0.5
LONGEST_WAIT = 600.0

_NOTHING = Tokens(0, 0)


async def complete(
    lane: RunContext,
    at: str,
    messages: Sequence[Message],
    input_bound: int,
    *,
    repair: bool = False,
    on_text: Callable[[str], None] | None = None,
) -> tuple[Completion, Stuck | None]:
    """Gives the reply and, if it was a budget that cut it off, that budget's stop."""
    model = lane.supply.model
    if lane.ledger.counts_money:
        lane.supply.require_price()
    size = min(lane.supply.call_size, model.max_output or 2**62)
    for attempt in range(1, ATTEMPTS + 1):
        reservation = await lane.ledger.reserve(input_bound, size, lane.supply.price)
        billed: Tokens | None = _NOTHING
        fault: str | None = "It was not sent."
        lane.note(Asked(at, model.name, reservation.amount.tokens, reservation.amount.cost))
        try:
            await lane.record.flush()
            lane.check()
            billed, fault = None, "It was cut off."
            completion = await model.complete(messages, max_output=reservation.cap, repair=repair, on_text=on_text)
            billed, fault = completion.tokens, None
            if billed is None and reservation.cap is None:
                billed = Tokens(input_bound, len(completion.text.encode()))
            return completion, reservation.short if completion.cut_off else None
        except ProviderFault as error:
            billed = None if error.billed == "unknown" else _NOTHING if error.billed == "nothing" else error.billed
            fault = "The provider failed."
            wait = _wait(lane, error, attempt)
        except ModelError:
            billed, fault = _NOTHING, "The call was refused."
            raise
        finally:
            _settle(lane, at, reservation, billed, fault)
        await asyncio.sleep(wait)
    raise AssertionError("the last attempt never waits")


def _wait(lane: RunContext, fault: ProviderFault, attempt: int) -> float:
    if fault.blames_prompt and not fault.transient:
        raise PromptRefused(str(fault)) from None
    if not fault.transient:
        raise ModelError(str(fault)) from None
    if attempt == ATTEMPTS:
        raise ModelError(f"{fault} It failed {ATTEMPTS} times in a row.") from None
    if fault.retry_after is None:
        return float(FIRST_WAIT * 2 ** (attempt - 1) * random.uniform(1, 1.5))
    if fault.retry_after > min(lane.ledger.seconds_left, LONGEST_WAIT):
        raise ModelError(
            f"{fault} It asks for a wait of {fault.retry_after:g} s, more than there is time for."
        ) from None
    return fault.retry_after


def _settle(lane: RunContext, at: str, reservation: Reservation, tokens: Tokens | None, fault: str | None) -> None:
    if tokens is None:
        bill = Billed(at, reservation.input_tokens, reservation.cap or 0, reservation.amount.cost, fault)
    else:
        price = lane.supply.price
        bill = Billed(at, tokens.input, tokens.output, price.cost(tokens) if price else Decimal(0), fault)
    lane.ledger.settle(reservation, Amount(bill.input_tokens + bill.output_tokens, bill.cost))
    lane.note(bill)


def charge_interrupted(record: EventLog, path: str) -> None:
    """A call that was open when its process died may have been billed, so it costs its reservation."""
    open_calls: dict[str, list[Asked]] = {}
    for event in record.under(path):
        if isinstance(event, Asked):
            open_calls.setdefault(event.at, []).append(event)
        elif isinstance(event, Billed):
            open_calls[event.at].pop()
    for asked in (asked for calls in open_calls.values() for asked in calls):
        record.note("run:recovered", Billed(asked.at, asked.tokens, 0, asked.cost, "Its process died."))
