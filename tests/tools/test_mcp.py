import asyncio
import json
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from axon.errors import ProjectError
from axon.tools.declarations import declare
from axon.tools.kinds import ReadOnly, Repeatable, Unmarked
from axon.tools.mcp import McpServer, connect, connection
from axon.tools.tool import OutcomeLost, OutcomeUnknown, ToolDeclined, ToolRaised
from axon.typescript import CompileErrors, Draft, Scope, check

ODD_SERVER = str(Path(__file__).with_name("odd_server.py"))
KEY = "sk-0123456789abcdef"


def tool(name, **fields):
    return {"name": name, "inputSchema": {"type": "object"}, **fields}


def holding(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def text(words):
    return {"type": "text", "text": words}


BUILT_IN = [tool(name) for name in ("reply", "hang", "spin", "crash", "process")]


class ConnectedServer:
    """The tools of a connected server. Call it with a tool's name and its arguments."""

    def __init__(self, toolbox):
        self.close = toolbox.close
        self.tools = {each.name.partition(".")[2]: each for each in toolbox.tools}

    async def __call__(self, tool, /, **arguments):
        return await self.tools[tool].call([arguments])

    async def compiles(self, source):
        checked = await check(Draft(source, may_look=True), Scope(declare(list(self.tools.values()))), None)
        return not isinstance(checked, CompileErrors)


@pytest.fixture
def start():
    started = []

    async def start(server):
        started.append(ConnectedServer(await connect(server)))
        return started[-1]

    yield start
    for each in started:
        each.close()


@pytest.fixture
def odd(start, tmp_path):
    def odd(tools=BUILT_IN, **settings):
        (tmp_path / "odd.json").write_text(json.dumps({"pages": {"first": {"tools": tools}}, **settings}))
        return start(McpServer("odd", (sys.executable, ODD_SERVER, "odd.json"), env={"TOKEN": KEY}, cwd=tmp_path))

    return odd


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def test_the_reference_git_server_reads_and_changes_a_repository(start, tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    (tmp_path / "notes.txt").write_text("hello")
    git = await start(McpServer("git", (sys.executable, "-m", "mcp_server_git"), env={"GIT_AUTHOR_NAME": "Zoë"}))

    await git("git_add", repo_path=str(tmp_path), files=["notes.txt"])
    await git("git_commit", repo_path=str(tmp_path), message="Add the notes")
    log = await git("git_log", repo_path=str(tmp_path), max_count=1)

    assert "Add the notes" in log and "Zoë" in log
    assert git.tools["git_log"].read_only and not git.tools["git_commit"].read_only
    assert await git.compiles("await git.git_log({ repo_path: '.', max_count: 1 })")
    assert not await git.compiles("await git.git_log({ max_count: 1 })")
    with pytest.raises(ToolRaised, match=r"args\.max_count: the value is not of type \"integer\""):
        await git("git_log", repo_path=str(tmp_path), max_count=1.5)


async def test_the_reference_time_server_gives_data_and_throws_its_errors(start):
    clock = await start(McpServer("time", (sys.executable, "-m", "mcp_server_time", "--local-timezone", "UTC")))
    times = await clock("convert_time", source_timezone="UTC", time="12:00", target_timezone="Asia/Tokyo")
    assert "T21:00:00" in times["target"]["datetime"]
    with pytest.raises(ToolRaised, match="Mars/Olympus"):
        await clock("get_current_time", timezone="Mars/Olympus")


async def test_a_server_with_only_the_newest_protocol_is_reached(odd):
    server = await odd([tool("echo")], modern=True)
    assert await server("echo", a=None) == {"name": "echo", "arguments": {"a": None}}


async def test_pages_are_followed_until_a_cursor_comes_again(odd):
    pages = {
        "first": {"tools": [tool("a")], "nextCursor": "2"},
        "2": {"tools": [], "nextCursor": "3"},
        "3": {"tools": [tool("b"), tool("a")], "nextCursor": "2"},
    }
    assert list((await odd(pages=pages)).tools) == ["a", "b"]


@pytest.mark.parametrize(
    ("second_page", "names"),
    [({"tools": [tool("b")]}, ["a", "b"]), ({"tools": [tool("a")], "nextCursor": ""}, ["a"]), ("invalid", ["a"])],
)
async def test_an_empty_cursor_is_followed_once(odd, second_page, names):
    pages = {"first": {"tools": [tool("a")], "nextCursor": ""}, "": second_page}
    assert list((await odd(pages=pages)).tools) == names


async def test_hints_give_a_tool_its_kind(odd):
    hints = {
        "both": {"readOnlyHint": True, "idempotentHint": True},
        "idempotent": {"readOnlyHint": False, "idempotentHint": True},
        "text": {"readOnlyHint": "false", "idempotentHint": "false"},
    }
    server = await odd([tool(name, annotations=annotations) for name, annotations in hints.items()])
    assert [each.kind for each in server.tools.values()] == [ReadOnly(), Repeatable(), Unmarked()]


def listing(**properties):
    return {"type": "object", "properties": properties}


OPTIONS = listing(dry_run={"type": "boolean"})
DEFINED = {"$defs": {"Options": OPTIONS}}
REFERENCE = {"$ref": "#/$defs/Options"}
RIGHT, WRONG = {"dry_run": True}, {"dryRun": True}
PUSH = listing(kind={"const": "push"}, dry_run={}) | {"required": ["kind"]}
PULL = listing(kind={"const": "pull"}, rebase={}) | {"required": ["kind"]}
CLOSED = {
    "top": (OPTIONS, RIGHT, WRONG),
    "forbidden": (OPTIONS | {"additionalProperties": False}, RIGHT, WRONG),
    "root_reference": (REFERENCE | DEFINED, RIGHT, WRONG),
    "nullable": (listing(a={"anyOf": [REFERENCE, {"type": "null"}]}) | DEFINED, {"a": RIGHT}, {"a": WRONG}),
    "items": (listing(a={"type": "array", "items": OPTIONS}), {"a": [RIGHT]}, {"a": [RIGHT, WRONG]}),
    "pair": (listing(a={"type": "array", "prefixItems": [{}, OPTIONS]}), {"a": [WRONG, RIGHT]}, {"a": [1, WRONG]}),
    "map": ({"type": "object", "additionalProperties": OPTIONS}, {"any": RIGHT}, {"any": WRONG}),
    "all_of": ({"allOf": [REFERENCE, listing(a={})]} | DEFINED, {"a": 1} | RIGHT, {"a": 1} | WRONG),
    "all_of_inside": (
        {"allOf": [listing(a=OPTIONS), listing(a=listing(b={}))]},
        {"a": {"b": 1} | RIGHT},
        {"a": {"b": 1} | WRONG},
    ),
    "tagged": ({"oneOf": [PUSH, PULL]}, {"kind": "push"} | RIGHT, {"kind": "push", "rebase": True}),
    "untagged": ({"anyOf": [OPTIONS, listing(a={})]}, {"a": 1} | RIGHT, {"a": 1} | WRONG),
    "untagged_inside": ({"anyOf": [listing(a=OPTIONS), listing(b={})]}, {"a": RIGHT}, {"a": WRONG}),
    "one_required": (
        listing(a={}, dry_run={}) | {"anyOf": [{"required": ["a"]}, {"required": ["dry_run"]}]},
        {"a": 1} | RIGHT,
        {"a": 1} | WRONG,
    ),
    "recursive": (
        listing(dry_run={}, next={"anyOf": [{"$ref": "#"}, {"type": "string"}]}),
        {"next": {"next": RIGHT}},
        {"next": {"next": WRONG}},
    ),
}
CLOSED_AT_THE_CALL = {
    "pattern": (OPTIONS | {"patternProperties": {"^x-": {}}}, {"x-a": 1}, WRONG),
    "conditional": (listing(a={}) | {"if": {"required": ["a"]}, "then": OPTIONS}, {"a": 1} | RIGHT, {"a": 1} | WRONG),
}
OPEN = {
    "empty": listing(),
    "bare": {"type": "object"},
    "only_required": {"type": "object", "required": ["dryRun"]},
    "additional": OPTIONS | {"additionalProperties": {"type": "boolean"}},
    "unevaluated": OPTIONS | {"unevaluatedProperties": True},
    "named": OPTIONS | {"propertyNames": {"maxLength": 9}},
    "one_part_open": {"allOf": [OPTIONS, {"type": "object", "additionalProperties": True}]},
    "one_branch_open": {"anyOf": [OPTIONS, {"type": "object"}]},
    "unknown_part": {"allOf": [OPTIONS, {"$ref": "other.json"}]},
    "only_a_condition": {"type": "object", "if": OPTIONS, "then": listing(a={})},
}


async def test_a_property_that_the_schema_does_not_list_is_refused(odd):
    cases = CLOSED | CLOSED_AT_THE_CALL
    server = await odd([tool(name, inputSchema=schema) for name, (schema, _, _) in cases.items()])
    for name, (_, right, wrong) in cases.items():
        assert (await server(name, **right))["arguments"] == right
        assert await server.compiles(f"await odd.{name}({json.dumps(right)})"), name
        assert await server.compiles(f"await odd.{name}({json.dumps(wrong)})") == (name not in CLOSED), name
        for use in server.tools[name].call, server.tools[name].by_name:
            with pytest.raises(ToolDeclined, match=r"has no property .* \(its properties are: .*dry_run"):
                await use([wrong])
    with pytest.raises(ToolDeclined) as raised:
        await server("items", a=[RIGHT, WRONG])
    assert str(raised.value) == "args.a[1] has no property `dryRun` (its properties are: dry_run)"


async def test_a_free_form_object_takes_any_property(odd):
    server = await odd([tool(name, inputSchema=listing(a=schema)) for name, schema in OPEN.items()])
    for name in OPEN:
        assert (await server(name, a=WRONG))["arguments"] == {"a": WRONG}
        assert await server.compiles(f"await odd.{name}({{ a: {json.dumps(WRONG)} }})"), name


async def test_parameters_are_the_properties_at_the_top(odd):
    schema = listing(a=listing(inner={})) | {"allOf": [REFERENCE, {"$ref": "#"}], "anyOf": [PULL]} | DEFINED
    server = await odd([tool("pay", inputSchema=schema)])
    assert set(server.tools["pay"].parameters) == {"a", "dry_run", "kind", "rebase"}


async def test_arguments_by_name_have_their_defaults_and_the_server_gets_none(odd):
    line = listing(count={"default": 1.0})
    schema = listing(
        unit={"$ref": "#/$defs/Unit"},
        fee_unit={"$ref": "#/$defs/Unit", "default": "USD"},
        lines={"type": "array", "items": line},
        first={"anyOf": [line, {"type": "null"}], "default": {}},
        last=line,
    )
    server = await odd([tool("pay", inputSchema=schema | {"$defs": {"Unit": {"default": "EUR"}}})])
    by_name = server.tools["pay"].by_name
    spelled_out = {"unit": "EUR", "fee_unit": "USD", "lines": [{"count": 1}], "first": {"count": 1}}
    assert await by_name([{"lines": [{}]}]) == spelled_out
    assert json.dumps(await by_name([{"lines": [{}]}])) == json.dumps(await by_name([spelled_out]))
    assert (await by_name([{"first": None}]))["first"] is None
    assert (await server("pay", lines=[{}]))["arguments"] == {"lines": [{}]}


async def test_a_default_that_may_not_apply_is_not_filled_in(odd):
    one, two = listing(n={"default": 1}), listing(n={"default": 2})
    schemas = {
        "union": {"anyOf": [one, listing(m={})]},
        "conflict": {"allOf": [one, two]},
        "condition": {"if": {"required": ["m"]}, "then": one},
        "tagged": {"oneOf": [{"allOf": [PUSH, one]}, {"allOf": [PULL, two]}]},
        "endless": listing(next={"$ref": "#", "default": {}}),
    }
    tools = (await odd([tool(name, inputSchema=schema) for name, schema in schemas.items()])).tools
    assert [await tools[name].by_name([]) for name in ("union", "conflict", "condition")] == [{}] * 3
    assert await tools["tagged"].by_name([{"kind": "pull"}]) == {"kind": "pull", "n": 2}
    assert "next" in await tools["endless"].by_name([])


async def test_every_name_stays_callable(odd):
    names = {"a_b": "a_b", "a-b": "a_b_3", "a.b": "a_b_4", "a_b_2": "a_b_2", "2fa": "_2fa", "": "_", "検索": "検索"}
    names |= {name: name for name in ("new", "delete", "constructor", "__proto__")}
    server = await odd([tool(name) for name in names])
    for listed, declared in names.items():
        assert (await server(declared))["name"] == listed
    assert await server.compiles("\n".join(f"await odd.{name}({{}}); await odd.{name}();" for name in names.values()))


async def test_what_a_server_says_cannot_declare_anything(odd):
    words = "*/ }; declare const evil: any; /* *\u200b/ }; declare const evil: any; \u2028// @ts-nocheck\n\"'`"
    inner = {"description": words, "enum": [words], "default": words, "pattern": words}
    schema = {"properties": {words: inner, "b": {"$ref": "#/$defs/*~1 evil"}}, "$defs": {"*/ evil": inner}}
    server = await odd([tool(words, description=words, inputSchema=schema), tool("plain")])
    assert await server.compiles("await odd.plain()")
    assert not await server.compiles("console.log(evil)")


async def test_a_malformed_tool_does_not_break_the_others(odd):
    deep = {}
    for _ in range(300):
        deep = {"type": "object", "properties": {"a": deep}}
    schemas = [None, True, [], {"properties": []}, {"properties": {"a": True, "b": 1}}, {"required": "a"}, deep]
    schemas += [{"properties": {"a": {"default": deep, "const": deep, "description": "\ud800"}}}]
    tools = [
        tool(f"t{index}", inputSchema=schema, description=1, annotations=[]) for index, schema in enumerate(schemas)
    ]
    server = await odd([*tools, {"name": "bare"}, {}, None, tool("good", inputSchema=holding(n={"type": "number"}))])
    assert len(server.tools) == len(schemas) + 2
    arguments = {name: {} for name in server.tools} | {"good": {"n": 1}}
    for name in server.tools:
        assert (await server(name, **arguments[name]))["name"] == name
    assert await server.compiles("\n".join(f"await odd.{name}({arguments[name]})" for name in server.tools))
    assert not await server.compiles("await odd.good({ n: 'one' })")


async def test_types_of_one_name_keep_their_own_meanings(odd):
    def item(kind):
        return holding(item={"$ref": "#/$defs/Item"}) | {"$defs": {"Item": {"type": kind}}}

    server = await odd(
        [tool("a", inputSchema=item("string"), outputSchema=item("boolean")), tool("b", inputSchema=item("number"))]
    )
    assert await server.compiles("const x: boolean = (await odd.a({ item: '' })).item; await odd.b({ item: 1 })")
    assert not await server.compiles("await odd.b({ item: '' })")


async def test_arguments_are_checked_before_the_server_sees_them(odd):
    server = await odd([tool("crash", inputSchema=holding(code={"type": "string", "pattern": "^[A-Z]+$"}))])
    for arguments, complaint in [
        ([{"code": "abc"}], r"args\.code: .* does not match"),
        ([], "required"),
        (["ABC"], "one object"),
        ([{"code": "A", "id": 2**60}], r"args\.id is an integer past 2\^53"),
        ([{"code": "A", "note": "\ud800"}], "surrogate"),
    ]:
        with pytest.raises(ToolDeclined, match=complaint):
            await server.tools["crash"].call(arguments)


async def test_a_result_with_no_schema_is_unknown_and_takes_its_plainest_form(odd):
    server = await odd()
    audio = {"type": "audio", "mimeType": "audio/wav", "data": "AA=="}
    link = {"type": "resource_link", "uri": "notes://a", "name": "a"}
    embedded = {"type": "resource", "resource": {"uri": "notes://a", "text": "1"}, "annotations": {"priority": 1}}
    for content, value in [
        ([], None),
        ([text('\ufeff{"a": [1.50, null]}\n')], {"a": [1.5, None]}),
        ([text("42"), text("2.5"), text("true")], [42, 2.5, True]),
        *(([text(words)], words) for words in ("", "{oops", "NaN", "1.10", "12345e6", "007", "9007199254740993")),
        ([text("Hear:"), audio, link], ["Hear:", audio, link]),
        ([embedded], {"type": "resource", "uri": "notes://a", "text": "1"}),
    ]:
        assert await server("reply", result={"content": content}) == value
    assert await server("reply", result={"content": [text("One.")], "structuredContent": {"n": 1}}) == {"n": 1}
    assert server.tools["reply"].signature.endswith("Promise<unknown>")


async def test_a_result_that_a_script_would_change_is_refused(odd):
    server = await odd()
    for words, reason in [('{"id": 9007199254740993}', r"result\.id is an integer past"), ("[" * 5000, "nested")]:
        with pytest.raises(OutcomeUnknown, match=reason):
            await server("reply", result={"content": [text(words)]})
    for number, reason in [(2**70, "an integer past"), (float("nan"), "NaN")]:
        with pytest.raises(OutcomeUnknown, match=rf"result\.n is {reason}"):
            await server("reply", raw=json.dumps({"result": {"content": [], "structuredContent": {"n": number}}}))


async def test_text_that_a_server_cut_inside_an_emoji_still_arrives(odd):
    server = await odd()
    assert await server("reply", raw=json.dumps({"result": {"content": [text("cut \ud83d")]}})) == "cut \ud83d"


async def test_a_result_with_a_schema_is_typed_and_checked(odd):
    server = await odd([tool("reply", outputSchema=holding(total={"type": "number"}))])
    assert server.tools["reply"].signature.endswith("Promise<{ total: number }>")
    assert await server("reply", result={"content": [], "structuredContent": {"total": 3}}) == {"total": 3}
    assert await server("reply", result={"content": [text('{"total": 3}')]}) == {"total": 3}
    with pytest.raises(OutcomeUnknown, match=r"result\.total"):
        await server("reply", result={"content": [], "structuredContent": {"total": "3"}})


async def test_an_error_throws_without_the_servers_key(odd):
    server = await odd()
    with pytest.raises(ToolRaised, match=r"^Bad key \[hidden\]$"):
        await server("reply", result={"content": [text(f"Bad key {KEY}")], "isError": True})
    with pytest.raises(ToolRaised, match=r"^Bad key \[hidden\]$"):
        await server("reply", error={"code": -32602, "message": f"Bad key {KEY}"})
    with pytest.raises(OutcomeUnknown, match=r"may have acted\. \[hidden\] timed out$"):
        await server("reply", result={"content": [text(f"{KEY} timed out")], "isError": True})


async def failure_of(call):
    with pytest.raises((ToolRaised, OutcomeUnknown)) as raised:
        await call
    return raised.type


async def test_only_some_error_codes_prove_that_the_tool_did_not_run(odd):
    server = await odd()
    for code in (-32601, -32602, -32020, -32022, -32042):
        assert await failure_of(server("reply", error={"code": code, "message": "No"})) is ToolDeclined, code
    for code in (-32000, -32001, -32603, -32600, -32700, -32800, -32021, 0, 408):
        assert await failure_of(server("reply", error={"code": code, "message": "No"})) is OutcomeLost, code
    after_the_work = {"code": -32602, "message": "MCP error -32602: Invalid structured content for tool pay"}
    assert await failure_of(server("reply", error=after_the_work)) is OutcomeLost


async def test_an_error_result_is_a_doubt_if_it_may_be_a_timeout_or_a_lost_connection(odd):
    server = await odd()
    doubts = [
        "MCP error -32001: Request timed out",
        "MCP error -32000: Connection closed",
        "Error executing tool pay: Timed out while waiting for response to ClientRequest. Waited 5.0 seconds.",
        "Error executing tool pay: [Errno 104] Connection reset by peer",
        "Error executing tool pay: Server disconnected without sending a response.",
        "Error executing tool pay: ",
        "Error executing tool pay",
        "Error calling tool 'pay'",
        "The operation was aborted due to timeout",
        "timeout of 5000ms exceeded",
        "Error: timeout",
        "fetch failed",
        "read ECONNRESET",
        "connect ETIMEDOUT 127.0.0.1:443",
        "Request failed with status code 504",
        "context deadline exceeded",
        "MCP error -32602: Output validation error: Invalid structured content for tool pay",
    ]
    failures = [
        "Error executing tool pay: the card has expired",
        "`timeout` must be at least 1",
        "There is no connection named prod",
        "Invoice 504 is overdrawn by -320010",
    ]
    for texts, outcome in (doubts, OutcomeLost), (failures, ToolRaised):
        for words in texts:
            result = {"content": [text(words)], "isError": True}
            assert await failure_of(server("reply", result=result)) is outcome, words


@pytest.mark.parametrize("result", [None, {"content": [{"type": "smell"}]}])
async def test_a_reply_outside_the_protocol_fails_its_call_and_no_later_one(odd, result):
    server = await odd()
    with pytest.raises(OutcomeUnknown, match="may have acted"):
        await server("reply", result=result)
    assert await server("reply", result={"content": [text("fine")]}) == "fine"


@pytest.mark.parametrize("orphan", [False, True])
async def test_a_server_that_dies_fails_its_calls_and_is_started_again_once(odd, orphan):
    server = await odd()
    first = (await server("process"))["pid"]
    for failure in await asyncio.gather(server("hang"), server("crash", orphan=orphan), return_exceptions=True):
        assert isinstance(failure, OutcomeUnknown)
        assert "may have acted. It stopped (exit status 1)" in str(failure)
        assert str(failure).endswith("out of luck with [hidden]")
    (second,) = {process["pid"] for process in await asyncio.gather(*(server("process") for _ in range(5)))}
    assert second != first


async def test_a_call_to_a_server_that_cannot_start_again_has_not_acted(odd, tmp_path):
    server = await odd()
    server.close()
    (tmp_path / "odd.json").rename(tmp_path / "away.json")
    with pytest.raises(ToolDeclined, match="FileNotFoundError"):
        await server("process")
    (tmp_path / "away.json").rename(tmp_path / "odd.json")
    assert (await server("process"))["cwd"] == str(tmp_path)


async def test_a_cancelled_call_leaves_the_server_running(odd):
    server = await odd()
    before = await server("process")
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(server("hang"), 0.05)
    assert await server("process") == before


async def test_a_server_gets_only_the_environment_that_it_was_given(odd, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "ours")
    env = (await (await odd())("process"))["env"]
    assert env["TOKEN"] == KEY
    assert "PATH" in env and "OPENAI_API_KEY" not in env


async def test_a_server_that_cannot_start_gives_its_stderr_tail_and_no_secret(capfd):
    code = "import os, sys; print('noise\\n' * 5000, file=sys.stderr); sys.exit(f'\\x1b[31m{os.environ} {sys.argv}')"
    command = (sys.executable, "-c", code, "postgres://me:hunter22@db/shop", "--api-key", "opensesame")
    with pytest.raises(
        ProjectError, match=r"(?s)`shop` is not available\. It stopped.*'TOKEN': '\[hidden\]'"
    ) as raised:
        await connect(server := McpServer("shop", command, env={"TOKEN": KEY}))
    assert not any(word in f"{raised.value} {server}" for word in (KEY, "hunter22", "opensesame", "\x1b"))
    assert str(raised.value).count("noise") < 20
    assert capfd.readouterr().err == ""
    with pytest.raises(ProjectError, match=r"no-such-program.*Check its `command`"):
        await connect(McpServer("shop", ("no-such-program",)))


async def test_a_server_that_never_answers_is_given_up_and_ended(odd, monkeypatch):
    monkeypatch.setattr(connection, "START_SECONDS", 1)
    with pytest.raises(ProjectError, match=r"(?s)no answer in 1 s.*waiting as \d+$") as raised:
        await connect(McpServer("mute", ("sh", "-c", "echo waiting as $$ >&2; exec sleep 600")))
    assert gone(int(str(raised.value).split()[-1]))
    with pytest.raises(ProjectError, match="no answer in 1 s"):
        await odd(pages={})


@pytest.mark.parametrize("stubborn", [False, True])
async def test_close_asks_a_server_to_end_and_then_makes_it(odd, tmp_path, stubborn):
    server = await odd(stubborn=stubborn)
    pid = (await server("process"))["pid"]
    pending = asyncio.create_task(server("spin"))
    await asyncio.to_thread(until, (tmp_path / "hanging").exists)
    server.close()
    assert gone(pid)
    assert (tmp_path / "terminated").exists() != stubborn
    with pytest.raises(OutcomeUnknown):
        await pending


def test_one_server_serves_every_loop(odd):
    server = asyncio.run(odd())

    async def from_two_loops():
        return await asyncio.gather(server("process"), asyncio.to_thread(asyncio.run, server("process")))

    here, there = asyncio.run(from_two_loops())
    assert here == there


@pytest.mark.parametrize("ending", ["pass", "os.kill(os.getpid(), 9)"])
def test_the_sdk_loads_late_and_no_server_outlives_the_program(tmp_path, ending):
    (tmp_path / "odd.json").write_text(json.dumps({"pages": {"first": {"tools": BUILT_IN}}, "stubborn": True}))
    program = f"""
import asyncio, os, sys
from axon.tools.mcp import McpServer, connect
assert "mcp" not in sys.modules
async def main():
    box = await connect(McpServer("odd", (sys.executable, {ODD_SERVER!r}, "odd.json")))
    tools = {{tool.name: tool for tool in box.tools}}
    print((await tools["odd.process"].call([]))["pid"], flush=True)
    busy = asyncio.create_task(tools["odd.spin"].call([]))
    while not os.path.exists("hanging"):
        await asyncio.sleep(0.01)
asyncio.run(main())
{ending}
"""
    ran = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert ran.stderr == ""
    until(lambda: gone(int(ran.stdout)))


@pytest.mark.parametrize(
    ("settings", "fix"),
    [
        ({}, "either a `command` or a `url`"),
        ({"command": ("x",), "url": "http://127.0.0.1"}, "either a `command` or a `url`"),
        ({"url": "127.0.0.1/mcp"}, "http://"),
        ({"url": "http://127.0.0.1", "env": {"A": "b"}}, "Use `headers`"),
        ({"command": ("x",), "headers": {"A": "b"}}, "Use `env`"),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(settings, fix):
    with pytest.raises(ProjectError, match=fix):
        McpServer("shop", **settings)
