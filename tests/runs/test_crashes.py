"""How the deaths of workers are counted against a run, and what then becomes of the run."""

import pytest

from axon.events import Claimed, Resumed, Returned
from axon.position import ROOT
from axon.runs.crashes import CrashRecord, Deaths, Treatment, deaths_at_step, triage
from axon.runs.runner import Runner
from axon.runs.submission import RunRequest
from axon.usage import Budgets

MEMBER = ROOT / 1


def progress(lane):
    return Returned(lane / 0 / 0, "ok", None, clock=0)


@pytest.mark.parametrize(
    ("events", "lane", "count"),
    [
        ([], ROOT, 0),
        ([Claimed(ROOT)] * 3, ROOT, 3),
        ([Claimed(ROOT), Claimed(ROOT), progress(ROOT), Claimed(ROOT)], ROOT, 2),
        ([Claimed(ROOT), Claimed(ROOT), Resumed(ROOT, Budgets()), Claimed(ROOT)], ROOT, 1),
        ([Claimed(MEMBER), Claimed(ROOT / 10), Claimed(MEMBER), progress(ROOT / 10), Claimed(MEMBER)], MEMBER, 3),
    ],
)
def test_a_cluster_counts_the_owners_that_a_lane_has_lost_at_one_step(events, lane, count):
    assert deaths_at_step(events, lane) == Deaths(count)


def test_a_cluster_blames_a_run_for_the_fifth_death_at_one_step():
    assert deaths_at_step([Claimed(ROOT)] * 4, ROOT).error is None
    assert "5 workers in a row died" in deaths_at_step([Claimed(ROOT)] * 5, ROOT).error


def test_one_machine_blames_a_run_only_for_the_deaths_in_which_it_was_alone():
    record = CrashRecord()
    for number, group_size in enumerate([8, 4, 2, 1, 1]):
        record = record.with_death(f"process {number}", group_size)
    assert record.deaths("id") == Deaths(5)
    assert "3 times with no other run" in record.with_death("last", 1).deaths("id").error


@pytest.mark.parametrize(
    ("deaths", "treatment", "status"),
    [
        (Deaths(1), Treatment.ORDINARY, "running"),
        (Deaths(2), Treatment.ISOLATE, "running"),
        (Deaths(5, "It kills its workers."), Treatment.FAILED, "failed"),
    ],
)
async def test_triage_fails_only_a_run_that_is_to_blame(sample, deaths, treatment, status):
    sample.declare("flow One() -> Int { return 1 }")
    runner = Runner(sample.app().project)
    run = await runner.submit(await runner.project.declarations(), RunRequest("One"))
    assert await triage(runner, run.id, deaths) is treatment
    assert await triage(runner, run.id, deaths) is treatment
    run = await runner.journal.run(run.id)
    assert (run.status, run.error) == (status, deaths.error)
