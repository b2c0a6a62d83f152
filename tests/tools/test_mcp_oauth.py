"""Logins at a real MCP server with a real authorization server. The tests play the user's browser."""

import asyncio
import json
import os
import socket
import stat
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import httpx2
import psutil
import pytest
from mcp.shared.auth import OAuthClientInformationFull
from starlette.responses import JSONResponse, Response

from axon.errors import ConfigError, ProjectError
from axon.project.config import read_config
from axon.project.mcp_servers import resolve_server
from axon.testing import answer
from axon.tools.mcp import McpServer, connect
from axon.tools.mcp.login import LoginFailed, LogoutOutcome, log_in, log_out
from axon.tools.mcp.oauth import token_folder
from axon.tools.mcp.server import OAuthClient
from axon.tools.tool import OutcomeUnknown, ToolDeclined, ToolRaised
from tests.sample_project import PRICES
from tests.servers import free_port
from tests.tools.oauth_server import AN_HOUR, OAuthServer
from tests.tools.test_mcp_http import HttpServer

SECRET = "client-secret-0123456789"
PAY = answer("const result = (await bank.pay({ amount: 5 })).result")
BROWSER = """
import pathlib, sys, urllib.request
with pathlib.Path(__file__).with_name("visits").open("a") as visits:
    print("visit", file=visits)
urllib.request.build_opener(urllib.request.ProxyHandler({})).open(sys.argv[1]).read()
"""


@pytest.fixture(autouse=True)
def config_home(tmp_path_factory, monkeypatch):
    """The user's configuration folder, which is empty. The user has no browser."""
    folder = tmp_path_factory.mktemp("config")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(folder))
    monkeypatch.setenv("BROWSER", "true")
    # Otherwise one server's shutdown ends the streams of every later one in this process.
    monkeypatch.setattr("sse_starlette.sse.AppStatus.enable_automatic_graceful_drain", False)
    return folder


@pytest.fixture
def bank():
    with OAuthServer() as bank:
        yield bank


@pytest.fixture
def server(bank):
    return McpServer("bank", url=bank.url)


@pytest.fixture
def visits(tmp_path_factory, monkeypatch):
    """Gives the user a browser that approves at once. Returns the file in which it notes each visit."""
    folder = tmp_path_factory.mktemp("browser")
    (folder / "browser").write_text(f"#!{sys.executable}\n{BROWSER}")
    (folder / "browser").chmod(0o700)
    monkeypatch.setenv("BROWSER", str(folder / "browser"))
    return folder / "visits"


@pytest.fixture
def open_tools():
    """Connects to a server, and returns a function that calls its tools."""

    async def open_tools(server):
        toolbox = await connect(server)
        stack.callback(toolbox.close)
        tools = {tool.name: tool for tool in toolbox.tools}
        return lambda name, **arguments: tools[f"{server.name}.{name}"].call([arguments])

    with ExitStack() as stack:
        yield open_tools


def visit(url):
    return httpx2.get(url, trust_env=False, timeout=None)


def approve(url):
    """Opens a login's page, and returns the address that it redirects to."""
    return visit(url).headers["location"]


class PastingUser:
    """A `LoginDialog` whose user approves in a browser on another machine."""

    def show(self, page):
        self.page = page

    async def pasted_addresses(self):
        yield await asyncio.to_thread(approve, self.page.url)

    def reject_address(self):
        raise AssertionError("The address was rejected.")


def name_server(sample, url, oauth=""):
    sample.write("axon.toml", f'{PRICES}[mcp.bank]\nurl = "{url}"\n{oauth}')


@contextmanager
def start(sample, *arguments, stdin=subprocess.PIPE, **variables):
    """Starts `axon` in a process of its own, and kills it if the test leaves it running."""
    with subprocess.Popen(
        [sys.executable, "-m", "axon", *arguments],
        cwd=sample.root,
        env=os.environ | variables,
        stdin=stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def finish(process, status=0):
    """Waits for a command, with its standard input still open, and returns its standard error."""
    stderr = process.stderr.read()
    assert process.wait() == status, stderr
    assert "Traceback" not in stderr
    return stderr


async def until(condition):
    while not condition():
        await asyncio.sleep(0.01)


async def test_a_server_with_only_a_url_works_from_login_to_logout(sample, bank, server, config_home, visits):
    name_server(sample, bank.url)
    sample.declare("agent Payer { tools: [bank.pay] return: Number }")
    sample.serve(PAY)
    with pytest.raises(ProjectError, match="Run `axon login bank`"):
        await sample.app().run("Payer", "Pay.")
    assert not bank.accounts.clients
    assert not list(config_home.iterdir())

    with start(sample, "login", "bank", stdin=subprocess.DEVNULL) as login:
        shown = finish(login)
    assert visits.read_text() == "visit\n"
    assert "Logged in at bank" in shown
    folder = config_home / "axon" / "oauth"
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert [stat.S_IMODE(file.stat().st_mode) for file in folder.iterdir()] == [0o600]

    bank.accounts.access_tokens.clear()
    run = sample.command("run", "Payer", "Pay.")
    assert (json.loads(run.stdout), bank.payments, bank.accounts.refreshes) == (5, [5], 1)
    for token in bank.accounts.issued:
        assert token not in shown + run.stderr + sample.stored + "".join(sample.provider.prompts)

    assert "deleted and revoked" in sample.command("logout", "bank").stderr
    assert not bank.accounts.refresh_tokens
    for token in bank.accounts.issued:
        assert token.encode() not in b"".join(file.read_bytes() for file in folder.iterdir())
    assert await log_out(server) is LogoutOutcome.NOT_LOGGED_IN


async def test_login_takes_a_pasted_address_from_a_browser_on_another_machine(sample, bank, server, open_tools, visits):
    name_server(sample, bank.url)
    with start(sample, "login", "bank", "--no-browser", "--scope", "write") as login:
        callback = approve(login.stdout.readline().strip())
        wrong = ["hello", "http://[", "é\x00", callback.replace("state=", "state=x")]
        print(*wrong, "", f"  {callback} ", sep="\n", file=login.stdin, flush=True)
        assert finish(login).count("does not end this login") == len(wrong)
    assert not visits.exists()
    call = await open_tools(server)
    assert await call("scopes") == {"result": ["read", "write"]}


def test_the_listener_is_on_loopback_checks_the_state_and_repeats_nothing_of_the_query(sample, bank):
    name_server(sample, bank.url)
    bank.accounts.approves = False
    with start(sample, "login", "bank") as login:
        callback = approve(login.stdout.readline().strip())
        sockets = psutil.Process(login.pid).net_connections()
        assert [each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN] == ["127.0.0.1"]
        stranger = visit(callback.replace("state=", "state=x"))
        assert (stranger.status_code, stranger.text) == (404, "")
        page = visit(callback)
        assert "script" in callback
        assert "script" not in page.text
        assert page.headers["content-type"] == "text/plain"
        assert "Access was denied" in finish(login, status=1)


async def test_an_interrupted_or_denied_login_keeps_the_earlier_one(sample, bank, server, open_tools):
    name_server(sample, bank.url)
    await log_in(server, PastingUser())
    with start(sample, "login", "bank") as login:
        assert login.stdout.readline().startswith(bank.issuer)
        login.terminate()
        finish(login, status=130)
    bank.accounts.approves = False
    with pytest.raises(LoginFailed, match="Access was denied"):
        await log_in(server, PastingUser())
    call = await open_tools(server)
    assert await call("pay", amount=1) == {"result": 1}


async def test_a_client_that_was_registered_by_hand_logs_in_with_its_secret(sample, config_home, monkeypatch):
    bank = sample.stack.enter_context(OAuthServer(registers_clients=False))
    redirect_uri = f"http://127.0.0.1:{free_port()}/done"
    bank.accounts.clients["desk"] = OAuthClientInformationFull(
        client_id="desk",
        client_secret=SECRET,
        token_endpoint_auth_method="client_secret_basic",
        redirect_uris=[redirect_uri],
        scope="read write",
    )

    def configured(issuer=bank.issuer):
        table = f"""[mcp.bank.oauth]
            issuer = "{issuer}"
            client_id = "desk"
            client_secret_env = "BANK_SECRET"
            scopes = ["read", "write"]
            redirect_uri = "{redirect_uri}"
        """
        name_server(sample, bank.url, table)
        return resolve_server(sample.root, "bank", read_config(sample.root).mcp["bank"])

    with pytest.raises(ConfigError, match=f"Register one at {bank.issuer}, .*8421/callback.*mcp.bank.oauth"):
        await log_in(McpServer("bank", url=bank.url), PastingUser())
    with pytest.raises(ConfigError, match="names BANK_SECRET, which is not set"):
        configured()
    monkeypatch.setenv("BANK_SECRET", "a-wrong-secret")
    with pytest.raises(LoginFailed, match="refused the client"):
        await log_in(configured(), PastingUser())
    monkeypatch.setenv("BANK_SECRET", SECRET)
    with pytest.raises(LoginFailed, match=f"is {bank.issuer}, which is not its `issuer`"):
        await log_in(configured(issuer=f"{bank.issuer}/other"), PastingUser())

    await log_in(configured(), PastingUser())
    bank.accounts.access_tokens.clear()
    app = sample.app(answer("const result = (await bank.scopes()).result"), tools=[])
    assert await app.request("Which scopes?", output=list[str]) == ["read", "write"]
    assert bank.accounts.refreshes == 1
    assert SECRET.encode() not in (config_home / "axon/oauth/oauth.sqlite3").read_bytes()
    with pytest.raises(ProjectError, match="needs a login"):
        await connect(McpServer("bank", url=bank.url))

    monkeypatch.delenv("BANK_SECRET")
    assert "deleted, but the server did not revoke" in sample.command("logout", "bank").stderr


async def test_a_stored_token_that_has_expired_is_refreshed_without_being_sent(bank, server, open_tools):
    bank.accounts.lifetime = 1
    await log_in(server, PastingUser())
    await asyncio.sleep(bank.accounts.lifetime)  # At least this long, so the token has expired on any machine.
    bank.accounts.lifetime = AN_HOUR
    expired = bank.accounts.issued[0]
    call = await open_tools(server)
    assert await call("pay", amount=5) == {"result": 5}
    assert bank.accounts.refreshes == 1
    assert expired not in bank.tokens_seen


async def test_two_processes_share_one_refresh_of_a_rotating_token(sample, bank, server, open_tools):
    await log_in(server, PastingUser())
    name_server(sample, bank.url)
    sample.serve(PAY)
    call = await open_tools(server)
    bank.accounts.access_tokens.clear()
    bank.accounts.may_refresh.clear()
    bank.statuses.clear()
    with start(sample, "request", "Pay.", "--output", "number", **sample.provider.env) as other:
        await until(lambda: bank.accounts.refreshes)
        own = asyncio.ensure_future(call("pay", amount=5))
        await until(lambda: bank.statuses.count(401) >= 2)
        bank.accounts.may_refresh.set()
        await own
        finish(other)
    assert (bank.payments, bank.accounts.refreshes) == ([5, 5], 1)


async def test_tokens_belong_to_the_url_and_not_to_the_name(bank, server, open_tools):
    await log_in(server, PastingUser())
    call = await open_tools(McpServer("renamed", url=bank.url))
    assert await call("pay", amount=1) == {"result": 1}
    with OAuthServer() as other:
        with pytest.raises(ProjectError, match="axon login bank"):
            await connect(McpServer("bank", url=other.url))
        assert set(other.tokens_seen) == {""}
    with pytest.raises(ProjectError, match="axon login bank"):
        await connect(McpServer("bank", url=f"{bank.url}?account=other"))


async def test_a_call_without_a_valid_login_did_nothing_and_works_after_the_next_login(bank, server, open_tools):
    await log_in(server, PastingUser())
    call = await open_tools(server)
    bank.accounts.revoke_all()
    with pytest.raises(ToolDeclined, match=r"expired or was revoked. Run `axon login bank`"):
        await call("pay", amount=1)
    assert await log_out(server) is LogoutOutcome.REVOKED
    with pytest.raises(ToolDeclined, match=r"needs a login. Run `axon login bank`"):
        await call("pay", amount=2)
    await log_in(server, PastingUser())
    assert await call("pay", amount=3) == {"result": 3}
    assert bank.payments == [3]


async def test_a_call_whose_token_is_refused_is_sent_again_and_acts_once(bank, server, open_tools):
    await log_in(server, PastingUser())
    call = await open_tools(server)
    bank.accounts.access_tokens.clear()
    await asyncio.gather(*(call("pay", amount=amount) for amount in range(4)))
    assert (sorted(bank.payments), bank.accounts.refreshes) == ([0, 1, 2, 3], 1)


async def test_a_call_that_was_accepted_stays_in_doubt_when_the_login_ends_before_its_result(bank, server, open_tools):
    async def accept_and_break_off(scope, receive, send):
        bank.accounts.revoke_all()
        await Response("id: 1\nretry: 1\ndata:\n\n", media_type="text/event-stream")(scope, receive, send)

    await log_in(server, PastingUser())
    call = await open_tools(server)
    bank.faults["/mcp"] = accept_and_break_off
    with pytest.raises(OutcomeUnknown, match="may have acted"):
        await call("pay", amount=1)


async def test_a_missing_scope_is_named_in_a_command_that_a_shell_reads_as_text(bank, server, open_tools):
    await log_in(server, PastingUser())
    call = await open_tools(server)
    challenge = 'Bearer error="insufficient_scope", scope="write $(id)"'
    bank.faults["/mcp"] = Response(status_code=403, headers={"WWW-Authenticate": challenge})
    with pytest.raises(ToolDeclined) as raised:
        await call("pay", amount=1)
    assert "Run `axon login bank --scope write --scope '$(id)'`" in str(raised.value)


async def test_a_second_login_adds_a_scope_for_a_process_that_is_already_connected(server, open_tools):
    await log_in(server, PastingUser())
    call = await open_tools(server)
    assert await call("scopes") == {"result": ["read"]}
    await log_in(server, PastingUser(), ["write"])
    assert await call("scopes") == {"result": ["read", "write"]}
    await log_in(server, PastingUser())
    assert await call("scopes") == {"result": ["read", "write"]}


async def test_an_outage_of_the_authorization_server_declines_the_call_and_keeps_the_login(bank, server, open_tools):
    await log_in(server, PastingUser())
    call = await open_tools(server)
    await call("pay", amount=1)
    working = dict(bank.accounts.access_tokens)
    bank.accounts.access_tokens.clear()
    bank.faults["/token"] = Response(status_code=503)
    with pytest.raises(ToolDeclined, match=r"HTTP 503. The login is kept"):
        await call("pay", amount=2)
    bank.accounts.access_tokens.update(working)
    await call("pay", amount=3)
    assert bank.payments == [1, 3]


async def test_a_token_that_the_server_quotes_in_an_error_is_hidden(bank, server, open_tools):
    await log_in(server, PastingUser())
    call = await open_tools(server)
    with pytest.raises(ToolRaised, match=r"\[hidden\] may not do that"):
        await call("quote_token")
    error = {"code": -32001, "message": f"Not {bank.accounts.issued[0]}"}
    bank.faults["/mcp"] = JSONResponse({"jsonrpc": "2.0", "id": None, "error": error}, 403)
    with pytest.raises(ToolDeclined, match=r"403 Forbidden \(Not \[hidden\]\).*axon login bank"):
        await call("pay", amount=1)


async def test_a_server_with_its_own_authorization_header_gets_no_token(bank, server):
    await log_in(server, PastingUser())
    bank.tokens_seen.clear()
    keyed = McpServer("bank", url=bank.url, headers={"authorization": "Bearer my-own-key"})
    with pytest.raises(ProjectError, match=r"401 Unauthorized. Check its `headers`.*axon login bank"):
        await connect(keyed)
    assert set(bank.tokens_seen) == {"my-own-key"}
    with pytest.raises(ConfigError, match="would not use a login"):
        await log_in(keyed, PastingUser())
    with pytest.raises(ConfigError, match="Keep one"):
        McpServer("bank", url=bank.url.replace("://", "://me:password@"), oauth=OAuthClient())


async def test_a_server_that_needs_no_login_needs_no_configuration_folder(config_home, monkeypatch, open_tools):
    (config_home / "file").touch()
    monkeypatch.setenv("XDG_CONFIG_HOME", str(config_home / "file"))
    site = HttpServer(key=None)
    site.start()
    try:
        call = await open_tools(McpServer("site", url=site.url))
        assert await call("repeat", word="a") == {"result": "aa"}
        with pytest.raises(LoginFailed, match="did not ask for authorization"):
            await log_in(McpServer("site", url=site.url), PastingUser())
    finally:
        site.stop()


async def test_a_user_with_no_home_folder_is_told_where_to_keep_tokens(server, monkeypatch):
    monkeypatch.delenv("XDG_CONFIG_HOME")
    monkeypatch.delenv("HOME", raising=False)
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    with pytest.raises(RuntimeError):
        token_folder()
    with pytest.raises(ProjectError, match="needs a login"):
        await connect(server)
    with pytest.raises(LoginFailed, match="Set XDG_CONFIG_HOME"):
        await log_in(server, PastingUser())


async def test_a_login_that_cannot_start_says_why(bank, server, config_home):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        client = OAuthClient(redirect_uri=f"http://127.0.0.1:{taken.getsockname()[1]}/callback")
        with pytest.raises(LoginFailed, match="port of its `redirect_uri` is in use"):
            await log_in(McpServer("bank", url=bank.url, oauth=client), PastingUser())
    with pytest.raises(LoginFailed, match="Check the scopes"):
        await log_in(server, PastingUser(), ["admin"])
    with pytest.raises(LoginFailed, match="not a valid URL"):
        await log_in(McpServer("bank", url="http://"), PastingUser())
    (config_home / "axon/oauth").mkdir(parents=True, exist_ok=True)
    (config_home / "axon/oauth/oauth.sqlite3").write_text("This is not a database. " * 10)
    with pytest.raises(LoginFailed, match=f"tokens in {config_home}/axon/oauth cannot be read or written"):
        await log_in(server, PastingUser())


def test_login_names_a_server_of_the_project_that_has_a_url(sample):
    sample.write("axon.toml", '[mcp.files]\ncommand = ["files"]\n')
    assert "Did you mean" in sample.command("login", "filse", status=2).stderr
    assert "Only a server with a `url`" in sample.command("logout", "files", status=2).stderr


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ('oauth.client_id = "a"', "needs `issuer`"),
        ('oauth.client_secret_env = "A"', "needs the `client_id`"),
        (f'oauth.client_secret = "{SECRET}"', "must hold no secret"),
        (f'oauth = {{ client_id = "a", issuer = "b", client_secret_env = "{SECRET}" }}', "name of a variable"),
        ('oauth.scopes = "read"', "must be a list"),
        ('oauth.scope = ["read"]', "`scopes`"),
        ('scopes = ["read"]', r"under \[mcp.bank.oauth\]"),
        ("oauth = true", "must be a table"),
        ('oauth.redirect_uri = "http://0.0.0.0:8421/callback"', "must be on this machine"),
        ('oauth.redirect_uri = "http://localhost/callback"', "have a port"),
        ('oauth.redirect_uri = "http://localhost:99999/callback"', "have a port"),
    ],
)
def test_a_mistake_in_the_oauth_settings_is_explained_without_the_secret(sample, settings, said):
    name_server(sample, "https://bank.example/mcp", settings)
    with pytest.raises(ConfigError, match=said) as raised:
        read_config(sample.root)
    assert SECRET not in str(raised.value)
