"""What the journal promises, on SQLite and on PostgreSQL alike."""

import asyncio
from decimal import Decimal

import pytest

from axon.errors import Conflict, ProjectError, UnknownRun
from axon.events import Accepted, Attached, Billed, Claimed, Ended, Escalated, Observed, Replied, Resumed, Reviewed
from axon.journal.journal import Journal, RequestKey, digest
from axon.journal.lease import LeaseLost
from axon.journal.presence import Presence
from axon.journal.tables import Entry
from axon.position import INPUT
from axon.usage import Budgets, Usage

SOURCES = {"a.axon": "agent A {}"}
QUESTION = Escalated("/0/1/0/approval", "", "approval", "Make this call?", "bank.refund", [5], doubtful=[])


@pytest.fixture
def journal(database):
    return Journal(database, None)


@pytest.fixture
def other(connect, location):
    """The same journal, as another process sees it."""
    return Journal(connect(location), None)


async def accept(journal, input="hi", *, name="A", tenant="default", after=None, request_key=None, attached=()):
    """Stores a new run of an agent, and returns it."""
    accepted = Accepted("", name, "agent", digest(SOURCES), None, tenant, None, Budgets(), after)
    return await journal.accept(accepted, attached, input, SOURCES, request_key)


def entries(*events):
    """The events, ready to be appended."""
    return [Entry.of("agent:A:act", event) for event in events]


async def finished(journal, **options):
    """Stores a run that is `done`, and returns it."""
    lease = await journal.lease((await accept(journal, **options)).id)
    return await lease.end(Ended("", "done", {"n": 1}), (), 0, scrub=False)


async def escalated(journal):
    """Stores a run that has parked on `QUESTION`, with content held for it, and returns it."""
    lease = await journal.lease((await accept(journal)).id)
    await lease.hold(QUESTION.at, "what waits")
    return await lease.end(Ended("", "escalated", stuck_on="approval"), [QUESTION], 0, scrub=False)


async def events(journal, id):
    """The events of a run's chain."""
    return [row.event for row in await journal.rows(id)]


async def test_an_accepted_run_waits_for_work_with_its_input_outside_the_chain(journal, other):
    input = {"text": "secret \x00 \ud83d 雪 '; --"}
    run = await accept(journal, input, attached=[Attached("", "a.png", "image/png", "AAAA")])
    assert await other.run(run.id) == run
    assert run.status == "running"
    assert await other.held(run.id, INPUT) == input
    assert [type(event) for event in await events(other, run.id)] == [Accepted, Attached]
    assert not any("secret" in row.text for row in await other.rows(run.id))
    assert await other.sources(digest(SOURCES)) == SOURCES


@pytest.mark.parametrize("id", ["nope", "", "a\x00b", "' OR 1=1 --"])
async def test_an_unknown_run_is_the_callers_fault(journal, id):
    for ask in (journal.run, journal.rows, journal.verify, journal.lease, lambda id: journal.stop(id, "cancelled")):
        with pytest.raises(UnknownRun):
            await ask(id)


async def test_a_key_acts_once_however_many_processes_send_it(journal, other):
    request_key = RequestKey("key", "request")
    runs = await asyncio.gather(*(accept(each, request_key=request_key) for each in (journal, other) * 4))
    assert (
        {run.id for run in runs} == {run.id for run in await journal.runs()} == {(await other.answered(request_key)).id}
    )
    with pytest.raises(Conflict, match="different request"):
        await accept(journal, request_key=RequestKey("key", "another"))


async def test_rows_come_back_as_written_and_add_up_to_the_usage(journal):
    run = await accept(journal)
    lease = await journal.lease(run.id)
    written = [Billed("/0", 7, 3, Decimal("0.1")), Replied("/0", "\x00 雪 \ud83d"), Billed("/1", 1, 1, Decimal("0.2"))]
    await lease.append(entries(*written), 1.5)
    assert (await events(journal, run.id))[1:] == [Claimed(""), *written]
    assert [row.seq for row in await journal.rows(run.id, after=2, limit=2)] == [3, 4]
    assert (await journal.run(run.id)).usage == Usage(1, 12, 1.5, Decimal("0.3"))


async def test_a_finished_run_has_its_output_and_neither_owner_nor_held_content(journal):
    run = await finished(journal)
    assert (run.status, run.output) == ("done", {"n": 1})
    assert (await journal.owners(), await journal.held(run.id, INPUT), await journal.lease(run.id)) == (
        set(),
        None,
        None,
    )
    with pytest.raises(Conflict, match="already done"):
        await journal.stop(run.id, "cancelled")


async def test_runs_are_listed_newest_first_by_filter_and_by_page(journal):
    first, second = await finished(journal), await accept(journal, tenant="t")
    third = await accept(journal, name="B")
    assert await journal.runs() == [third, second, first]
    assert await journal.runs(before=third.id, limit=1) == await journal.runs(tenant="t") == [second]
    assert await journal.runs(status="done") == [first]
    assert await journal.runs(name="B") == [third]
    assert await journal.count("running") == 2


@pytest.mark.parametrize("taken", ["leased", "cancelled"])
async def test_a_former_owner_can_write_nothing(journal, other, taken):
    run = await accept(journal)
    former = await journal.lease(run.id)
    await (other.lease(run.id) if taken == "leased" else other.stop(run.id, "cancelled"))
    before = await events(other, run.id), await other.owners()
    for write in (
        lambda: former.append(entries(Observed("/0", "late")), 0),
        lambda: former.hold("/0", "late"),
        lambda: former.drop(INPUT),
        lambda: former.end(Ended("", "done"), (), 0, scrub=False),
    ):
        with pytest.raises(LeaseLost):
            await write()
    await former.release()
    assert (await events(other, run.id), await other.owners()) == before


async def test_no_row_of_an_owner_follows_the_lease_of_the_next(journal, other):
    run = await accept(journal)

    async def own(each):
        lease = await each.lease(run.id)
        try:
            for _ in range(5):
                await lease.append(entries(Observed("/0", str(len(lease.rows)))), 0)
        except LeaseLost:
            pass

    await asyncio.gather(*map(own, (journal, other) * 4))
    written = 0
    for row in (await journal.rows(run.id))[1:]:
        if isinstance(row.event, Claimed):
            latest = row.seq
        else:
            assert row.event.text == str(latest)
            written += 1
    assert written >= 5
    assert await journal.verify(run.id) == []


async def test_members_write_side_by_side_until_the_whole_run_is_leased(journal, other):
    run = await accept(journal)
    whole = await journal.lease(run.id)
    members = [await journal.lease(run.id, "/0"), await other.lease(run.id, "/1")]
    await asyncio.gather(*(each.append(entries(Observed(each.lane, "x")), 0) for each in members * 10))
    assert (len(await journal.rows(run.id)), await journal.verify(run.id)) == (24, [])
    await journal.lease(run.id)
    for former in (whole, *members):
        with pytest.raises(LeaseLost):
            await former.append(entries(Observed("", "late")), 0)


async def test_a_living_process_keeps_its_run_until_it_lets_go(database, tmp_path):
    mine, theirs = (Journal(database, Presence(tmp_path / "owners")) for _ in range(2))
    run = await accept(mine)
    lease = await mine.lease(run.id)
    with pytest.raises(Conflict, match="already running"):
        await theirs.lease(run.id)
    await lease.release()
    assert await theirs.lease(run.id)


async def test_a_run_that_is_being_worked_on_takes_no_new_budgets(journal):
    run = await accept(journal)
    await journal.lease(run.id)
    with pytest.raises(Conflict, match="already running"):
        await journal.reopen(await journal.run(run.id), [Resumed("", Budgets(max_tokens=1))])


async def test_an_escalated_run_waits_in_the_queue_with_no_owner(journal, other):
    run = await escalated(journal)
    assert await other.runs(status="escalated") == [run]
    assert (run.questions, run.stuck_on) == ((QUESTION,), "approval")
    assert (await other.owners(), await other.lease(run.id)) == (set(), None)


@pytest.mark.parametrize(("verdict", "kept"), [("approve", "what waits"), ("deny", None)])
async def test_a_review_reopens_the_run_and_deletes_what_it_refuses(journal, verdict, kept):
    run = await journal.reopen(await escalated(journal), [Reviewed(QUESTION.at, verdict)])
    assert (run.status, run.questions, run.stuck_on) == ("running", (), None)
    assert await journal.held(run.id, QUESTION.at) == kept
    assert (await journal.lease(run.id)).rows[-2].event == Reviewed(QUESTION.at, verdict)


async def test_of_two_reviewers_only_one_decides(journal, other):
    run = await escalated(journal)
    reviews = (each.reopen(run, [Reviewed(QUESTION.at, v)]) for each, v in ((journal, "approve"), (other, "deny")))
    outcomes = await asyncio.gather(*reviews, return_exceptions=True)
    assert sum(isinstance(outcome, Conflict) for outcome in outcomes) == 1
    assert sum(isinstance(event, Reviewed) for event in await events(journal, run.id)) == 1


async def test_a_repeated_review_or_cancel_acts_once(journal):
    run = await escalated(journal)
    for _ in range(2):
        await journal.reopen(run, [Reviewed(QUESTION.at, "approve")], RequestKey("review", ""))
        await journal.stop(run.id, "cancelled", request_key=RequestKey("cancel", ""))
    assert [row.tag for row in await journal.rows(run.id)][-3:] == ["run:escalated", "run:reviewed", "run:cancelled"]


@pytest.mark.parametrize(
    ("statement", "fault"),
    [
        ("UPDATE chain SET tag = 'other' WHERE seq = 2", "row 2 was changed"),
        ("DELETE FROM chain WHERE seq = 2", "row 2 is missing"),
        ("DELETE FROM chain WHERE seq = 3", "cut off after row 2"),
        ("UPDATE runs SET status = 'forged'", "marked forged"),
    ],
)
async def test_verification_finds_a_change(journal, statement, fault):
    run = await finished(journal)
    assert await journal.verify(run.id) == []
    await journal.database.write(lambda sql: sql(statement))
    assert fault in (await journal.verify(run.id))[0]


async def test_pruning_spares_what_an_unfinished_run_needs(journal):
    loose, continued = await finished(journal), await finished(journal)
    waiting = await accept(journal, after=continued.id)
    with pytest.raises(Conflict):
        await journal.prune([continued.id])
    assert await journal.prune(tenant="default") == [loose.id]
    await journal.stop(waiting.id, "cancelled")
    assert {*await journal.prune(tenant="default")} == {continued.id, waiting.id}
    with pytest.raises(ProjectError, match="removed"):
        await journal.sources(digest(SOURCES))
