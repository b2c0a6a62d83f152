"""Stores runs that happened on chosen days, through the journal's own statements."""

import asyncio
import secrets
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from decimal import Decimal

from axon.events import Accepted, Asked, Billed, Ended, Started
from axon.journal import tables
from axon.journal.journal import Journal, digest
from axon.journal.tables import Entry
from axon.storage.sqlite import Sqlite
from axon.usage import Budgets

SOURCES = {"a.axon": "agent A {}"}


def utc(time):
    """A time such as `2020-03-01T12:00` as the journal writes it."""
    return f"{time}:00.000000+00:00"


@dataclass(frozen=True)
class Call:
    """A model call. With no `cost`, its model has no price."""

    began: str
    cost: str | None
    ended: str | None = None


def store_run(sql, created, *calls, name="A", tenant="default", input="Hi", output="Done."):
    """Stores a run that is `done`, and returns its id."""
    id = secrets.token_hex(8)
    accepted = Accepted("", name, "agent", digest(SOURCES), None, tenant, None, Budgets())
    events = [(created, accepted), (created, Started("", name, "agent", input, Budgets(), None))]
    for step, call in enumerate(calls):
        cost, known = Decimal(call.cost or 0), call.cost is not None
        events.append((call.began, Asked(f"/0/{step}", "mock", 1000, cost, cost_known=known)))
        events.append((call.ended or call.began, Billed(f"/0/{step}", 900, 100, cost, cost_known=known)))
    events.append((events[-1][0], Ended("", "done", output)))
    tables.insert_run(sql, id, accepted, SOURCES)
    sql("UPDATE runs SET created = ? WHERE id = ?", utc(created), id)
    tables.append(sql, id, [replace(Entry.of("agent:A:act", event), time=utc(time)) for time, event in events])
    return id


def write_store(root, work):
    """Runs `work(sql)` on a project's store. It uses a thread, since Playwright keeps an event loop in this one."""

    async def write():
        database = await Journal(Sqlite(root / ".axon" / "axon.db"), None).open_database()
        try:
            return await database.write(work)
        finally:
            await database.close()

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, write()).result()
