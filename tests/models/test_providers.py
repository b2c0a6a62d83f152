import datetime
import subprocess
import sys

import pytest

from axon.errors import ProjectError
from axon.models import ModelSettings, open_model
from axon.models.providers import PROVIDERS, Provider


def test_one_row_in_the_table_adds_a_provider(monkeypatch):
    monkeypatch.setitem(PROVIDERS, "acme", Provider(open=lambda spec: spec, help="with ACME_API_KEY"))
    opened = open_model("acme:large:v2", ModelSettings())
    assert (opened.provider, opened.model) == ("acme", "large:v2")
    with pytest.raises(ProjectError, match=r"acme:MODEL +with ACME_API_KEY"):
        open_model("acme:", ModelSettings())


@pytest.mark.parametrize("name", [None, "", "  ", "gpt-5", "openai:", "anthropic", "local", "opnai:gpt-5"])
def test_a_missing_or_bad_name_says_how_to_set_one(name):
    with pytest.raises(ProjectError, match=r"AXON_MODEL(.|\n)*local:"):
        open_model(name, ModelSettings())


def test_a_name_keeps_its_colons_and_loses_its_line_ending():
    assert open_model("openai:llama3.1:8b\r\n", ModelSettings()).name == "openai:llama3.1:8b"


@pytest.mark.parametrize(
    "options",
    [
        {"n": 2},
        {"max_tokens": 9},
        {"stream": False},
        {"tools": []},
        {"stop": ["<"]},
        {"service_tier": "priority"},
        {"output_config": {"format": {}}},
        {"text": {"format": {"type": "json_object"}}},
        {"models": ["anthropic/claude-opus-5"]},
        {"fallbacks": [{"model": "claude-opus-5"}]},
        {"plugins": [{"id": "web"}]},
        {"search_parameters": {"mode": "on"}},
        {"enable_search": True},
        {"previous_response_id": "resp_1"},
        {"background": True},
        {"input": "Hello."},
        {"truncation": "auto"},
        {"prompt_cache_options": {"ttl": "12h"}},
        {"temperature": float("nan")},
        {"seed": datetime.date(2026, 1, 1)},
    ],
)
def test_an_option_that_would_break_a_budget_or_a_reply_is_refused(options):
    with pytest.raises(ProjectError, match=f"`{next(iter(options))}`"):
        ModelSettings(options=options)


@pytest.mark.parametrize("name", ["openai:openai/gpt-5:online", "openai:qwen/qwen3:online:nitro"])
def test_a_suffix_that_adds_a_fee_is_refused(name):
    with pytest.raises(ProjectError, match="Remove `:online`"):
        open_model(name, ModelSettings())


@pytest.mark.parametrize("count", [0, -1, 1.5, True, "8k"])
def test_a_size_is_a_positive_whole_number(count):
    with pytest.raises(ProjectError, match="window"):
        ModelSettings(window=count)


def test_opening_a_model_and_pricing_it_by_an_override_import_nothing_heavy():
    script = """
import sys
from decimal import Decimal
from axon.models import ModelSettings, open_model
from axon.models.prices import Rates
for name in ("openai:a", "anthropic:b", "local:"):
    open_model(name, ModelSettings()).price(Rates(Decimal(1), Decimal(1)))
print(*{"openai", "anthropic", "httpx2", "genai_prices", "pypdf", "numpy", "xllamacpp"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
