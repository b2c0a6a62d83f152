"""A call costs what its provider bills, which is not always the listed price."""

import json
from decimal import Decimal

import pytest

from axon.models import ModelSettings, open_model
from axon.models.prices import Price, Rates, Tokens
from tests.models.calls import call

USAGE = {"prompt_tokens": 100, "completion_tokens": 20}
TEN = Rates(Decimal(10), Decimal(20))


def price_at(name, base_url):
    return open_model(name, ModelSettings(base_url=base_url), environment={}).price(None)


@pytest.mark.parametrize("api", ["chat", "responses"])
async def test_a_call_with_a_cap_names_the_standard_tier_unless_the_project_names_one(serve, api):
    provider = serve("Hello.", repeat=True)
    await call("openai:gpt-6-sol", api=api, max_output=99)
    await call("openai:gpt-6-sol", api=api, max_output=99, options={"service_tier": "flex"})
    await call("openai:gpt-6-sol", api=api)
    await call("openai:gpt-oss-20b", api=api, max_output=99)
    assert [request.get("service_tier") for request in provider.requests] == ["default", "flex", None, None]


@pytest.mark.parametrize(
    ("model", "tier", "factor"),
    [
        ("gpt-5.4", "default", "1"),
        ("gpt-5.4", "flex", "0.5"),
        ("gpt-5.4", "priority", "2"),
        ("gpt-5.5", "priority", "2.5"),
        ("unlisted", "priority", "2.5"),
        ("unlisted", "on_demand", "1"),
    ],
)
async def test_a_call_pays_for_the_tier_that_served_it(serve, model, tier, factor):
    serve({"body": json.dumps({"choices": [{"message": {"content": "a"}}], "usage": USAGE, "service_tier": tier})})
    assert (await call(f"openai:{model}")).tokens.rate_factor == Decimal(factor)


@pytest.mark.parametrize(("region", "factor"), [("us", "1.1"), ("global", "1")])
async def test_anthropics_regional_rate_is_reserved_and_paid_where_it_applies(serve, region, factor):
    serve({"text": "Hello.", "usage": {"input_tokens": 100, "output_tokens": 20, "inference_geo": region}})
    model = open_model("anthropic:claude-sonnet-4-6", ModelSettings())
    assert (await call(model)).tokens.rate_factor == Decimal(factor)
    assert model.price(None).highest_factor == model.price(TEN).highest_factor == Decimal("1.1")


@pytest.mark.parametrize(
    ("model", "host", "factor"),
    [("gpt-5.4", "eu.api", "1.1"), ("gpt-6-sol", "us.api", "1.1"), ("gpt-5.2", "eu.api", "1"), ("gpt-5.4", "api", "1")],
)
def test_openais_regional_hosts_cost_more_for_recent_models(model, host, factor):
    assert price_at(f"openai:{model}", f"https://{host}.openai.com/v1").highest_factor == Decimal(factor)


@pytest.mark.parametrize(
    ("extra", "dollars"),
    [
        ({"cost": 0.0038}, Decimal("0.0038")),
        ({"cost": {"total_cost": 0.006}}, Decimal("0.006")),
        ({"estimated_cost": 0.002}, Decimal("0.002")),
        ({"cost_in_usd_ticks": 37_756_000}, Decimal("0.0037756")),
        ({"cost": 0.1, "is_byok": True, "cost_details": {"upstream_inference_cost": 2}}, Decimal("2.1")),
        ({"cost": 0.1, "is_byok": True}, None),
        *(({"cost": junk}, None) for junk in (0, -1, True, "free", float("nan"), float("inf"))),
    ],
)
async def test_a_stated_cost_is_the_bill(serve, extra, dollars):
    serve({"text": "Hello.", "usage": USAGE | extra})
    tokens = (await call("openai:a")).tokens
    assert tokens.dollars == dollars
    assert Price(TEN).cost(tokens) == (dollars or Decimal("0.0014"))


@pytest.mark.parametrize(
    ("extra", "tokens"),
    [
        ({"prompt_cache_hit_tokens": 60, "prompt_cache_miss_tokens": 40}, Tokens(100, 20, 60)),
        ({"cached_tokens": 60}, Tokens(100, 20, 60)),
        ({"prompt_tokens_details": {"cached_tokens": 60}, "cache_read_input_tokens": 60}, Tokens(100, 20, 60)),
        ({"prompt_tokens_details": {"cache_creation_input_tokens": 30}}, Tokens(100, 20, 0, 30)),
        ({"cache_read_input_tokens": 900, "cache_creation_input_tokens": 50}, Tokens(1050, 20, 900, 50)),
    ],
)
async def test_the_cache_is_counted_under_each_of_its_names(serve, extra, tokens):
    serve({"text": "Hello.", "usage": USAGE | extra})
    assert (await call("openai:a")).tokens == tokens


async def test_a_write_to_the_cache_for_an_hour_costs_twice_the_input_rate(serve):
    written = {"cache_creation_input_tokens": 10**6, "cache_creation": {"ephemeral_1h_input_tokens": 600_000}}
    serve({"text": "Hello.", "usage": {"input_tokens": 0, "output_tokens": 0, **written}})
    model = open_model("anthropic:a", ModelSettings())
    assert model.price(TEN).cost((await call(model)).tokens) == 12 + 5


def test_an_unknown_host_has_the_list_price_only_for_a_closed_model():
    unknown = "http://127.0.0.1:9/v1"
    assert price_at("openai:gpt-4o", unknown) == price_at("openai:gpt-4o", None) is not None
    assert price_at("openai:gpt-oss-120b", unknown) is None
    assert price_at("openai:openai/gpt-oss-120b", "https://api.groq.com/openai/v1").rates.output > 0
