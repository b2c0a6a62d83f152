"""No prune leaves behind a run that cannot be continued, on SQLite or on PostgreSQL."""

import asyncio
import threading

import pytest

from axon.errors import Conflict, UnknownRun
from axon.images import Image
from axon.journal import chain, images, tables
from axon.journal.journal import Journal, digest
from tests.journal.test_journal import SOURCES, accept, finished


@pytest.fixture
def journal(database):
    return Journal(database, None)


async def finished_conversation(journal, turns, after=None):
    """Stores `turns` finished runs, each of which continues the one before, and returns their ids."""
    ids = []
    for _ in range(turns):
        after = (await finished(journal, after=after)).id
        ids.append(after)
    return ids


async def test_an_old_run_stays_until_every_branch_of_its_conversation_is_old(journal):
    first, second, dead_end = await finished_conversation(journal, 3)
    unrelated = await finished_conversation(journal, 2)
    cutoff = chain.now()
    [newest] = await finished_conversation(journal, 1, after=second)
    assert set(await journal.prune(before=cutoff)) == {dead_end, *unrelated}
    assert set(await journal.prune(before=chain.now())) == {first, second, newest}


async def test_a_run_named_by_id_goes_only_with_the_runs_that_continue_it(journal):
    first, second, third = await finished_conversation(journal, 3)
    with pytest.raises(Conflict, match=f"Run {first} is continued by run {third}"):
        await journal.prune([first, second])
    assert await journal.prune([third, second, third]) == [third, second]
    assert [run.id for run in await journal.runs()] == [first]


async def test_an_image_is_found_from_its_run_and_later_ones_and_goes_with_its_run(journal):
    first, second, third = await finished_conversation(journal, 3)
    [other] = await finished_conversation(journal, 1)
    image = Image(b"GIF89a")
    for _ in range(2):
        await journal.database.write(lambda sql: images.store(sql, second, image))
    found = [await journal.image(run, image.id) for run in (first, second, third, other)]
    assert found == [None, image, image, None]
    await journal.prune([second, third])
    assert await journal.database.read(lambda sql: sql("SELECT id FROM images")) == []


async def test_a_run_that_was_just_pruned_gets_no_successor(journal):
    [pruned] = await finished_conversation(journal, 1)
    await journal.prune([pruned])
    with pytest.raises(UnknownRun):
        await accept(journal, after=pruned)
    assert await journal.runs() == []


@pytest.mark.parametrize("continues", [True, False])
async def test_a_prune_spares_what_a_run_being_accepted_needs(connect, postgres_url, monkeypatch, continues):
    journal, other = Journal(connect(postgres_url), None), Journal(connect(postgres_url), None)
    [old] = await finished_conversation(journal, 1)
    await other.prepare()
    inserted, may_commit, append = threading.Event(), threading.Event(), tables.append

    def append_slowly(*arguments, **options):
        inserted.set()
        may_commit.wait(60)
        return append(*arguments, **options)

    monkeypatch.setattr(tables, "append", append_slowly)
    accepting = asyncio.create_task(accept(journal, after=old if continues else None))
    await asyncio.to_thread(inserted.wait)
    pruning = asyncio.create_task(other.prune(tenant="default"))
    while not await journal.database.read(lambda sql: sql("SELECT 1 FROM pg_locks WHERE NOT granted")):
        await asyncio.sleep(0.02)
    may_commit.set()
    await accepting
    assert await pruning == ([] if continues else [old])
    assert await journal.sources(digest(SOURCES)) == SOURCES


async def test_a_conversation_goes_on_from_its_start_after_a_prune_by_age(sample):
    sample.declare("agent Chat {}")
    app = sample.app("Hello, Ana.", "Fine.", "Ana.")
    old = await app.run("Chat", "I am Ana.")
    new = await app.run("Chat", "How are you?", after=old.id)
    aging = "UPDATE runs SET updated = '2001-01-01' WHERE id = ?"
    await app.project.journal.database.write(lambda sql: sql(aging, old.id))
    assert await app.prune(older_than="30d") == []
    assert (await app.run("Chat", "Who am I?", after=new.id)).output == "Ana."
    assert "I am Ana." in sample.last_told
