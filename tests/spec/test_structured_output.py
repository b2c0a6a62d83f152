"""Each statement of the specification of structured output, in its order."""

import pytest

from axon import OutputError, OutputTypeError
from axon.events import Answered, Called, Text
from axon.testing import answer, look

AUDIT = "{ files: number, issues: { file: string, line: number, message: string }[] }"
DECLARED = "type Issue = { file: string, line: number }\ntype Output = { issues: Issue[], summary: string }"
FILES = """
export interface FileEntry { path: string }
/** Lists a folder. */
export function list(dir: string): FileEntry[] { return [{ path: `${dir}/a` }, { path: `${dir}/b` }]; }
"""


async def test_a_request_gives_an_object_that_needs_no_parsing(sample):
    sample.write("src/tools/files.ts", FILES)
    app = sample.app(
        answer('const entries = await files.list("src")\nconst result = { files: entries.length, issues: [] }')
    )
    assert await app.request("audit src/", output=AUDIT) == {"files": 2, "issues": []}


async def test_the_model_sees_exactly_that_type_and_its_tools_as_declare_blocks(sample):
    await sample.app(answer("const result = { files: 0, issues: [] }")).request("audit", output=AUDIT)
    assert AUDIT in sample.told
    assert "declare function charge(amount: number): Promise<number>" in sample.told
    assert "Charges the customer" in sample.told
    assert '"properties"' not in sample.told


@pytest.mark.parametrize(
    ("output", "literal", "value"),
    [
        ("number", "7", 7),
        ("string[]", '["a"]', ["a"]),
        ("{ ok: boolean, count: number }", "{ ok: true, count: 1 }", {"ok": True, "count": 1}),
        (DECLARED, '{ issues: [], summary: "" }', {"issues": [], "summary": ""}),
    ],
)
async def test_an_output_is_a_type_expression_or_declarations(sample, output, literal, value):
    assert await sample.app(answer(f"const result = {literal}")).request("go", output=output) == value


async def test_declarations_must_name_the_target_output(sample):
    with pytest.raises(OutputTypeError, match="Output"):
        await sample.app().request("go", output="type Issue = { file: string }")


async def test_the_users_own_type_names_are_shown_and_appear_in_errors(sample):
    with pytest.raises(OutputError, match="type 'Issue'"):
        await sample.app(answer('const result = { issues: [7], summary: "" }')).request(
            "go", output=DECLARED, retries=0
        )
    assert DECLARED in sample.told


async def test_an_invalid_type_throws_before_any_inference(sample):
    with pytest.raises(OutputTypeError, match="Cannot find name 'nubmer'"):
        await sample.app().request("go", output="{ files: nubmer }")
    assert sample.calls == 0


async def test_an_output_type_may_name_a_type_that_a_tool_declares(sample):
    sample.write("src/tools/files.ts", FILES)
    app = sample.app(answer('const result = { entries: await files.list("x") }'))
    assert await app.request("go", output="{ entries: FileEntry[] }") == {"entries": [{"path": "x/a"}, {"path": "x/b"}]}


async def test_an_output_type_may_be_what_a_tool_returns(sample):
    sample.write("src/tools/files.ts", FILES)
    app = sample.app(answer("const result = [{ path: 1 }]"), answer('const result = await files.list("x")'))
    assert await app.request("go", output="Awaited<ReturnType<typeof files.list>>") == [
        {"path": "x/a"},
        {"path": "x/b"},
    ]
    assert "'number' is not assignable to type 'string'" in sample.last_told


async def test_the_value_is_serialised_however_large_or_deep(sample):
    script = "const result = Array.from({ length: 10000 }, (_, id) => ({ id, deep: [[['\"}\\n']]] }))"
    value = await sample.app(answer(script)).request("go", output="{ id: number, deep: string[][][] }[]")
    assert value == [{"id": id, "deep": [[['"}\n']]]} for id in range(10000)]


@pytest.mark.parametrize("template", ['{ "n": {{ n }} }', "{{ n }}{{ n }}", "7", "[{{ n }}]", ""])
async def test_a_json_template_holds_one_interpolation_and_nothing_else(sample, template):
    reply = f'<script>const n = await charge(1)</script><template lang="json">{template}</template>'
    with pytest.raises(OutputError, match="exactly one interpolation"):
        await sample.app(reply).request("go", output="number", retries=0)
    assert sample.effects == []


async def test_a_mismatch_goes_back_as_a_real_diagnostic_and_the_model_tries_again(sample):
    app = sample.app(answer('const result = {\n\n  files: "two" }'), answer("const result = { files: 2 }"))
    assert await app.request("go", output="{ files: number }") == {"files": 2}
    assert "line 3: Type 'string' is not assignable to type 'number'." in sample.last_told


@pytest.mark.parametrize(("options", "calls"), [({}, 3), ({"retries": 0}, 1), ({"retries": 3}, 4)])
async def test_retries_count_attempts_after_the_first_and_the_error_has_every_diagnostic(sample, options, calls):
    app = sample.app(*(answer(f"const result = missing{n}") for n in range(9)))
    with pytest.raises(OutputError) as caught:
        await app.request("go", output="number", **options)
    assert sample.calls == calls
    assert list(caught.value.diagnostics) == [f"line 1: Cannot find name 'missing{n}'." for n in range(calls)]


async def test_a_script_is_checked_before_it_runs_and_a_failed_check_overrides_done(sample):
    wrong = answer("await charge(1)\nconst result = 'a'")
    assert wrong.endswith("<done/>")
    assert await sample.app(wrong, answer("const result = await charge(2)")).request("go", output="number") == 1
    assert sample.effects == ["charge 2"]


@pytest.mark.parametrize(
    "lie",
    [
        "const result = JSON.parse('1') as Output",
        "const result = <number>JSON.parse('1')",
        "const result = 1 satisfies number",
    ],
)
async def test_assertions_are_rejected(sample, lie):
    with pytest.raises(OutputError):
        await sample.app(answer(f"await charge(1)\n{lie}")).request("go", output="number", retries=0)
    assert sample.effects == []


async def test_as_const_is_fine(sample):
    assert await sample.app(answer("const xs = [4] as const\nconst result = xs[0]")).request("go", output="number") == 4


async def test_any_anywhere_in_the_shape_is_rejected_and_the_model_is_told_to_narrow(sample):
    sample.write("src/tools/db.ts", 'export async function query(sql: string): Promise<any> { return "7"; }')
    app = sample.app(
        answer("await charge(1)\nconst result = { all: [{ rows: await db.query('') }] }"),
        answer("const rows = await db.query('')\nconst result = { all: [{ rows: Number(rows) }] }"),
    )
    assert await app.request("go", output="{ all: { rows: number }[] }") == {"all": [{"rows": 7}]}
    assert "Number(" in sample.last_told.rpartition("<diagnostics>")[2]
    assert sample.effects == []


async def test_unknown_fails_with_an_ordinary_type_error(sample):
    app = sample.app(answer("const found: unknown = 1\nconst result = { n: found }"))
    with pytest.raises(OutputError, match="Type 'unknown' is not assignable to type 'number'"):
        await app.request("go", output="{ n: number }", retries=0)


async def test_the_capsule_contains_what_a_script_can_do(sample):
    script = "const result = ['Deno', 'process', 'fetch', 'require'].filter((name) => name in globalThis)"
    assert await sample.app(answer(script)).request("go", output="string[]") == []


async def test_a_stream_takes_no_output(sample):
    with pytest.raises(TypeError, match="request"):
        await anext(sample.app().stream("go", output="number"))


async def test_a_stream_shows_the_agent_at_work(sample):
    events = [event async for event in sample.app(look("console.log(await charge(5))"), "Charged.").stream("go")]
    assert [event.tool for event in events if isinstance(event, Called)] == ["charge"]
    assert "".join(event.text for event in events if isinstance(event, Text)).endswith("Charged.")
    assert isinstance(events[-1], Answered)
    assert events[-1].value == "Charged."
