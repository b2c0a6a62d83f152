"""Where a hosted model's calls go, and which key and headers they carry."""

import json

import pytest

from axon.errors import ConfigError, ModelError
from axon.models import ModelSettings, open_model
from tests.models.calls import call, fault_of
from tests.provider import failure

SECRETS = {
    "OPENAI_API_KEY": "secret-1",
    "OPENAI_ORG_ID": "secret-2",
    "OPENAI_PROJECT_ID": "secret-3",
    "OPENAI_CUSTOM_HEADERS": "X-Token: secret-4",
    "ANTHROPIC_API_KEY": "secret-5",
    "ANTHROPIC_AUTH_TOKEN": "secret-6",
    "ANTHROPIC_CUSTOM_HEADERS": "X-Token: secret-7",
    "ANTHROPIC_PROFILE": "secret-8",
}


@pytest.fixture
def set_secrets(monkeypatch):
    def set_all():
        for name, value in SECRETS.items():
            monkeypatch.setenv(name, value)

    return set_all


def url_variable(spec):
    return f"{spec.partition(':')[0].upper()}_BASE_URL"


async def test_a_base_url_gets_only_the_key_that_its_settings_name(serve, spec, set_secrets, monkeypatch):
    provider = serve("Hello.", repeat=True)
    set_secrets()
    monkeypatch.setenv("SPARE_KEY", "spare")
    base_url = provider.env[url_variable(spec)]
    await call(spec)  # The same address, whose clients must not be shared.
    await call(spec, base_url=base_url)
    await call(spec, base_url=base_url, api_key_env="SPARE_KEY")
    usual, keyless, spare = provider.headers
    assert "secret" in usual["x-token"]
    assert (keyless.get("authorization"), spare["authorization"]) == (None, "Bearer spare")
    assert "secret" not in str([keyless, spare])


async def test_a_model_reads_only_the_environment_that_it_was_given(serve, spec, set_secrets):
    provider = serve("Hello.")
    set_secrets()
    await call(open_model(spec, ModelSettings(), environment=provider.env))
    assert provider.headers[0]["authorization"] == "Bearer sk-mock"
    assert "secret" not in str(provider.headers)


async def test_a_key_that_is_set_too_late_is_not_used_and_the_error_says_why(
    serve, spec, own_host, monkeypatch, tmp_path
):
    provider = serve("Hello.")
    monkeypatch.setenv("ANTHROPIC_CONFIG_DIR", str(tmp_path))
    model = open_model(spec, ModelSettings(), environment={url_variable(spec): provider.env[url_variable(spec)]})
    with pytest.raises(ModelError, match="reads keys once"):
        await call(model)
    assert provider.requests == []


@pytest.mark.parametrize("variable", ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"])
async def test_a_call_carries_the_headers_that_anthropics_own_sdk_would_send(serve, monkeypatch, variable):
    from anthropic import AsyncAnthropic

    provider = serve("a", "b")
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv(variable, "sk-other")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Team: a: b")
    async with AsyncAnthropic() as sdk:
        await sdk.messages.create(model="mock-1", max_tokens=9, messages=[])
    await call("anthropic:mock-1")
    names = ["authorization", "x-api-key", "anthropic-version", "content-type", "x-team"]
    theirs, ours = ([headers.get(name) for name in names] for headers in provider.headers)
    assert ours == theirs


async def test_with_no_key_anthropics_saved_profile_signs_in(serve, monkeypatch, tmp_path):
    provider = serve("Hello.", failure(529, "Overloaded"))
    files = {
        "configs": {"authentication": {"type": "user_oauth"}},
        "credentials": {"type": "oauth_token", "access_token": "saved-token"},
    }
    for folder, content in files.items():
        (tmp_path / folder).mkdir(mode=0o700)
        (tmp_path / folder / "work.json").write_text(json.dumps(content))
        (tmp_path / folder / "work.json").chmod(0o600)
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("ANTHROPIC_CONFIG_DIR", str(tmp_path))
    monkeypatch.setenv("ANTHROPIC_PROFILE", "work")
    assert (await call("anthropic:mock-1")).text == "Hello."
    assert (await fault_of("anthropic:mock-1")).transient
    assert [headers["authorization"] for headers in provider.headers] == ["Bearer saved-token"] * 2


def test_a_key_variable_that_is_not_set_is_named(spec):
    with pytest.raises(ConfigError, match="SPARE_KEY, which is not set"):
        open_model(spec, ModelSettings(api_key_env="SPARE_KEY"), environment={})


@pytest.mark.parametrize("key", ["sk-abc123", "gsk_" + "a1B2" * 8, "AIza" + "Xy9" * 11, "0a" * 16, "$MY_KEY"])
def test_a_key_in_place_of_a_variable_is_refused_and_not_quoted(key):
    with pytest.raises(ConfigError, match="api_key_env") as caught:
        ModelSettings(api_key_env=key)
    assert key not in str(caught.value)


@pytest.mark.parametrize(
    ("status", "api_key_env", "says"),
    [(401, "SPARE_KEY", "Set SPARE_KEY"), (401, None, "`api_key_env`"), (404, None, "`base_url`")],
)
async def test_an_error_names_the_setting_that_is_in_use(serve, spec, monkeypatch, status, api_key_env, says):
    provider = serve(failure(status, "no"))
    monkeypatch.setenv("SPARE_KEY", "spare")
    fault = await fault_of(spec, base_url=provider.env[url_variable(spec)], api_key_env=api_key_env)
    assert says in str(fault)
    assert "_API_KEY" not in str(fault)


def test_a_mistyped_base_url_names_the_setting(spec):
    with pytest.raises(ConfigError, match="`base_url` is not an address"):
        open_model(spec, ModelSettings(base_url="localhost:8080"))
