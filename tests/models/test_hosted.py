"""What holds for OpenAI and Anthropic alike."""

import asyncio
import json
import os
import random
import subprocess
import sys
import threading
import time
from collections import Counter
from email.utils import formatdate
from unittest.mock import AsyncMock

import pytest

from axon.errors import ModelError, ProjectError
from axon.models import ModelSettings, open_model
from axon.models.clients import CALLS_PER_CLIENT, HttpClient, borrow_client
from axon.models.endpoint import Endpoint
from axon.models.faults import retry_after
from axon.models.model import Completion, Message, ProviderFault
from axon.models.prices import Tokens
from tests.models.calls import call, fault_of
from tests.provider import failure

SSE = {"Content-Type": "text/event-stream"}


def prefix(spec):
    return spec.partition(":")[0].upper()


async def test_a_reply_comes_with_its_bill(serve, spec):
    provider = serve("Hello, everyone.")
    assert await call(spec) == Completion("Hello, everyone.", False, Tokens(8, 4))
    assert provider.prompts == ["Be brief.\nSay hello to everyone."]


async def test_a_stream_gives_the_same_reply_in_pieces(serve, spec):
    text = "你好 \u2028 \x85 data: [DONE]\r\n\r\n" * 9
    serve(text, repeat=True)
    pieces = []
    assert await call(spec, on_text=pieces.append) == await call(spec)
    assert len(pieces) > 1
    assert "".join(pieces) == text


async def test_the_cap_cuts_a_reply_off(serve, spec):
    serve("x" * 400, repeat=True)
    assert await call(spec, max_output=5) == Completion("x" * 20, True, Tokens(8, 5))


async def test_the_users_own_cap_holds_when_the_budget_allows_more(serve, spec):
    serve("x" * 400)
    assert (await call(open_model(spec, ModelSettings(max_output=3)), max_output=50)).tokens.output == 3


async def test_reasoning_that_uses_up_the_cap_is_a_cut_off_and_no_fault(serve, spec):
    serve({"text": "", "finish": "length", "greedy": True})
    assert await call(spec, max_output=50) == Completion("", True, Tokens(8, 50))


@pytest.mark.parametrize("usage", [False, {"prompt_tokens": 0, "completion_tokens": 0}, {"output_tokens": "many"}])
async def test_usage_that_is_missing_is_never_taken_for_zero(serve, spec, usage):
    serve({"text": "Hello.", "usage": usage})
    assert (await call(spec)).tokens is None


async def test_options_go_as_they_are_and_a_repair_adds_none(serve, spec):
    provider = serve("a", "b")
    await call(spec, repair=True)
    await call(spec, options={"temperature": 0.2})
    assert provider.requests[1] == {**provider.requests[0], "temperature": 0.2}
    assert "temperature" not in provider.requests[0]


async def test_half_a_surrogate_pair_stops_nothing_in_either_direction(serve, spec):
    whole = {"choices": [{"message": {"content": "a\ud800"}}], "content": [{"type": "text", "text": "a\ud800"}]}
    whole["output"] = [{"type": "message", "content": [{"type": "output_text", "text": "a\ud800"}]}]
    provider = serve({"body": json.dumps(whole)})
    assert (await call(spec, [Message("user", "b\udc80")])).text == "a?"
    assert provider.prompts == ["b?"]


@pytest.mark.parametrize(
    ("reply", "transient", "billed", "says"),
    [
        (failure(401, "Incorrect API key provided: sk-mock"), False, "nothing", "Set {}_API_KEY"),
        (failure(403, "not allowed"), False, "nothing", "{}_API_KEY may use"),
        (failure(429, "You exceeded your quota", code="insufficient_quota"), False, "nothing", "Add credit"),
        (failure(400, "Your credit balance is too low"), False, "nothing", "Add credit"),
        (failure(429, "spent", code="credit_balance_exhausted"), False, "nothing", "Add credit"),
        (failure(429, "spent", code="project_spend_limit_exceeded"), False, "nothing", "Add credit"),
        (failure(429, "spent", code="organization_usage_limit_exceeded"), False, "nothing", "Add credit"),
        (failure(429, "spent", details={"error_code": "enforced_spend_limit_reached"}), False, "nothing", "Add credit"),
        (failure(500, "for good", {"x-should-retry": "false"}), False, "nothing", "for good"),
        (failure(400, "for now", {"x-should-retry": "true"}), True, "nothing", "for now"),
        (failure(402, "pay"), False, "nothing", "Add credit"),
        (failure(404, "model: mock-1"), False, "nothing", "model's name"),
        (failure(400, "too much", code="context_length_exceeded"), False, "nothing", "`window`"),
        (failure(400, "prompt is too long: 9 tokens > 8 maximum"), False, "nothing", "`window`"),
        (failure(429, "Request too large for mock-1 on tokens per min"), False, "nothing", "Shorten"),
        (failure(400, "max_tokens is not valid"), False, "nothing", "`max_output`"),
        (failure(400, "odd \x1b[2J\nthing"), False, "nothing", "odd [2J thing"),
        (failure(429, "slow down"), True, "nothing", "slow down"),
        (failure(500, "oops"), True, "nothing", "500"),
        (failure(529, "Overloaded"), True, "nothing", "Overloaded"),
        (failure(504, "timed out"), True, "unknown", "504"),
        ({"status": 502, "body": "<html>Bad gateway</html>"}, True, "nothing", "a web page"),
        ({"body": "<html>Sign in</html>", "headers": {"Content-Type": "text/html"}}, True, "unknown", "a web page"),
        ({"body": '{"choices": ['}, True, "unknown", "JSON"),
        ({"body": "[]"}, True, "unknown", "JSON"),
        ({"body": ""}, True, "unknown", "JSON"),
        ({"body": '{"choices": []}'}, True, "unknown", "empty reply"),
        (failure(200, "upstream is busy", code=503), True, "unknown", "upstream is busy"),
        (failure(200, "no credit", code=402), False, "unknown", "Add credit"),
        ({"text": " \n"}, True, Tokens(8, 0), "empty reply"),
        ({"text": "Half of a", "finish": "error"}, True, Tokens(8, 2), "gave up"),
        ({"text": "Here is h", "finish": "content_filter"}, False, Tokens(8, 2), "declined"),
        ({"text": "x" * 99, "drop": 4}, True, "unknown", "broke off"),
        ({"body": 'data: {"type": "ping"}\n\n', "headers": SSE}, True, "unknown", "broke off"),
        ({"body": 'event: error\ndata: {"error": {"message": "Busy"}}\n\n', "headers": SSE}, True, "unknown", "Busy"),
    ],
)
async def test_a_fault_is_sorted_after_exactly_one_call(serve, spec, reply, transient, billed, says):
    provider = serve(reply, repeat=True)
    for on_text in (None, len):
        fault = await fault_of(spec, on_text=on_text)
        assert (fault.transient, fault.billed) == (transient, billed)
        assert says.format(prefix(spec)) in str(fault)
        assert "sk-mock" not in str(fault)
    assert len(provider.requests) == 2


async def test_any_json_is_a_reply_or_a_fault(serve, spec):
    rng = random.Random(1)
    names = ["choices", "message", "delta", "content", "text", "type", "usage", "error", "code", "finish_reason"]
    names += ["prompt_tokens", "completion_tokens", "input_tokens", "output_tokens", "stop_reason"]
    names += ["output", "status", "incomplete_details", "cost", "service_tier", "tool_calls"]

    def value(depth):
        match rng.randrange(4) if depth else 0:
            case 0:
                return rng.choice([None, -1, 7, 1.5, True, "text", "message_start", "message_delta"])
            case 1:
                return [value(depth - 1)]
        return {name: value(depth - 1) for name in rng.sample(names, 6)}

    serve(lambda _: {"body": json.dumps(value(4))}, repeat=True)
    outcomes = await asyncio.gather(*(call(spec) for _ in range(100)), return_exceptions=True)
    assert {type(outcome) for outcome in outcomes} <= {Completion, ProviderFault}


async def test_a_server_that_is_down_costs_nothing(serve, spec):
    serve().close()
    fault = await fault_of(spec)
    assert (fault.transient, fault.billed) == (True, "nothing")
    assert f"{prefix(spec)}_BASE_URL" in str(fault)


async def test_a_redirect_is_followed_with_the_same_body(serve, spec):
    provider = serve(
        lambda _: {"status": 307, "headers": {"Location": provider.paths[0]}, "body": ""},
        failure(400, "moved and refused"),
    )
    assert "moved and refused" in str(await fault_of(spec))
    assert provider.requests[0] == provider.requests[1]


async def test_a_fault_carries_the_wait_that_was_asked_for(serve, spec):
    serve(failure(429, "slow down", {"Retry-After": "7"}))
    assert (await fault_of(spec)).retry_after == 7


def test_a_wait_is_in_seconds_milliseconds_or_a_date():
    assert retry_after({"retry-after": "2", "retry-after-ms": "1500"}) == 1.5
    assert retry_after({"retry-after": formatdate(time.time() + 600, usegmt=True)}) == pytest.approx(600, abs=30)
    assert retry_after({"retry-after": formatdate(0, usegmt=True)}) == retry_after({"retry-after": "-1"}) == 0
    assert [retry_after({"retry-after": junk}) for junk in ("", "soon", "nan", "inf")] == [None] * 4


async def test_a_missing_key_is_named_before_any_call(spec, monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith(("OPENAI_", "ANTHROPIC_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    with pytest.raises(ModelError, match=f"Set {prefix(spec)}_API_KEY"):
        await open_model(spec, ModelSettings()).prepare()


@pytest.mark.parametrize(
    ("name", "value"), [("API_KEY", "sk-“a”"), ("BASE_URL", "localhost:80"), ("BASE_URL", "http://a:b")]
)
async def test_a_mistyped_variable_is_named(serve, spec, monkeypatch, name, value):
    serve()
    monkeypatch.setenv(f"{prefix(spec)}_{name}", value)
    with pytest.raises(ProjectError, match=name):
        await open_model(spec, ModelSettings()).prepare()


async def test_a_key_is_read_once_and_without_its_line_ending(serve, spec, monkeypatch):
    provider = serve("a", "b")
    monkeypatch.setenv(f"{prefix(spec)}_API_KEY", "sk-other\r\n")
    model = open_model(spec, ModelSettings())
    await call(model)
    monkeypatch.setenv(f"{prefix(spec)}_API_KEY", "sk-later")
    await call(model)
    assert any(value.endswith("sk-other") for value in provider.headers[1].values())


def test_the_input_bound_covers_every_byte_and_adds_up(spec):
    rng = random.Random(2)
    model = open_model(spec, ModelSettings())
    messages = [Message("user", "".join(rng.choices("a é你🙂", k=rng.randrange(200)))) for _ in range(50)]
    assert all(model.input_bound([message]) > len(message.text.encode()) for message in messages)
    assert model.input_bound(messages) == sum(model.input_bound([message]) for message in messages)


async def test_five_hundred_calls_are_all_in_flight_at_once(serve, spec):
    everyone = threading.Barrier(500, timeout=60)

    def echo(prompt):
        everyone.wait()
        return prompt

    serve(echo, repeat=True)
    model = open_model(spec, ModelSettings())
    replies = await asyncio.gather(*(call(model, [Message("user", str(n))]) for n in range(500)))
    assert [reply.text for reply in replies] == [str(n) for n in range(500)]


async def test_no_client_has_more_than_its_share_of_calls_and_each_is_used_again():
    async def borrow():
        async with borrow_client(Endpoint("openai", None, ""), lambda _: HttpClient(object(), AsyncMock())) as client:
            await asyncio.sleep(0)
            return client

    first, second = [Counter(await asyncio.gather(*(borrow() for _ in range(3 * CALLS_PER_CLIENT)))) for _ in range(2)]
    assert list(first.values()) == [CALLS_PER_CLIENT] * 3
    assert second == first


async def test_models_share_one_connection_and_a_cancelled_call_spoils_nothing(serve, spec):
    provider = serve("a", "b", {"text": "late", "delay": 60}, "c")
    await call(spec)
    await call(spec, on_text=len)
    assert len(provider.connections) == 1
    waiting = asyncio.create_task(call(spec))
    while len(provider.requests) < 3:
        await asyncio.sleep(0.01)
    waiting.cancel()
    assert (await call(spec)).text == "c"


def test_one_loop_after_another_leaves_no_warning_socket_or_loop(serve, spec):
    serve("hello", {"body": "data: junk\n\ndata: more\n\n", "headers": SSE}, "hello", repeat=True)
    script = f"""
import asyncio, contextlib, gc, os
from axon.errors import ModelError
from axon.models import ModelSettings, open_model
from axon.models.model import Message
model = open_model({spec!r}, ModelSettings())
counts = []
for _ in range(6):
    with contextlib.suppress(ModelError):
        asyncio.run(model.complete([Message("user", "hi")], max_output=None, repair=False, on_text=None))
    counts.append(len(os.listdir("/dev/fd")))
gc.collect()
print(max(counts) - counts[0], sum(isinstance(o, asyncio.AbstractEventLoop) for o in gc.get_objects()) < 3)
"""
    done = subprocess.run([sys.executable, "-W", "always", "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("0 True\n", "")
