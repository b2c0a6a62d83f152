"""What a hosted model knows about its limits, and what it learns from a server's refusals."""

import pytest

from axon.models import ModelSettings, open_model
from axon.models.output_limits import lower_cap
from tests.models.calls import CHAT, call, fault_of
from tests.provider import failure

WINDOW = "This model's maximum context length is 10000 tokens"
DASHSCOPE = "https://dashscope-intl.aliyuncs.com/compatible-mode/v1"


@pytest.mark.parametrize(
    ("message", "limit"),
    [
        (f"{WINDOW}. However, you requested 11000 tokens (3000 in the messages, 8000 in the completion).", 7000),
        (f"{WINDOW}. However, you requested about 11000 tokens (3000 of text input, 8000 in the output).", 7000),
        (f"'max_tokens' is too large: 8000. {WINDOW} and your request has 3000 input tokens.", 7000),
        (f"{WINDOW}. However, you requested 8000 output tokens and your prompt contains 3000 input tokens", 7000),
        (f"{WINDOW}. You requested 8000 output tokens and your prompt contains at least 2001 input tokens", 2000),
        (f"{WINDOW}. However, you requested 8000 output tokens and your prompt contains 99000 characters", 2000),
        ("input length and `max_tokens` exceed context limit: 3000 + 8000 > 10000, decrease input length", 7000),
        ("`inputs` tokens + `max_new_tokens` must be <= 10000. Given: 3000 `inputs` tokens and 8000", 7000),
        ("max_tokens: 8000 > 4096, which is the maximum allowed number of output tokens", 4096),
        ("max_tokens is too large: 8000. This model supports at most 4096 completion tokens", 4096),
        ("`max_tokens` must be less than or equal to `4096`", 4096),
        ("Invalid max_tokens value, the valid range of max_tokens is [1, 4096]", 4096),
        ("max_completion_tokens is too large", 2000),
        (f"{WINDOW}. However, you requested 20000 tokens (12000 in the messages, 8000 in the completion).", None),
        (f"'max_tokens' is too large: 8000. {WINDOW} and your request has 10000 input tokens.", None),
        (f"{WINDOW}. However, your messages resulted in 12000 tokens.", None),
        ("prompt is too long: 12000 tokens > 10000 maximum", None),
        ("`max_tokens` must be greater than `thinking.budget_tokens`", None),
    ],
)
def test_the_next_cap_is_read_from_the_words_of_an_error(message, limit):
    assert lower_cap(message, 8000) == limit


async def test_a_cap_that_is_too_high_is_a_free_fault_that_gives_the_next_cap(serve, spec):
    serve(failure(400, f"{WINDOW}. However, you requested 11000 tokens (3000 in the messages, 8000 in the rest)."))
    fault = await fault_of(spec, max_output=8000)
    assert (fault.transient, fault.billed, fault.retry_after, fault.output_limit) == (True, "nothing", 0, 7000)


async def test_a_prompt_that_is_itself_too_long_is_refused_at_once(serve, spec):
    serve(failure(400, f"{WINDOW}. However, you requested 20000 tokens (12000 in the messages, 8000 in the rest)."))
    fault = await fault_of(spec, max_output=8000)
    assert (fault.transient, fault.blames_prompt, fault.output_limit) == (False, True, None)


async def test_one_call_learns_all_that_a_server_refuses_and_the_next_remembers(serve):
    provider = serve(
        failure(400, "This model only support stream mode, please enable the stream parameter"),
        failure(422, "Extra inputs are not permitted", loc=["body", "stream_options"]),
        failure(400, "Unrecognized request argument supplied: service_tier"),
        "Hello.",
        repeat=True,
    )
    model = open_model("openai:gpt-4o", ModelSettings())
    assert [(await call(model, max_output=9)).text for _ in range(2)] == ["Hello.", "Hello."]
    assert len(provider.requests) == 5
    assert set(provider.requests[4]) == {"model", "messages", "max_tokens", "stream"}


async def test_a_refusal_that_a_new_form_does_not_cure_is_reported(serve):
    provider = serve(failure(400, "stream_options is wrong"), repeat=True)
    assert not (await fault_of("openai:a", on_text=len)).transient
    assert len(provider.requests) == 2


@pytest.mark.parametrize(
    ("model", "settings", "covers"),
    [
        ("grok-4.6", {}, False),
        ("x-ai/grok-3-mini", {}, False),
        ("grok-4-1-fast-non-reasoning", {}, True),
        ("qwq-plus", {"base_url": DASHSCOPE}, False),
        ("qwen-plus", {"base_url": DASHSCOPE, "options": {"enable_thinking": True}}, False),
        ("qwen3.5-plus", {"base_url": DASHSCOPE}, False),
        ("qwen3.5-plus", {"base_url": DASHSCOPE, "options": {"enable_thinking": False}}, True),
        ("qwq-32b", {}, True),
        ("gpt-5", {}, True),
    ],
)
def test_a_cap_that_leaves_out_reasoning_is_known(model, settings, covers):
    assert open_model(f"openai:{model}", ModelSettings(**settings), environment={}).cap_covers_reasoning is covers


@pytest.mark.parametrize(
    ("name", "options", "reasons", "budget"),
    [
        ("openai:gpt-6.2-sol", {}, True, 0),
        ("openai:gpt-4o", {}, False, 0),
        ("openai:gpt-5.2-chat-latest", {}, False, 0),
        ("openai:a", {"reasoning_effort": "high"}, True, 0),
        ("openai:a", {"reasoning_effort": "none"}, False, 0),
        ("openai:a", {"reasoning": {"max_tokens": 2000}}, True, 2000),
        ("anthropic:claude-sonnet-4-6", {}, False, 0),
        ("anthropic:claude-sonnet-4-6", {"thinking": {"type": "adaptive"}}, True, 0),
        ("anthropic:claude-sonnet-4-5", {"thinking": {"type": "enabled", "budget_tokens": 10_000}}, True, 10_000),
    ],
)
def test_reasoning_is_known_from_the_name_and_the_options(name, options, reasons, budget):
    model = open_model(name, ModelSettings(options=options), environment={})
    assert (model.reasons, model.thinking_budget) == (reasons, budget)


@pytest.mark.parametrize(
    ("model", "limits"),
    [
        ("gpt-5-mini", (272_000, 128_000)),
        ("gpt-5.2-chat-latest", (None, 16_384)),
        ("gpt-6.2-sol", (922_000, 128_000)),
        ("o3", (None, 100_000)),
        ("llama3", (None, None)),
    ],
)
def test_the_limits_of_openais_models_are_known(model, limits):
    opened = open_model(f"openai:{model}", ModelSettings(), environment={})
    assert (opened.max_input, opened.max_output) == limits


async def test_the_provider_counts_a_prompt_and_a_margin_is_added(serve, spec, own_host):
    provider = serve("")
    model = open_model(spec, ModelSettings(options={"temperature": 0}))
    assert 8 < await model.count_input(CHAT) < model.input_bound(CHAT)
    assert provider.paths in (["/v1/responses/input_tokens"], ["/v1/messages/count_tokens"])
    assert provider.prompts == ["Be brief.\nSay hello to everyone."]
    assert set(provider.requests[0]) <= {"model", "input", "system", "messages"}


@pytest.mark.parametrize("reply", [failure(500, "oops"), {"body": "<html>"}, {"body": "[]"}, {"drop": 0}])
async def test_a_count_that_fails_is_no_count(serve, spec, own_host, reply):
    serve(reply)
    assert await open_model(spec, ModelSettings()).count_input(CHAT) is None


async def test_an_unknown_host_is_never_sent_a_prompt_to_count(serve, spec):
    provider = serve("")
    assert await open_model(spec, ModelSettings()).count_input(CHAT) is None
    assert provider.prompts == []
