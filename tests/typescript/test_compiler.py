"""What we assume of the compiler's API. When the pinned version changes, these say what moved."""

import json
import subprocess
from pathlib import Path

import pytest

from axon.typescript.compiler import run
from axon.typescript.connection import NATIVE, CompilerFailed
from axon.typescript.program import Flag
from axon.typescript.tree import Kind

FILE = "/contract/main.ts"


def with_program(text, action):
    async def job(compiler):
        program = await compiler.load([FILE], {FILE: text}, {"lib": ["lib.es5.d.ts"]})
        try:
            return await action(program)
        finally:
            program.release()

    return run(job)


def with_type(text, action):
    async def on_program(program):
        return await action(program, await program.type_at(FILE, len("let ")))

    return with_program(f"let x: {text}", on_program)


def parse(text):
    return run(lambda compiler: compiler.parse(text))


def test_the_compiler_is_the_pinned_one():
    pinned = json.loads((Path(__file__).parents[2] / "deno.json").read_text())["imports"]["typescript"]
    version = subprocess.check_output([NATIVE / "tsc", "--version"], text=True).split()[-1]
    assert pinned == f"npm:typescript@{version}"


@pytest.mark.parametrize(
    ("source", "texts"),
    [
        ("1; 'a'; /b/; `c`", {"NUMBER": "1", "STRING": "'a'", "REGULAR_EXPRESSION": "/b/", "PLAIN_TEMPLATE": "`c`"}),
        ("`a${1}b${2}c`", {"TEMPLATE_HEAD": "`a${", "TEMPLATE_MIDDLE": "}b${", "TEMPLATE_TAIL": "}c`"}),
        ("[true, false, null, ...a]", {"TRUE": "true", "FALSE": "false", "NULL": "null", "SPREAD": "...a"}),
        ("a = b ? c : d", {"EQUALS": "=", "QUESTION": "?", "BINARY": "a = b ? c : d", "IDENTIFIER": "a"}),
        ("a ^= []", {"LAST_ASSIGNMENT": "^=", "ARRAY_LITERAL": "[]", "EXPRESSION_STATEMENT": "a ^= []"}),
        ("({ a: 1 })", {"PARENTHESES": "({ a: 1 })", "OBJECT_LITERAL": "{ a: 1 }", "PROPERTY_ASSIGNMENT": "a: 1"}),
        ("a.b[c]()", {"PROPERTY_ACCESS": "a.b", "ELEMENT_ACCESS": "a.b[c]", "CALL": "a.b[c]()"}),
        ("delete a``; new B", {"DELETE": "delete a``", "TAGGED_TEMPLATE": "a``", "NEW": "new B"}),
        ("a as B; <C>d; e satisfies F", {"AS": "a as B", "TYPE_ASSERTION": "<C>d", "SATISFIES": "e satisfies F"}),
        ("a++; typeof b; c!", {"POSTFIX_UNARY": "a++", "TYPEOF": "typeof b", "NON_NULL": "c!"}),
        ("export default class {}", {"EXPORT": "export", "DEFAULT": "default", "CLASS": "export default class {}"}),
        ("export = 1; export {}", {"EXPORT_ASSIGNMENT": "export = 1;", "EXPORT_DECLARATION": "export {}"}),
        ("import 'a'; import b = c", {"IMPORT_DECLARATION": "import 'a';", "IMPORT_EQUALS": "import b = c"}),
        ("await import(import.meta)", {"IMPORT": "import", "META_PROPERTY": "import.meta"}),
        ("declare let a!: import('b')", {"DECLARE": "declare", "EXCLAMATION": "!", "IMPORT_TYPE": "import('b')"}),
        ("let { a: [] } = b", {"BINDING_ELEMENT": "a: []"}),
        ("let a;;", {"VARIABLE": "a", "VARIABLE_LIST": "let a", "VARIABLE_STATEMENT": "let a;"}),
        (";", {"EMPTY_STATEMENT": ";"}),
        ("type A<T> = B<typeof c>", {"TYPE_PARAMETER": "T", "TYPE_REFERENCE": "B<typeof c>", "TYPE_QUERY": "typeof c"}),
        ("type A = 1; interface B {}", {"TYPE_ALIAS": "type A = 1;", "INTERFACE": "interface B {}"}),
        ("enum A {} namespace B {}", {"ENUM": "enum A {}", "NAMESPACE": "namespace B {}"}),
        ("function f(a) {}", {"FUNCTION": "function f(a) {}", "PARAMETER": "a", "BLOCK": "{}"}),
        ("async () => await 1", {"ARROW_FUNCTION": "async () => await 1", "AWAIT": "await 1"}),
        ("(function () {}, class {})", {"FUNCTION_EXPRESSION": "function () {}", "CLASS_EXPRESSION": "class {}"}),
        ("class A { m() {} static {} }", {"METHOD": "m() {}", "STATIC_BLOCK": "static {}"}),
        ("class A { get a() {} set a(b) {} }", {"GETTER": "get a() {}", "SETTER": "set a(b) {}"}),
        ("class A { constructor() {} }", {"CONSTRUCTOR": "constructor() {}"}),
        ("for (;;); for (a in b);", {"FOR": "for (;;);", "FOR_IN": "for (a in b);"}),
        ("for (a of b); switch (c) {}", {"FOR_OF": "for (a of b);", "CASE_BLOCK": "{}"}),
        ("try {} catch {}", {"CATCH": "catch {}", "SOURCE_FILE": "try {} catch {}"}),
    ],
)  # fmt: skip
async def test_the_kinds_of_node_have_these_numbers(source, texts):
    tree = await parse(source)
    assert {name: tree.find(Kind[name])[0].text for name in texts} == texts


async def test_a_nodes_children_have_names_and_its_comments_are_no_nodes():
    tree = await parse("/** {@link other} */ const größe: A = f<B>('😀', c)")
    (variable,) = tree.find(Kind.VARIABLE)
    call = variable.get("initializer")
    assert (variable.get("name").name, variable.get("type").text, variable.parent.parent.is_const) == (
        "größe",
        "A",
        True,
    )
    assert (call.get("type_arguments").text, call.get("arguments").children[1].text) == ("B", "c")
    assert tree.identifiers == {"größe", "A", "f", "B", "c"}


@pytest.mark.parametrize("source", ["const a = (", "'open", "/* open", "`${", "a b", "0x", "\\", "1__0"])
async def test_a_syntax_error_marks_the_tree(source):
    assert (await parse(source)).broken


async def test_everyday_javascript_is_known_as_such():
    source = """const { a = 1, ...b } = await f(`x${1}`, /y/, 2n), [, c] = [null, true, ...d]
    for (const e of g) if (e?.h ?? !i) continue; else { j[k] += typeof l === 'm' ? -1 : new N() }
    try { while (o in p) throw { q, r: async (s) => { return s++ } } } catch (t) { switch (u) { case 1: break } }"""
    assert (await parse(source)).is_javascript


@pytest.mark.parametrize(
    "source",
    [
        *("let a: string", "let a: 1", "let a: null", "let a: void", "let a: this", "let a!", "a!", "a as const"),
        *("a < b > (c)", "f<null>()", "f<true>", "(a?) => 1", "<T,>() => 1", "(): undefined => {}", "(public a) => 1"),
        *("type A = 1", "interface A {}", "enum A {}", "function f(); function f() {}", "class A { b? }"),
        "export let a",
    ],
)  # fmt: skip
async def test_no_typescript_passes_for_javascript(source):
    assert not (await parse(source)).is_javascript


async def test_diagnostics_count_utf16_units_and_carry_their_reasons():
    (found,) = await with_program("'😀';\nlet a: 1[] = [''].slice()", lambda program: program.diagnostics(FILE))
    assert (found.file, found.position, found.line, found.code) == (FILE, 10, 2, 2322)
    assert found.text.endswith("to type '1[]'. Type 'string' is not assignable to type '1'.")


async def test_a_wrong_guess_at_a_snapshot_never_lends_its_verdict():
    async def revise(program):
        async with program.revised(FILE, "let a = 2") as sound:
            program.connection.note_snapshot(sound.snapshot - 1)
            async with program.revised(FILE, "let a: 1 = 2") as faulty:
                assert len(await faulty.type_errors(FILE)) == 1

    await with_program("let a = 1", revise)


async def test_a_revision_leaves_its_program_as_it_was_and_is_freed():
    async def revise(program):
        async with program.revised(FILE, "let a: 1 = 2") as revised:
            assert len(await revised.type_errors(FILE)) == 1
            assert await program.type_errors(FILE) == ()
        with pytest.raises(CompilerFailed, match="snapshot"):
            while True:
                await revised.type_errors(FILE)

    await with_program("let a = 1", revise)


@pytest.mark.parametrize(
    ("text", "flag"),
    [
        *((name, Flag[name.upper()]) for name in ("any", "unknown", "undefined", "null", "never")),
        *((name, Flag[name.upper()]) for name in ("string", "number", "bigint", "boolean")),
        ("void", Flag.UNDEFINED),
        ("1", Flag.NUMBER_LITERAL),
        ("'a'", Flag.LITERAL),
        ("true", Flag.LITERAL),
        ("object", Flag.NON_PRIMITIVE),
        ("{ a: 1 }", Flag.OBJECT),
        ("`a${string}`", Flag.TEMPLATE),
        ("Uppercase<string>", Flag.STRING_MAPPING),
        ("1 | 2", Flag.UNION),
        ("{ a: 1 } & { b: 1 }", Flag.INTERSECTION),
    ],
)
async def test_the_kinds_of_type_have_these_flags(text, flag):
    async def flags(_, type):
        return type.flags

    assert await with_type(text, flags) & flag


async def test_an_object_and_a_tuple_tell_their_members():
    members = await with_type("{ a?: 1, m(): 2, [k: number]: 3 }", lambda program, type: program.members(type))
    assert [(name, optional) for name, _, optional in members.properties] == [("a", True), ("m", False)]
    assert [(key.flags, value.value) for key, value in members.indexes] == [(Flag.NUMBER, 3)]
    assert (members.is_array, members.is_callable, members.has_methods) == (False, False, True)
    elements = await with_type("[1, 2?, ...3[]]", lambda program, type: program.elements(type))
    assert [element[1:] for element in elements] == [(False, False), (True, False), (False, True)]


async def test_transpiling_drops_types_and_adds_nothing():
    output = await run(lambda compiler: compiler.transpile("// note\nconst a: number = await f()"))
    assert (output.js, output.diagnostics) == ("const a = await f();\n", ())
    assert json.loads(output.source_map)["mappings"].startswith("AACA")
