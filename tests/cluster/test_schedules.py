from datetime import UTC, datetime, timedelta
from itertools import pairwise, takewhile
from zoneinfo import ZoneInfo

import pytest
from cronsim import CronSim
from google.protobuf.timestamp_pb2 import Timestamp
from temporalio.api.workflowservice.v1 import ListScheduleMatchingTimesRequest
from temporalio.client import ScheduleBackfill, ScheduleOverlapPolicy

from axon.cluster.schedules import Schedules
from axon.cluster.workflows import Tick
from tests.cluster.clustering import until

pytestmark = pytest.mark.timeout(400)


async def declare(cluster, *crons):
    listeners = " ".join(f'listen "cron:{cron}" as time {{ step Say {{ Talker(time) }} }}' for cron in crons)
    (cluster.root / "clock.axon").write_text(f"daemon Clock {{ {listeners} }}")
    return Schedules(cluster.runner, await cluster.project.declarations(), await cluster.project.queue())


async def crons(cluster, count):
    """Temporal's list of schedules lags a little."""
    queue = await cluster.project.queue()

    async def look():
        found = [each async for each in await queue.client.list_schedules()]
        ours = [each.id for each in found if each.id.startswith(f"{queue.name}/cron/Clock/")]
        return len(ours) == count and [queue.client.get_schedule_handle(id) for id in ours]

    return await until(look)


async def test_of_the_ticks_that_were_missed_the_newest_runs_once(cluster):
    await (await declare(cluster, "0 0 1 1 *")).synchronize()
    [schedule] = await crons(cluster, 1)
    year = datetime.now(UTC).year
    missed, second = [datetime(year - ago, 1, 1, tzinfo=UTC) for ago in (2, 1)], timedelta(seconds=1)
    overlap = ScheduleOverlapPolicy.ALLOW_ALL
    # In one call, since Temporal may drop a change that another follows at once.
    await schedule.backfill(*(ScheduleBackfill(t - second, t + second, overlap) for t in missed))
    await cluster.start(2)

    async def both_taken():
        info = (await schedule.describe()).info
        return info.num_actions >= 2 and info.recent_actions

    for taken in await until(both_taken):
        await (await cluster.project.queue()).client.get_workflow_handle(taken.action.workflow_id).result()
    [run] = await cluster.journal.runs()
    assert (await cluster.settled(run.id)).status == "done"
    assert f"{year}-01-01T00:00:00" in cluster.provider.prompts[0]


async def test_a_time_that_is_no_tick_starts_nothing(cluster):
    schedules = await declare(cluster, "0 9 13 * 5")
    await schedules.synchronize()
    [schedule] = await crons(cluster, 1)
    for day in (11, 13, 14, 16):  # A Sunday, a 13th, a Wednesday and a Friday.
        await schedules.tick(Tick(schedule.id, f"2091-03-{day}T09:00:00+00:00"))
    inputs = [await cluster.journal.held(run.id, "/input") for run in await cluster.journal.runs()]
    assert inputs == ["2091-03-16T09:00:00+00:00", "2091-03-13T09:00:00+00:00"]


async def test_the_schedules_follow_the_declarations(cluster):
    await (await declare(cluster, "0 9 * * 1", "0 10 * * 1")).synchronize()
    before = {each.id for each in await crons(cluster, 2)}
    await (await declare(cluster, "0 10 * * 1")).synchronize()
    [kept] = await crons(cluster, 1)
    assert kept.id in before
    assert (await kept.describe()).schedule.spec.calendars[0].comment == "0 10 * * 1 UTC"


@pytest.mark.parametrize(
    "cron",
    ["0 9 13 * 5 UTC", "30 2 * * * Europe/Paris", "10 2 * * 0 Australia/Lord_Howe", "50 2 * * * Pacific/Chatham"],
)
async def test_temporal_fires_at_every_tick_of_a_year(cluster, cron):
    await (await declare(cluster, cron)).synchronize()
    [schedule] = await crons(cluster, 1)
    client, (expression, zone) = (await cluster.project.queue()).client, cron.rsplit(maxsplit=1)
    start, fired = datetime(2031, 1, 1, tzinfo=UTC), set()
    bounds = [start + timedelta(days=8 * number) for number in range(47)]  # An answer holds 1,000 times at most.
    for since, to in pairwise(bounds):
        times = {"start_time": Timestamp(seconds=int(since.timestamp()))}
        times["end_time"] = Timestamp(seconds=int(to.timestamp()))
        question = ListScheduleMatchingTimesRequest(namespace=client.namespace, schedule_id=schedule.id, **times)
        answer = await client.workflow_service.list_schedule_matching_times(question, retry=True)
        fired |= {time.ToDatetime(UTC) for time in answer.start_time}
    ticks = (tick.astimezone(UTC) for tick in CronSim(expression, start.astimezone(ZoneInfo(zone))))
    ticks = set(takewhile(lambda tick: tick < start + timedelta(days=365), ticks))
    assert len(ticks) > 50
    assert ticks - fired == set()
