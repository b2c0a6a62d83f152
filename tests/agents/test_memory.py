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
async def test_a_memory_lasts_as_its_store_says_and_stays_with_its_tenant(shop, store, later, found):
    shop.declare(f"memory M {{ store: {store} }}\nagent A {{ memory: M return: List<String> }}")
    assert (await shop.app(REMEMBER, RECALL).run("A", "go", session="s")).output == ["invoices go out on Fridays"]
    assert bool((await shop.app(RECALL).run("A", "go", **later)).output) == found
    assert len(await shop.app().project.memories.list()) == (store != "ephemeral")


async def test_with_store_none_there_is_no_memory_to_call(shop):
    shop.declare("memory M { store: none }\nagent A { memory: M }")
    await shop.app("Hello.").run("A", "go")
    assert "remember" not in shop.told


async def test_what_bears_on_the_input_is_recalled_at_the_start_as_data(shop):
    shop.declare("memory M {}\nagent A { memory: M }")
    await shop.app(REMEMBER, look("await memory.remember('the cat is black')"), "Kept.").run("A", "go")
    await shop.app("Fridays.").run("A", 'When do "invoices" go out? NEAR( OR *')
    assert "<memory>\ninvoices go out on Fridays\n</memory>" in shop.last_told
    assert "cat" not in shop.last_told.rpartition("You remember")[2]


async def test_a_parked_runs_old_decay_deletes_nothing_that_is_now_meant_to_last(shop, monkeypatch):
    declared = "memory M {{ decay: {} }}\nagent A {{ memory: M }}".format
    shop.declare(declared("1d"))
    parked = await shop.app().run("A", "go", max_iterations=0)
    shop.declare(declared("365d"))
    await shop.app(REMEMBER, "Kept.").run("A", "go")
    next_week = time.time() + 7 * 86400
    monkeypatch.setattr(time, "time", lambda: next_week)
    assert (await shop.app("Done.").resume(parked.id, max_iterations=1)).status == "done"
    assert len(await shop.app().project.memories.list()) == 1
