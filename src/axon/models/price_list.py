"""The listed prices of hosted models, from genai-prices, in US dollars."""

import re
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING

from axon.models.prices import Price, Rates

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

_OPEN_WEIGHTS = re.compile(r"gpt-oss", re.I)
"""The models in OpenAI's and Anthropic's lists that anyone may serve, at any price."""
_UNLISTED_TIER_FACTORS = {"priority": Decimal("2.5"), "fast": Decimal("2.5")}
"""The most that OpenAI charges for these tiers on any model."""


def listed_price(provider: str, model: str, base_url: str | None) -> Price | None:
    """Today's listed price of a model at a provider or, with `base_url`, at that server."""
    return _listed_price(provider, model, base_url, day=datetime.now(UTC).date())


def listed_tier_factor(provider: str, model: str, base_url: str | None, tier: str) -> Decimal:
    """The multiple of a model's standard rates that a service tier costs."""
    entry = listing(provider, model, base_url)
    if entry is not None:
        standard = _listed_rates(entry.get_prices(datetime.now(UTC)), 0).output
        for variant in reversed(entry.price_variants or ()):  # The latest price comes last.
            rate = _listed_rates(variant.prices, 0).output
            if variant.when == {"service_tier": tier} and rate and standard:
                return rate / standard
    return _UNLISTED_TIER_FACTORS.get(tier, Decimal(1))


def listing(provider: str, model: str, base_url: str | None) -> "ModelInfo | None":
    """A model's entry in genai-prices. A server that it knows has its own list.

    Any other server is taken for a proxy, unless the model's weights are open.
    """
    from genai_prices.data_snapshot import get_snapshot

    snapshot = get_snapshot()
    for provider_id, api_url in ((None, base_url), (provider, None)):
        try:
            seller = snapshot.find_provider(None, provider_id, api_url)
        except LookupError:
            continue
        if base_url and provider_id and _OPEN_WEIGHTS.search(model):
            return None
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
