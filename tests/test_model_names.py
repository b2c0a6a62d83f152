"""The hosted models that users are told to try are current, according to the locked SDKs and price list."""

import inspect
import re
from pathlib import Path
from typing import get_args

import pytest
from anthropic.resources.messages.messages import DEPRECATED_MODELS
from anthropic.types import Model
from openai.types.shared import chat_model

from axon.models.price_list import listed_price

ROOT = Path(__file__).parents[1]
PLACES = ("README.md", "docs/*.md", "examples/**/*.toml", "examples/**/*.axon", "src/**/*.py", "src/**/*.toml")
NAME = re.compile(r"\b(openai|anthropic):((?:gpt-|o\d|claude-)(?:[\w.-]*\w)?)")

KNOWN = {"openai": get_args(chat_model.ChatModel), "anthropic": get_args(get_args(Model)[0])}
# OpenAI's SDK lists them only in the text that follows the type.
DEPRECATED = {
    "openai": re.findall(r'"([\w.-]+)"', inspect.getsource(chat_model).split("Deprecated values:")[1]),
    "anthropic": list(DEPRECATED_MODELS),
}


def named_models():
    files = (file for place in PLACES for file in ROOT.glob(place) if file.is_file())
    return sorted({name for file in files for name in NAME.findall(file.read_text(encoding="utf-8"))})


def test_names_and_deprecations_are_found_for_each_provider():
    assert {provider for provider, _ in named_models()} == set(KNOWN)
    assert all(DEPRECATED.values())


@pytest.mark.parametrize(("provider", "model"), named_models())
def test_a_named_model_is_known_current_and_priced(provider, model):
    assert model in KNOWN[provider]
    assert model not in DEPRECATED[provider]
    assert listed_price(provider, model, None) is not None
