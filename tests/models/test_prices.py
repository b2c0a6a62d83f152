import random
from decimal import Decimal

import genai_prices
import pytest

from axon.models import ModelSettings, open_model
from axon.models.prices import Rates, Tokens

TEN = Rates(Decimal(10), Decimal(20))


def price_of(name, rates):
    return open_model(name, ModelSettings()).price(rates.get(name))


@pytest.fixture(autouse=True)
def official_endpoints(monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    monkeypatch.delenv("ANTHROPIC_BASE_URL", raising=False)


def test_an_override_comes_first_and_is_exact():
    assert price_of("openai:gpt-4o", {"openai:gpt-4o": TEN}).cost(Tokens(3, 1, cache_read=2)) == Decimal("0.00005")


def test_a_cache_rate_of_zero_is_free():
    rates = Rates(Decimal(10), Decimal(20), cache_read=Decimal(0))
    assert price_of("openai:a", {"openai:a": rates}).cost(Tokens(9, 0, cache_read=9)) == 0


def test_an_override_for_anthropic_still_pays_for_cache_writes():
    assert price_of("anthropic:a", {"anthropic:a": TEN}).cost(Tokens(10**6, 0, cache_write=10**6)) == Decimal("12.5")


def test_a_local_model_is_free_and_an_unknown_one_has_no_price():
    assert price_of("local:", {}).ceiling(10**6) == (0, 0)
    assert price_of("openai:mock-1", {}) is None


def test_a_compatible_server_has_its_own_prices(monkeypatch):
    assert price_of("openai:deepseek-chat", {}) is None
    monkeypatch.setenv("OPENAI_BASE_URL", "https://api.deepseek.com/v1")
    assert price_of("openai:deepseek-chat", {}).rates.output > 0


@pytest.mark.parametrize(
    "name", ["openai:gpt-4o", "openai:gpt-5.4", "openai:o3", "anthropic:claude-sonnet-4-5", "anthropic:claude-opus-4-6"]
)
def test_a_cost_agrees_with_genai_prices_and_stays_under_the_ceiling(name):
    rng, price = random.Random(3), price_of(name, {})
    provider, model = name.split(":")
    for total in [0, 200_000, 200_001, 272_000, 272_001, *(rng.randrange(500_000) for _ in range(60))]:
        read = rng.randint(0, total)
        tokens = Tokens(total, rng.randrange(9_000), read, rng.randint(0, total - read))
        usage = genai_prices.Usage(
            input_tokens=total,
            output_tokens=tokens.output,
            cache_read_tokens=read,
            cache_write_tokens=tokens.cache_write,
        )
        assert price.cost(tokens) == genai_prices.calc_price(usage, model, provider_id=provider).total_price
        for_input, per_output_token = price.ceiling(total + rng.choice([0, 100_000]))
        assert price.cost(tokens) <= for_input + per_output_token * tokens.output
