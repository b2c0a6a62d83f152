"""How a hosted model's reply ends: whole, cut off, in a tool call, or in a fault."""

import json

import pytest

from axon.models.model import Completion
from axon.models.prices import Tokens
from axon.models.stop_reasons import ending_of
from tests.models.calls import call, fault_of, stream
from tests.provider import failure


@pytest.mark.parametrize(
    ("ending", "reasons"),
    [
        ("whole", ["", "stop", "STOP", "end_turn", "eos", "eos_token", "stop_sequence", "COMPLETE"]),
        ("cut_off", ["length", "MAX_TOKENS", "model_length", "max_output_tokens"]),
        ("tool_call", ["tool_calls", "tool_use", "function_call_filter: MALFORMED_FUNCTION_CALL"]),
        ("declined", ["RECITATION", "content_filter: OTHER", "sensitive", "guardrail_intervened"]),
        ("failed", ["network_error", "abort", "OTHER", "incomplete", "stop early", ": stop", "a new reason"]),
    ],
)
def test_only_a_known_good_reason_is_a_whole_reply(ending, reasons):
    assert {reason: ending_of(reason) for reason in reasons} == dict.fromkeys(reasons, ending)


@pytest.mark.parametrize("on_text", [None, len])
async def test_an_unknown_reason_is_a_billed_fault_that_names_it(serve, spec, on_text):
    serve({"text": "Half of a", "finish": "network_error"})
    fault = await fault_of(spec, on_text=on_text)
    assert (fault.transient, fault.billed) == (True, Tokens(8, 2))
    assert "network_error" in str(fault)


@pytest.mark.parametrize("text", ["", "Let me look."])
@pytest.mark.parametrize("on_text", [None, len])
async def test_a_native_tool_call_is_reported_with_its_text(serve, spec, text, on_text):
    serve({"text": text, "finish": "tool_calls"})
    assert await call(spec, on_text=on_text) == Completion(text, False, Tokens(8, len(text) // 4), called_tool=True)


@pytest.mark.parametrize(
    ("model", "reply"),
    [
        ("openai:a", {"body": json.dumps({"choices": [{"message": {"tool_calls": [{}]}, "finish_reason": "stop"}]})}),
        ("anthropic:a", {"body": json.dumps({"content": [{"type": "tool_use"}], "stop_reason": "end_turn"})}),
        ("openai:a", failure(400, "Tool choice is none, but model called a tool", code="tool_use_failed")),
        ("openai:a", stream({"error": {"message": "Model called a tool", "code": "tool_use_failed"}})),
    ],
)
async def test_a_native_tool_call_is_found_without_its_stop_reason(serve, model, reply):
    serve(reply)
    assert await call(model) == Completion("", False, None, called_tool=True)


@pytest.mark.parametrize(
    "error",
    [{"type": "overloaded_error"}, {"type": "rate_limit_error"}, {"code": "rate_limit_exceeded"}, {"code": 503}],
)
async def test_an_overload_before_any_content_is_free(serve, spec, error):
    opening = [{"type": "message_start"}, {"type": "response.created", "choices": [{"delta": {"role": "assistant"}}]}]
    serve(stream(*opening, {"type": "error", "error": error}))
    fault = await fault_of(spec)
    assert (fault.transient, fault.billed) == (True, "nothing")


@pytest.mark.parametrize(
    ("model", "api", "event"),
    [
        ("openai:a", "chat", {"choices": [{"delta": {"reasoning_content": "Hm"}}]}),
        ("openai:a", "responses", {"type": "response.output_item.added", "item": {"type": "reasoning"}}),
        ("anthropic:a", None, {"type": "content_block_start", "content_block": {"type": "thinking"}}),
    ],
)
async def test_an_overload_after_reasoning_began_may_be_billed(serve, model, api, event):
    serve(stream(event, {"type": "error", "error": {"type": "overloaded_error"}}))
    assert (await fault_of(model, api=api)).billed == "unknown"


@pytest.mark.parametrize(
    ("reply", "seconds"),
    [
        (failure(429, "Please try again in 1.2s."), 1.2),
        (failure(429, "Please try again in 250ms."), 0.25),
        (failure(429, "Please try again in 1m2.5s. Need more tokens?"), 62.5),
        (failure(429, "Please retry after 6 seconds."), 6),
        (failure(429, "Quota exceeded", details=[{"retryDelay": "37s"}]), 37),
        (failure(429, "Please try again in 9s.", {"Retry-After": "2"}), 2),
        (failure(429, "Please try again in a while."), None),
    ],
)
async def test_a_wait_in_the_body_of_an_error_is_honoured(serve, reply, seconds):
    serve(reply)
    assert (await fault_of("openai:a")).retry_after == seconds
