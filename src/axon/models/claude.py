"""What holds for Claude wherever it is served: at Anthropic, or on Bedrock."""

from dataclasses import replace
from decimal import Decimal

from axon.models.prices import Rates

IMAGE_TOKENS = 5_000
"""An image is scaled down until it takes at most 4,784."""

_CACHE_WRITE_FACTOR = Decimal("1.25")
"""The price of writing to the five-minute cache, as a multiple of the input rate."""


def with_cache_writes(own: Rates | None) -> Rates | None:
    """A project's own rates, with one for cache writes. Axon asks Claude to cache, so none would count too little."""
    if own and own.cache_write is None:
        return replace(own, cache_write=own.input * _CACHE_WRITE_FACTOR)
    return own
