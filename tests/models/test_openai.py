import json
import subprocess
import sys

import pytest

from axon.errors import ProjectError
from axon.models import ModelSettings, open_model
from axon.models.prices import Tokens
from tests.models.calls import call, fault_of
from tests.provider import failure

MODEL = "openai:mock-1"


def whole(**message):
    return {"body": json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]})}


async def test_a_plain_call_sends_the_model_and_the_messages_alone(serve):
    provider = serve("Hello.")
    await call(MODEL)
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Say hello to everyone."}]
    assert provider.requests == [{"model": "mock-1", "messages": messages}]


async def test_a_compatible_server_needs_no_key(serve, monkeypatch):
    serve("Hello.")
    monkeypatch.delenv("OPENAI_API_KEY")
    assert (await call(MODEL)).text == "Hello."


@pytest.mark.parametrize("ending", ["", "/", "?api-version=preview"])
async def test_a_call_carries_the_headers_that_openais_own_sdk_would_send(serve, monkeypatch, ending):
    from openai import AsyncOpenAI

    provider = serve("a", "b")
    monkeypatch.setenv("OPENAI_ORG_ID", "org-1")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "proj_1")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: a: b\r\n\nX-Route:east")
    async with AsyncOpenAI() as sdk:
        await sdk.chat.completions.create(model="mock-1", messages=[])
    monkeypatch.setenv("OPENAI_BASE_URL", f"{provider.url}/v1{ending}")
    await call(MODEL)
    names = ["authorization", "content-type", "accept", "openai-organization", "openai-project", "x-team", "x-route"]
    theirs, ours = ([headers[name] for name in names] for headers in provider.headers)
    assert ours == theirs


@pytest.mark.parametrize("headers", ["X-Token secret", "X-Token: “secret”"])
async def test_a_mistyped_header_is_named_and_not_quoted(serve, monkeypatch, headers):
    serve()
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", headers)
    with pytest.raises(ProjectError, match="OPENAI_CUSTOM_HEADERS") as caught:
        await call(MODEL)
    assert "secret" not in str(caught.value)


def test_a_call_imports_no_sdk(serve):
    serve("Hello.")
    script = f"""
import asyncio, sys
from tests.models.calls import call
print(asyncio.run(call({MODEL!r})).text, {{"openai", "anthropic"}} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "Hello. set()\n"


@pytest.mark.parametrize(
    ("model", "cap"),
    [("llama3", "max_tokens"), ("gpt-oss-20b", "max_tokens"), ("gpt-5", "max_completion_tokens")],
)
async def test_the_cap_has_the_name_that_the_server_honours(serve, model, cap):
    provider = serve("Hello.")
    await call(f"openai:{model}", max_output=9)
    assert {name: value for name, value in provider.requests[0].items() if "max" in name} == {cap: 9}


async def test_a_server_that_refuses_the_old_cap_gets_the_new_one_from_then_on(serve):
    refusal = failure(400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead.")
    provider = serve(refusal, "Hello.", refusal)
    model = open_model(MODEL, ModelSettings())
    assert (await call(model, max_output=9)).text == "Hello."
    assert not (await fault_of(model, max_output=9)).transient
    assert [request.get("max_completion_tokens") for request in provider.requests] == [None, 9, 9]


@pytest.mark.parametrize(
    ("extra", "tokens"),
    [
        ({"prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30}}, Tokens(100, 20, 60, 30)),
        ({"total_tokens": 120, "completion_tokens_details": {"reasoning_tokens": 15}}, Tokens(100, 20)),
        ({"total_tokens": 170, "completion_tokens_details": {"reasoning_tokens": 50}}, Tokens(100, 70)),
        ({"prompt_tokens_details": None}, Tokens(100, 20)),
    ],
)
async def test_cached_and_reasoning_tokens_count_once(serve, extra, tokens):
    serve({"text": "Hello.", "usage": {"prompt_tokens": 100, "completion_tokens": 20, **extra}})
    assert (await call(MODEL)).tokens == tokens


async def test_a_refusal_is_quoted_and_final(serve):
    serve(whole(content=None, refusal="I cannot help with that"))
    fault = await fault_of(MODEL)
    assert not fault.transient
    assert "I cannot help with that" in str(fault)


async def test_reasoning_is_no_part_of_the_reply(serve):
    parts = [{"type": "thinking", "text": "a draft"}, {"type": "text", "text": "Hello."}]
    serve(whole(content=parts, reasoning_content="another draft"))
    assert (await call(MODEL)).text == "Hello."


async def test_a_server_that_cannot_stream_gives_one_piece(serve):
    serve(whole(content="Hello."))
    pieces = []
    await call(MODEL, on_text=pieces.append)
    assert pieces == ["Hello."]


async def test_the_window_is_known_at_openai_and_not_elsewhere(serve, monkeypatch):
    serve()
    await (elsewhere := open_model("openai:gpt-4o", ModelSettings())).prepare()
    monkeypatch.delenv("OPENAI_BASE_URL")
    await (there := open_model("openai:gpt-4o", ModelSettings())).prepare()
    assert (elsewhere.window, there.window, there.max_output) == (None, 128_000, 16_384)
