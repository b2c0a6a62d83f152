"""Reads the `usage` of OpenAI's two APIs, under the names that compatible servers give its fields."""

import math
from decimal import Decimal

from axon.models.prices import Tokens
from axon.models.replies import as_count, as_object
from axon.values import Json

_TICKS_PER_DOLLAR = 10**10
"""xAI states a cost in ticks."""


def billed_tokens(usage: dict[str, Json]) -> Tokens | None:
    """What a call was billed, or None if its usage does not say."""
    input_tokens = as_count(usage.get("prompt_tokens", usage.get("input_tokens")))
    output_tokens = as_count(usage.get("completion_tokens", usage.get("output_tokens")))
    if not input_tokens or output_tokens is None:  # Servers that do not count send zeros.
        return None
    total = as_count(usage.get("total_tokens")) or 0
    details = as_object(usage.get("prompt_tokens_details") or usage.get("input_tokens_details"))
    cache_read = _first_count(
        details.get("cached_tokens"),
        usage.get("prompt_cache_hit_tokens"),  # DeepSeek
        usage.get("cached_tokens"),  # Moonshot, Together
        usage.get("cache_read_input_tokens"),  # Gateways to Anthropic
    )
    cache_write = _first_count(
        details.get("cache_write_tokens"),
        details.get("cache_creation_input_tokens"),  # DashScope
        usage.get("cache_creation_input_tokens"),  # Gateways to Anthropic
    )
    long_cache_write = _first_count(as_object(details.get("cache_write_tokens_details")).get("ttl_12h_tokens"))
    if cache_read + cache_write > input_tokens:  # The server counts as Anthropic does, with the cache apart.
        input_tokens += cache_read + cache_write
    return Tokens(
        input=input_tokens,
        output=max(output_tokens, total - input_tokens),  # Some servers show reasoning in the total alone.
        cache_read=cache_read,
        cache_write=cache_write,
        long_cache_write=min(long_cache_write, cache_write),
        dollars=stated_cost(usage),
    )


def stated_cost(usage: dict[str, Json]) -> Decimal | None:
    """What the provider says that a call cost. Zero is no statement: a gateway sends it for a price that it lacks."""
    cost = (
        _amount(usage.get("cost"))  # OpenRouter
        or _amount(as_object(usage.get("cost")).get("total_cost"))  # Perplexity
        or _amount(usage.get("estimated_cost"))  # DeepInfra
        or _amount(usage.get("cost_in_usd_ticks")) / _TICKS_PER_DOLLAR
    )
    if usage.get("is_byok") is True:  # With the user's own key, OpenRouter's `cost` is only its fee.
        upstream = _amount(as_object(usage.get("cost_details")).get("upstream_inference_cost"))
        if not upstream:
            return None
        cost += upstream
    return cost or None


def _first_count(*values: Json) -> int:
    return next(filter(None, map(as_count, values)), 0)


def _amount(value: Json) -> Decimal:
    """The value if it is a positive number, or else zero."""
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 < value < math.inf:
        return Decimal(str(value))
    return Decimal(0)
