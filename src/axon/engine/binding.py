"""A model as a project uses it: with its price, its fallbacks and the size of its calls."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import cached_property

from axon.errors import ConfigError
from axon.models.model import Model, lowest_cap
from axon.models.prices import FREE, Price, Rates, Tokens

CALL_SIZE = 8192
"""The output that a call under a budget reserves at first, unless the project sets `max_output`."""

REASONING_CALL_SIZE = 32_768
"""The same for a model that reasons. OpenAI advises room for at least 25,000 tokens."""


class ModelBinding:
    """One of a project's models, and what the budgets need to know of it.

    `rates_of` gives the project's own rates for the opened model, which win over the listed ones.
    `call_size` is the output that each call reserves, if the project says.
    """

    def __init__(
        self,
        open_model: Callable[[], Model],
        *,
        rates_of: Callable[[Model], Rates | None],
        currency: str,
        call_size: int | None = None,
        fallbacks: Callable[[], Sequence["ModelBinding"]] = tuple,
    ) -> None:
        self._open_model = open_model
        self._rates_of = rates_of
        self._currency = currency
        self._call_size = call_size
        self._fallbacks = fallbacks

    @cached_property
    def model(self) -> Model:
        """The model. It is opened on first use, since a saved script or a review may need none."""
        return self._open_model()

    @cached_property
    def with_fallbacks(self) -> Sequence["ModelBinding"]:
        """The models to try, in order: this one, its fallbacks, and then theirs. None comes twice."""
        order = [self]
        for binding in order:
            order += [fallback for fallback in dict.fromkeys(binding._fallbacks()) if fallback not in order]
        return order

    async def prepare_fallbacks(self) -> None:
        """Prepares the fallbacks now, so that a missing key or extra shows before an outage does."""
        for fallback in self.with_fallbacks[1:]:
            if not fallback.model.loads_weights:
                await fallback.model.prepare()

    # The size of a call

    @property
    def call_size(self) -> int:
        """The tokens of output that a call asks the budgets for."""
        model = self.model
        usual = REASONING_CALL_SIZE if model.reasons else CALL_SIZE
        size = self._call_size or max(usual, model.thinking_budget + CALL_SIZE)
        return lowest_cap(size, model.max_output) or size

    def note_larger_call(self, size: int) -> None:
        """Remembers that a reply needed a call of this size, so that later calls need not be cut off first."""
        self._call_size = max(size, self.call_size)

    # Money

    @property
    def price(self) -> Price | None:
        """The model's price in the project's currency, if one is known."""
        own = self._rates_of(self.model)
        price = self.model.price(own)
        # The listed prices are in dollars, and must not pass for another currency.
        if self._currency != "USD" and own is None and price != FREE:
            return None
        return price

    def cost(self, tokens: Tokens) -> Decimal | None:
        """What a call cost: as the provider says, or else at the model's price. With neither, it is None."""
        if self._currency != "USD":
            tokens = replace(tokens, dollars=None)
        if self._rates_of(self.model):  # The project's own rates may already be those of a cheaper service tier.
            tokens = replace(tokens, rate_factor=max(tokens.rate_factor, Decimal(1)))
        if price := self.price:
            return price.cost(tokens)
        if tokens.dollars is None and tokens.input + tokens.output == 0:
            return Decimal(0)
        return tokens.dollars

    def check(self, *, counts_tokens: bool, counts_money: bool) -> None:
        """Opens the model and its fallbacks. Raises `ConfigError` if one of them cannot keep such a budget."""
        for binding in self.with_fallbacks:
            name = binding.model.name
            if (counts_tokens or counts_money) and not binding.model.cap_covers_reasoning:
                raise ConfigError(
                    f"{name} bills its reasoning beyond any cap on its output, so it cannot keep max_tokens, max_cost "
                    "or a spending limit. Choose another model, or bound the work with max_iterations and max_time."
                )
            if counts_money and binding.price is None:
                raise ConfigError(
                    f"max_cost needs a price, as a spending limit does, and none is known for {name} in "
                    f'{self._currency}. Add it to axon.toml, per million tokens:\n[prices."{name}"]\n'
                    "input = 1.0\noutput = 5.0"
                )
