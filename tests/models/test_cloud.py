"""Gemini, Vertex and Bedrock, through the real library and SDKs, against their documented formats."""

import asyncio
import base64
import json
import os
import socket
import subprocess
import sys
from dataclasses import replace
from decimal import Decimal

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

import axon
from axon.errors import ConfigError
from axon.models import ModelSettings, open_model
from axon.models.model import Attachment, Completion, Message, ProviderFault
from axon.models.prices import Rates, Tokens
from axon.testing import answer, look
from tests.models.cloud_server import (
    CloudServer,
    Response,
    bedrock_ending,
    bedrock_error,
    bedrock_reply,
    bedrock_stream,
    bedrock_text,
    document,
    google_chunk,
    google_error,
    google_reply,
    google_stream,
)

GEMINI = "gemini:gemini-3.5-flash"
VERTEX = "vertex:gemini-3.5-flash"
BEDROCK = "bedrock:global.anthropic.claude-sonnet-4-6"
KEY = "the-secret-key"
BILL = Tokens(input=100, output=20, cache_read=60)
QUESTION = [Message("system", "Be brief."), Message("user", "2 + 2?")]
each_provider = pytest.mark.parametrize("name", [GEMINI, VERTEX, BEDROCK])
pytestmark = pytest.mark.filterwarnings("ignore:The load_credentials_from_file method is deprecated")


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    """Keeps the SDKs from the machine's own accounts, and from every other host."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "GOOGLE_", "GEMINI_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    resolve = socket.getaddrinfo
    other_hosts = []

    def resolve_only_loopback(host, *arguments, **keywords):
        if host not in ("127.0.0.1", b"127.0.0.1"):
            other_hosts.append(host)
            raise socket.gaierror(host)
        return resolve(host, *arguments, **keywords)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_only_loopback)
    yield
    assert not other_hosts


@pytest.fixture
def server():
    server = CloudServer()
    yield server
    server.close()


def model_at(server, name, *responses, environment=None, **settings):
    """A model whose variables lead to the server. Unless `environment` is given, they hold a key."""
    server.responses = responses
    prefix = name.partition(":")[0].upper()
    if environment is None:
        environment = {f"{prefix}_API_KEY": KEY}
    environment = {f"{prefix}_BASE_URL": server.url, "AWS_REGION": "us-east-1", **environment}
    return open_model(name, ModelSettings(**settings), environment=environment)


def reply(name, *pieces, **keywords):
    if name.startswith("bedrock"):
        return bedrock_reply(*pieces, **keywords)
    return google_reply(*pieces, **keywords)


async def ask(model, messages=QUESTION, max_output=None, on_text=None):
    return await model.complete(messages, max_output=max_output, repair=False, on_text=on_text)


async def fault_of(model, **keywords):
    with pytest.raises(ProviderFault) as raised:
        await ask(model, **keywords)
    return raised.value


# Replies


@each_provider
async def test_an_image_that_a_script_logs_is_sent_as_an_image(server, name, tmp_path):
    def photo() -> axon.Image:
        return axon.Image(b"GIF89a")

    model = model_at(server, name, reply(name, look("console.log(await photo())")), reply(name, "Dark."))
    app = axon.Axon(tmp_path, model=model, tools=[photo])
    assert await app.request("Look.") == "Dark."
    await app.project.close()
    body = server.requests[-1].body
    if name == BEDROCK:
        assert {"image": {"format": "gif", "source": {"bytes": "R0lGODlh"}}} in body["messages"][-1]["content"]
    else:
        assert body["contents"][-1]["parts"][0]["inlineData"]["data"] == "R0lGODlh"


@each_provider
async def test_a_reply_streams_without_its_reasoning_and_is_billed_with_it(server, name):
    pieces = []
    model = model_at(server, name, reply(name, "Fo", "ur."))
    assert await ask(model, on_text=pieces.append) == Completion("Four.", cut_off=False, tokens=BILL)
    assert pieces == ["Fo", "ur."]
    assert model.window == 1_000_000


CONVERSATION = [
    Message("system", "Be brief."),
    Message("user", "Look \ud83d", (Attachment("a.png", "image/png", b"PNG"),)),
    Message("assistant", ""),
    Message("user", "Again."),
]


@pytest.mark.parametrize(
    ("name", "path"),
    [(GEMINI, "/v1beta/models/gemini-3.5-flash"), (VERTEX, "/v1beta1/publishers/google/models/gemini-3.5-flash")],
)
async def test_google_is_sent_the_conversation_the_options_and_the_lower_cap(server, name, path):
    options = {"seed": 7, "google_thinking_config": {"thinking_budget": 200}}
    model = model_at(server, name, google_reply("Four."), options=options, max_output=900)
    await ask(model, CONVERSATION, max_output=500)
    [request] = server.requests
    assert request.path == f"{path}:streamGenerateContent?alt=sse"
    assert request.headers["x-goog-api-key"] == KEY
    assert request.body["systemInstruction"]["parts"] == [{"text": "Be brief."}]
    turns = [(turn["role"], turn["parts"][-1]["text"]) for turn in request.body["contents"]]
    assert turns == [("user", "Look ?"), ("model", "(empty)"), ("user", "Again.")]
    assert base64.b64decode(request.body["contents"][0]["parts"][0]["inlineData"]["data"]) == b"PNG"
    config = request.body["generationConfig"]
    assert (config["maxOutputTokens"], config["seed"], *config["thinkingConfig"].values()) == (500, 7, 200)
    assert model.thinking_budget == 200


async def test_bedrock_is_sent_the_conversation_the_options_and_the_lower_cap(server):
    model = model_at(server, BEDROCK, bedrock_reply("Four."), options={"temperature": 0.5}, max_output=400)
    await ask(model, CONVERSATION, max_output=500)
    [request] = server.requests
    cache_point = {"cachePoint": {"type": "default"}}
    image = {"image": {"format": "png", "source": {"bytes": "UE5H"}}}
    assert request.path == "/model/global.anthropic.claude-sonnet-4-6/converse-stream"
    assert request.headers["authorization"] == f"Bearer {KEY}"
    assert request.body == {
        "system": [{"text": "Be brief."}, cache_point],
        "messages": [
            {"role": "user", "content": [image, {"text": "Look ?"}]},
            {"role": "assistant", "content": [{"text": "(empty)"}]},
            {"role": "user", "content": [{"text": "Again."}, cache_point]},
        ],
        "inferenceConfig": {"maxTokens": 400, "temperature": 0.5},
    }


async def test_bedrocks_writes_to_the_cache_are_part_of_the_input(server):
    usage = {"inputTokens": 4, "cacheWriteInputTokens": 96, "outputTokens": 2, "totalTokens": 102}
    model = model_at(server, BEDROCK, bedrock_stream(bedrock_text("Four."), *bedrock_ending("end_turn", usage)))
    assert (await ask(model)).tokens == Tokens(input=100, output=2, cache_write=96)


async def test_a_reply_without_usage_has_no_known_bill(server):
    response = bedrock_stream(bedrock_text("Four."), ("messageStop", {"stopReason": "end_turn"}))
    assert (await ask(model_at(server, BEDROCK, response))).tokens is None


@pytest.mark.parametrize(
    ("name", "reason"), [(GEMINI, "MAX_TOKENS"), (BEDROCK, "max_tokens"), (BEDROCK, "model_context_window_exceeded")]
)
async def test_a_reply_that_reasoned_up_to_its_cap_is_cut_off(server, name, reason):
    assert await ask(model_at(server, name, reply(name, reason=reason))) == Completion("", cut_off=True, tokens=BILL)


@pytest.mark.parametrize("name", [GEMINI, VERTEX])
async def test_googles_sdk_does_not_continue_a_reply_with_a_second_request(server, name):
    paused = google_stream(google_chunk({"text": "Fo"}, finishReason="CONTINUATION", continuationToken="bW9yZQ=="))
    assert (await ask(model_at(server, name, paused, google_reply("ur.")))).cut_off
    assert len(server.requests) == 1


@pytest.mark.filterwarnings("ignore:NEW_REASON is not a valid")
@pytest.mark.parametrize(
    ("name", "reason", "declined"),
    [
        (GEMINI, "RECITATION", True),
        (GEMINI, "SAFETY", True),
        (GEMINI, "OTHER", False),
        (GEMINI, "NEW_REASON", False),
        (BEDROCK, "guardrail_intervened", True),
        (BEDROCK, "content_filtered", True),
        (BEDROCK, "malformed_model_output", False),
        (BEDROCK, "new_reason", False),
    ],
)
async def test_a_reply_that_ends_for_any_other_reason_is_no_answer(server, name, reason, declined):
    fault = await fault_of(model_at(server, name, reply(name, "Fo", reason=reason)))
    assert reason in str(fault)
    assert (fault.billed, fault.blames_prompt, fault.transient) == (BILL, declined, not declined)


async def test_a_blocked_prompt_is_blamed(server):
    blocked = {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}, "usageMetadata": {"promptTokenCount": 9}}
    fault = await fault_of(model_at(server, GEMINI, google_stream(blocked)))
    assert (fault.billed, fault.blames_prompt, fault.transient) == (Tokens(9, 0), True, False)


@each_provider
async def test_an_empty_reply_is_a_billed_fault(server, name):
    fault = await fault_of(model_at(server, name, reply(name)))
    assert (fault.transient, fault.billed) == (True, BILL)


TOOL_USE = ("contentBlockStart", {"contentBlockIndex": 0, "start": {"toolUse": {"toolUseId": "1", "name": "read"}}})


@pytest.mark.parametrize(
    ("name", "response"),
    [
        (GEMINI, google_stream(google_chunk({"functionCall": {"name": "read", "args": {}}}, finishReason="STOP"))),
        (GEMINI, google_reply(reason="MALFORMED_FUNCTION_CALL")),
        (VERTEX, google_reply(reason="UNEXPECTED_TOOL_CALL")),
        (BEDROCK, bedrock_stream(TOOL_USE, *bedrock_ending("tool_use"))),
        (BEDROCK, bedrock_reply(reason="malformed_tool_use")),
    ],
    ids=["call", "malformed", "unexpected", "tool_use", "malformed_tool_use"],
)
async def test_a_native_call_is_reported_as_one(server, name, response):
    assert await ask(model_at(server, name, response)) == Completion("", cut_off=False, tokens=BILL, called_tool=True)


# Faults

RETRY_INFO = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "7s"}]
TOO_LONG = "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576)."
THROTTLED = ("throttlingException", {"message": "Too many requests."})
WEB_PAGE = Response(b"<html>Sign in to this network</html>", content_type="text/html")
FREE_RETRY = {"transient": True, "billed": "nothing"}
PAID_RETRY = {"transient": True, "billed": "unknown"}
FATAL = {"transient": False, "billed": "nothing", "blames_prompt": False}
BAD_PROMPT = {"transient": False, "billed": "nothing", "blames_prompt": True}
FAULTS = [
    (GEMINI, google_error(429, "RESOURCE_EXHAUSTED", "Slow down.", RETRY_INFO), {**FREE_RETRY, "retry_after": 7}),
    (GEMINI, google_error(503, "UNAVAILABLE", "The model is overloaded."), FREE_RETRY),
    (VERTEX, google_error(500, "INTERNAL", "Internal error."), FREE_RETRY),
    (GEMINI, google_error(504, "DEADLINE_EXCEEDED", "Deadline expired."), PAID_RETRY),
    (GEMINI, google_error(400, "INVALID_ARGUMENT", TOO_LONG), BAD_PROMPT),
    (
        GEMINI,
        google_error(400, "INVALID_ARGUMENT", f"API key not valid: {KEY}", [{"reason": "API_KEY_INVALID"}]),
        FATAL,
    ),
    (VERTEX, google_error(403, "PERMISSION_DENIED", "Denied."), FATAL),
    (GEMINI, google_error(404, "NOT_FOUND", "No such model."), FATAL),
    (GEMINI, google_reply("Fo", reason=None), PAID_RETRY),
    (GEMINI, WEB_PAGE, PAID_RETRY),
    (BEDROCK, bedrock_error(429, "ThrottlingException", "Too many requests."), FREE_RETRY),
    (BEDROCK, bedrock_error(503, "ServiceUnavailableException", "Unavailable."), FREE_RETRY),
    (BEDROCK, bedrock_error(408, "ModelTimeoutException", "Timed out."), PAID_RETRY),
    (BEDROCK, bedrock_error(400, "ValidationException", "Input is too long for requested model."), BAD_PROMPT),
    (BEDROCK, bedrock_error(400, "ValidationException", "The provided model identifier is invalid."), FATAL),
    (BEDROCK, bedrock_error(403, "AccessDeniedException", f"{KEY} is denied."), FATAL),
    (BEDROCK, bedrock_error(403, "InvalidSignatureException", f"No match. The Canonical String: {KEY[1:]}"), FATAL),
    (BEDROCK, bedrock_stream(THROTTLED), FREE_RETRY),
    (BEDROCK, bedrock_stream(bedrock_text("Fo"), THROTTLED), PAID_RETRY),
    (BEDROCK, bedrock_stream(("modelStreamErrorException", {"message": "Failed."})), PAID_RETRY),
    (BEDROCK, bedrock_reply("Fo", reason=None), PAID_RETRY),
    (BEDROCK, WEB_PAGE, PAID_RETRY),
]


@pytest.mark.parametrize(("name", "response", "expected"), FAULTS)
async def test_a_failed_call_is_one_request_and_is_sorted(server, name, response, expected):
    fault = await fault_of(model_at(server, name, response))
    assert {field: getattr(fault, field) for field in expected} == expected
    assert len(server.requests) == 1
    assert name in str(fault)
    assert KEY[1:] not in str(fault)


CAP_RANGE = "it has a maxOutputTokens value of 9000 but the supported range is from 1 (inclusive) to 8193 (exclusive)."
CAP_LIMIT = "The maximum tokens you requested exceeds the model limit of 8192."


@pytest.mark.parametrize(
    ("name", "response"),
    [
        (VERTEX, google_error(400, "INVALID_ARGUMENT", CAP_RANGE)),
        (BEDROCK, bedrock_error(400, "ValidationException", CAP_LIMIT)),
    ],
)
async def test_a_cap_that_is_too_high_gives_the_next_attempt_its_limit(server, name, response):
    fault = await fault_of(model_at(server, name, response), max_output=9000)
    assert (fault.transient, fault.billed, fault.output_limit) == (True, "nothing", 8192)


@each_provider
async def test_a_server_that_is_down_is_unreachable_and_free(server, name):
    model = model_at(server, name)
    server.close()
    fault = await fault_of(model)
    assert (fault.unreachable, fault.transient, fault.billed) == (True, True, "nothing")


@each_provider
async def test_a_cancelled_call_hangs_up(server, name):
    started = asyncio.Event()
    model = model_at(server, name, replace(reply(name, "Fo", reason=None), hangs=True))
    call = asyncio.create_task(ask(model, on_text=lambda _: started.set()))
    await started.wait()
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    assert await asyncio.to_thread(server.hung_up.wait, 60)


@each_provider
async def test_an_error_of_the_listener_is_not_the_providers(server, name):
    with pytest.raises(ZeroDivisionError):
        await ask(model_at(server, name, reply(name, "Four.")), on_text=lambda _: 1 / 0)


# Signing in

AMBIENT = {
    "GEMINI_API_KEY": "ambient",
    "GOOGLE_API_KEY": "ambient",
    "VERTEX_API_KEY": "ambient",
    "GOOGLE_CLOUD_PROJECT": "shop",
    "AWS_BEARER_TOKEN_BEDROCK": "ambient",
    "AWS_ACCESS_KEY_ID": "ambient",
    "AWS_SECRET_ACCESS_KEY": "ambient",
}


@each_provider
@pytest.mark.parametrize("api_key_env", [None, "GATEWAY_KEY"])
async def test_a_base_url_gets_only_the_key_that_is_named_for_it(server, monkeypatch, name, api_key_env):
    for variable, value in AMBIENT.items():
        monkeypatch.setenv(variable, value)
    environment = {**AMBIENT, "GATEWAY_KEY": KEY}
    response = reply(name, "Four.")
    await ask(model_at(server, name, response, environment=environment, base_url=server.url, api_key_env=api_key_env))
    headers = str(server.requests[0].headers)
    assert "ambient" not in headers
    assert (KEY in headers) == bool(api_key_env)


@pytest.mark.parametrize(("name", "variable"), [(GEMINI, "GOOGLE_API_KEY"), (BEDROCK, "AWS_BEARER_TOKEN_BEDROCK")])
async def test_a_key_is_found_where_the_providers_sdk_keeps_it(server, name, variable):
    await ask(model_at(server, name, reply(name, "Four."), environment={variable: KEY}))
    assert KEY in str(server.requests[0].headers)


async def test_bedrock_signs_with_the_projects_credentials_and_region(server):
    environment = {"AWS_ACCESS_KEY_ID": "AKIDEXAMPLE", "AWS_SECRET_ACCESS_KEY": KEY, "AWS_REGION": "eu-west-1"}
    await ask(model_at(server, BEDROCK, bedrock_reply("Four."), environment=environment))
    signature = server.requests[0].headers["authorization"]
    assert signature.startswith("AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/")
    assert "/eu-west-1/bedrock/" in signature


async def test_a_role_that_cannot_be_assumed_is_free_and_final(server, monkeypatch, tmp_path):
    (tmp_path / "token").write_text("expired")
    monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(tmp_path / "token"))
    monkeypatch.setenv("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/axon")
    monkeypatch.setenv("AWS_ENDPOINT_URL_STS", server.url)
    refusal = b"<ErrorResponse><Error><Code>ExpiredToken</Code><Message>Expired.</Message></Error></ErrorResponse>"
    fault = await fault_of(model_at(server, BEDROCK, Response(refusal, 400, "text/xml"), environment={}))
    assert (fault.transient, fault.billed) == (False, "nothing")
    assert "cannot sign in" in str(fault)


@pytest.fixture
def service_account(server, tmp_path):
    """The variables of a service account whose tokens come from the server."""
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {
        "type": "service_account",
        "project_id": "shop",
        "client_email": "axon@example.com",
        "private_key": key.decode(),
        "token_uri": f"{server.url}/token",
    }
    (tmp_path / "account.json").write_text(json.dumps(account))
    return {"GOOGLE_APPLICATION_CREDENTIALS": str(tmp_path / "account.json"), "GOOGLE_CLOUD_LOCATION": "europe-west4"}


async def test_vertex_signs_in_once_with_a_service_account(server, service_account):
    token = document({"access_token": "granted", "expires_in": 3600})
    model = model_at(server, VERTEX, token, google_reply("Four."), environment=service_account)
    await ask(model)
    await ask(model)
    _, first, second = server.requests
    assert first.path.startswith("/v1beta1/projects/shop/locations/europe-west4/publishers/google/models/")
    assert first.headers["authorization"] == second.headers["authorization"] == "Bearer granted"


async def test_a_server_of_tokens_that_is_down_costs_nothing(server, service_account):
    model = model_at(server, VERTEX, environment=service_account)
    server.close()
    fault = await fault_of(model)
    assert (fault.transient, fault.billed) == (True, "nothing")


async def test_a_revoked_service_account_is_free_and_final(server, service_account):
    refusal = document({"error": "invalid_grant"}, 400)
    fault = await fault_of(model_at(server, VERTEX, refusal, environment=service_account))
    assert (fault.transient, fault.billed) == (False, "nothing")
    assert "GOOGLE_APPLICATION_CREDENTIALS" in str(fault)


@pytest.mark.parametrize(
    ("name", "environment", "settings", "advice"),
    [
        (GEMINI, {}, {}, "Set GEMINI_API_KEY"),
        (GEMINI, {"GEMINI_API_KEY": KEY}, {"api_key_env": "OTHER"}, "OTHER"),
        (VERTEX, {"GOOGLE_APPLICATION_CREDENTIALS": "missing.json"}, {}, "missing.json"),
        (VERTEX, {"VERTEX_API_KEY": KEY, "GOOGLE_CLOUD_LOCATION": "eu"}, {}, "Set GOOGLE_CLOUD_PROJECT"),
        (BEDROCK, {"AWS_REGION": "us-east-1"}, {}, "no credentials.*AWS_PROFILE"),
        (BEDROCK, {"AWS_REGION": "us-east-1", "AWS_PROFILE": "missing"}, {}, "missing"),
        (BEDROCK, {"BEDROCK_API_KEY": KEY}, {}, "Set AWS_REGION"),
        (GEMINI, {"GEMINI_API_KEY": KEY}, {"options": {"google_thinking_config": {"x": 1}}}, "google_thinking_config"),
        (BEDROCK, {"BEDROCK_API_KEY": KEY}, {"options": {"temperature": "hot"}}, "`temperature`"),
    ],
)
async def test_what_is_missing_or_mistyped_is_named_before_any_call(name, environment, settings, advice):
    with pytest.raises(ConfigError, match=advice):
        await open_model(name, ModelSettings(**settings), environment=environment).prepare()


async def test_an_option_that_bedrocks_sdk_refuses_is_free_and_final(server):
    fault = await fault_of(model_at(server, BEDROCK, options={"bedrock_request_metadata": {"team": 1}}))
    assert (fault.transient, fault.billed, server.requests) == (False, "nothing", [])


def test_opening_imports_no_sdk_and_a_missing_extra_names_its_command():
    script = f"""
import asyncio, sys
from axon.errors import ConfigError
from axon.models import ModelSettings, open_model
models = [open_model(name, ModelSettings()) for name in {[GEMINI, VERTEX, BEDROCK]}]
assert not {{"pydantic_ai", "google.genai", "botocore"}} & set(sys.modules)
sys.modules["pydantic_ai"] = None
for model in models:
    try:
        asyncio.run(model.prepare())
    except ConfigError as error:
        print(error)
"""
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert printed.count("pip install 'axon-runtime[cloud]'") == 3


# Budgets


@pytest.mark.parametrize(
    ("name", "settings", "refused"),
    [
        (GEMINI, {"options": {"google_cached_content": "x"}}, "`google_cached_content`"),
        (GEMINI, {"options": {"temprature": 1}}, "`temprature`.*temperature"),
        (GEMINI, {"options": {"thinking": "hard"}}, "`thinking`.*high"),
        (GEMINI, {"api": "chat"}, "`api`"),
        (VERTEX, {"options": {"google_cloud_service_tier": "priority_only"}}, "`google_cloud_service_tier`"),
        (BEDROCK, {"options": {"bedrock_inference_profile": "other"}}, "`bedrock_inference_profile`"),
        (BEDROCK, {"options": {"bedrock_guardrail_config": {}}}, "`bedrock_guardrail_config`"),
        (BEDROCK, {"options": {"bedrock_additional_model_requests_fields": {"max_tokens": 9}}}, "`max_tokens`"),
        ("gemini:gemini-3-pro-image", {}, "text model"),
        ("vertex:claude-sonnet-4-6", {}, "only Google's"),
    ],
)
def test_what_a_budget_cannot_follow_or_the_provider_cannot_honour_is_refused(name, settings, refused):
    with pytest.raises(ConfigError, match=refused):
        open_model(name, ModelSettings(**settings), environment={})


@pytest.mark.parametrize(
    ("name", "environment", "rate"),
    [
        (GEMINI, {"GOOGLE_CLOUD_LOCATION": "eu"}, "1.5"),
        (VERTEX, {}, "1.5"),
        (VERTEX, {"GOOGLE_CLOUD_LOCATION": "eu"}, "1.65"),
        (BEDROCK, {"AWS_REGION": "eu-west-1"}, "3"),
        ("bedrock:eu.anthropic.claude-sonnet-4-6", {"AWS_REGION": "eu-west-1"}, "3.3"),
        ("bedrock:us.amazon.nova-pro-v1:0", {"AWS_REGION": "us-east-1"}, "0.8"),
    ],
)
def test_the_price_is_that_of_the_region(name, environment, rate):
    model = open_model(name, ModelSettings(), environment=environment)
    assert model.price(None).cost(Tokens(1_000_000, 0)) == Decimal(rate)
    assert model.price(Rates(Decimal(7), Decimal(7))).cost(Tokens(1_000_000, 0)) == 7


@pytest.mark.parametrize(
    ("name", "region"), [("bedrock:eu.amazon.nova-pro-v1:0", "eu-west-1"), (BEDROCK, "us-gov-west-1")]
)
def test_a_price_that_is_listed_for_another_region_is_not_guessed(name, region):
    assert open_model(name, ModelSettings(), environment={"AWS_REGION": region}).price(None) is None


def test_grok_is_not_trusted_to_keep_its_reasoning_under_the_cap():
    assert not open_model("bedrock:global.xai.grok-4.7", ModelSettings()).cap_covers_reasoning


@pytest.mark.parametrize(
    "options",
    [
        {"thinking": "low"},
        {"bedrock_additional_model_requests_fields": {"thinking": {"type": "enabled", "budget_tokens": 3000}}},
    ],
)
async def test_the_thinking_budget_is_the_one_that_bedrock_is_sent(server, options):
    name = "bedrock:global.anthropic.claude-haiku-4-5-20251001-v1:0"
    model = model_at(server, name, bedrock_reply("Four."), options=options)
    await ask(model)
    assert model.reasons
    assert model.thinking_budget == server.requests[0].body["additionalModelRequestFields"]["thinking"]["budget_tokens"]


@each_provider
def test_the_bound_on_input_covers_an_image(name):
    assert open_model(name, ModelSettings()).input_bound(CONVERSATION) > 4_784


@each_provider
async def test_the_providers_count_covers_the_system_prompt(server, name):
    model = model_at(server, name, document({"totalTokens": 500, "inputTokens": 500}))
    assert 500 <= await model.count_input(QUESTION) < 600
    assert b"Be brief." in server.requests[0].content


@each_provider
async def test_a_provider_that_will_not_count_gives_no_count(server, name):
    assert await model_at(server, name, document({"message": "No."}, 400)).count_input(QUESTION) is None


# In a request


@each_provider
async def test_a_request_under_a_budget_sends_back_a_call_in_json_and_then_answers(server, monkeypatch, tmp_path, name):
    def read(page: str) -> str:
        """Reads a page."""
        return page

    prefix = name.partition(":")[0].upper()
    for variable, value in {
        f"{prefix}_BASE_URL": server.url,
        f"{prefix}_API_KEY": KEY,
        "AWS_REGION": "us-east-1",
    }.items():
        monkeypatch.setenv(variable, value)
    server.responses = [reply(name, '{"name": "read", "arguments": {}}'), reply(name, answer("const result = 4"))]
    async with axon.Axon(tmp_path, model=name, tools=[read]) as app:
        assert await app.request("2 + 2?", output="number", max_tokens=100_000) == 4
    assert b"Nothing was called." in server.requests[1].content
