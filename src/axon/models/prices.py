"""What tokens cost: the project's own prices first, then those of genai-prices, in US dollars."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING

from axon.models.endpoint import base_url_variable
from axon.models.model import Tokens
from axon.models.providers import PROVIDERS

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

MILLION = 1_000_000


@dataclass(frozen=True)
class Rates:
    """Prices per million tokens. A cache rate that is left out is the input rate."""

    input: Decimal
    output: Decimal
    cache_read: Decimal | None = None
    cache_write: Decimal | None = None

    @property
    def cache_read_rate(self) -> Decimal:
        """The price of a million tokens that are read from the cache."""
        if self.cache_read is None:
            return self.input
        return self.cache_read

    @property
    def cache_write_rate(self) -> Decimal:
        """The price of a million tokens that are written to the cache."""
        if self.cache_write is None:
            return self.input
        return self.cache_write


@dataclass(frozen=True)
class Price:
    """What the calls of one model cost: its rates, and the other rates that long prompts pay."""

    rates: Rates
    tiers: tuple[tuple[int, Rates], ...] = ()
    """In rising order. A call with more input tokens than a tier's threshold pays its rates for every token."""

    def cost(self, tokens: Tokens) -> Decimal:
        """The cost of a call that was billed these tokens."""
        rates = self._rates_up_to(tokens.input)[-1]
        uncached = tokens.input - tokens.cache_read - tokens.cache_write
        total = (
            uncached * rates.input
            + tokens.cache_read * rates.cache_read_rate
            + tokens.cache_write * rates.cache_write_rate
            + tokens.output * rates.output
        )
        return total / MILLION

    def ceiling(self, input_tokens: int) -> tuple[Decimal, Decimal]:
        """The most that up to `input_tokens` can cost, and the most that each output token of that call can."""
        possible = self._rates_up_to(input_tokens)
        input_rate = max(max(rates.input, rates.cache_read_rate, rates.cache_write_rate) for rates in possible)
        output_rate = max(rates.output for rates in possible)
        return input_tokens * input_rate / MILLION, output_rate / MILLION

    def _rates_up_to(self, input_tokens: int) -> list[Rates]:
        return [self.rates, *(rates for threshold, rates in self.tiers if input_tokens > threshold)]


FREE = Price(Rates(Decimal(0), Decimal(0)))


def price_of(name: str, overrides: Mapping[str, Rates]) -> Price | None:
    """The price of a model such as `openai:gpt-5`, or None if neither `overrides` nor genai-prices has one."""
    provider_name, _, model = name.partition(":")
    provider = PROVIDERS.get(provider_name)
    if rates := overrides.get(name):
        if provider and provider.cache_write_factor and rates.cache_write is None:
            # We ask this provider to cache, so a price that is silent on it would count too little.
            rates = replace(rates, cache_write=rates.input * provider.cache_write_factor)
        return Price(rates)
    if provider is None:
        return None
    if provider.is_free:
        return FREE
    base_url = os.environ.get(base_url_variable(provider_name))
    return _listed_price(provider_name, model, base_url, day=datetime.now(UTC).date())


def listing(provider: str, model: str, base_url: str | None) -> "ModelInfo | None":
    """A model's entry in genai-prices. A server that it knows has its own list; any other is taken for a proxy."""
    from genai_prices.data_snapshot import get_snapshot

    snapshot = get_snapshot()
    for provider_id, api_url in ((None, base_url), (provider, None)):
        try:
            seller = snapshot.find_provider(None, provider_id, api_url)
        except LookupError:
            continue
        return seller.find_model(model.lower(), all_providers=snapshot.providers)
    return None


@lru_cache(maxsize=256)
def _listed_price(provider: str, model: str, base_url: str | None, *, day: date) -> Price | None:
    entry = listing(provider, model, base_url)
    if entry is None:
        return None
    # Some prices change with the hour. Counting the highest keeps a budget that spans the change.
    hourly = [entry.get_prices(datetime.combine(day, time(hour), UTC)) for hour in range(24)]
    listed = max(hourly, key=lambda prices: _listed_rates(prices, 0).output)
    if listed.requests_kcount:
        return None  # A fee for each call is more than rates per token can say.
    thresholds = {tier.start for rate in vars(listed).values() for tier in getattr(rate, "tiers", ())}
    tiers = tuple((threshold, _listed_rates(listed, threshold + 1)) for threshold in sorted(thresholds))
    return Price(_listed_rates(listed, 0), tiers)


def _listed_rates(listed: "ModelPrice", input_tokens: int) -> Rates:
    """The rates that genai-prices gives for a call with this many input tokens."""

    def rate(key: str) -> Decimal | None:
        value = getattr(listed, key)
        if value is None or isinstance(value, Decimal):
            return value
        reached: list[Decimal] = [value.base, *(tier.price for tier in value.tiers if input_tokens > tier.start)]
        return reached[-1]

    return Rates(
        input=rate("input_mtok") or Decimal(0),
        output=rate("output_mtok") or Decimal(0),
        cache_read=rate("cache_read_mtok"),
        cache_write=rate("cache_write_mtok"),
    )
