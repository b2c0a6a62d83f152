"""A tool from any source can be faked, and keeps its own types, kind and rules."""

import io
import json
import sys

import PIL.Image
import pytest

import axon
from axon.testing import RecordedCall, ScriptedModel, answer, look, override, save_tool_list

BANK = """
throw new Error("the real file ran");
/** @once invoice */
export function pay(invoice: string, euros: number, note?: string): { receipt: string } { return { receipt: "" }; }
export function close(): void {}
"""
SERVER = """
import pathlib
from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations
from pydantic import BaseModel

pathlib.Path("started").touch()
server = MCPServer("crm")

class Customer(BaseModel):
    name: str

@server.tool(annotations=ToolAnnotations(readOnlyHint=True))
def find(id: int, full: bool = False) -> Customer:
    return Customer(name="real")

server.run()
"""
FIND = answer("const result = (await crm.find({ id: 7 })).name")


def asking(app, *replies, **fakes):
    return override(app, model=ScriptedModel(*replies), **fakes)


async def test_a_python_tool_from_a_file_is_faked_under_every_name(sample):
    sample.write("src/tools/bank.py", "def pay(euros: int) -> str: raise SystemError")
    sample.declare('tool Pay { source: "bank.pay" }\nagent Clerk { tools: [Pay, bank.pay] }')
    app = sample.app()
    script = answer("const result = await Pay(1) + await bank.pay(2)")
    with asking(app, script, tools={"Pay": lambda euros: f"R{euros}"}) as test:
        assert (await app.run("Clerk", "Pay.")).output == "R1R2"
    assert test.calls == [RecordedCall("Pay", {"euros": 1}), RecordedCall("bank.pay", {"euros": 2})]


@pytest.mark.parametrize(("function", "member"), [("delete", "memory.find"), ("delete_", "memory_.find")])
async def test_a_tool_with_a_reserved_name_is_faked_under_either_spelling(sample, function, member):
    def delete() -> str: ...

    sample.write("src/tools/memory.py", "def find() -> str: raise SystemError")
    app = sample.app(tools=[delete])
    script = answer("const result = await delete_() + await memory_.find()")
    with asking(app, script, tools={function: lambda: "a", member: lambda: "b"}), override(app):
        assert await app.request("Go.", output=str) == "ab"
    with (
        pytest.raises(axon.ToolDefinitionError, match="one tool"),
        override(app, tools={"delete": dict, "delete_": dict}),
    ):
        pass


async def test_a_flows_step_reaches_the_fake(sample):
    sample.declare('tool Charge { source: "charge" }\nflow F() -> Int { step S { Charge(5) }  return S.output }')
    app = sample.app()
    with override(app, tools={"charge": lambda amount: amount + 1}):
        assert (await app.run("F")).output == 6
    assert sample.effects == []


async def test_a_typescript_tool_is_faked_without_its_file_being_run_and_keeps_its_key(sample):
    sample.write("src/tools/bank.ts", BANK)
    app = sample.app()
    script = answer('await bank.close(); const result = (await bank.pay("I-7", 240)).receipt')
    fakes = {"bank.pay": lambda invoice, note: {"receipt": f"{invoice} {note}"}, "bank.close": lambda: None}
    with asking(app, script, script, tools=fakes) as test:
        assert [await app.request("Pay.", output=str) for _ in range(2)] == ["I-7 None"] * 2
    assert [call.name for call in test.calls] == ["bank.close", "bank.pay", "bank.close"]
    assert test.calls[1].arguments == {"invoice": "I-7", "euros": 240}


async def test_the_fake_of_a_typescript_tool_is_held_to_its_type(sample):
    sample.write("src/tools/bank.ts", BANK)
    app = sample.app()
    with (
        pytest.raises(AssertionError, match=r"`bank\.pay`.*result\.receipt"),
        asking(app, look('await bank.pay("I-7", 1)'), "No.", tools={"bank.pay": lambda: {"receipt": 1}}),
    ):
        await app.request("Pay.")


async def test_an_agents_memory_is_faked(sample):
    sample.declare("memory Notes { store: persistent  retrieval: exact }\nagent Clerk { memory: Notes }")
    app = sample.app()
    script = answer('await memory.remember("Due in 14 days."); const result = (await memory.recall("due")).join()')
    with asking(app, script, tools={"memory.recall": lambda query: [query.upper()]}) as test:
        assert (await app.run("Clerk", "Go.")).output == "DUE"
    assert test.calls[0] == RecordedCall("memory.remember", {"text": "Due in 14 days."})
    assert not (sample.root / ".axon").exists()


async def test_a_fake_that_times_out_puts_its_call_in_doubt(sample):
    async def charge():
        raise TimeoutError

    app, model = sample.app(), ScriptedModel(look("await charge(5)"), "Unsure.")
    with override(app, model=model, tools={"charge": charge}):
        await app.request("Charge.")
    assert "may have acted" in model.prompts[1]


async def test_an_inner_override_keeps_the_fakes_that_it_does_not_replace(sample):
    app = sample.app()
    script = answer('const result = await charge(5) + await read("a")')
    outer = asking(app, script, tools={"charge": lambda: 1, "read": lambda: "outer"})
    with outer, override(app, tools={"read": lambda: "inner"}):
        assert await app.request("Go.", output=str) == "1inner"
    assert sample.effects == []


def with_server(sample, command):
    sample.write("server.py", SERVER)
    sample.write("axon.toml", f"[mcp.crm]\ncommand = {json.dumps(command)}\n")
    return sample.app()


async def test_an_mcp_tool_is_faked_with_its_server_or_with_its_saved_list_alone(sample):
    saved = sample.root / "tests/crm.json"
    live = with_server(sample, [sys.executable, "server.py"])
    await save_tool_list("crm", saved, live)
    offline = with_server(sample, ["${A_VARIABLE_THAT_IS_NOT_SET}"])
    with_server(sample, [sys.executable, "server.py"])
    prompts = []
    for app, servers in ((live, {}), (offline, {"crm": saved})):
        (sample.root / "started").unlink()
        model = ScriptedModel(FIND)
        with override(app, model=model, servers=servers, tools={"crm.find": lambda id: {"name": f"C{id}"}}) as test:
            assert await app.request("Find.", output=str) == "C7"
        assert test.calls == [RecordedCall("crm.find", {"id": 7, "full": False})]
        assert (sample.root / "started").exists() == (app is live)
        prompts += model.prompts
    assert prompts[0] == prompts[1]


@pytest.fixture
def offline(sample):
    output = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
    tool = {"name": "find", "inputSchema": {"type": "object", "properties": {"id": {}}}, "outputSchema": output}
    sample.write("crm.json", json.dumps({"tools": [tool]}))
    return with_server(sample, ["no-such-program"])


@pytest.mark.parametrize(
    ("tools", "message"), [({}, "`find` has no fake"), ({"crm.find": lambda: {"name": 1}}, r"result\.name")]
)
async def test_a_call_of_an_offline_server_needs_a_fake_that_fits(sample, offline, tools, message):
    servers = {"crm": sample.root / "crm.json"}
    with pytest.raises(AssertionError, match=message), asking(offline, FIND, "No.", servers=servers, tools=tools):
        await offline.request("Find.")


async def test_an_unknown_server_is_an_error(sample, offline):
    with pytest.raises(axon.UnknownName, match="crn"), override(offline, servers={"crn": sample.root / "crm.json"}):
        pass


@pytest.mark.parametrize("text", [None, "not JSON", '{"tools": [{}]}'])
async def test_a_file_that_is_no_list_of_tools_is_an_error(sample, offline, text):
    if text:
        sample.write("bad.json", text)
    with (
        pytest.raises(axon.InvalidInput, match="save_tool_list"),
        override(offline, servers={"crm": sample.root / "bad.json"}),
    ):
        pass


async def test_a_fake_may_give_and_take_an_image(sample):
    def photo() -> axon.Image: ...

    def send(image: axon.Image) -> None: ...

    file = io.BytesIO()
    PIL.Image.new("RGB", (8, 8)).save(file, "PNG")
    app = sample.app(tools=[photo, send])
    fakes = {"photo": lambda: axon.Image(file.getvalue()), "send": lambda: None}
    with asking(app, look("await send(await photo())"), "Sent.", tools=fakes) as test:
        await app.request("Send a photo.")
    assert test.calls[1].arguments["image"].data == file.getvalue()
