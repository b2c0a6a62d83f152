import re

import pytest

from axon.models import anthropic, openai, openai_models
from axon.models.local.convert import convert
from axon.models.local.server import stop_all
from axon.models.openai import OpenAIModel
from tests.models.tiny_model import write_tiny_model
from tests.provider import Provider


@pytest.fixture
def serve(monkeypatch):
    """Starts a provider with these replies and points the environment at it."""
    started = []

    def start(*replies, repeat=False):
        started.append(provider := Provider(replies, repeat))
        for name, value in provider.env.items():
            monkeypatch.setenv(name, value)
        return provider

    yield start
    for provider in started:
        provider.close()


@pytest.fixture
def own_host(monkeypatch):
    """Makes a provider on loopback count as OpenAI's and Anthropic's own host."""
    for module in (openai, anthropic):
        monkeypatch.setattr(module, "_OWN_HOST", re.compile(r"127\.0\.0\.1"))


@pytest.fixture(params=["openai:mock-1", "openai:mock-1 through Responses", "anthropic:mock-1"])
def spec(request, monkeypatch):
    """The name of a hosted model, once for each API."""
    name, _, through_responses = request.param.partition(" ")
    if through_responses:
        monkeypatch.setattr(OpenAIModel, "_may_choose_api", lambda _: True)
        monkeypatch.setattr(openai_models, "needs_responses_api", lambda _: True)
    return name


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    """The GGUF file of a tiny model with random weights."""
    folder = write_tiny_model(tmp_path_factory.mktemp("tiny"))
    convert(folder, file := folder / "tiny model.gguf")
    yield file
    stop_all()
