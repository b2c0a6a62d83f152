"""The message for a type assertion gives lines that a model can copy, and with which the script passes and runs."""

import re

import pytest

from axon.capsule import ScriptValue
from tests.typescript.scripts import check, outcome, refusal

LEVEL = "type Level = 'low' | 'high'; type Output = { level: Level }"
LOW = {"level": "low"}
ROW = "const row = await db.fetch()\n"
CASES = {
    "on a literal": (LEVEL, "const result = { level: 'low' } as Output", LOW),
    "on a property": (LEVEL, "const result = { level: 'low' as Level }", LOW),
    "on a string": (LEVEL, "const text = 'LOW'.toLowerCase()\nconst result = { level: text as Level }", LOW),
    "inside another": (LEVEL, "const result = { level: 'LOW'.toLowerCase() as Level } as Output", LOW),
    "over several lines": (LEVEL, "const result = {\n  level: 'LOW'.toLowerCase(), // 😀\n} as Output;", LOW),
    "satisfies": (LEVEL, "const low = { level: 'low' } satisfies Output\nconst result = low", LOW),
    "on JSON.parse": ("number", "const data = JSON.parse('{\"n\": 1}') as { n: number }\nconst result = data.n", 1),
    "in angle brackets": ("number", "const result = <number>JSON.parse('1')", 1),
    "twice": ("number", "const result = (await db.query('')) as unknown as number", 7),
    "twice, in parentheses": ("number", "const result = ((await db.query('')) as any) as number", 7),
    "as any, for the answer": ("number", "const result = await db.query('') as any", 7),
    "as any, for a variable": ("number", "const row = await db.fetch() as any\nconst result = Number(row.id)", 1),
    "as any, for a property": ("number", ROW + "const result = Number((row as any).id)", 1),
    "on an unknown": ("number", ROW + "const result = (row as { id: number }).id", 1),
    "with a type of several lines": ("number", ROW + "const one = row as {\n  id: number\n}\nconst result = one.id", 1),
    "on a promise": ("number", "const row = await (db.fetch() as Promise<{ id: number }>)\nconst result = row.id", 1),
    "on a known type": ("number", "const all = await files.list('.') as FileEntry[]\nconst result = all.length", 2),
    "on an empty array": ("string[]", "const all = [] as string[]\nconst add = () => all.push('a')\nadd()\n"
                          "const result = all", ["a"]),
    "on empty properties": ("number", "const by = { a: [] as number[], b: null as string | null }\nby.a.push(1)\n"
                            "by.b = 'b'\nconst result = by.a[0]", 1),
    "on an empty record": ("number", "const by = {} as Record<string, number>\nby.a = 1\nconst result = by.a", 1),
    "on the start of reduce": ("number", "const by = ['a'].reduce((all, key) => {\n  all[key] = 1\n  return all\n"
                               "}, {} as Record<string, number>)\nconst result = by.a", 1),
    "on what find gives": ("number", "const result = ([{ n: 1 }].find((one) => one.n) as { n: number }).n", 1),
    "on a list in a map": ("number[]", "const by = new Map([['a', [1]]]);\n(by.get('a') as number[]).push(2)\n"
                           "const result = by.get('a') as number[]", [1, 2]),
    "on what is changed": ("number", "const by = { a: 1 };\n(by as Record<string, number>)['a' + ''] = 2\n"
                           "const result = by.a", 2),
    "on a key": ("number", "const by = { a: 1 }\nconst result = by['A'.toLowerCase() as keyof typeof by]", 1),
    "on keys": ("number[]", "const by = { a: 1 }\nconst keys = Object.keys(by) as (keyof typeof by)[]\n"
                "const result = keys.map((key) => by[key])", [1]),
    "on a pair": ("number", "const pairs = ['a'].map((key) => [key, 1] as [string, number])\n"
                  "const result = pairs[0][1]", 1),
    "on an error": ("string", "let result = ''\ntry { throw new Error('no') } catch (e) {\n"
                    "  result = (e as Error).message\n}", "no"),
    "on an error, as any": ("string", "let result = ''\ntry { throw new Error('no') } catch (e) {\n"
                            "  result = String((e as any).message)\n}", "no"),
    "on a long line": ("number[]", f"const result = [{'1, ' * 300}JSON.parse('2') as number, {'1, ' * 300}]",
                       [*[1] * 300, 2, *[1] * 300]),
}  # fmt: skip
WHOLE_LINES = re.compile(r"Write (?:the line as|this in place of the line and the next (\d+)): (.*)", re.DOTALL)


def as_advised(source, diagnostics):
    """The script of a model that does just what each message says."""
    lines = source.split("\n")
    for message in reversed(diagnostics):
        at = int(re.match(r"line (\d+): ", message)[1]) - 1
        if whole := WHOLE_LINES.search(message):
            lines[at : at + 1 + int(whole[1] or 0)] = [whole[2]]
        else:
            lines[at] = lines[at].replace(*re.search(r"Replace `(.*)` with `(.*)`\.$", message).groups())
    return "\n".join(lines)


@pytest.mark.parametrize("name", CASES)
async def test_the_rewritten_lines_give_the_answer_that_was_meant(name, snapshot):
    output, source, value = CASES[name]
    diagnostics = (await check(source, output)).diagnostics
    assert await outcome(as_advised(source, diagnostics), output) == ScriptValue(value)
    assert "\n".join(diagnostics) == snapshot


async def test_an_assertion_in_the_template_is_rewritten_there():
    said = await refusal("const text = '1'", expression="JSON.parse(text) as number")
    assert said.endswith("Write this in its place: {{ parse<number>(JSON.parse(text)) }}")


@pytest.mark.parametrize("source", ["const result = {} as Output", "const result = { level: 'none' } as any as Output"])
async def test_no_line_is_given_that_would_compile_and_then_throw(source):
    assert "is not allowed. Remove it, and give a value that has the type." in await refusal(source, LEVEL)


async def test_the_scripts_other_errors_come_in_the_same_message():
    assert (await check("const n = JSON.parse('1') as number\nconst result = n + missing")).diagnostics == (
        "line 1: The type assertion `as number` is not allowed. "
        "Write the line as: const n = parse<number>(JSON.parse('1'))",
        "line 2: Cannot find name 'missing'.",
    )


async def test_a_rewrite_may_use_the_variables_of_earlier_scripts():
    look = await check("const size = 1", expression=None, may_look=True)
    assert (await refusal("const result = size as number", kept=[look.kept])).endswith(": const result = size")


async def test_many_needless_assertions_are_all_removed():
    source = f"const result = [{', '.join(['1 as number'] * 12)}]"
    assert await outcome(as_advised(source, (await check(source, "number[]")).diagnostics), "number[]") == ScriptValue(
        [1] * 12
    )
