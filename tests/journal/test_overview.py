"""Summaries of runs, the queue and the report of spending, on SQLite and on PostgreSQL alike."""

from dataclasses import replace
from decimal import Decimal

import pytest

from axon.events import Ended
from axon.journal import listing, spending
from axon.journal.costs import Cost
from axon.journal.journal import Journal
from axon.journal.listing import OpenQuestion, RunFilter
from axon.journal.overview_migration import add_costs_and_previews
from axon.journal.spending import SpendingLimits, SpendingStore
from axon.journal.spending_report import read_report
from tests.journal.past_runs import Call, store_run, utc
from tests.journal.test_journal import QUESTION, accept

LIMITS = SpendingLimits(daily=Decimal(10), monthly=Decimal(100), tenant_monthly=Decimal(50))


@pytest.fixture
async def journal(database):
    journal = Journal(database, None)
    await journal.prepare()
    return journal


async def stored(journal, created, *calls, **fields):
    return await journal.database.write(lambda sql: store_run(sql, created, *calls, **fields))


async def listed(journal, limit=100, **filters):
    return await journal.database.read(lambda sql: listing.summaries(sql, RunFilter(**filters), limit))


async def request(journal, tenant, cost):
    """Spends under the limits with no run, as a plain request does."""
    reservation = await SpendingStore(journal.open_database, tenant, LIMITS).reserve(least=Decimal(0), most=Decimal(1))
    await reservation.settle(Decimal(cost))


def totals(figures):
    return {key: str(spent.total) for key, spent in figures.items() if spent.total}


@pytest.mark.parametrize(
    ("input", "preview"),
    [
        ("  Refund order 7.\n", "Refund order 7."),
        ({"city": "Zürich", "n": 2}, '{"city": "Zürich", "n": 2}'),
        ("nul \x00, half \ud83d, 雪", "nul \x00, half \ud83d, 雪"),
        ("x" * 200, "x" * 200),
        ("x" * 2_000_000, "x" * 199 + "…"),
        (0, "0"),
        (None, None),
    ],
    ids=["text", "object", "odd characters", "longest", "megabytes", "zero", "none"],
)
async def test_a_summary_has_the_start_of_the_input(journal, input, preview):
    await stored(journal, "2020-03-01T09:00", input=input)
    assert [run.input_preview for run in await listed(journal)] == [preview]


async def test_an_input_that_no_shield_has_seen_yet_has_no_preview(journal):
    await accept(journal, "secret")
    assert [run.input_preview for run in await listed(journal)] == [None]


async def test_a_list_fetches_neither_inputs_nor_outputs(journal):
    await stored(journal, "2020-03-01T09:00", input="x" * 1_000_000, output="y" * 1_000_000)
    fetched = []

    def work(sql):
        def recording(*statement):
            fetched.append(sql(*statement))
            return fetched[-1]

        return listing.summaries(recording, RunFilter(), 100)

    assert len(await journal.database.read(work)) == 1
    assert len(repr(fetched)) < 1000


async def test_runs_are_filtered_by_time_and_by_several_tenants_and_paged(journal):
    a, b, c, d = [await stored(journal, f"2020-03-0{n}T00:00", tenant=t) for n, t in enumerate("abca", start=1)]

    async def ids(**filters):
        return [run.id for run in await listed(journal, **filters)]

    assert await ids(since=utc("2020-03-02T00:00"), until=utc("2020-03-04T00:00")) == [c, b]
    assert await ids(tenants=["a", "b"]) == [d, b, a]
    assert await ids(tenants=["a", "b"], before=d, limit=1) == [b]
    assert await ids(name="B") == await ids(status="failed") == []
    assert await journal.database.read(listing.tenants) == ["a", "b", "c"]


async def test_the_oldest_question_need_not_be_that_of_the_oldest_run(journal, monkeypatch):
    monkeypatch.setattr(listing, "_WAITING_RUNS_AT_ONCE", 2)

    async def asking(created, *times, tenant="a"):
        lease = await journal.lease((await accept(journal, tenant=tenant)).id)
        questions = [replace(QUESTION, asked=utc(f"2020-03-01T{time}")) for time in times]
        run = await lease.end(Ended("", "escalated", stuck_on="approval"), questions, 0, scrub=False)
        backdate = "UPDATE runs SET created = ? WHERE id = ?"
        await journal.database.write(lambda sql: sql(backdate, utc(f"2020-03-01T{created}"), run.id))
        return run.id

    async def oldest(*tenants):
        wanted = RunFilter(status="escalated", tenants=tenants)
        return await journal.database.read(lambda sql: listing.oldest_question(sql, wanted))

    assert await oldest() is None
    for _ in range(3):
        await asking("01:00", "09:00")
    first = await asking("02:00", "08:00", "03:00")
    other = await asking("04:00", "05:00", tenant="b")
    assert await oldest() == OpenQuestion(first, utc("2020-03-01T03:00"))
    assert await oldest("b") == OpenQuestion(other, utc("2020-03-01T05:00"))


async def test_a_call_counts_on_the_day_on_which_it_began(journal):
    over_midnight = Call("2020-02-29T23:59", "0.2", ended="2020-03-01T00:01")
    calls = [Call("2020-02-28T10:00", "0.1"), Call("2020-02-29T10:00", "0.1"), over_midnight]
    await stored(journal, "2020-02-28T09:00", *calls, Call("2020-03-31T10:00", "4"))
    february, march = [await read_report(journal.database, month, None) for month in ("2020-02", "2020-03")]
    assert totals(february.days) == {"2020-02-28": "0.1", "2020-02-29": "0.3"}
    assert totals(march.days) == {"2020-03-31": "4"}
    assert (len(february.days), february.month.total) == (29, Decimal("0.4"))


async def test_the_report_agrees_with_the_limits_and_names_what_no_kept_run_accounts_for(journal, monkeypatch):
    monkeypatch.setattr(spending, "today", lambda: "2020-03-02")
    calls = [Call("2020-02-29T10:00", "7"), Call("2020-03-01T10:00", "1"), Call("2020-03-02T10:00", "2")]
    await stored(journal, "2020-02-29T09:00", *calls, tenant="north")
    pruned = await stored(journal, "2020-03-02T09:00", Call("2020-03-02T10:00", "3"), name="B", tenant="south")
    await request(journal, "south", "0.5")
    await journal.prune([pruned])

    report = await read_report(journal.database, "2020-03", None)
    today = report.days["2020-03-02"]
    assert (today.runs.amount, today.other, report.month.total) == (2, Decimal("3.5"), Decimal("6.5"))
    assert (totals(report.names), list(totals(report.tenants).items())) == (
        {"A": "3"},
        [("south", "3.5"), ("north", "3")],
    )
    for name, spent in [("daily", today), ("monthly", report.month), ("tenant_monthly", report.tenants["north"])]:
        store = SpendingStore(journal.open_database, "north", SpendingLimits(**{name: Decimal(20)}))
        assert (await store.headroom()).left == 20 - spent.total == 20 - spent.counted


async def test_what_was_spent_with_the_limits_taken_away_is_in_the_total_and_is_not_counted(journal, monkeypatch):
    monkeypatch.setattr(spending, "today", lambda: "2020-03-02")
    await request(journal, "default", "1")
    await stored(journal, "2020-03-02T09:00", Call("2020-03-02T10:00", "3"))
    spent = (await read_report(journal.database, "2020-03", None)).month
    assert (spent.total, spent.counted, spent.other) == (3, 1, 0)


async def test_the_report_of_a_tenant_does_not_change_with_what_others_spend(journal, monkeypatch):
    monkeypatch.setattr(spending, "today", lambda: "2020-03-02")
    await stored(journal, "2020-03-02T09:00", Call("2020-03-02T10:00", "2"), tenant="north")
    await request(journal, "north", "1")
    before = [await read_report(journal.database, "2020-03", tenant) for tenant in ("north", "nobody")]
    await stored(journal, "2020-03-02T09:00", Call("2020-03-02T10:00", "5"), name="B", tenant="south")
    await request(journal, "south", "1")
    assert [await read_report(journal.database, "2020-03", tenant) for tenant in ("north", "nobody")] == before
    assert [report.month.total for report in before] == [3, 0]


async def test_calls_with_no_price_are_counted_apart(journal):
    calls = [Call("2020-03-02T10:00", cost) for cost in (None, "0.5", None, "0")]
    await stored(journal, "2020-03-02T09:00", *calls)
    report = await read_report(journal.database, "2020-03", None)
    figures = [report.month, report.days["2020-03-02"], report.names["A"], report.tenants["default"]]
    assert [spent.runs for spent in figures] == [Cost(Decimal("0.5"), unpriced_calls=2)] * 4
    assert [run.unpriced_calls for run in await listed(journal)] == [2]


async def test_an_upgrade_fills_in_the_runs_that_are_stored_and_passes_over_a_damaged_row(journal):
    over_midnight = Call("2020-03-01T23:59", "0.2", ended="2020-03-02T00:01")
    for number in range(60):
        await stored(journal, "2020-03-01T09:00", over_midnight, Call("2020-03-02T10:00", None), input=number)
    damaged = await stored(journal, "2020-02-01T09:00", Call("2020-02-01T10:00", "1"))
    summaries, report = await listed(journal), await read_report(journal.database, "2020-03", None)

    def upgrade_again(sql):
        sql("UPDATE chain SET data = substr(data, 1, 30) WHERE run = ?", damaged)
        sql("DROP TABLE costs")
        sql("DROP INDEX runs_by_tenant_and_status")
        sql("DROP INDEX runs_by_name")
        sql("ALTER TABLE runs DROP COLUMN input_preview")
        add_costs_and_previews(sql)

    await journal.database.write(upgrade_again)
    assert await listed(journal) == [*summaries[:-1], replace(summaries[-1], input_preview=None)]
    assert await read_report(journal.database, "2020-03", None) == report
    assert totals(report.days) == {"2020-03-01": "12.0"}
