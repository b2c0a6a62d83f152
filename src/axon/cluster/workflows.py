"""Temporal's workflows for a run, a tick and a sweep. All that a workflow remembers is which activity comes next.

Running clusters hold the names of these workflows, signals and activities, and the fields of their payloads.
"""

import asyncio
from dataclasses import dataclass
from datetime import datetime, timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy, SearchAttributeKey

from axon.cluster.queue import RUN_WORKFLOW, WAKE_SIGNAL

WORK_ACTIVITY = "work"
TICK_ACTIVITY = "tick"
SWEEP_ACTIVITY = "sweep"

HEARTBEAT_TIMEOUT = timedelta(seconds=10)
"""Temporal takes a worker for dead once it has been silent for this long."""

# Only the journal can say that a run has failed.
_RETRY_FOR_EVER = RetryPolicy(initial_interval=timedelta(seconds=0.5), maximum_interval=timedelta(seconds=5))
_NO_TIMEOUT = timedelta(days=3650)
_LOCAL_ACTIVITY_TIMEOUT = timedelta(minutes=5)
_SCHEDULED_TIME = SearchAttributeKey.for_datetime("TemporalScheduledStartTime")


@dataclass(frozen=True)
class WorkItem:
    """The payload of the activity `work`: the id of a run, and the lane to work on."""

    run: str
    lane: str = ""
    """The text of a `Position`: the root for the whole run, or else one member of its ensemble."""
    may_spread: bool = False
    """Whether the worker may answer with lanes for other workers to work on first."""


@dataclass(frozen=True)
class Tick:
    """The payload of the activity `tick`: the id of a Temporal schedule, and the time at which it was due."""

    schedule: str
    time: str


@workflow.defn(name=RUN_WORKFLOW)
class RunWorkflow:
    """Has workers work on one run until it finishes or parks. A review starts it again under the same id."""

    def __init__(self) -> None:
        self._woken = True

    @workflow.signal(name=WAKE_SIGNAL)
    def wake(self) -> None:
        self._woken = True

    @workflow.run
    async def run(self, id: str) -> None:
        while self._woken:
            self._woken = False
            if lanes := await _work(WorkItem(id, may_spread=True)):
                await asyncio.gather(*(_work(WorkItem(id, lane)) for lane in lanes))
                await _work(WorkItem(id))


async def _work(item: WorkItem) -> list[str]:
    lanes: list[str] = await workflow.execute_activity(
        WORK_ACTIVITY,
        item,
        start_to_close_timeout=_NO_TIMEOUT,
        heartbeat_timeout=HEARTBEAT_TIMEOUT,
        retry_policy=_RETRY_FOR_EVER,
    )
    return lanes


@workflow.defn(name="axon.tick")
class TickWorkflow:
    """Starts the run for one tick of a daemon's cron listener."""

    @workflow.run
    async def run(self, schedule: str) -> None:
        due: datetime = workflow.info().typed_search_attributes[_SCHEDULED_TIME]
        await _run_locally(TICK_ACTIVITY, Tick(schedule, due.isoformat()))


@workflow.defn(name="axon.sweep")
class SweepWorkflow:
    """Starts the runs that were stored, but that Temporal was never told of, and denies expired questions."""

    @workflow.run
    async def run(self) -> None:
        await _run_locally(SWEEP_ACTIVITY)


async def _run_locally(activity: str, *arguments: object) -> None:
    # A local activity takes none of the slots for runs, so it does not wait behind a backlog.
    await workflow.execute_local_activity(
        activity, args=arguments, start_to_close_timeout=_LOCAL_ACTIVITY_TIMEOUT, retry_policy=_RETRY_FOR_EVER
    )
