import pytest

from axon.models.model import Completion, Message
from axon.models.prices import Tokens
from tests.models.calls import CHAT, call, stream

MODEL = "anthropic:mock-1"
MARK = {"cache_control": {"type": "ephemeral"}}


async def test_the_system_prompt_and_a_conversation_so_far_are_marked_for_caching(serve):
    provider = serve("a", "b")
    await call(MODEL, max_output=9)
    await call(MODEL, [*CHAT, Message("assistant", "a"), Message("user", "Again.")])
    first, second = provider.requests
    assert first == {
        "model": "mock-1",
        "max_tokens": 9,
        "system": [{"type": "text", "text": "Be brief.", **MARK}],
        "messages": [{"role": "user", "content": [{"type": "text", "text": "Say hello to everyone."}]}],
        "stream": True,
    }
    assert (second["system"], second["messages"][0]) == (first["system"], first["messages"][0])
    assert second["messages"][-1]["content"] == [{"type": "text", "text": "Again.", **MARK}]


@pytest.mark.parametrize(
    ("model", "cap"),
    [
        ("claude-3-haiku-20240307", 4_096),
        ("claude-3-5-haiku-latest", 8_192),
        ("claude-opus-4-20250514", 32_000),
        ("claude-opus-4-1", 32_000),
        ("claude-opus-4-5", 64_000),
        ("claude-sonnet-4-6", 64_000),
    ],
)
async def test_with_no_cap_a_model_gets_its_own_limit(serve, model, cap):
    provider = serve("Hello.")
    await call(f"anthropic:{model}")
    assert provider.requests[0]["max_tokens"] == cap


async def test_a_long_reply_arrives_whole(serve):
    serve(text := "word " * 40_000)
    assert await call("anthropic:claude-sonnet-4-6") == Completion(text, False, Tokens(8, 50_000))


async def test_cached_input_is_added_in_and_thinking_is_billed_but_not_read(serve):
    usage = {"input_tokens": 5, "cache_read_input_tokens": 70, "cache_creation_input_tokens": 25, "output_tokens": 1}
    ending = {"stop_reason": "model_context_window_exceeded"}
    serve(
        stream(
            {"type": "message_start", "message": {"usage": usage}},
            {"type": "content_block_start", "content_block": {"type": "thinking", "thinking": ""}},
            {"type": "content_block_delta", "delta": {"type": "thinking_delta", "thinking": "a draft"}},
            {"type": "content_block_delta", "delta": {"type": "text_delta", "text": "Hel"}},
            {"type": "message_delta", "delta": ending, "usage": {"input_tokens": None, "output_tokens": 40}},
            {"type": "message_stop"},
        )
    )
    assert await call(MODEL) == Completion("Hel", True, Tokens(100, 40, 70, 25))


async def test_no_block_is_blank(serve):
    provider = serve("Hello.")
    await call(MODEL, [*CHAT, Message("assistant", "\n"), Message("user", "Again.")])
    assert all(block["text"].strip() for turn in provider.requests[0]["messages"] for block in turn["content"])
