"""The tokens that a call is billed, and what they cost."""

from dataclasses import dataclass
from decimal import Decimal

MILLION = 1_000_000
_LONG_CACHE_WRITE_FACTOR = 2
"""The price of writing to a long-lived cache, as a multiple of the input rate. Anthropic and OpenAI agree on it."""


@dataclass(frozen=True)
class Tokens:
    """What one call was billed. `input` includes both cache counts, and `output` includes reasoning."""

    input: int
    output: int
    cache_read: int = 0
    cache_write: int = 0
    rate_factor: Decimal = Decimal(1)
    """The multiple of the standard rates that the call paid, for its service tier or its region."""
    dollars: Decimal | None = None
    """What the provider says that the call cost, in US dollars. It wins over any rates."""
    long_cache_write: int = 0
    """The part of `cache_write` that is kept for longer: an hour at Anthropic, 12 hours at OpenAI."""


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
    highest_factor: Decimal = Decimal(1)
    """The highest `Tokens.rate_factor` that a call may turn out to have. Reservations allow for it."""

    def cost(self, tokens: Tokens) -> Decimal:
        """The cost of a call that was billed these tokens."""
        if tokens.dollars is not None:
            return tokens.dollars
        rates = self._rates_up_to(tokens.input)[-1]
        uncached = tokens.input - tokens.cache_read - tokens.cache_write
        total = (
            uncached * rates.input
            + tokens.cache_read * rates.cache_read_rate
            + (tokens.cache_write - tokens.long_cache_write) * rates.cache_write_rate
            + tokens.long_cache_write * rates.input * _LONG_CACHE_WRITE_FACTOR
            + tokens.output * rates.output
        )
        return total * tokens.rate_factor / MILLION

    def ceiling(self, input_tokens: int) -> tuple[Decimal, Decimal]:
        """The most that up to `input_tokens` can cost, and the most that each output token of that call can."""
        possible = self._rates_up_to(input_tokens)
        input_rate = max(max(rates.input, rates.cache_read_rate, rates.cache_write_rate) for rates in possible)
        output_rate = max(rates.output for rates in possible)
        scale = self.highest_factor / MILLION
        return input_tokens * input_rate * scale, output_rate * scale

    def _rates_up_to(self, input_tokens: int) -> list[Rates]:
        return [self.rates, *(rates for threshold, rates in self.tiers if input_tokens > threshold)]


FREE = Price(Rates(Decimal(0), Decimal(0)))
