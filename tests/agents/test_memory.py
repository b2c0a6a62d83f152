import time

import pytest

from axon.testing import answer, look

REMEMBER = look("await memory.remember('invoices go out on Fridays')")
RECALL = answer("const result = await memory.recall('invoices')")


@pytest.mark.parametrize(
    ("store", "later", "found"),
    [
        ("persistent", {"session": "other"}, True),
        ("persistent", {"tenant": "south"}, False),
        ("session", {"session": "s"}, True),
        ("session", {"session": "other"}, False),
        ("session", {"session": "s", "tenant": "south"}, False),
        ("ephemeral", {"session": "s"}, False),
    ],
)
async def test_a_memory_lasts_as_its_store_says_and_stays_with_its_tenant(sample, store, later, found):
    sample.declare(f"memory M {{ store: {store} }}\nagent A {{ memory: M return: List<String> }}")
    assert (await sample.app(REMEMBER, RECALL).run("A", "go", session="s")).output == ["invoices go out on Fridays"]
    assert bool((await sample.app(RECALL).run("A", "go", **later)).output) == found
    assert len(await sample.app().project.memories.list()) == (store != "ephemeral")


async def test_with_store_none_there_is_no_memory_to_call(sample):
    sample.declare("memory M { store: none }\nagent A { memory: M }")
    await sample.app("Hello.").run("A", "go")
    assert "remember" not in sample.told


async def test_what_bears_on_the_input_is_recalled_at_the_start_as_data(sample):
    sample.declare("memory M {}\nagent A { memory: M }")
    await sample.app(REMEMBER, look("await memory.remember('the cat is black')"), "Kept.").run("A", "go")
    await sample.app("Fridays.").run("A", 'When do "invoices" go out? NEAR( OR *')
    assert "<memory>\ninvoices go out on Fridays\n</memory>" in sample.last_told
    assert "cat" not in sample.last_told.rpartition("You remember")[2]


async def test_a_parked_runs_old_decay_deletes_nothing_that_is_now_meant_to_last(sample, monkeypatch):
    declared = "memory M {{ decay: {} }}\nagent A {{ memory: M }}".format
    sample.declare(declared("1d"))
    parked = await sample.app().run("A", "go", max_iterations=0)
    sample.declare(declared("365d"))
    await sample.app(REMEMBER, "Kept.").run("A", "go")
    next_week = time.time() + 7 * 86400
    monkeypatch.setattr(time, "time", lambda: next_week)
    assert (await sample.app("Done.").resume(parked.id, max_iterations=1)).status == "done"
    assert len(await sample.app().project.memories.list()) == 1
