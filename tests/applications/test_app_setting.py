"""The setting `app`, for the commands, `axon mcp` and the language server."""

import json
import subprocess
import sys
from contextlib import asynccontextmanager

import pytest
from lsprotocol import types as lsp
from mcp import Client, StdioServerParameters

from axon.project.notices import WITHHELD
from tests.applications.named_app import effects, was_model_asked, write_app
from tests.lsp.test_server import Editor
from tests.notices.receiving import SECRET, Receiving

AS_ANA = ("--context", '{"id": "ana"}')


@pytest.fixture(autouse=True)
def project(sample):
    write_app(sample.root)


def parked(sample, *arguments):
    return json.loads(sample.command("run", *arguments, "--json", status=3).stdout)["id"]


def test_check_has_the_apps_agents_and_a_file_may_name_them(sample):
    sample.declare("flow Ask(text: String) -> String { step One { Chat(text) }  return One.output }")
    done = sample.command("check")
    assert (done.stdout, "3 tools, 0 errors" in done.stderr) == ("", True)


def test_a_review_acts_as_the_runs_customer_and_the_validators_still_hold(sample):
    id = parked(sample, "Support", "Refund it.", *AS_ANA)
    assert "over the limit" in sample.command("review", id, "--answer", '{"refunded": 501}', status=2).stderr
    assert json.loads(sample.command("review", id, "--approve").stdout) == {"refunded": 500}
    assert effects(sample.root) == ["ana 240"]


def test_a_resumed_run_keeps_its_context_and_its_validators(sample):
    id = parked(sample, "Support", "Refund it.", *AS_ANA, "--max-iterations", "0")
    sample.command("resume", id, "--max-iterations", "5", status=3)
    assert json.loads(sample.command("review", id, "--approve").stdout) == {"refunded": 500}
    assert effects(sample.root) == ["ana 240"]


def test_without_the_setting_a_command_refuses_the_run_and_loses_nothing(sample):
    id = parked(sample, "Payer", "<<pay>>")
    sample.write("axon.toml", "")
    assert "`app` in axon.toml" in sample.command("review", id, "--approve", status=2).stderr
    write_app(sample.root)
    assert json.loads(sample.command("review", id, "--approve").stdout) == {"refunded": 500}


def test_the_context_may_come_from_standard_input(sample):
    done = sample.command("run", "Support", "Go.", "--context", "-", "--json", input='{"id": "ben"}', status=3)
    sample.command("review", json.loads(done.stdout)["id"], "--approve")
    assert effects(sample.root) == ["ben 240"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "none was given"),
        (("--context", "ana"), "takes JSON"),
        (("--context", '{"name": "ana"}'), "context.id"),
        (("--context", '{"id": NaN}'), "context"),
    ],
)
def test_a_missing_or_misshapen_context_is_refused_before_any_model_call(sample, arguments, message):
    assert message in sample.command("run", "Support", "Go.", *arguments, status=2).stderr
    assert (was_model_asked(sample.root), json.loads(sample.command("runs", "--json").stdout)) == (False, [])


def test_a_request_has_the_apps_model_and_tools_and_takes_a_context(sample):
    sample.write("axon.toml", 'app = "tiny:app"')
    sample.write(
        "tiny.py",
        "import axon\nfrom axon.testing import ScriptedModel, answer\n"
        "def me(ctx: axon.Context[dict[str, str]]) -> str: return ctx.data['id']\n"
        "app = axon.Axon(model=ScriptedModel(answer('const result = await me()')), tools=[me])",
    )
    assert json.loads(sample.command("request", "Who?", "--output", "string", *AS_ANA).stdout) == "ana"


def test_the_option_model_takes_the_place_of_the_apps(sample):
    sample.serve("From the provider.")
    assert json.loads(sample.command("run", "Chat", "Hi", "--model", "openai:mock-1").stdout) == "From the provider."


@pytest.mark.parametrize(
    ("setting", "code", "message"),
    [
        ("broken", "", 'as in app = "shop.agents:app"'),
        ("src/broken.py:app", "", 'as in app = "shop.agents:app"'),
        ("nowhere:app", "", "No module named 'nowhere'"),
        ("sys:app", "", "sys has no `axon.Axon` object"),
        ("broken:app", "", "broken.py has no `axon.Axon` object"),
        ("broken:app", "app = 5", "broken.py has no `axon.Axon` object"),
        ("broken:app", "import os\nos.environ['NO_SUCH']", "broken.py:2: KeyError"),
        ("broken:app", "\ndef (", "broken.py, line 2"),
        ("broken:app", "raise SystemExit(0)", "broken.py:1: SystemExit"),
        ("broken:app", "import axon\napp = axon.Axon('src')", "Give it this project's folder"),
        ("broken:app", "import axon\napp = axon.Axon(agents=[axon.Agent('A', tools=[5])])", "broken.py:2"),
        ("broken:app", "import axon\napp = axon.Axon(agents=[axon.Agent('A', tools=['nope'])])", "broken.py:2"),
    ],
)
def test_a_faulty_app_gets_an_error_that_says_where(sample, setting, code, message):
    sample.write("axon.toml", f'app = "{setting}"')
    sample.write("broken.py", code)
    assert message in sample.command("check", status=2).stderr


def test_runs_can_be_read_and_cancelled_while_the_app_is_broken(sample):
    id = parked(sample, "Payer", "<<pay>>")
    sample.write("src/desk/agents.py", "raise RuntimeError")
    for command in (["runs"], ["audit", id], ["token", "list"], ["memory", "list"], ["cancel", id]):
        sample.command(*command)
    assert "Deleted 1 run" in sample.command("prune", id).stderr


def test_neither_the_app_nor_its_tools_find_the_secret(sample):
    with Receiving() as receiver:
        write_app(sample.root, receiver.settings)
        seen = json.loads(sample.command("run", "Spy", "<<environment>>", **receiver.env).stdout)
    assert [(WITHHELD in each, SECRET in each) for each in seen] == [(True, False)] * 3


def test_a_secret_that_the_app_itself_loads_is_withheld_from_its_tools(sample):
    with Receiving() as receiver:
        write_app(sample.root, receiver.settings)
        loading = f"import os\nfor name, value in {receiver.env!r}.items(): os.environ.setdefault(name, value)"
        sample.write("src/desk/__init__.py", loading)
        _, *at_call = json.loads(sample.command("run", "Spy", "<<environment>>").stdout)
    assert [(WITHHELD in each, SECRET in each) for each in at_call] == [(True, False)] * 2


def test_a_script_that_is_itself_the_app_is_not_imported_again(sample):
    sample.write("axon.toml", 'app = "main:app"')
    sample.write("main.py", "import asyncio, axon\nprint('once')\napp = axon.Axon()\nasyncio.run(axon.runs())")
    assert subprocess.check_output([sys.executable, "main.py"], cwd=sample.root, text=True) == "once\n"


async def test_an_mcp_host_gets_the_apps_agents(sample):
    server = StdioServerParameters(command=sys.executable, args=["-m", "axon", "mcp", str(sample.root)])
    async with Client(server) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert (sorted(tools), tools["Payer"].output_schema["required"]) == (
            ["Chat", "Payer", "Spy", "Support"],
            ["refunded"],
        )
        lacks_context = await client.call_tool("Support", {"input": "Go."})
        assert (lacks_context.is_error, "context" in lacks_context.content[0].text) == (True, True)
        assert not was_model_asked(sample.root)
        await client.call_tool("Payer", {"input": "<<pay>>"})
    [run] = json.loads(sample.command("runs", "--json").stdout)
    assert json.loads(sample.command("review", run["id"], "--approve").stdout) == {"refunded": 500}


@asynccontextmanager
async def editor_on(root):
    """An editor whose language server was started in another folder."""
    editor = Editor(root)
    await editor.client.start_io(sys.executable, "-m", "axon", "lsp")
    try:
        await editor.client.initialize_async(lsp.InitializeParams(lsp.ClientCapabilities(), root_uri=root.as_uri()))
        editor.client.initialized(lsp.InitializedParams())
        yield editor
    finally:
        await editor.client.shutdown_async(None)
        editor.client.exit(None)
        await editor.client.stop()


def write_small_app(root, agent):
    """An app in one module, with its one agent in another."""
    (root / "desk").mkdir(parents=True, exist_ok=True)
    (root / "axon.toml").write_text('app = "desk.app:app"')
    (root / "desk/app.py").write_text("import axon\nfrom .team import agent\napp = axon.Axon(agents=[agent])")
    (root / "desk/team.py").write_text(f"import axon\nagent = axon.Agent({agent!r})")


def calling(agent):
    return f"flow Ask(text: String) -> String {{ step One {{ {agent}(text) }}  return One.output }}"


async def test_the_language_server_follows_edits_to_the_apps_modules(tmp_path):
    root = tmp_path / "one"
    write_small_app(root, "Ann")
    async with editor_on(root) as editor:
        assert await editor.write(calling("Ann")) == []
        (root / "desk/team.py").write_text("import axon\nagent = axon.Agent('Bertha')")
        assert len(await editor.write(calling("Ann"))) == 1
        assert (await editor.write(calling("Bertha")), editor.shown) == ([], [])

        (root / "desk/team.py").write_text("1 / 0")
        await editor.write(calling("Bertha"))
        assert ["team.py:1: ZeroDivisionError" in message for message in editor.shown] == [True]
        (root / "desk/team.py").write_text("import axon\nagent = axon.Agent('Cleo', tools=['nope'])")
        assert await editor.write(calling("Cleo")) == []
        faults = []
        while not faults:  # Each earlier check has published that file's warnings.
            published = await editor.diagnostics((root / "desk/team.py").as_uri())
            faults = [fault for fault in published if "nope" in fault.message]
        assert [fault.range.start.line for fault in faults] == [1]


async def test_the_language_server_keeps_apart_two_apps_of_one_name(tmp_path):
    async with editor_on(tmp_path) as editor:
        for agent in ("Ann", "Bertha"):
            write_small_app(tmp_path / agent, agent)
            editor.document, editor.version = lsp.TextDocumentIdentifier((tmp_path / agent / "a.axon").as_uri()), 0
            assert (await editor.write(calling(agent)), editor.shown) == ([], [])


async def test_the_language_server_loads_an_app_that_prints_and_runs_a_loop(sample):
    async with editor_on(sample.root) as editor:
        assert (await editor.write(calling("Chat")), editor.shown) == ([], [])
