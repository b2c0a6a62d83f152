"""The value check against its oracle: the compiler, asked whether the value as a literal has the type."""

import json
import random

import jsonschema
import pytest

from axon import typescript
from axon.capsule import Capsule, ScriptCode
from axon.typescript import Scope, compiler, shape
from axon.typescript.scope import SCRIPT_FILE, load
from axon.typescript.spelling import as_typescript
from tests.typescript.samples import RandomTypes, damaged

TYPES_PER_SEED, VALUES_PER_TYPE = 12, 10


async def have_type(declarations, values):
    """Exactly, since a literal may hold no undeclared property."""
    lines = [f"{declarations};", *(f"({json.dumps(value)}) satisfies Output;" for value in values)]

    async def job(shared):
        async with (await load(shared, Scope())).program.revised(SCRIPT_FILE, "\n".join(lines)) as program:
            return {found.line for found in await program.diagnostics(SCRIPT_FILE)}

    faulty = await compiler.run(job)
    assert 1 not in faulty
    return [line not in faulty for line in range(2, len(lines) + 1)]


async def checked(contract, values):
    """For each value, what comes out of the check in a list, or an empty list."""
    js = "__answer(values.map((value) => { try { return [__parse(shape, value)] } catch { return [] } }))"
    capsule = Capsule((), 0, {"values": values, "shape": contract.shape})
    try:
        return (await capsule.run(ScriptCode(js), None, 0)).outcome.value
    finally:
        capsule.close()


def is_part_of(part, whole):
    if isinstance(part, dict):
        return all(key in whole and is_part_of(part[key], whole[key]) for key in part)
    if isinstance(part, list):
        return len(part) == len(whole) and all(map(is_part_of, part, whole))
    return part == whole


@pytest.mark.parametrize("seed", range(10))
async def test_what_comes_out_has_the_type_and_what_has_the_type_is_never_refused(seed):
    chance = random.Random(seed)
    refused = 0
    for _ in range(TYPES_PER_SEED):
        sample = RandomTypes(chance).root()
        text = f"type Self = {sample.text}; type Output = Self"
        contract = await typescript.contract(text, Scope())
        made = [sample.make(2) for _ in range(VALUES_PER_TYPE)]
        values = [*made, *(damaged(value, chance) for value in made * 2)]
        results = await checked(contract, values)
        refused += results.count([])

        assert all(results[: len(made)]), (text, made)
        for value, result, has_type in zip(values, results, await have_type(text, values), strict=True):
            assert result or not has_type, (text, value)
            assert not result or is_part_of(result[0], value), (text, value)
        passed = [result[0] for result in results if result]
        for value, has_type in zip(passed, await have_type(text, passed), strict=True):
            assert has_type, (text, value)

        schema = jsonschema.Draft202012Validator(typescript.json_schema(contract))
        assert all(map(schema.is_valid, passed)), text
        respelled = await typescript.contract(as_typescript(shape.load(contract.shape)), Scope())
        assert list(map(bool, await checked(respelled, values))) == list(map(bool, results)), text
    assert refused > TYPES_PER_SEED * VALUES_PER_TYPE / 2
