"""The short way for a literal answer, against the long way through the compiler and a capsule."""

import json
import random
import re

import pytest

from axon import OutputTypeError, typescript
from axon.capsule import ScriptValue
from axon.typescript import CompiledScript, Draft
from tests.typescript.samples import RandomTypes, TypeSample, damaged
from tests.typescript.scripts import SCOPE, Conversation, check, outcome, refusal

TYPES_PER_SEED, VALUES_PER_TYPE = 12, 4

NUMBERS = [
    "-0",
    "1.0",
    "1e2",
    "1E-7",
    "0.1",
    "1e21",
    "1e999",
    "9007199254740991",
    "9007199254740993",
    "010",
    "1_0",
    ".5",
]
STRINGS = [
    *(r'"\n\t\\\/"', r"'it\'s'", r'"\u00e9\x41"', r'"\ud83d\ude00"', r'"\ud83d"', r'"\u{1F600}"', r'"\0"', r'"\8"'),
    *("`a\nb`", "`$5 \\${a}`", "`${1}`", '"a\u2028b"', '"a\nb"', '"// a"', '"<!--"', '"@ts-ignore"', "'😀'"),
]
KEYS = ["a", '"a"', "__proto__", '"__proto__"', "__answer", "toString", "10", "2", '"02"', "4294967295", "1e1", "`a`"]


class TypesForLiterals(RandomTypes):
    """Adds the types of which the shape says less than the compiler does."""

    def leaf(self, depth):
        if self.random.random() < 0.7:
            return super().leaf(depth)
        text, values = self.random.choice(
            [
                ("unknown", [None, {"b": [1, {"7": 1}], "7": "a"}]),
                ("object", [{"a": 1}, []]),
                ("{}", [{}, 1, {"a": 1}]),
                ("string | null", ["a", None]),
                ("string | undefined", ["a"]),
                ("Color", ["red"]),
                ("Level", [1, 2]),
                ("string & { brand: 1 }", ["a"]),
                ("{ a: number | undefined }", [{}, {"a": 1}]),
                ("{ valueOf?: number }", [{}, {"valueOf": 1}]),
                ("{ a: string } & Record<string, number>", [{"a": "a"}]),
                ("Record<string, number>", [{"b": 1, "10": 2, "2": 3}]),
            ]
        )
        return TypeSample(f"({text})", lambda _: self.random.choice(values))


class Writer:
    """Writes a value as models do. With the chance `oddity`, a piece of it is replaced by an odd one."""

    def __init__(self, chance, oddity):
        self.chance, self.oddity = chance, oddity

    def script(self, value):
        annotation = self.chance.choice(["", "", ": Output", ": Self"])
        return f"{self.gap()}const result{annotation} = {self.write(value)}{self.chance.choice(['', ';'])}{self.gap()}"

    def write(self, value):
        if isinstance(value, list):
            return f"[{self.join(map(self.write, value))}]"
        if isinstance(value, dict):
            keys = self.chance.sample(list(value), len(value))
            return "{" + self.join(f"{self.key(key)}:{self.gap()}{self.write(value[key])}" for key in keys) + "}"
        if self.chance.random() < self.oddity:
            return self.chance.choice(STRINGS if isinstance(value, str) else NUMBERS)
        text = json.dumps(value, ensure_ascii=self.chance.random() < 0.5)
        return text.replace('"', self.chance.choice("\"'`"))

    def key(self, key):
        if self.chance.random() < self.oddity:
            return self.chance.choice(KEYS)
        return self.chance.choice([key, f"'{key}'"]) if re.fullmatch("[a-z]+|7", key) else json.dumps(key)

    def join(self, items):
        text = f",{self.gap()}".join(items)
        return text + self.chance.choice(["", ","]) * bool(text) + self.gap()

    def gap(self):
        return self.chance.choice(["", " ", " ", "\n  ", "\r\n", " // it's a note\n", " /* a, b */ "])


async def short_way(source, output, kept=()):
    return typescript.check_literal(Draft(source, "result"), SCOPE, await typescript.contract(output, SCOPE), kept)


async def assert_same_as_long_way(source, output, answer):
    """As JSON text, so that the order of keys counts, and so does the difference between 1 and 1.0."""
    assert isinstance(await check(source, output), CompiledScript), (output, source)
    assert json.dumps((await outcome(source, output)).value) == json.dumps(answer.value), (output, source)
    with Conversation(output) as replay:
        assert json.dumps((await replay.execute(answer.script)).value) == json.dumps(answer.value), (output, source)


@pytest.mark.parametrize("seed", range(10))
async def test_what_the_short_way_accepts_the_long_way_accepts_with_the_same_value(seed):
    chance = random.Random(seed)
    accepted = left = 0
    for _ in range(TYPES_PER_SEED):
        sample = TypesForLiterals(chance).root()
        output = f"enum Color {{ Red = 'red' }} enum Level {{ Low = 1 }} type Self = {sample.text}; type Output = Self"
        try:
            await typescript.contract(output, SCOPE)
        except OutputTypeError:  # The compiler takes some recursions for circles.
            continue
        for value in [sample.make(2) for _ in range(VALUES_PER_TYPE)]:
            plain, odd = Writer(chance, oddity=0), Writer(chance, oddity=0.3)
            for source in (plain.script(value), odd.script(value), plain.script(damaged(value, chance))):
                if answer := await short_way(source, output):
                    await assert_same_as_long_way(source, output, answer)
                    accepted += 1
                else:
                    left += 1
    assert accepted and left


@pytest.mark.parametrize(
    "literal", [*NUMBERS, *STRINGS, *(f"{{ b: 0, a: 1, {key}: 2, 3: 3 }}" for key in KEYS), "[1,,2]", "[1 2]", "1\n[0]"]
)
async def test_an_odd_literal_is_left_to_the_compiler_or_means_the_same(literal):
    source = f"const result = {literal}"
    if answer := await short_way(source, "unknown"):
        await assert_same_as_long_way(source, "unknown", answer)


TICKET = "type Ticket = { id: number; tags: string[]; due?: string | null }; type Output = Ticket"


@pytest.mark.parametrize(
    ("output", "source"),
    [
        (TICKET, 'const result = {"id": 1, "tags": ["a"], "due": null}'),
        (TICKET, "// The ticket.\nconst result: Output = {\n  tags: ['a', `b`,], // two\n  id: -1.5,\n};\n"),
        (TICKET, "const result: Ticket = { id: 1, tags: [] }"),
        ("{ ok: boolean }[]", "const result: { ok: boolean }[] = [{ ok: true }]"),
        ("'low' | 'high'", "const result = 'low'"),
        ("[string, number?]", "const result = ['a']"),
        ("Record<string, number>", "const result = { b: 1, 2024: 2, 2023: 3 }"),
        ("{ kind: 'a', n: number } | { kind: 'b' }", "const result = { kind: 'b' }"),
        ("FileEntry[]", "const result = [{ path: 'a', size: 1 }]"),
    ],
)
async def test_the_usual_answers_take_the_short_way(output, source):
    await assert_same_as_long_way(source, output, await short_way(source, output))


@pytest.mark.parametrize(
    ("output", "source"),
    [
        (TICKET, "const result = { id: 1, tags: [], extra: 1 }"),
        (TICKET, "const result = { id: 1, id: 2, tags: [] }"),
        (TICKET, "const result: Output[] = { id: 1, tags: [] }"),
        ("1 | 2", "const result = true"),
        ("enum Color { Red = 'red' } type Output = Color", "const result = 'red'"),
        ("string & { brand: 1 }", "const result = 'a'"),
        ("{ a: number | undefined }", "const result = {}"),
        ("{ toString?: string }", "const result = {}"),
        ("type Output<T = number> = T[]", "const result: T[] = [1]"),
        ("number", "// @ts-ignore\nconst result = 1"),
    ],
)
async def test_what_the_compiler_refuses_is_left_to_it(output, source):
    assert await refusal(source, output)
    assert await short_way(source, output) is None


@pytest.mark.parametrize("annotation", ["", ": Output"])
async def test_a_later_script_sees_the_same_result_either_way(annotation):
    output, source = "{ level: 'low' | 'high', n?: number }", f"const result{annotation} = {{ level: 'low' }}"
    short, long = (await short_way(source, output)).script, await check(source, output)
    later = {"source": "const size: null = result", "output": "number", "expression": "1"}
    assert await refusal(**later, kept=[short.kept]) == await refusal(**later, kept=[long.kept])
    with Conversation(output) as talk:
        await talk.execute(short)
        talk.output = "string"
        assert await talk.run("", expression="result.level") == ScriptValue("low")


async def test_a_type_that_an_earlier_script_has_hidden_is_left_to_the_compiler():
    look = await check("type FileEntry = number", expression=None, may_look=True)
    assert await short_way("const result = [{ path: 'a', size: 1 }]", "FileEntry[]", [look.kept]) is None
