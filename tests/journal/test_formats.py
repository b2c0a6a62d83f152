"""What the first release stored must open, verify and go on under every later one."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from axon.testing import answer, look

KEEPER, PAY, SLEEPER, GUARDED = "424d54b10de99175", "c90d257e26ee00a8", "d169ed319f2eafb9", "a9d6514e2df6ee22"


@pytest.fixture(autouse=True)
def format_1(sample):
    (sample.root / ".axon").mkdir()
    with closing(sqlite3.connect(sample.root / ".axon" / "axon.db")) as store:
        store.executescript(Path(__file__).with_name("format-1.sql").read_text())


async def test_its_runs_are_listed_and_their_chains_verify(sample):
    app = sample.app()
    assert [(run.id, run.status, run.output, run.usage.tokens) for run in await app.runs()] == [
        (GUARDED, "escalated", None, 122),
        (SLEEPER, "hibernated", None, 319),
        (PAY, "escalated", None, 713),
        (KEEPER, "done", "Kept.", 692),
    ]
    assert [await app.verify(id) for id in (KEEPER, PAY, SLEEPER, GUARDED)] == [[]] * 4


async def test_a_script_that_parked_halfway_goes_on_with_its_variables_and_random_numbers(sample):
    run = await sample.app().review(PAY, approve=True)
    assert (run.status, run.output, sample.effects) == ("done", 11, ["send code 483900"])
    assert await sample.app().verify(PAY) == []


async def test_a_hibernated_agent_writes_new_scripts_and_repeats_no_effect(sample):
    repeat, reuse = (answer(f"const result = receipt + (await {c})") for c in ("charge(7)", "earlier(() => charge(7))"))
    run = await sample.app(repeat, reuse).resume(SLEEPER, max_iterations=3)
    assert (run.status, run.output, sample.effects) == ("done", 4, [])


async def test_held_content_reaches_its_reviewer(sample):
    assert (await sample.app().review(GUARDED, approve=True)).output == "Write to ann@example.com."


async def test_its_memories_are_recalled_and_not_added_twice(sample):
    sample.declare("memory M {}\nagent Keeper { memory: M }")
    app = sample.app(look("await memory.remember('invoices go out on Fridays')"), "Fridays.")
    await app.run("Keeper", "When is the invoice due?", tenant="north")
    assert "<memory>\ninvoices go out on Fridays\n</memory>" in sample.model.prompts[0]
    assert len(await app.project.memories.list()) == 1
