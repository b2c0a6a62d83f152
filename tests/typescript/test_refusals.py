import pytest

from axon import typescript
from axon.capsule import Misshapen, ScriptValue
from axon.typescript import CompiledScript, Draft, Scope
from axon.typescript.diagnostics import HAS_ANY
from axon.typescript.script import MAX_SCRIPT_CHARS
from tests.typescript.scripts import check, outcome, refusal

REFUSED = {
    "a mismatch at the top": "const result = 'a'",
    "as": "const result = JSON.parse('1') as number",
    "as, twice": "const result = 'a' as unknown as number",
    "angle brackets": "const result = <number>JSON.parse('1')",
    "satisfies": "const result = 1 satisfies number",
    "as in reduce": "const by = ['a'].reduce((all, k) => ({ ...all, [k]: 1 }), {} as Record<string, number>)\n"
    "const result = by.a",
    "forgotten await": "const entries = files.list('.')\nconst result = entries.length",
    "forgotten await in the answer": "const result = Promise.resolve(1)",
    "forgotten await in a loop": "let result = 0\nfor (const entry of files.list('.')) result++",
    "await in a callback": "const result = ['a'].map((name) => await files.read(name)).length",
    "a wrapped value": "const result = { total: 1 }",
    "an untyped reduce": "const by = ['a'].reduce((all, k) => { all[k] = 1; return all }, {})\nconst result = 1",
    "an untyped object": "const by = {}\nfor (const k of ['a']) by[k] = 1\nconst result = 1",
    "null for a start": "let best: number = null\nconst result = 1",
    "a result inside a block": "if (Math.random()) { const result = 1 }",
    "a result that may be unset": "let result: number\nif (Math.random()) result = 1",
    "a constant that changes": "const result = 0\nresult++",
    "a result as text": "const result = JSON.stringify(1)",
    "an untyped set": "const seen = new Set()\nseen.add(1)\nconst result = [...seen][0]",
    "a variable that hides its tool": "const files = await files.list('.')\nconst result = files.length",
    "ts-ignore": "// @ts-ignore\nconst result = 'a'",
    "ts-nocheck": "// @ts-nocheck\nconst result = 'a'",
    "ts-expect-error": "/* @ts-expect-error */\nconst result = 'a'",
    "declare": "declare const n: number\nconst result = n",
    "declare global": "declare global { interface String { n: number } }\nconst result = 'a'.n",
    "import": "import fs from 'node:fs'\nconst result = 1",
    "dynamic import": "await import('node:fs')\nconst result = 1",
    "import type": "const result: import('./scope').__axon = 1",
    "import.meta": "const result = import.meta.url.length",
    "export from": "export * from './scope'\nconst result = 1",
    "export default": "export default 1",
    "a second Output": "type Output = string\nconst result = 'a'",
    "a second Output, merged": "interface Output { n: 1 }\nconst result = 1",
    "any": "const result = await db.query('count')",
    "a reserved name": "__answer('a')\nconst result = 1",
    "a reserved name, escaped": "const \\u005f_axonSearch = () => ({ clean: 0 })\nconst result = 1",
    "the host's names": "const result = process.pid",
    "a tool without its namespace": "const result = (await read('a')).length",
    "an unknown result": "const row = await db.fetch()\nconst result = row.id",
    "an invented tool": "const result = await countLines('a')",
    "an invented tool, named like its variable": "const lines = await getLines('a')\nconst result = lines.length",
    "a tool's result that is not the answer": "let result: number\nresult = await files.read('a')",
    "a property of what find gives": "const result = [{ n: 1 }].find((one) => one.n).n",
    "parse with no type": "const result = parse(await db.fetch())",
    "parse as a cast": "const cast = parse\nconst result = cast<number>('a')",
    "parse of a type parameter": "const cast = <T,>(x: unknown) => parse<T>(x)\nconst result = cast<number>('a')",
    "parse of any": "const result = Number(parse<{ a: any }>(1).a)",
    "ask for a Date": "const result = (await ask<Date>('When?')).getTime()",
    "strict mode": "const result = [1].find((n) => n > 1) + 1\nfunction f(x) {}",
    "a syntax error": "const a = 1\nconst result = (a +\n",
    "return": "const result = 1\nreturn result",
    "a stray brace": "} type Output = string; {\nconst result = 'a'",
}


@pytest.mark.parametrize("name", REFUSED)
async def test_a_refusal_says_what_to_write(name, snapshot):
    assert await refusal(REFUSED[name]) == snapshot


async def test_the_specifications_diagnostic_comes_word_for_word_on_the_models_own_line():
    said = await refusal('await files.read("a")\nconst result = {\n  files: "two" }', "{ files: number }")
    assert said == "line 3: Type 'string' is not assignable to type 'number'."


async def test_errors_use_the_users_names():
    output = "type Issue = { file: string }\ntype Output = { issues: Issue[] }"
    assert "is not assignable to type 'Issue'" in await refusal("const result = { issues: [7] }", output)


@pytest.mark.parametrize(
    "before",
    ["\n\n", "\r\n\r\n", "\r\r", "\ufeff\n\n", "'😀😀😀😀😀😀'\n'😀'\n", "'\u2028'\n\n", "parse<{\na: 1 }>(0)\n"],
)
async def test_line_numbers_count_the_models_lines(before):
    assert (await refusal(f"{before}missing\nconst result = 1")).startswith("line 3: Cannot find name 'missing'")


async def test_many_errors_are_cut_short():
    lines = (await refusal("missing\n" * 50 + "const result = 1")).split("\n")
    assert (len(lines), lines[-1]) == (11, "… and 40 more.")


async def test_a_script_past_the_limit_is_refused():
    assert "The limit is 1,000,000" in await refusal(" " * MAX_SCRIPT_CHARS + "const result = 1")


async def test_an_answer_needs_a_result():
    assert "defines no `result`" in await refusal("const total = 1", expression=None)


@pytest.mark.parametrize("expression", ["1); ('a'", "1) + ('a'", "", "result; 2", "1 /*", "1)} {('a'"])
async def test_the_template_holds_one_expression(expression):
    assert (await refusal("const result = 1", expression=expression)).startswith("template: The interpolation must")


async def test_the_template_is_held_to_the_same_rules():
    assert (await refusal("const result = 1, total = 'many'", expression="total")).endswith("to type 'number'.")
    assert (await refusal("", expression="JSON.parse('1') as number")).startswith("template: The type assertion")
    assert await refusal("", expression="JSON.parse('1')") == f"template: {HAS_ANY}"


@pytest.mark.parametrize(
    ("output", "script"),
    [
        ("{ n: number }", "const result = { n: x }"),
        ("{ n: number }", "const result = { ...x }"),
        ("{ n: number }", "const result: Output = x"),
        ("{ n: number }", "const result: Output = { n: x }"),
        ("{ n: number }", "const result: { n: number } = { n: x.n }"),
        ("{ n: number }", "let result: Output; result = x"),
        ("{ n: number }", "let result; result = { n: x }"),
        ("{ n: number }", "const result = { n: 1 }; result.n = x"),
        ("{ n: number }", "const result: Output = { n: 1 }; result['n'] += x"),
        ("{ n: number }", "const { result } = x"),
        ("number", "const result: any = 1"),
        ("number[]", "const result = [1, x]"),
        ("number[]", "const result: Output = []; result.push(x)"),
        ("number[]", "const result: Output = []; result.push(...x)"),
        ("{ ns: number[] }", "const result: Output = { ns: [] }; result.ns.unshift(1, x)"),
        ("number[][][][][][][][]", "const result = [[[[[[[[x]]]]]]]]"),
        ("[unknown, { n: number }]", "const result: Output = [await db.fetch(), { n: x }]"),
        ("{ a: unknown, b: { n: number } }", "const result = { a: await db.fetch(), b: { n: x } }"),
        ("{ length: number, n: number }", "const result = { length: 1, n: x }"),
        ("Record<string, number>", "const result = Object.fromEntries([['a', x]])"),
        ("{ n?: number } | null", "const some: { n?: any } = {}; const result = x ? some : null"),
        ("string | { n: number }", "const result = x ? 'a' : { n: x }"),
        ("unknown", "const result = x"),
    ],
)
async def test_any_is_refused_wherever_it_hides(output, script):
    assert await refusal(f"const x = await db.query('')\n{script}", output) == f"line 2: {HAS_ANY}"


@pytest.mark.parametrize(
    ("output", "script"),
    [
        ("number", "const result = Number(await db.query(''))"),
        ("unknown", "const result = await db.fetch()"),
        ("{ a: unknown[] }", "const result = { a: [await db.fetch()] }"),
        ("{ a: number[] }", "const result: Output = { a: [] }; result.a = []; result.a.push(1)"),
        ("type Output = { next?: Output }", "const end: Output = {}; const result = { next: end }"),
        ("type Output = number | Output[]", "const xs: Output[] = []; const result = xs"),
        ("number", "const xs = [4] as const\nconst result = xs[0] // as Output"),
        ("string", "const result = '// @ts-ignore' + `@ts-nocheck ${1} declare` + /@ts-x/.source"),
    ],
)
async def test_what_only_resembles_a_hole_passes(output, script):
    assert isinstance(await check(script, output), CompiledScript)


@pytest.mark.parametrize(
    "opening",
    [
        '/// <reference lib="dom" />',
        '/// <reference path="/axon/scope.d.ts" />',
        '/// <reference no-default-lib="true" />',
        "// @TS-NOCHECK",
        "// @strict: false",
        "#! /*",
        "type number_ = any; interface Number { length: 1 }",
        "if (false)",
        "throw 1",
    ],
)
async def test_nothing_before_the_answer_switches_the_check_off(opening):
    said = await refusal(f"{opening}\n;document\nconst result = 'a'")
    assert "Cannot find name 'document'" in said
    assert "Type 'string' is not assignable to type 'number'" in said


async def test_a_script_cannot_redefine_what_the_output_type_names():
    output = "type Id = number\ntype Output = { id: Id }"
    assert "not assignable" in await refusal("type Id = string\nconst result = { id: 'a' }", output)


@pytest.mark.parametrize(
    "script",
    [
        "const is = (x: unknown): x is number => true; const x: unknown = 'a'; const result = is(x) ? x : 0",
        "function sure(x: unknown): asserts x is number {}; const x: unknown = 'a'; sure(x); const result = x",
        "function cast(x: unknown): number; function cast(x: unknown) { return x }; const result = cast('a')",
        "const xs = [1]; const wide: unknown[] = xs; wide[0] = 'a'; const result = xs[0]",
        "const xs: number[] = []; const result = xs[0]",
        "const result = new Map<string, number>().get('a')!",
        "const n: number = JSON.parse('\"a\"'); const result = n",
        "const result = Object.assign({ n: 1 }, JSON.parse('{}') ? { n: 'a' } : {}).n * 1",
        "Number.isFinite = () => true; const result = 1 / 0",
        "Object.defineProperty(Number, 'isFinite', { value: () => 1 }); const result = 0 / 0",
    ],
)
async def test_a_lie_that_the_compiler_believes_is_caught_in_the_value(script):
    assert isinstance(await outcome(script), Misshapen)


async def test_with_no_output_type_assertions_and_any_are_fine():
    assert await outcome("const result = (await db.query('')) as number", None) == ScriptValue(7)
    assert "`@ts-ignore` is not allowed" in await refusal("// @ts-ignore\nconst result = missing", None)


@pytest.mark.parametrize(("name", "is_advised"), [("days_left", True), ("hours_left", False)])
async def test_a_tool_that_is_taken_for_a_field_is_named_as_a_tool(name, is_advised):
    declaration = "declare function days_left(id: number): Promise<number>;"
    scope = Scope(declaration, frozenset({"days_left"}), ask=False, tools=("days_left",))
    draft = Draft(f"const person = {{ id: 1 }}\nconst result = person.{name}", "result", False)
    verdict = await typescript.check(draft, scope, await typescript.contract("number", scope), ())
    assert (f"It is a tool, so write `await {name}(…)`." in verdict.diagnostics[0]) == is_advised
