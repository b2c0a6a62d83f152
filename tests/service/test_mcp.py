import asyncio
import json
import subprocess
import sys
from contextlib import asynccontextmanager

import jsonschema
import pytest
from mcp import Client, StdioServerParameters
from mcp.shared.exceptions import MCPError

from axon import Axon
from axon.testing import answer
from tests.provider import Provider

DECLARATIONS = """
type Part { name: String  parts: List<Part> }
type Note { text: String? }
tool Refund { source: "shop.refund"  risk: destructive  effects: <repeat> }
agent Clerk { goal: "Help customers"  tools: [Refund] }
agent Other { goal: "Help customers" }
agent Builder { return: List<Part> }
ensemble Panel { agents: [Clerk, Other] }
flow Add(a: Int, b: Int?) -> Int { step Sum { shop.add(a, b) }  return Sum.output }
flow Echo(note: Note) -> Note { return note }
flow Hang() { step Wait { shop.hang() } }
daemon Inbox { listen "mail" as message { step Handle { Clerk(message) } } }
"""
TOOLS = """
import asyncio, os, pathlib, sys
os.system("echo noise as the tools load")
def add(a: int, b: int | None) -> int:
    print("noise", end="")
    os.write(1, b"{ more noise")
    return a + (b or 0) + len(sys.stdin.read())
def refund(order: int) -> str: return "refunded"
async def hang() -> None:
    pathlib.Path("hanging").touch()
    await asyncio.sleep(60)
"""
SCRIPT = """// > Cut a word.
// @input
type Input = {input}
// @output
type Output = string
// @script
const result = {word}.slice(0, 1)
"""
COMMAND = [sys.executable, "-m", "axon", "mcp"]


@pytest.fixture
def root(tmp_path):
    (tmp_path / "src/tools").mkdir(parents=True)
    (tmp_path / "src/tools/shop.py").write_text(TOOLS)
    (tmp_path / "shop.axon").write_text(DECLARATIONS)
    (tmp_path / "cut word.axon.ts").write_text(SCRIPT.format(input="{ word: string }", word="input.word"))
    (tmp_path / "cut_word.axon.ts").write_text(SCRIPT.format(input="string", word="input"))
    return tmp_path


@asynccontextmanager
async def host(root, *replies, **options):
    with Provider(replies) as provider:
        server = StdioServerParameters(command=COMMAND[0], args=[*COMMAND[1:], str(root)], env=provider.env)
        async with Client(server, **options) as client:
            yield client


async def runs(root):
    async with Axon(root) as app:
        return await app.runs()


async def until(condition):
    async with asyncio.timeout(60):
        while not await condition():
            await asyncio.sleep(0.05)


async def test_all_that_can_be_run_is_a_tool_whose_call_is_a_journalled_run(root):
    parts = [{"name": "bike", "parts": [{"name": "bell", "parts": []}]}]
    async with host(root, "Hello.", answer(f"const result = {json.dumps(parts)}"), "Yes", "Yes") as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert set(tools) == {"Add", "Builder", "Clerk", "Echo", "Hang", "Other", "Panel", "cut_word", "cut_word_2"}
        assert tools["Panel"].description == "Asks the ensemble Panel. Its goal: Help customers"
        assert (tools["Add"].input_schema["required"], tools["cut_word"].description) == (["a"], "Cut a word.")
        calls = [
            ("Clerk", {"input": "Hi"}, {"result": "Hello."}),
            ("Builder", {"input": "A bike"}, {"result": parts}),
            ("Panel", {"input": "Well?"}, {"result": "Yes"}),
            ("Add", {"a": 2, "b": 3}, {"result": 5}),  # The tool prints, and reads its standard input.
            ("Add", {"a": 2}, {"result": 2}),
            ("Echo", {"note": {"text": "é"}}, {"text": "é"}),
            ("cut_word_2", {"word": "axon"}, {"result": "a"}),
            ("cut_word", {"input": "😀"}, {"result": "\ufffd"}),
        ]
        ids = []
        for name, arguments, expected in calls:
            result = await client.call_tool(name, arguments)
            assert (result.is_error, result.structured_content) == (False, expected)
            jsonschema.validate(arguments, tools[name].input_schema)
            jsonschema.validate(expected, tools[name].output_schema)
            ids.append(result.meta["axon/run"])
    assert [(run.id, run.status) for run in await runs(root)] == [(id, "done") for id in reversed(ids)]


async def test_bad_arguments_and_runs_with_no_output_are_errors_that_say_what_to_do(root):
    async with host(root, answer("const result = await Refund(7)"), mode="legacy") as client:

        async def error(name, **arguments):
            result = await client.call_tool(name, arguments)
            assert result.is_error and result.structured_content is None
            return result.content[0].text

        assert await error("Add", c=1) == "There is no argument `c`. The argument `a` is missing. Add takes: a, b."
        assert "The argument `a` of Add has the wrong type" in await error("Add", a=1.5)
        with pytest.raises(MCPError, match="no tool named 'Inbox'"):
            await client.call_tool("Inbox", {})
        assert await runs(root) == []
        said = [await error("Clerk", input="Refund 7"), await error("Other", input="The provider has no reply left.")]
    failed, parked = await runs(root)
    assert said[0].startswith(f"Run {parked.id} is escalated on approval.")
    assert "Refund(order: 7)" in said[0] and f"axon review {parked.id}" in said[0]
    assert "no scripted reply is left" in said[1] and f"axon resume {failed.id}" in said[1]


async def test_to_cancel_a_call_cancels_its_run_and_no_other(root):
    async def cancelled():
        return (await runs(root))[-1].status == "cancelled"

    async with host(root) as client:
        call = asyncio.create_task(client.call_tool("Hang", {}))
        await until(lambda: asyncio.to_thread((root / "hanging").exists))
        assert (await client.call_tool("Add", {"a": 1})).structured_content == {"result": 1}
        call.cancel()
        await until(cancelled)
        assert (await client.call_tool("Add", {"a": 2})).structured_content == {"result": 2}


@pytest.mark.parametrize("ending", ["hang up", "signal"])
async def test_a_server_that_is_stopped_cancels_its_runs_and_has_written_only_messages(root, ending):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "Hang"}},
    ]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(COMMAND, cwd=root, text=True, **pipes) as server:
        print(*(json.dumps({"jsonrpc": "2.0", **each}) for each in messages), sep="\n", file=server.stdin, flush=True)
        await until(lambda: asyncio.to_thread((root / "hanging").exists))
        server.terminate() if ending == "signal" else server.stdin.close()
        server.wait(30)
        assert {json.loads(line)["jsonrpc"] for line in server.stdout} == {"2.0"}
        assert "Traceback" not in server.stderr.read()
    assert [run.status for run in await runs(root)] == ["cancelled"]


def test_a_faulty_project_is_refused_and_the_serve_extra_is_not_needed(root):
    (root / "bad.axon").write_text("agent Bad { strategy: reflection }")
    hide = "import sys; sys.modules.update(dict.fromkeys(['fastapi', 'uvicorn', 'opentelemetry.sdk']))"
    command = [sys.executable, "-c", f"{hide}; from axon.cli import main; main()", "mcp"]
    ran = subprocess.run(command, cwd=root, input="", capture_output=True, text=True)
    assert (ran.returncode, ran.stdout) == (2, "")
    assert "did you mean `reflexion`?" in ran.stderr
