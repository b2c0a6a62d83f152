"""Decides each attempt at one model call: which model gets it, how much output it may have, and when to give up."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from axon.engine.binding import ModelBinding
from axon.engine.budget import MIN_OUTPUT, USUAL_OUTPUT
from axon.engine.context import RunContext
from axon.errors import AxonError, ModelError
from axon.models.model import Completion, Message, Model, PromptRefused, ProviderFault, lowest_cap

ATTEMPTS = 4
"""How often one model may fail before the next is tried."""
FIRST_WAIT = 0.5
LONGEST_WAIT = 600.0

_GROWTH = 4
_LARGEST_CALL_SIZE = 131_072
"""Where growth ends for a model that states no limit on its output."""
_BYTES_PER_TOKEN = 3
"""A guess, for the room that a prompt leaves in the window. Budgets never rest on it."""
_WORTH_COUNTING = 4096
"""With fewer uncounted bytes than this, an exact count frees too little to be worth a request."""


@dataclass(frozen=True)
class Prompt:
    """The messages of a call, and an upper bound on their tokens in two parts."""

    messages: Sequence[Message]
    counted: int
    """The tokens that the provider has counted."""
    uncounted: int
    """The model's `input_bound` for the rest, which may be several times too high."""
    images: Sequence[str] = ()
    """The ids of the images of tools that the messages have."""

    @property
    def bound(self) -> int:
        """The most tokens that the messages can count as."""
        return self.counted + self.uncounted


PromptFor: TypeAlias = Callable[[Model], Awaitable[Prompt]]
"""Gives the prompt for a model, since each has its own window and its own tokens."""


@dataclass(frozen=True, kw_only=True)
class CallPlan:
    """One attempt, before the budgets have had their say."""

    binding: ModelBinding
    prompt: Prompt
    output: int
    """The tokens of output to ask the budgets for."""
    least_output: int
    """With room for fewer than these, the attempt is not worth making."""
    server_limit: int | None = None
    """The most output that the server has said it takes. It applies with no budget too."""


class Attempts:
    """The attempts at one call: retries of a model, calls with a higher cap, and then each fallback in turn."""

    def __init__(self, ctx: RunContext, binding: ModelBinding, prompt_for: PromptFor) -> None:
        self._ledger = ctx.ledger
        self._spending = ctx.spending
        self._prompt_for = prompt_for
        self._untried = list(binding.with_fallbacks)
        self._plan: CallPlan | None = None
        self._faults = 0
        self._has_grown = False
        self._given_up: list[str] = []
        """Why each model so far was given up."""

    async def next_plan(self) -> CallPlan:
        """The attempt to make now."""
        if self._plan is None:
            self._plan = await self._first_plan(self._untried.pop(0))
            self._faults = 0
            self._has_grown = False
        return self._plan

    async def _first_plan(self, binding: ModelBinding) -> CallPlan:
        model = binding.model
        try:
            await model.prepare()
        except AxonError as error:
            if not self._given_up:
                raise
            # The outage is the cause, so the run can be resumed.
            raise ModelError(self._report(str(error))) from None
        prompt = await self._prompt_for(model)
        prompt = replace(prompt, messages=_with_alternating_roles(prompt.messages))
        if await self._needs_exact_count(binding, prompt) and (count := await model.count_input(prompt.messages)):
            prompt = replace(prompt, counted=min(count, prompt.bound), uncounted=0)
        output = _within_window(model, prompt, binding.call_size)
        least = min(output, model.thinking_budget + MIN_OUTPUT)
        return CallPlan(binding=binding, prompt=prompt, output=output, least_output=least)

    async def _needs_exact_count(self, binding: ModelBinding, prompt: Prompt) -> bool:
        """Whether the bound on the input would cost the call its room under a limit, or much of its output."""
        output = binding.call_size
        if prompt.uncounted < _WORTH_COUNTING:
            output = min(output, binding.model.thinking_budget + USUAL_OUTPUT)
        if not self._ledger.affords(prompt.bound, output, binding.price):
            return True
        if self._spending.limits and prompt.uncounted >= _WORTH_COUNTING and (price := binding.price):
            input_cost, cost_per_token = price.ceiling(prompt.bound)
            headroom = await self._spending.headroom()
            return headroom.left < input_cost + cost_per_token * output
        return False

    # After an attempt

    async def after_fault(self, plan: CallPlan, fault: ProviderFault) -> None:
        """Waits for the next attempt, or moves on to a fallback. Raises `ModelError` if there is to be neither."""
        self._faults += 1
        if fault.blames_prompt and not fault.transient:
            raise PromptRefused(self._report(str(fault))) from None
        if not fault.transient:
            raise ModelError(self._report(str(fault))) from None
        if reason := self._reason_to_give_up(plan, fault):
            if not self._untried:
                raise ModelError(self._report(reason)) from None
            self._given_up.append(reason)
            self._plan = None
            return
        if limit := fault.output_limit:
            least = min(plan.least_output, limit)
            self._plan = replace(plan, output=min(plan.output, limit), least_output=least, server_limit=limit)
        wait = fault.retry_after
        if wait is None:
            wait = FIRST_WAIT * 2 ** (self._faults - 1) * random.uniform(1, 1.5)
        await asyncio.sleep(wait)

    def _reason_to_give_up(self, plan: CallPlan, fault: ProviderFault) -> str | None:
        """Why the model gets no further attempt after this transient fault, or None if it gets one."""
        if fault.unreachable and self._untried:
            return str(fault)
        if fault.billed == "unknown" and self._untried and not self._affords_retry_and_fallback(plan):
            return f"{fault} Another such failure would leave no budget for a fallback."
        if self._faults == ATTEMPTS:
            return f"{fault} It failed {ATTEMPTS} times in a row."
        if (fault.retry_after or 0) > max(0, min(self._ledger.seconds_left, LONGEST_WAIT)):
            return f"{fault} It asks for a wait of {fault.retry_after:g} s, more than there is time for."
        return None

    def _affords_retry_and_fallback(self, plan: CallPlan) -> bool:
        """Whether the budgets have room for a fallback's call after one more that is charged in full."""
        input_tokens = 2 * plan.prompt.bound
        output_tokens = plan.output + USUAL_OUTPUT
        prices = (plan.binding.price, self._untried[0].price)
        return all(self._ledger.affords(input_tokens, output_tokens, price) for price in prices)

    def _report(self, last_reason: str) -> str:
        return "\n".join([*self._given_up, last_reason])

    def grow_after(self, plan: CallPlan, completion: Completion) -> bool:
        """Plans the same call with a higher cap, if the reply ended at `plan.output` and a much higher cap is possible.

        Returns whether it did.
        """
        if not completion.cut_off:
            if self._has_grown:
                plan.binding.note_larger_call(plan.output)
            return False
        prompt = plan.prompt
        if tokens := completion.tokens:
            if tokens.output < plan.output * 0.9:  # Some limit of the server's own ended it.
                return False
            prompt = replace(prompt, counted=tokens.input, uncounted=0)
        model = plan.binding.model
        highest = lowest_cap(model.max_output, plan.server_limit) or _LARGEST_CALL_SIZE
        output = _within_window(model, prompt, min(plan.output * _GROWTH, highest))
        least = plan.output * 5 // 4
        if output < least or not self._ledger.affords(prompt.bound, least, plan.binding.price):
            return False
        self._plan = replace(plan, prompt=prompt, output=output, least_output=least)
        self._has_grown = True
        return True


def _within_window(model: Model, prompt: Prompt, output: int) -> int:
    """`output`, lowered to what the prompt leaves of the window. Some servers refuse a cap that is any higher."""
    if model.window is None:
        return output
    room = model.window - prompt.counted - prompt.uncounted // _BYTES_PER_TOKEN
    if prompt.uncounted:  # The prompt may be much shorter than the guess. If it is not, the server says so.
        room = max(room, model.window // 8)
    return min(output, max(room, MIN_OUTPUT))


def _with_alternating_roles(messages: Sequence[Message]) -> Sequence[Message]:
    """The messages with neighbours of one role joined. Gemma's and Mistral's chat templates refuse two in a row."""
    joined: list[Message] = []
    for message in messages:
        if joined and joined[-1].role == message.role:
            earlier = joined.pop()
            text = f"{earlier.text}\n\n{message.text}"
            message = replace(message, text=text, attachments=earlier.attachments + message.attachments)
        joined.append(message)
    return joined
