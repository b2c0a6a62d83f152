import jsonschema
import pytest

from axon import typescript
from axon.capsule import Misshapen, ScriptValue, conform
from axon.errors import OutputTypeError
from axon.typescript.output import MAX_TYPE_CHARS
from tests.typescript.scripts import SCOPE, outcome


async def shape(text):
    return (await typescript.contract(text, SCOPE)).shape


async def complaint(text):
    with pytest.raises(OutputTypeError) as caught:
        await shape(text)
    return str(caught.value)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff{\r\n\tn: number\r\n}\r\n",
        "{ n: number };",
        "// A count, of type number.\n{ /** how many */ n: number } // the end",
        "| { n: number }",
        "Readonly<{ n: number }>",
        "type Output = { n: number };",
        "export type Output = { n: number }",
        "\ufeffexport interface Output {\r\n  n: number;\r\n};\r\n",
        "declare interface Output { n: number }",
        "interface Counted { n: Größe }\ninterface Output extends Counted {}\ntype Größe = number // 😀",
        "type Box<𝒯> = { n: 𝒯 }\ntype Output = Box<number>",
        "type Output = { n: number }\nexport type { Output }",
        "interface Output { n: number }\nexport {}",
    ],
)
async def test_a_type_means_the_same_however_it_is_written(text):
    contract = await typescript.contract(text, SCOPE)
    assert (contract.text, contract.shape) == (text, await shape("{ n: number }"))
    assert await outcome("const result = { n: 1 }", text) == ScriptValue({"n": 1})


BAD = {
    "empty": " \n",
    "only a comment": "// later",
    "a typo": "{\n  files: nubmer }",
    "a syntax error": "{ files: number",
    "no Output": "type Issue = { file: string }",
    "a generic Output": "type Output<T> = T[]",
    "Date": "{ at: Date }",
    "Map": "{ by: Map<string, number> }[]",
    "Set": "[Set<string>]",
    "a function": "{ run: () => void }",
    "a method": "{ run(): void }",
    "a promise": "Promise<number>",
    "bigint": "Record<string, bigint>",
    "a bigint literal": "1n",
    "symbol": "{ id: symbol }",
    "any": "{ rows: any[] }",
    "any from a tool": "Awaited<ReturnType<typeof db.query>>",
    "undefined": "string | undefined",
    "never": "string & number",
    "infinity": "{ n: 1e999 }",
    "a tuple and an array": "[string | number] & string[]",
    "no end": "type Deep<T> = { next: Deep<T[]> }\ntype Output = Deep<1>",
    "code": "number; console.log(1)",
    "code in an enum": "enum E { A = Math.random() }\ntype Output = E",
    "an import": "import('node:fs').Stats",
    "ts-ignore": "// @ts-ignore\n{ n: Missing }",
}


@pytest.mark.parametrize("name", BAD)
async def test_a_bad_type_is_the_callers_fault(name, snapshot):
    assert await complaint(BAD[name]) == snapshot


async def test_a_type_past_the_limit_is_refused():
    assert "The limit is 200,000" in await complaint("number" + " " * MAX_TYPE_CHARS)


async def test_a_wide_type_is_well_within_the_limits():
    text = "{" + ", ".join(f"k{n}?: {{ id: {n} }}" for n in range(300)) + "}"
    assert await conform({"k299": {"id": 299, "x": 0}}, await shape(text)) == ScriptValue({"k299": {"id": 299}})


@pytest.mark.parametrize(
    ("text", "good", "bad"),
    [
        ("false | 0 | ''", [False, 0, ""], [True, None, "0"]),
        ("[string, number?, ...boolean[]]", [["a"], ["a", 1, True]], [[], ["a", True]]),
        ("[...number[], string]", [["a"], [1, "a"]], [[], [1]]),
        ("string & { brand: 'id' }", ["a"], [1]),
        ("[1, 2] & { brand?: 'pair' }", [[1, 2]], [[1], [2, 1]]),
        ("Uppercase<`${number}`>", ["1E3"], ["1e3", "ABC"]),
        ("Record<number, string>", [{"1": "a"}], [["a"], "a"]),  # The compiler takes both, but neither is an object.
        ("{ length: number }", [{"length": 1}], [[1], "a"]),
        ("object", [{"a": 1}, [1]], ["a", None]),
        ("enum E { A, B }\ntype Output = E", [0, 1], [2, "A"]),
        ("{ __proto__: 1, constructor?: 2, __x: 3 }", [{"__proto__": 1, "__x": 3}], [{"__x": 3}]),
        ("{ '__@x': 1, '😀': 2 }", [{"__@x": 1, "😀": 2}], [{"😀": 2}]),
    ],
)
async def test_unusual_types_are_checked_exactly(text, good, bad):
    contract = await typescript.contract(text, SCOPE)
    for value in good:
        assert await conform(value, contract.shape) == ScriptValue(value)
        jsonschema.validate(value, typescript.json_schema(contract))
    for value in bad:
        assert isinstance(await conform(value, contract.shape), Misshapen), value


async def test_a_schema_keeps_recursion_and_choices(snapshot):
    text = "type Output = { level: 'low' | 'high', note?: string | null, below: Output[] }"
    assert typescript.json_schema(await typescript.contract(text, SCOPE)) == snapshot
