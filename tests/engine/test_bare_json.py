"""With no tools in scope, a reply that is only JSON is the answer, and is checked as any script is."""

import json
import random

import pytest

from axon import OutputError
from axon.testing import answer

PERSON = "{ name: string, age: number }"
ADA = {"name": "Ada", "age": 36}


@pytest.mark.parametrize(
    ("output", "reply", "value"),
    [
        (PERSON, json.dumps(ADA), ADA),
        (PERSON, f"```json\n{json.dumps(ADA, indent=2)}\n```", ADA),
        (PERSON, f"\r\n```\r\n{json.dumps(ADA)}\r\n```\r\n", ADA),
        (PERSON, f"<think>Perhaps 35.</think>\n{json.dumps(ADA)}", ADA),
        ("boolean", "false", False),
        ("string | null", "null", None),
        ("number", "-1.5e2", -150),
        ("string[]", '["<script>alert(1)</script>", "```"]', ["<script>alert(1)</script>", "```"]),
        ("Record<string, number>", '{"__proto__": 1, "a": 2}', {"__proto__": 1, "a": 2}),
        ("string[]", '["__proto__"]', ["__proto__"]),
    ],
)
async def test_json_is_the_answer_with_no_further_round(sample, output, reply, value):
    assert await sample.app(reply, tools=[]).request("Go.", output=output) == value


async def test_json_of_the_wrong_type_gets_the_compilers_message(sample):
    app = sample.app('{"name": "Ada", "age": "36"}', f"```json\n{json.dumps(ADA)}\n```", tools=[])
    assert await app.request("Who?", output=PERSON) == ADA
    assert "Type 'string' is not assignable to type 'number'" in sample.model.prompts[-1]


@pytest.mark.parametrize("reply", ["1 or 2", "1\n2", "It is 1", "```json\n1\n```\n```json\n2\n```", "[1, 2", "NaN"])
async def test_what_is_not_one_value_is_no_answer(sample, reply):
    with pytest.raises(OutputError):
        await sample.app(reply, tools=[]).request("Go.", output="number", retries=0)


async def test_beside_tools_json_may_be_a_guess_and_is_sent_back(sample):
    assert await sample.app("7", answer("const result = 2")).request("How many?", output="number") == 2


async def test_with_no_type_json_is_prose(sample):
    assert await sample.app('{"a":  1}', tools=[]).request("Show me JSON.") == '{"a":  1}'


async def test_a_question_of_a_script_takes_json(sample):
    app = sample.app(answer('const result = await ask<boolean>("Is it sad?", "Alas.")'), "true")
    assert await app.request("Judge.", output=bool) is True


def random_json(rng, depth=3):
    texts = ["", "__proto__", '":', "\\", "\u2028", "</script>", "${x}", "é😀", "\n"]
    kind = rng.randrange(6 if depth else 4)
    if kind == 4:
        return [random_json(rng, depth - 1) for _ in range(rng.randrange(4))]
    if kind == 5:
        return {rng.choice(texts): random_json(rng, depth - 1) for _ in range(rng.randrange(4))}
    return [None, rng.random() < 0.5, rng.uniform(-1e6, 1e6), rng.choice(texts)][kind]


async def test_any_json_comes_back_as_it_was_written(sample):
    rng = random.Random(1)
    values = [random_json(rng) for _ in range(60)]
    replies = [json.dumps(value, ensure_ascii=rng.random() < 0.5, indent=rng.choice([None, 2])) for value in values]
    app = sample.app(*replies, tools=[])
    assert [await app.request("Go.", output="unknown") for _ in values] == values
