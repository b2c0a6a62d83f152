"""Whoever waits on a run is woken when it changes. Here no poll ever comes, so a missed signal would never end."""

import asyncio
import gc

import pytest

from axon.journal.journal import Journal
from axon.runs import leases, reading
from axon.runs.reading import follow
from axon.runs.runner import Runner
from axon.runs.submission import RunRequest
from axon.storage.postgres import Postgres
from axon.testing import look
from tests.journal.test_journal import accept, finished


@pytest.fixture(autouse=True)
def no_polls(monkeypatch):
    monkeypatch.setattr(reading, "_FIRST_POLL_SECONDS", 3600)
    monkeypatch.setattr(reading, "_LONGEST_POLL_SECONDS", 3600)
    monkeypatch.setattr(leases, "_POLL_SECONDS", 3600)


async def rest_of(updates):
    return [update async for update in updates]


@pytest.mark.parametrize(("action", "status"), [("work", "done"), ("cancel", "cancelled")])
async def test_a_follower_is_woken_from_another_thread(sample, action, status):
    sample.declare("agent A { }")
    runner = Runner(sample.app("Hello.").project)
    run = await runner.submit(await runner.project.declarations(), RunRequest("A", "Go."))
    updates = follow(runner.journal, run.id, after=0)
    assert (await anext(updates)).run.status == "running"
    following = asyncio.create_task(rest_of(updates))
    await asyncio.to_thread(asyncio.run, getattr(runner, action)(run.id))
    assert (await following)[-1].run.status == status


async def test_a_cancel_in_this_process_cuts_the_open_call_short(sample):
    sample.declare("agent A { tools: [wait] }")
    app = sample.app(look("await wait(3600)"))
    running = asyncio.create_task(app.run("A", "Go."))
    await sample.waiting.wait()
    await app.cancel((await app.runs())[0].id)
    assert (await running).status == "cancelled"


async def test_postgres_tells_another_process_of_each_run_that_ends(connect, postgres_url):
    journal, listening = Journal(connect(postgres_url), None), connect(postgres_url)
    received = []
    await listening.listen(received.append)
    while not received:
        await journal.database.write(lambda sql: journal.database.notify(sql, "ready"))
    done = await finished(journal)
    cancelled = await journal.stop((await accept(journal)).id, "cancelled")
    while cancelled.id not in received:
        await asyncio.sleep(0.01)
    assert received[-2:] == [done.id, cancelled.id]


async def test_a_database_that_is_dropped_with_no_close_stops_listening(connect, postgres_url):
    observer, dropped = connect(postgres_url), Postgres(postgres_url)
    query = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND starts_with(query, 'LISTEN')"
    while not await observer.read(lambda sql: sql(query)):
        await dropped.listen(print)
    del dropped
    while await observer.read(lambda sql: sql(query)):
        gc.collect()


async def test_the_polls_start_short_and_back_off(database, monkeypatch):
    monkeypatch.setattr(reading, "_FIRST_POLL_SECONDS", 1)
    monkeypatch.setattr(reading, "_LONGEST_POLL_SECONDS", 5)
    journal = Journal(database, None)
    run = await accept(journal)
    pauses = []

    async def pause(changed, seconds):
        pauses.append(seconds)
        if len(pauses) == 4:
            await journal.lease(run.id)
        if len(pauses) == 6:
            await journal.stop(run.id, "cancelled")

    monkeypatch.setattr(reading, "sleep_unless", pause)
    await rest_of(follow(journal, run.id, after=0))
    assert pauses == [1, 2, 4, 5, 1, 2]
