"""A mistake in `[notify]` is told before anything is stored, and no message quotes a secret."""

import base64

import pytest

from axon.errors import ConfigError
from tests.notices.receiving import SECRET

KEY = SECRET.removeprefix("whsec_")


async def refusal(sample):
    sample.declare("agent Talker {}")
    with pytest.raises(ConfigError) as raised:
        await sample.app("Hello.").run("Talker", "Hi")
    assert not (sample.root / ".axon").exists()
    return str(raised.value)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('url = "http://127.0.0.1/"', "[notify] needs `secret_env`."),
        ('secret_env = "S"', "[notify] needs `url`."),
        (f'url = "http://127.0.0.1/"\nsecret = "{SECRET}"', "[notify] must hold no secret."),
        (f'url = "http://127.0.0.1/"\nsecret_env = "{SECRET}"', "takes the name of a variable"),
        ('ulr = "http://127.0.0.1/"\nsecret_env = "S"', "`notify.ulr` is not a setting."),
        ('url = "${NOT_SET}"\nsecret_env = "S"', "variable NOT_SET, which is not set"),
        ('url = "http://127.0.0.1/"\nsecret_env = "NOT_SET"', "names NOT_SET, which is not set"),
    ],
)
async def test_a_wrong_table(sample, table, message):
    sample.write("axon.toml", f"[notify]\n{table}\n")
    said = await refusal(sample)
    assert message in said and KEY not in said


@pytest.mark.parametrize(
    "url", ["127.0.0.1/k3y", "ftp://127.0.0.1/k3y", "http:///k3y", "http://127.0.0.1:99999/k3y", "http://[::1/k3y", ""]
)
async def test_a_wrong_url(sample, receiver, monkeypatch, url):
    monkeypatch.setenv("NOTIFY_URL", url)
    assert await refusal(sample) == "axon.toml: `notify.url` is not an address. Write https://host/path."


@pytest.mark.parametrize(
    "secret", [KEY, "whsec_c2hvcnQ=", f"whsec_!{KEY}", f"whsec_é{KEY}", f"whsec_{base64.b64encode(bytes(65)).decode()}"]
)
async def test_a_wrong_secret(sample, receiver, monkeypatch, secret):
    monkeypatch.setenv("NOTIFY_SECRET", secret)
    said = await refusal(sample)
    assert "NOTIFY_SECRET holds no signing secret" in said and secret not in said


@pytest.mark.parametrize("command", [["check"], ["serve", "--port", "0"], ["mcp"]], ids=lambda command: command[0])
def test_a_command_that_loads_the_project_needs_the_secret(sample, receiver, command):
    sample.declare("agent Talker {}")
    assert "NOTIFY_SECRET, which is not set" in sample.command(*command, status=2, input="", NOTIFY_SECRET="").stderr
