"""Setting the wall clock neither spends nor refunds `max_time`."""

from datetime import UTC, datetime, timedelta

import pytest

from axon.engine.log import JournalLog
from axon.events import Observed, Reviewed, Started
from axon.journal import chain
from axon.journal.journal import Journal
from axon.testing import answer
from axon.usage import Budgets
from tests.journal.test_journal import accept

HOUR = 3600


@pytest.fixture
def set_clock(monkeypatch):
    def set_clock(seconds):
        offset = timedelta(seconds=seconds)
        monkeypatch.setattr(chain, "now", lambda: (datetime.now(UTC) + offset).isoformat(timespec="microseconds"))

    return set_clock


@pytest.fixture
def work(monkeypatch):
    """Moves a log's monotonic clock, and no other."""

    class Clock:
        seconds = 0.0

        def monotonic(self):
            return self.seconds

        def __call__(self, seconds):
            self.seconds += seconds

    monkeypatch.setattr("axon.engine.log.time", clock := Clock())
    return clock


def started(lane):
    return Started(lane, "A", "agent", None, Budgets(), None)


async def worked_through_steps(journal, set_clock, work, step):
    """A run that was worked on for 30 s, the last 20 of them in the lane `/0`."""
    lease = await journal.lease((await accept(journal)).id)
    log = JournalLog(lease, None)
    log.append("start", started(""))
    work(10)
    set_clock(step)
    log.append("start", started("/0"))
    work(20)
    set_clock(2 * step)
    log.append("act", Observed("/0/0", ""))
    await log.flush()
    await lease.release()
    work(1000)
    return lease.run


@pytest.mark.parametrize("step", [HOUR, -HOUR])
async def test_the_next_owner_finds_the_time_that_the_run_and_each_lane_have_worked(database, set_clock, work, step):
    journal = Journal(database, None)
    id = await worked_through_steps(journal, set_clock, work, step)
    log = JournalLog(await journal.lease(id), None)
    assert (log.seconds(), log.seconds(""), log.seconds("/0")) == (30, 30, 20)


@pytest.mark.parametrize("step", [HOUR, -HOUR])
async def test_a_lane_whose_start_was_not_stored_stays_within_the_total(database, set_clock, work, step):
    journal = Journal(database, None)
    id = await worked_through_steps(journal, set_clock, work, step)
    await database.write(lambda sql: sql("DELETE FROM held"))
    log = JournalLog(await journal.lease(id), None)
    assert log.seconds() == 30
    assert 0 <= log.seconds("/0") <= log.seconds("") <= 30


async def test_a_run_goes_on_after_a_review_though_the_clock_was_set_forwards(sample, set_clock):
    def adjust() -> None:
        set_clock(HOUR)

    sample.declare('tool Pay { source: "charge"  risk: destructive }\nagent A { tools: [adjust, Pay]  max_time: 10m }')
    app = sample.app(answer("await adjust()\nconst result = await Pay(5)"), tools=[adjust, *sample.tools()])
    run = await app.review((await app.run("A", "go", output=int)).id, approve=True)
    assert (run.status, run.output, len(await sample.events(run, Reviewed))) == ("done", 1, 1)
    assert run.usage.seconds < 600
