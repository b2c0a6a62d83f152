"""The outbox of notices, on both stores."""

import asyncio
import json

import pytest

from axon.errors import StorageError
from axon.journal.journal import Journal, RequestKey
from axon.journal.outbox import Outbox
from tests.journal.test_journal import accept, escalated, finished


@pytest.fixture
def journal(database):
    return Journal(database, None, on_notice=lambda: None)


@pytest.fixture
def outbox(journal):
    return Outbox(journal.open_database)


async def claim(outbox, limit=100, seconds=3600, only_due=True):
    return await outbox.claim(limit, seconds, only_due=only_due)


async def test_each_ending_leaves_one_notice(journal, outbox):
    done, parked, failed = await finished(journal), await escalated(journal), await accept(journal)
    for _ in range(2):
        await journal.stop(parked.id, "cancelled", request_key=RequestKey("key", "digest"))
    await journal.stop(failed.id, "failed", "The process died.")
    runs = [json.loads(notice.body)["data"] for notice in await claim(outbox)]
    expected = [(done.id, "done"), (parked.id, "escalated"), (parked.id, "cancelled"), (failed.id, "failed")]
    assert sorted((run["id"], run["status"]) for run in runs) == sorted(expected)


async def test_a_journal_with_no_receiver_stores_none(database, outbox):
    plain = Journal(database, None)
    await finished(plain)
    await plain.stop((await escalated(plain)).id, "cancelled")
    assert await outbox.is_empty()


async def test_a_run_does_not_end_unless_its_notice_is_stored(journal, database):
    waiting = await accept(journal)
    await database.write(lambda sql: sql("DROP TABLE notices"))
    for ending in (finished(journal), journal.stop(waiting.id, "cancelled")):
        with pytest.raises(StorageError):
            await ending
    assert [run.status for run in await journal.runs()] == ["running", "running"]


async def test_processes_that_claim_at_once_get_different_notices(journal, connect, location):
    for _ in range(40):
        await finished(journal)

    async def claim_all():
        outbox, ids = Outbox(Journal(connect(location), None).open_database), []
        while batch := await claim(outbox, limit=3):
            ids += [notice.id for notice in batch]
        return ids

    ids = [id for claimed in await asyncio.gather(*(claim_all() for _ in range(4))) for id in claimed]
    assert len(ids) == len(set(ids)) == 40


async def test_a_claim_that_has_run_out_passes_on_and_its_first_holder_cannot_release_it(journal, outbox):
    await finished(journal)
    [first] = await claim(outbox, seconds=-1)
    [second] = await claim(outbox)
    assert (second.id, second.body, second.attempt) == (first.id, first.body, 2)
    await outbox.settle((), {first: -1})
    assert await claim(outbox, only_due=False) == []
    await outbox.settle([second], {})
    assert await outbox.is_empty()


async def test_a_notice_waits_out_its_pause_and_a_new_one_goes_before_it(journal, outbox):
    await finished(journal)
    [old] = await claim(outbox)
    await outbox.settle((), {old: 3600})
    assert await claim(outbox) == []
    run = await finished(journal)
    [new] = await claim(outbox, limit=1, only_due=False)
    assert run.id in new.id
    assert [notice.id for notice in await claim(outbox, only_due=False)] == [old.id]


async def test_a_pruned_run_takes_its_notices_with_it(journal, outbox):
    pruned, kept = await finished(journal), await finished(journal)
    await journal.prune([pruned.id])
    assert [json.loads(notice.body)["data"]["id"] for notice in await claim(outbox)] == [kept.id]
