"""An integer past 2^53 is refused wherever it would be rounded. A large float is not."""

import json

import pytest

import axon
from axon.errors import OutputError, ProjectError
from axon.runs.runner import Runner
from axon.runs.submission import RunRequest
from axon.testing import answer
from axon.tools.checks import SchemaCheck

ID = "1234567890123456789"
IDS = ["9007199254740993", ID, f"-{ID}", "1000000000000000001", "1234567890123456789012345"]


async def result_of(sample, script, output, *, tools=None):
    return await sample.app(answer(script), tools=tools).request("Do it.", output=output, retries=0)


@pytest.mark.parametrize("id", IDS)
async def test_json_parse_refuses_an_integer_that_it_would_round(sample, id):
    sample.pages["order"] = f'{{"id":{id}}}'
    with pytest.raises(OutputError, match=r"line 1: .*JSON\.parse would round") as refusal:
        await result_of(sample, 'const result = String(JSON.parse(await read("order")).id)', str)
    assert id[:12] not in str(refusal.value)


async def test_the_reviver_that_the_refusal_names_reads_every_digit(sample):
    sample.pages["ids"] = text = f"[{', '.join(IDS)}]"
    script = 'const text = await read("ids"); const result = parse<string[]>({})'
    with pytest.raises(OutputError) as refusal:
        await result_of(sample, script.format("JSON.parse(text)"), list[str])
    advice = str(refusal.value).split("Read it as a string: `")[1].split("`")[0]
    assert await result_of(sample, script.format(advice), list[str]) == [str(id) for id in json.loads(text)]


@pytest.mark.parametrize(
    "reviver",
    [
        "(key, value) => value",
        "(key, value) => `id-${value}`",
        "(key, value, { source }) => value",
        "(key, value, { source }) => String(value)",
    ],
)
async def test_a_reviver_that_takes_the_rounded_value_is_refused(sample, reviver):
    with pytest.raises(OutputError, match="would round"):
        await result_of(sample, f'const result = String(JSON.parse("{ID}", {reviver}))', str)


async def test_json_parse_keeps_floats_and_strings_of_many_digits(sample):
    values = [2**53 - 1, 6.02e23, 0.12345678901234568, f"id {ID}", 2e18]
    sample.pages["values"] = json.dumps(values).replace("2e+18", "2000000000000000000")
    assert (
        await result_of(sample, 'const result = parse<unknown>(JSON.parse(await read("values")))', "unknown") == values
    )


@pytest.mark.parametrize("literal", [*IDS, "0x20000000000001", "1_234_567_890_123_456_789"])
async def test_a_script_with_a_literal_that_would_be_rounded_never_runs(sample, literal):
    with pytest.raises(OutputError, match="line 1: This integer is past 2\\^53"):
        await result_of(sample, f"await send(`${{{literal}}}`); const result = true", bool)
    assert sample.effects == []


async def test_a_bigint_and_the_largest_safe_integer_are_exact(sample):
    script = f"const result: [string, number] = [String({ID}n + 1n), 9007199254740991]"
    assert await result_of(sample, script, tuple[str, int]) == ("1234567890123456790", 2**53 - 1)


@pytest.mark.parametrize("output", [int, "number", "unknown", None])
@pytest.mark.parametrize("expression", [f'Number("{ID}")', "2 ** 53 + 1"])
async def test_an_answer_never_holds_a_rounded_integer(sample, expression, output):
    with pytest.raises(OutputError, match="integer past 2\\^53 at result"):
        await result_of(sample, f"const result = {expression}", output)


@pytest.mark.parametrize("id", ["1000000000000000001", "1234567890123456789012345"])
async def test_an_int_takes_no_float_past_the_limit(sample, id):
    with pytest.raises(OutputError, match=r"result.*(2\^53|exceeded maximum size)"):
        await result_of(sample, f'const result = [Number("{id}")]', list[int])
    with pytest.raises(OutputError, match="2\\^53"):
        await result_of(sample, f'const result = await charge(Number("{id}"))', int)
    assert sample.effects == []


@pytest.mark.parametrize("call", ["charge(id)", 'ask<boolean>("Is it odd?", { id })'])
async def test_no_call_is_made_with_a_rounded_integer(sample, call):
    with pytest.raises(OutputError, match="integer past 2\\^53 at argument"):
        await result_of(sample, f'const id = Number("9007199254740993"); await {call}; const result = 1', int)
    assert (sample.effects, sample.calls) == ([], 1)


@pytest.mark.parametrize(
    ("expression", "value"),
    [("6.02e23", 6.02e23), ("6.02e23 / 7", 6.02e23 / 7), ("-2.5e17", -2.5e17), ("1_000_000_000_000_000_000", 1e18)],
)
async def test_a_large_float_reaches_a_tool_and_the_caller(sample, expression, value):
    @axon.read_only
    def weigh(mass: float) -> float:
        return mass

    assert await result_of(sample, f"const result = await weigh({expression})", float, tools=[weigh]) == value


async def test_an_int_that_is_read_from_a_string_is_exact(sample):
    assert await result_of(sample, f'const result = {{ "{ID}": 6.02e23 }}', dict[int, float]) == {int(ID): 6.02e23}


def test_a_json_schema_takes_a_large_float_as_a_number_but_not_as_an_integer():
    check = SchemaCheck({"properties": {"id": {"type": ["integer", "null"]}, "mass": {"type": "number"}}})
    assert check.complaints({"id": 1, "mass": 1.2e22}, "args") == ""
    assert "2^53" in check.complaints({"id": 1.2e22}, "args")


async def test_a_flow_refuses_a_sum_that_rounds_to_the_limit(sample):
    sample.declare("flow Add(n: Int) -> Float { return n + 2.0 }")
    assert (await sample.app().run("Add", 2**53 - 3)).result() == 2**53 - 1
    assert "past 2^53" in (await sample.app().run("Add", 2**53 - 1)).error


@pytest.mark.parametrize("name", ["Echo", "Clerk"])
async def test_no_run_starts_with_an_input_that_would_be_rounded(sample, name):
    sample.declare('flow Echo(id: Int) -> Int { return id }\nagent Clerk { goal: "File it." }')
    app = sample.app()
    with pytest.raises(ProjectError, match="past 2\\^53"):
        await Runner(app.project).submit(await app.project.declarations(), RunRequest(name, {"id": int(ID)}))
    assert await app.runs() == []


async def test_parse_refuses_a_rounded_integer(sample):
    with pytest.raises(OutputError, match=r"value\.id: an integer past 2\^53"):
        await result_of(sample, f'const result = String(parse<{{ id: number }}>({{ id: Number("{ID}") }}).id)', str)


async def test_a_large_float_is_a_float_to_the_caller(sample):
    assert repr(await result_of(sample, "const result = 2.5e17", "number")) == "2.5e+17"
