"""What tokens cost: the project's own prices first, then those of genai-prices, in US dollars."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING

from axon.models.model import Tokens

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

MILLION = 1_000_000
ANTHROPIC_CACHE_WRITE = Decimal("1.25")
"""What Anthropic charges to write to its five-minute cache, as a multiple of the input rate."""


@dataclass(frozen=True)
class Rates:
    """Prices per million tokens. A cache rate that is left out is the input rate."""

    input: Decimal
    output: Decimal
    cache_read: Decimal | None = None
    cache_write: Decimal | None = None

    @property
    def cache(self) -> tuple[Decimal, Decimal]:
        """The rates to read and to write."""
        return (
            self.input if self.cache_read is None else self.cache_read,
            self.input if self.cache_write is None else self.cache_write,
        )


@dataclass(frozen=True)
class Price:
    rates: Rates
    tiers: tuple[tuple[int, Rates], ...] = ()
    """In rising order. A call with more input tokens than a tier's threshold pays its rates for every token."""

    def cost(self, tokens: Tokens) -> Decimal:
        rates = self._reached(tokens.input)[-1]
        read, write = rates.cache
        fresh = tokens.input - tokens.cache_read - tokens.cache_write
        total = fresh * rates.input + tokens.cache_read * read + tokens.cache_write * write
        return (total + tokens.output * rates.output) / MILLION

    def ceiling(self, input_tokens: int) -> tuple[Decimal, Decimal]:
        """The most that up to `input_tokens` can cost, and the most that each output token of that call can."""
        reached = self._reached(input_tokens)
        dearest = max(max(rates.input, *rates.cache) for rates in reached)
        return input_tokens * dearest / MILLION, max(rates.output for rates in reached) / MILLION

    def _reached(self, input_tokens: int) -> list[Rates]:
        return [self.rates, *(rates for threshold, rates in self.tiers if input_tokens > threshold)]


FREE = Price(Rates(Decimal(0), Decimal(0)))


def price_of(name: str, overrides: Mapping[str, Rates]) -> Price | None:
    """The price of a model such as `openai:gpt-5`, or None if nobody has said."""
    provider, _, model = name.partition(":")
    if rates := overrides.get(name):
        if provider == "anthropic" and rates.cache_write is None:
            # We ask Anthropic to cache, so a price that is silent on it would count too little.
            rates = replace(rates, cache_write=rates.input * ANTHROPIC_CACHE_WRITE)
        return Price(rates)
    if provider == "local":
        return FREE
    if provider not in ("openai", "anthropic"):
        return None
    return _listed_price(provider, model, os.environ.get(f"{provider.upper()}_BASE_URL"), datetime.now(UTC).date())


def listing(provider: str, model: str, base_url: str | None) -> "ModelInfo | None":
    """The entry in genai-prices. A server that it knows has its own list; any other is taken for a proxy."""
    from genai_prices.data_snapshot import get_snapshot

    snapshot = get_snapshot()
    try:
        seller = snapshot.find_provider(None, None, base_url)
    except LookupError:
        seller = snapshot.find_provider(None, provider, None)
    return seller.find_model(model.lower(), all_providers=snapshot.providers)


@lru_cache(maxsize=256)
def _listed_price(provider: str, model: str, base_url: str | None, day: date) -> Price | None:
    if (entry := listing(provider, model, base_url)) is None:
        return None
    # Some prices change with the hour. Counting the dearest keeps a budget that spans the change.
    hourly = [entry.get_prices(datetime.combine(day, time(hour), UTC)) for hour in range(24)]
    listed = max(hourly, key=lambda prices: _rates(prices, 0).output)
    if listed.requests_kcount:
        return None  # A fee for each call is more than rates per token can say.
    thresholds = sorted({tier.start for rate in vars(listed).values() for tier in getattr(rate, "tiers", ())})
    return Price(_rates(listed, 0), tuple((start, _rates(listed, start + 1)) for start in thresholds))


def _rates(listed: "ModelPrice", input_tokens: int) -> Rates:
    def rate(key: str) -> Decimal | None:
        value = getattr(listed, key)
        if value is None or isinstance(value, Decimal):
            return value
        reached: list[Decimal] = [value.base, *(tier.price for tier in value.tiers if input_tokens > tier.start)]
        return reached[-1]

    zero = Decimal(0)
    return Rates(
        rate("input_mtok") or zero, rate("output_mtok") or zero, rate("cache_read_mtok"), rate("cache_write_mtok")
    )
