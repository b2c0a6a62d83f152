"""What is particular to OpenAI's Responses API. The tests of all hosted models run over it too."""

import json

import pytest

from axon.errors import ConfigError
from axon.models import ModelSettings, open_model
from axon.models.model import Attachment, Completion, Message
from axon.models.prices import Tokens
from tests.models.calls import call, fault_of, stream
from tests.provider import failure

MODEL = "openai:mock-1"
CHAT_PATH = "/v1/chat/completions"
RESPONSES_PATH = "/v1/responses"


def message(*parts):
    return {"type": "message", "role": "assistant", "content": list(parts)}


def text(words):
    return {"type": "output_text", "text": words}


async def test_a_call_holds_the_whole_conversation_and_is_not_stored(serve):
    provider = serve("Hello.")
    await call(MODEL, api="responses", max_output=50)
    turns = [("system", "Be brief."), ("user", "Say hello to everyone.")]
    items = [{"type": "message", "role": role, "content": content} for role, content in turns]
    assert provider.requests == [{"model": "mock-1", "input": items, "store": False, "max_output_tokens": 50}]


async def test_attachments_have_the_form_of_this_api(serve):
    provider = serve("Hello.")
    files = Attachment("a.png", "image/png", b"a"), Attachment("b.pdf", "application/pdf", b"b")
    await call(MODEL, [Message("user", "Compare.", files)], api="responses")
    assert provider.requests[0]["input"][0]["content"] == [
        {"type": "input_image", "image_url": "data:image/png;base64,YQ==", "detail": "high"},
        {"type": "input_file", "filename": "b.pdf", "file_data": "data:application/pdf;base64,Yg=="},
        {"type": "input_text", "text": "Compare."},
    ]


async def test_options_that_are_written_for_chat_move_to_their_place(serve):
    provider = serve("Hello.")
    options = {"reasoning_effort": "low", "reasoning": {"summary": "auto"}, "verbosity": "high"}
    await call(MODEL, api="responses", options=options)
    [request] = provider.requests
    assert (request["reasoning"], request["text"]) == ({"effort": "low", "summary": "auto"}, {"verbosity": "high"})
    assert not {"reasoning_effort", "verbosity"} & set(request)


@pytest.mark.parametrize(
    ("model", "api", "path"),
    [
        ("gpt-5.5-pro", None, RESPONSES_PATH),
        ("gpt-5.1-codex-max", None, RESPONSES_PATH),
        ("gpt-6.2-astra-law", None, RESPONSES_PATH),
        ("gpt-6.2-sol", None, CHAT_PATH),
        ("ft:gpt-4o:law-firm:pro:1", None, CHAT_PATH),
        ("gpt-5.5-pro", "chat", CHAT_PATH),
        ("gpt-4o", "responses", RESPONSES_PATH),
    ],
)
async def test_at_openai_the_model_decides_the_api_unless_the_project_does(serve, own_host, model, api, path):
    provider = serve("Hello.")
    await call(f"openai:{model}", api=api)
    assert provider.paths == [path]


async def test_a_model_that_openai_serves_only_through_responses_moves_there(serve, own_host):
    provider = serve(failure(404, "This model is only supported in v1/responses."), "a", "b")
    model = open_model(MODEL, ModelSettings())
    assert [(await call(model)).text for _ in range(2)] == ["a", "b"]
    assert provider.paths == [CHAT_PATH, RESPONSES_PATH, RESPONSES_PATH]


async def test_another_host_is_called_through_chat_and_its_refusal_names_the_setting(serve):
    provider = serve(failure(404, "This model is only supported in v1/responses."))
    assert "`api`" in str(await fault_of("openai:gpt-5.5-pro"))
    assert provider.paths == [CHAT_PATH]


@pytest.mark.parametrize(("name", "api"), [("anthropic:a", "chat"), ("local:", "responses"), (MODEL, "messages")])
def test_an_api_that_the_provider_lacks_is_refused(name, api):
    with pytest.raises(ConfigError, match="api"):
        open_model(name, ModelSettings(api=api))


async def test_reasoning_is_billed_and_is_no_part_of_the_reply(serve):
    reasoning = {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "a draft"}]}
    usage = {"input_tokens": 100, "output_tokens": 40, "input_tokens_details": {"cached_tokens": 60}}
    response = {"status": "completed", "output": [reasoning, message(text("Hello."))], "usage": usage}
    draft = {"type": "response.reasoning_text.delta", "delta": "a draft"}
    serve({"body": json.dumps(response)}, stream(draft, {"type": "response.completed", "response": response}))
    for _ in range(2):
        assert await call(MODEL, api="responses") == Completion("Hello.", False, Tokens(100, 40, cache_read=60))


async def test_a_refusal_is_quoted_and_final(serve):
    serve({"body": json.dumps({"status": "completed", "output": [message({"type": "refusal", "refusal": "Never"})]})})
    fault = await fault_of(MODEL, api="responses")
    assert not fault.transient
    assert "Never" in str(fault)


@pytest.mark.parametrize(("code", "transient"), [("server_error", True), ("invalid_prompt", False)])
async def test_a_failed_response_is_sorted_by_its_code(serve, code, transient):
    response = {"status": "failed", "error": {"code": code, "message": "It failed"}, "output": [message(text("Hal"))]}
    serve(
        {"body": json.dumps(response)},
        stream({"type": "response.failed", "response": response}),
        stream({"type": "error", **response["error"]}),
    )
    for _ in range(3):
        fault = await fault_of(MODEL, api="responses")
        assert (fault.transient, fault.billed) == (transient, "unknown")
        assert "It failed" in str(fault)


async def test_a_stream_without_its_last_event_is_no_reply(serve):
    reply = stream({"type": "response.output_text.delta", "delta": "Half of"})
    serve({**reply, "body": reply["body"] + "data: [DONE]\n\n"})
    assert "broke off" in str(await fault_of(MODEL, api="responses"))


async def test_a_reply_that_fills_its_cap_is_cut_off_whatever_its_status(serve):
    serve({"text": "Half of", "greedy": True})
    assert (await call(MODEL, api="responses", max_output=20)).cut_off
