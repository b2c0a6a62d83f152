"""A run uses few transactions, and still stores each step before the step takes effect."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from axon.errors import ConfigError
from axon.events import Returned
from axon.journal.lease import Lease
from axon.runs import leases, run_log
from axon.storage.sqlite import Sqlite
from axon.testing import answer


@pytest.fixture(autouse=True)
def events_wait_for_ever(monkeypatch):
    """No event is stored just because time has passed."""
    monkeypatch.setattr(run_log, "_GATHER_SECONDS", 3600)


def stored_kinds(sample):
    """The kind of each event that another process finds in the journal."""
    with closing(sqlite3.connect(sample.root / ".axon/axon.db")) as connection:
        return [kind for (kind,) in connection.execute("SELECT json_extract(data, '$.kind') FROM chain ORDER BY seq")]


async def test_a_run_of_one_model_call_takes_three_writes_and_no_read(sample, monkeypatch):
    sample.declare("agent A { return: Int }")
    app = sample.app(answer("const result = 1 + 1"))
    used = []

    def counted(method):
        def count_and_call(database, work):
            if database is app.project.journal.database:  # An earlier test's store may still be retrying a write.
                used.append(method.__name__)
            return method(database, work)

        return count_and_call

    monkeypatch.setattr(leases, "_POLL_SECONDS", 3600)
    monkeypatch.setattr("axon.journal.time_keeper.HEARTBEAT_SECONDS", 3600)
    monkeypatch.setattr("axon.journal.lease._STALE_SECONDS", 3600)
    monkeypatch.setattr(Sqlite, "read", counted(Sqlite.read))
    monkeypatch.setattr(Sqlite, "write", counted(Sqlite.write))
    run = await app.run("A", "Go.")
    assert used == ["write"] * 3
    assert (run.output, await app.get_run(run.id), await app.verify(run.id)) == (2, run, [])


async def test_a_model_call_and_an_effect_are_stored_before_they_begin(sample):
    sample.declare("agent A { tools: [pay]  return: Int }")
    last_stored = []

    def reply(messages):
        last_stored.append(stored_kinds(sample)[-1])
        return answer("const result = await pay()")

    def pay() -> int:
        last_stored.append(stored_kinds(sample)[-1])
        return 1

    assert (await sample.app(reply, tools=[pay]).run("A", "Go.")).output == 1
    assert last_stored == ["asked", "called"]


async def test_the_result_of_an_effect_is_stored_with_the_next_call_and_before_it_begins(sample, monkeypatch):
    monkeypatch.setattr(run_log, "_EFFECT_GATHER_SECONDS", 3600)
    sample.declare("agent A { tools: [pay]  return: Int }")
    batches = []
    append = Lease.append

    async def note_and_append(lease, entries, seconds):
        await append(lease, entries, seconds)
        batches.append([type(entry.event).__name__ for entry in entries])

    def pay(cents: int) -> list[str]:
        return batches[-1]

    monkeypatch.setattr(Lease, "append", note_and_append)
    script = answer("await pay(1)\nconst result = await pay(2)")
    run = await sample.app(script, tools=[pay]).run("A", "Go.", output=list[str])
    assert run.output == ["Returned", "Called"]


async def test_the_result_of_an_effect_is_stored_while_other_work_goes_on(sample):
    sample.declare("agent A { tools: [pay, wait_for_result]  return: Int }")
    began = asyncio.Event()

    async def pay() -> None:
        await began.wait()

    async def wait_for_result() -> None:
        began.set()
        while "returned" not in stored_kinds(sample):
            await asyncio.sleep(0.01)

    script = answer("await Promise.all([pay(), wait_for_result()])\nconst result = 1")
    run = await sample.app(script, tools=[pay, wait_for_result]).run("A", "Go.")
    assert [event.tool for event in await sample.events(run, Returned)] == ["pay", "wait_for_result"]


async def test_a_new_run_whose_work_cannot_begin_is_left_for_a_resume(sample, monkeypatch):
    sample.declare("agent A { }")
    app = sample.app("Hello.")

    def refuse(run, accepted):
        raise ConfigError("The type is gone.")

    with monkeypatch.context() as patch, pytest.raises(ConfigError):
        patch.setattr(app.project, "validator_for", refuse)
        await app.run("A", "Go.")
    [run] = await app.runs()
    assert (await app.resume(run.id)).output == "Hello."


async def test_an_interruption_does_not_lose_the_reply_that_is_stored_with_the_ending(sample, monkeypatch):
    sample.declare("agent A { }")
    app = sample.app("Hello.")
    end = Lease.end

    async def end_late(lease, *arguments, **options):
        running.cancel()
        for _ in range(20):  # On PostgreSQL, a later write can overtake this one.
            await asyncio.sleep(0)
        return await end(lease, *arguments, **options)

    monkeypatch.setattr(Lease, "end", end_late)
    running = asyncio.create_task(app.run("A", "Go."))
    await asyncio.wait([running])
    [run] = await app.runs()
    assert (running.cancelled(), run.status) == (True, "done")
    assert "replied" in stored_kinds(sample)
