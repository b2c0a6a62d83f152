"""What Temporal remembers of a run, a tick or a sweep: which activity comes next."""

import asyncio
from dataclasses import dataclass
from datetime import datetime, timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy, SearchAttributeKey

from axon.project.dispatch import WAKE, WORKFLOW

HEARTBEAT_TIMEOUT = timedelta(seconds=10)
"""A worker that is silent for this long is given up for dead."""

# For ever: only the journal can say that a run has failed.
_RETRY = RetryPolicy(initial_interval=timedelta(seconds=0.5), maximum_interval=timedelta(seconds=5))
_UNBOUNDED = timedelta(days=3650)
_CHORE_TIMEOUT = timedelta(minutes=5)
_SCHEDULED = SearchAttributeKey.for_datetime("TemporalScheduledStartTime")


@dataclass(frozen=True)
class Share:
    """A run, or one lane of it. With `may_spread`, a worker may answer with lanes to be worked on first."""

    run: str
    lane: str = ""
    may_spread: bool = False


@dataclass(frozen=True)
class Tick:
    schedule: str
    time: str


@workflow.defn(name=WORKFLOW)
class RunWorkflow:
    """Ends when the run finishes or parks. A review starts it again under the same id."""

    def __init__(self) -> None:
        self._woken = True

    @workflow.signal(name=WAKE)
    def wake(self) -> None:
        self._woken = True

    @workflow.run
    async def run(self, id: str) -> None:
        while self._woken:
            self._woken = False
            if lanes := await _work(Share(id, may_spread=True)):
                await asyncio.gather(*(_work(Share(id, lane)) for lane in lanes))
                await _work(Share(id))


async def _work(share: Share) -> list[str]:
    lanes: list[str] = await workflow.execute_activity(
        "work", share, start_to_close_timeout=_UNBOUNDED, heartbeat_timeout=HEARTBEAT_TIMEOUT, retry_policy=_RETRY
    )
    return lanes


@workflow.defn(name="axon.tick")
class TickWorkflow:
    @workflow.run
    async def run(self, schedule: str) -> None:
        due: datetime = workflow.info().typed_search_attributes[_SCHEDULED]
        await _chore("tick", Tick(schedule, due.isoformat()))


@workflow.defn(name="axon.sweep")
class SweepWorkflow:
    @workflow.run
    async def run(self) -> None:
        await _chore("sweep")


async def _chore(name: str, *arguments: object) -> None:
    # A local activity takes none of the slots for runs, so it does not wait behind a backlog.
    await workflow.execute_local_activity(
        name, args=arguments, start_to_close_timeout=_CHORE_TIMEOUT, retry_policy=_RETRY
    )
