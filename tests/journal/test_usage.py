"""What the journal records of a run's usage, on SQLite and on PostgreSQL alike."""

import asyncio
import json
import time
from decimal import Decimal

import pytest

from axon.errors import Conflict
from axon.events import Accepted, Asked, Billed, encode
from axon.journal import chain, tables
from axon.journal.chain import Head
from axon.journal.journal import Journal, RequestKey, digest
from axon.journal.lease import LeaseLost
from axon.journal.presence import Presence
from axon.usage import Budgets, Usage
from tests.journal.test_journal import SOURCES, accept, entries, events

CENT = Decimal("0.01")
FREE = Decimal(0)


@pytest.fixture
def journal(database):
    return Journal(database, None)


@pytest.fixture
def pass_time(monkeypatch):
    """Stops the wall clock by which the time since an owner's last write is known, and moves it on request."""

    class Clock:
        now = time.time()

        def time(self):
            return self.now

        def __call__(self, seconds):
            self.now += seconds

    clock = Clock()
    monkeypatch.setattr("axon.journal.tables.time", clock)
    monkeypatch.setattr("axon.journal.timing.time", clock)
    return clock


async def at_work(journal, *written, seconds=0.0):
    """Returns the lease of a new run whose owner has written these events."""
    lease = await journal.lease((await accept(journal)).id)
    await lease.append(entries(*written), seconds)
    return lease


@pytest.mark.parametrize("status", ["cancelled", "failed"])
async def test_a_stop_charges_each_open_call_its_reservation(journal, pass_time, status):
    retried = [Asked("/0/1", "m", 500, 5 * CENT), Billed("/0/1", 7, 3, CENT), Asked("/0/1", "m", 100, 2 * CENT)]
    lease = await at_work(journal, *retried, Asked("/1/0/1", "m", 40, 4 * CENT))
    run = await journal.stop(lease.run, status)
    assert run.usage == Usage(tokens=150, cost=7 * CENT, estimated=True)
    assert await journal.verify(run.id) == []
    with pytest.raises(LeaseLost):
        await lease.append(entries(Billed("/0/1", 100, 0, 2 * CENT)), 0)
    assert await journal.run(run.id) == run


async def test_a_stop_with_no_open_call_estimates_nothing(journal, pass_time):
    lease = await at_work(journal, Asked("/0/1", "m", 500, 5 * CENT), Billed("/0/1", 7, 3, CENT))
    assert (await journal.stop(lease.run, "cancelled")).usage == Usage(tokens=10, cost=CENT)


async def test_an_open_call_of_a_model_with_no_price_makes_the_cost_unknown(journal):
    lease = await at_work(journal, Asked("/0/1", "m", 500, FREE, cost_known=False))
    assert not (await journal.stop(lease.run, "cancelled")).usage.cost_known


@pytest.mark.parametrize("request_key", [None, RequestKey("key", "cancel")])
async def test_cancels_from_many_processes_charge_an_open_call_once(journal, connect, location, request_key):
    lease = await at_work(journal, Asked("/0/1", "m", 500, CENT))
    journals = [Journal(connect(location), None) for _ in range(4)]
    told = []
    stops = [each.stop(lease.run, "cancelled", None, request_key, lambda run, _: told.append(run)) for each in journals]
    results = await asyncio.gather(*stops, return_exceptions=True)
    run = await journal.run(lease.run)
    assert all(result == run or isinstance(result, Conflict) for result in results)
    assert (run.usage.tokens, run.usage.cost, told) == (500, CENT, [run])


async def test_a_run_with_a_damaged_bill_can_be_cancelled(journal, database):
    lease = await at_work(journal, Asked("/0/1", "m", 500, CENT), Billed("/0/1", 7, 3, CENT))
    await database.write(lambda sql: sql("UPDATE chain SET data = ? WHERE seq = 3", '{"kind":"asked",'))
    assert (await journal.stop(lease.run, "cancelled")).status == "cancelled"


@pytest.mark.parametrize(("gap", "seconds"), [(1.5, 31.5), (3600, 30), (-3600, 30)])
async def test_a_stop_adds_the_time_since_the_owners_last_write_unless_it_fell_silent(journal, pass_time, gap, seconds):
    lease = await at_work(journal, seconds=30)
    pass_time(gap)
    assert (await journal.stop(lease.run, "cancelled")).usage.seconds == pytest.approx(seconds)


async def test_a_stop_adds_no_time_for_an_owner_that_has_died(database, tmp_path, pass_time):
    dying = Journal(database, Presence(tmp_path / "presence"))
    lease = await at_work(dying, Asked("/0/1", "m", 500, CENT), seconds=30)
    dying.leave()
    pass_time(1.5)
    run = await Journal(database, Presence(tmp_path / "presence")).stop(lease.run, "cancelled")
    assert run.usage == Usage(tokens=500, seconds=30, cost=CENT, estimated=True)


async def test_a_heartbeat_stores_the_time_of_a_run_only_for_its_owner(journal):
    kept, lost = await at_work(journal), await at_work(journal)
    await journal.lease(lost.run)
    before = await journal.run(kept.run)
    await journal.store_time_worked([kept, lost])
    after = await journal.run(kept.run)
    assert (after.usage.seconds > 0, after.updated) == (True, before.updated)
    assert (await journal.run(lost.run)).usage.seconds == 0


def store_in_format_1(sql, budgets, written):
    """Stores a run with these events as the first release did, which had no flags."""
    accepted = Accepted("", "A", "agent", digest(SOURCES), None, "default", None, budgets)
    tables.insert_run(sql, "old", accepted, SOURCES)
    head = Head.empty("old")
    for event in (accepted, *written):
        fields = json.loads(encode(event))
        old_fields = {name: value for name, value in fields.items() if name not in ("cost_known", "estimated")}
        row = chain.link(head, chain.now(), "tag", json.dumps(old_fields, separators=(",", ":")))
        sql("INSERT INTO chain VALUES ('old', ?, ?, ?, ?, ?)", row.seq, row.time, row.tag, row.text, row.hash)
        head = Head(row.seq, row.hash)
    sql("UPDATE runs SET head_seq = ?, head_hash = ?", head.seq, head.hash)


@pytest.mark.parametrize(
    ("model", "max_cost", "reserved", "bill", "flags"),
    [
        ("openai:priced", None, CENT, Billed("/0/1", 7, 3, CENT), (True, False)),
        ("openai:unpriced", None, FREE, Billed("/0/1", 7, 3, FREE), (False, False)),
        ("openai:unpriced", None, FREE, Billed("/0/1", 7, 3, Decimal("0.00")), (False, False)),
        ("openai:states-its-cost", None, FREE, Billed("/0/1", 7, 3, CENT), (True, False)),
        ("openai:refuses", None, FREE, Billed("/0/1", 0, 0, FREE, "Refused."), (True, False)),
        ("openai:free", CENT, FREE, Billed("/0/1", 7, 3, FREE), (True, False)),
        ("local:small", None, FREE, Billed("/0/1", 7, 3, FREE), (True, False)),
        ("openai:breaks-off", None, CENT, Billed("/0/1", 400, 100, CENT, "Cut off."), (True, True)),
    ],
)
async def test_a_run_of_format_1_gets_the_flags_that_its_chain_tells(database, model, max_cost, reserved, bill, flags):
    await database.migrate("journal", tables.MIGRATIONS[:1])
    written = [Asked("/0/1", model, 500, reserved), bill]
    await database.write(lambda sql: store_in_format_1(sql, Budgets(max_cost=max_cost), written))
    journal = Journal(database, None)
    [lane] = await journal.lane_usage("old")
    for usage in ((await journal.run("old")).usage, lane.usage):
        assert (usage.cost_known, usage.estimated) == flags
    assert await journal.verify("old") == []
    assert (await events(journal, "old"))[1:] == written
