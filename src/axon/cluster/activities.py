"""The Temporal activity in which a worker works on a run, or on one member of its ensemble."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import AsyncExitStack

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from axon.cluster.heartbeats import HEARTBEAT_SECONDS, Heartbeats
from axon.cluster.workflows import WORK_ACTIVITY, WorkItem
from axon.engine.stops import Latch
from axon.errors import AxonError, StorageError, UnknownRun
from axon.events import Accepted, Event, Resumed, Voted
from axon.position import ENSEMBLE_START, ROOT, Position
from axon.runs.crashes import Deaths, Treatment, deaths_at_step, triage
from axon.runs.execution import Drained
from axon.runs.reading import read_events
from axon.runs.runner import Runner, describe_fault
from axon.usage import Budgets

_ATTEMPTS_BEFORE_PARKING = 5
_POLL_SECONDS = 0.25

_log = logging.getLogger(__name__)


class _HandBack(Exception):
    """The item is not done, so Temporal should give it to a worker again."""


class RunActivities:
    """A worker's activities for runs. Tripping `latch` with `Drained` hands each run back once its open calls end."""

    def __init__(self, runner: Runner, heartbeats: Heartbeats, latch: Latch) -> None:
        self._runner = runner
        self._heartbeats = heartbeats
        self._latch = latch
        self._isolation = asyncio.Lock()

    @activity.defn(name=WORK_ACTIVITY)
    async def work(self, item: WorkItem) -> list[str]:
        """Works on the item while it sends Temporal heartbeats. Returns the lanes to spread over workers, if any.

        It raises to ask Temporal for another attempt.
        """
        latch = Latch(self._latch)
        task = asyncio.create_task(self._work_or_park(item, latch))
        while not task.done():
            activity.heartbeat()
            try:
                await asyncio.wait([task], timeout=HEARTBEAT_SECONDS)
            except asyncio.CancelledError:
                # Temporal has given the run to another worker, which waits while the open calls end here.
                latch.trip(Drained())
                if activity.is_worker_shutdown():
                    task.cancel()
        if task.cancelled() or isinstance(task.exception(), _HandBack):
            raise ApplicationError("The run was handed back.", category=ApplicationErrorCategory.BENIGN)
        return task.result()

    async def _work_or_park(self, item: WorkItem, latch: Latch) -> list[str]:
        """Works on the item, and keeps every error's text out of Temporal, since it may quote the run."""
        try:
            return await self._work_on(item, latch)
        except UnknownRun:  # It was cancelled and pruned while it waited.
            return []
        except (Drained, _HandBack):
            raise _HandBack from None
        except Exception as error:
            reason = describe_fault(error)
            _log.error("Run %s cannot go on here: %s", item.run, reason)
            # Another worker may have what this one lacks, and the store may recover.
            if activity.info().attempt < _ATTEMPTS_BEFORE_PARKING or isinstance(error, StorageError):
                raise _HandBack from None
        if Position(item.lane).is_root:  # A member's fault comes up again when the votes are counted.
            try:
                await self._runner.park(item.run, reason)
            except AxonError:
                raise _HandBack from None
        return []

    async def _work_on(self, item: WorkItem, latch: Latch) -> list[str]:
        lane = Position(item.lane)
        while await self._heartbeats.is_taken(item):
            latch.check()
            await asyncio.sleep(_POLL_SECONDS)
        deaths = await self._deaths(item.run, lane)
        treatment = await triage(self._runner, item.run, deaths)
        if treatment is Treatment.FAILED:
            _log.error("Run %s failed: %s", item.run, deaths.error)
            return []
        async with AsyncExitStack() as stack:
            if treatment is Treatment.ISOLATE:
                # The runs that shared the dead worker are suspects too. One at a time, only the cause dies again.
                await stack.enter_async_context(self._isolation)
            latch.check()
            if item.may_spread and (lanes := await self._spread_members(item.run)):
                return lanes
            with self._heartbeats.working_on(item):
                run = await self._runner.work(item.run, lane=lane, latch=latch)
        if run.status == "running":
            latch.check()
            if lane.is_root:  # A member that has voted leaves its run `running`.
                raise _HandBack
        return []

    async def _deaths(self, id: str, lane: Position) -> Deaths:
        if activity.info().attempt == 1:
            return Deaths()
        return deaths_at_step(await read_events(self._runner.journal, id), lane)

    async def _spread_members(self, id: str) -> list[str]:
        """Returns the lanes of the ensemble's members that have yet to vote, if they can work apart."""
        accepted = await self._runner.accepted(id)
        if accepted.declared != "ensemble":
            return []
        events = await read_events(self._runner.journal, id)
        if _has_budgets(accepted, events):  # Members draw on the run's budgets through one ledger.
            return []
        declarations = await self._runner.project.stored_declarations(accepted.program)
        members = declarations.registry.program.ensembles[accepted.name].agents
        voted = {event.at for event in events if isinstance(event, Voted)}
        lanes = [ROOT / number for number in range(len(members))]
        waiting = [str(lane) for lane in lanes if lane not in voted]
        if len(waiting) < 2:
            return []
        await self._runner.work(id, lane=ENSEMBLE_START)
        return waiting


def _has_budgets(accepted: Accepted, events: Sequence[Event]) -> bool:
    """Returns whether the caller gave the run as a whole a budget, at its start or on a resume."""
    given = [accepted.budgets]
    given += [event.budgets for event in events if isinstance(event, Resumed) and event.at.is_root]
    return any(budgets != Budgets() for budgets in given)
