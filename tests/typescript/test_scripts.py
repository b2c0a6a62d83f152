import pytest

from axon import typescript
from axon.capsule import Finished, Misshapen, ScriptValue, Threw
from axon.errors import ProjectError
from axon.typescript import Draft, Scope
from tests.typescript.scripts import ENTRIES, SCOPE, Conversation, check, outcome, refusal


@pytest.mark.parametrize(
    ("output", "script", "value"),
    [
        ("{ l: 'a' | 'b', p: [1, string] }", "const result = { l: 'b', p: [1, 'x'] }", {"l": "b", "p": [1, "x"]}),
        ("{ entries: FileEntry[] }", "const result = { entries: await files.list('.') }", {"entries": ENTRIES}),
        ("{ size: number }[]", "const result = await files.list('.')", [{"size": 19}, {"size": 5}]),
        ("{ ns: number[] }", "const result = { ns: [] }; result.ns.push(1)", {"ns": [1]}),
        ("number[]", "const result = []; for (const n of [1, 2]) result.push(n)", [1, 2]),
        ("number[]", "const result = []", []),
        ("{ ok: boolean }", "const result = { ok: false }; result.ok = true", {"ok": True}),
        ("Record<string, number>", "const result = {}; result['a'] = 1", {"a": 1}),
        ("'a' | 'b'", "let result = 'a'", "a"),
        ("'a' | 'b'", "let result: Output; if (Date.now() > 0) result = 'a'; else result = 'b'", "b"),
        ("number", "export const result = 1", 1),
        ("number", "var result = 1; export { result }", 1),
        ("number", "const { length: result } = await files.list('.') // done", 2),
        ("number", "const result = ['a'].reduce<Record<string, number>>((all, k) => ({ [k]: 1 }), {}).a", 1),
        ("number", "class A { constructor(public n: number) {} }\nconst result = new A(2).n", 2),
        ("number", "const f = (n = 1, m?: 1) => n; const result = f()", 1),
        ("number[]", "const result = [5].map((n, i?) => n)", [5]),
        ("boolean", "let b = 1; const result = false <!--b", True),
        ("number", "const\u200b result = 1", 1),
        ("string", "const result = '</script> 😀 \\u{1F600}'", "</script> 😀 😀"),
        ("enum Level { Low = 'low' }\ntype Output = Level", "const result = Level.Low", "low"),
    ],
)  # fmt: skip
async def test_a_right_script_gives_its_value(output, script, value):
    assert await outcome(script, output) == ScriptValue(value)


async def test_the_template_may_name_any_expression_or_be_forgotten():
    assert await outcome("const total = 50", expression="total // the sum") == ScriptValue(50)
    assert await outcome("const xs = [1, 2]", expression="xs.length") == ScriptValue(2)
    assert await outcome("const result = 3 // no newline", expression=None, may_look=True) == ScriptValue(3)


@pytest.mark.parametrize("opening", ["\n\n", "'\u2028'\n\n", "interface A {\n}\n", "parse<{\na: 1 }>({ a: 1 })\n"])
async def test_a_throw_names_the_models_own_line(opening):
    assert await outcome(f"{opening}if (Date.now() < 1) throw new Error('no')\nconst result = 1") == Threw("line 3: no")


async def test_a_script_that_logs_or_has_no_result_is_a_look():
    for source in ("const result = 'a'; console.log(result)", "const n = 1"):
        assert not (await check(source, expression=None, may_look=True)).answers
    assert "not assignable" in await refusal("const result = 'a'; console.log(result)", expression=None)


async def test_a_looks_variables_stay_with_their_types():
    with Conversation() as talk:
        assert await talk.look("const entries = await files.list('.'); type Size = number") == Finished()
        await talk.look("const [first] = entries; function twice(n: Size) { return 2 * n }")
        await talk.look("const unrelated = 1")
        said = await refusal("const result = first.path", kept=talk.kept)
        assert said == "line 1: Type 'string' is not assignable to type 'number'."
        assert await talk.run("const result: Size = twice(first.size)") == ScriptValue(38)


async def test_a_variable_may_be_declared_again_with_another_type():
    with Conversation() as talk:
        await talk.look("const result = 'text'; const old = () => result; var n = 1; console.log(result)")
        await talk.look("var n = 'four'")
        assert await talk.run("const result = old().length + n.length") == ScriptValue(8)


async def test_a_later_look_can_settle_a_variables_type():
    with Conversation("number[]") as talk:
        await talk.look("const found = []; let last")
        await talk.look("found.push(1); last = 2")
        assert await talk.run("const result = [...found, last]") == ScriptValue([1, 2])


async def test_any_from_a_look_is_still_any():
    with Conversation() as talk:
        await talk.look("const rows = await db.query('')")
        assert "contains `any`" in await refusal("const result = rows", kept=talk.kept)


async def test_an_empty_object_beside_null_and_undefined_is_not_any():
    output = "{ a: {}; b: null; c?: number }"
    source = "const made: Output = { a: {}, b: null }\nconst result = "
    with Conversation(output) as talk:
        assert await talk.run(source + "made") == ScriptValue({"a": {}, "b": None})
    assert "contains `any`" in await refusal(source + "{ ...made, c: await db.query('') }", output)


async def test_emoji_in_a_look_do_not_shift_later_diagnostics():
    with Conversation() as talk:
        await talk.look(f"const faces = '{'😀' * 40}'")
        said = await refusal("missing\nconst result = faces.length\n\n1", kept=talk.kept)
        assert said == "line 1: Cannot find name 'missing'."
        assert await talk.run("const result = parse<number>(faces.length)") == ScriptValue(80)


async def test_a_look_may_not_hide_a_tool_and_an_answer_hides_it_only_from_itself():
    assert "hides the tool" in await refusal("const files = [1]", expression=None, may_look=True)
    with Conversation() as talk:
        assert await talk.run("const files = [1], n = 1; const result = files.length") == ScriptValue(1)
        assert await talk.run("const result = (await files.list('.')).length + n") == ScriptValue(3)


async def test_variables_outlive_a_change_of_output_type():
    with Conversation("{ n: number }") as talk:
        await talk.run("const first: Output = { n: 4 }; const result = first")
        talk.output = "string"
        assert await talk.run("const result: Output = first.n.toFixed(1)") == ScriptValue("4.0")


async def test_parse_narrows_and_drops_what_is_not_declared():
    script = "interface Row { tags: string[] }\nconst result = parse<Row>(await db.fetch())"
    assert await outcome(script, "unknown") == ScriptValue({"tags": ["x"]})
    assert await outcome("const result = parse<number>(parse<{ id: unknown }>(await db.fetch()).id)") == ScriptValue(1)
    assert await outcome("", expression="parse<Output>(await db.query(''))") == ScriptValue(7)


async def test_a_mismatch_in_parse_tells_the_path_and_what_came():
    thrown = await outcome("\nconst result = parse<{ tags: number[] }>(await db.fetch()).tags[0]")
    assert thrown == Threw("line 2: TypeError: value.tags[0]: expected number, got string")


async def test_a_scripts_own_parse_is_left_alone():
    assert await outcome("const parse = <T,>(x: T) => x; const result = parse<number>(2)") == ScriptValue(2)
    script = "function f(parse: <T>(x: T) => T) { return parse<number>(1) }\nconst result = parse<number>(f((x) => x))"
    assert await outcome(script) == ScriptValue(1)


async def test_ask_sends_a_type_that_stands_alone():
    with Conversation() as talk:
        await talk.look("type Tree = { file: FileEntry, below: Tree[] }; await ask<Tree>('Which?')")
        assert await talk.run("const result = await ask<1 | 3>('How many?', [1])") == ScriptValue(3)
    named, plain = (call.arguments for call in talk.calls)
    assert plain == ["1 | 3", "How many?", [1]]
    assert named[0] == "type Output = { file: { path: string, size: number }, below: Output[] }"


async def test_ask_exists_only_where_the_scope_has_it():
    verdict = await typescript.check(Draft("const result = await ask<number>('?')"), Scope(), None)
    assert verdict.diagnostics == ("line 1: Cannot find name 'ask'.",)


async def test_a_tools_type_shadows_the_librarys_instead_of_merging():
    scope = Scope("interface Date { day: number }")
    contract = await typescript.contract("Date", scope)
    assert (await typescript.check(Draft("const result = { day: 1 }"), scope, contract)).answers


async def test_a_broken_declaration_is_the_projects_fault():
    with pytest.raises(ProjectError, match="declare const a: "):
        await typescript.check(Draft("const result = 1"), Scope(f"{SCOPE.declarations}\ndeclare const a: ;"), None)


@pytest.mark.parametrize(
    ("value", "fault"),
    [
        ("{ n: 0 / 0 }", "value.n: expected number, got NaN"),
        ("{ n: -1 / 0 }", "value.n: expected number, got -Infinity"),
        ("{ n: [1][1] }", "value.n: expected number, got nothing (undefined)"),
        ("{ n: 1, more: [new Date()] }", "value.more[0]: expected a JSON value, got Date"),
        ("{ n: 1, more: loop }", "value.more[0]: expected JSON, got a cycle: the value contains itself"),
    ],
)
async def test_what_json_cannot_carry_is_a_fault_with_its_path(value, fault):
    script = f"const loop: unknown[] = []; loop.push(loop); const result = {value}"
    assert await outcome(script, "{ n: number, more?: unknown }") == Misshapen((fault,))
