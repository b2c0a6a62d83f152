"""Counting input at compatible servers. test_real_servers.py has the real llama.cpp."""

import pytest

from axon.cache import LruCache
from axon.models import ModelSettings, counting, open_model
from axon.models.model import MESSAGE_OVERHEAD, Attachment, Message
from tests.models.calls import CHAT
from tests.models.stub_server import StubServer


@pytest.fixture(autouse=True)
def no_known_servers(monkeypatch):
    """A later test's server may get the port of an earlier one."""
    monkeypatch.setattr(counting, "_programs", LruCache(256))


def models_of(*owners):
    return {"/v1/models": {"data": [{"id": "small", "owned_by": owner} for owner in owners]}}


async def count(server, messages=CHAT, **settings):
    model = open_model("openai:small", ModelSettings(base_url=f"{server.url}/v1", **settings))
    return await model.count_input(messages)


async def test_vllm_counts_the_messages_with_the_options_that_change_its_template():
    options = {"chat_template_kwargs": {"enable_thinking": False}}
    with StubServer(models_of("vllm") | {"/tokenize": {"count": 21, "max_model_len": 4096}}) as server:
        assert await count(server, options=options) == 21 + MESSAGE_OVERHEAD
    messages = [{"role": message.role, "content": message.text} for message in CHAT]
    assert server.requests[-1] == ("POST", "/tokenize", {**options, "model": "small", "messages": messages})


@pytest.mark.parametrize(
    "documents",
    [{}, models_of("library"), models_of("vllm", "openai"), {"/v1/models": "<html>"}, {"/v1/models": {"data": [1]}}],
)
async def test_any_other_server_is_asked_once_and_is_sent_no_prompt(documents):
    with StubServer(documents | {"/tokenize": {"count": 21}}) as server:
        assert [await count(server), await count(server)] == [None, None]
    assert server.requests == [("GET", "/v1/models", None)]


@pytest.mark.parametrize("owner", ["vllm", "llamacpp"])
@pytest.mark.parametrize("answer", [{"count": 0, "tokens": []}, {"count": "21", "tokens": 21}, [], "not JSON"])
async def test_an_answer_that_holds_no_count_gives_none(owner, answer):
    with StubServer(models_of(owner) | {"/apply-template": {"prompt": "a"}, "/tokenize": answer}) as server:
        assert await count(server) is None


async def test_a_prompt_with_an_attachment_is_not_counted():
    with StubServer(models_of("vllm") | {"/tokenize": {"count": 21}}) as server:
        assert await count(server, [Message("user", "a", (Attachment("a.png", "image/png", b""),))]) is None


async def test_a_server_that_has_stopped_gives_none():
    with StubServer({}) as server:
        pass
    assert await count(server) is None
