"""A project's schedules in Temporal: one for each cron listener, and a sweep for the runs that should go on."""

import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim
from temporalio import activity
from temporalio import client as temporal
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError, RPCStatusCode

from axon.cluster.queue import TemporalQueue
from axon.cluster.workflows import SWEEP_ACTIVITY, TICK_ACTIVITY, SweepWorkflow, Tick, TickWorkflow
from axon.journal.journal import digest
from axon.lang.program import Cron
from axon.runs.interfaces import ProgramVersion
from axon.runs.runner import Runner
from axon.service import daemons
from axon.service.cron import newest_tick

SWEEP_INTERVAL = timedelta(seconds=15)

_log = logging.getLogger(__name__)


class Schedules:
    """The project's schedules in Temporal, and the activities that they lead to."""

    def __init__(self, runner: Runner, declarations: ProgramVersion, queue: TemporalQueue) -> None:
        self._runner = runner
        self._queue = queue
        self._cron_prefix = f"{queue.name}/cron/"
        self._crons = {
            f"{self._cron_prefix}{schedule.daemon}/{digest(schedule.key)[:12]}": schedule
            for schedule in daemons.schedules(declarations.registry.program)
        }

    async def synchronize(self) -> None:
        """Makes Temporal's schedules those of the declarations. One that stays is left as it is, paused or not."""
        queue = self._queue.name
        sweep = temporal.ScheduleActionStartWorkflow(SweepWorkflow.run, id=f"{queue}/sweep", task_queue=queue)
        await self._create(sweep, temporal.ScheduleSpec(intervals=[temporal.ScheduleIntervalSpec(SWEEP_INTERVAL)]))
        for id, schedule in self._crons.items():
            tick = temporal.ScheduleActionStartWorkflow(TickWorkflow.run, id, id=id, task_queue=queue)
            await self._create(tick, _spec_covering(schedule.cron))
        async for found in await self._queue.client.list_schedules():
            if found.id.startswith(self._cron_prefix) and found.id not in self._crons:
                await self._delete(found.id)

    async def _create(self, action: temporal.ScheduleActionStartWorkflow, spec: temporal.ScheduleSpec) -> None:
        # While no worker runs, one action waits and one is kept behind it. No more pile up.
        policy = temporal.SchedulePolicy(overlap=temporal.ScheduleOverlapPolicy.BUFFER_ONE)
        with suppress(temporal.ScheduleAlreadyRunningError):
            await self._queue.client.create_schedule(action.id, temporal.Schedule(action, spec, policy))

    async def _delete(self, id: str) -> None:
        try:
            await self._queue.client.get_schedule_handle(id).delete()
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise

    @activity.defn(name=TICK_ACTIVITY)
    async def tick(self, tick: Tick) -> None:
        """Starts the run for a tick. Of the ticks that came while no worker ran, the newest runs, once."""
        schedule = self._crons.get(tick.schedule)
        if schedule is None:
            _log.warning("A tick of %s is left out: this worker's declarations have no such schedule.", tick.schedule)
            return
        due = datetime.fromisoformat(tick.time)
        if moment := newest_tick(schedule.cron, after=due - timedelta(seconds=1), now=max(due, datetime.now(UTC))):
            async with _retried_on_error(f"A tick of {schedule.daemon}"):
                await daemons.tick(self._runner, await self._runner.project.declarations(), schedule, moment)

    @activity.defn(name=SWEEP_ACTIVITY)
    async def sweep(self) -> None:
        """Starts each waiting run that has no workflow, and denies each question whose time is over.

        A run has no workflow if a process died between storing and starting it.
        """
        async with _retried_on_error("The search for runs to start"):
            waiting = {self._queue.workflow_id(run.id): run.id for run in await self._runner.journal.waiting()}
            if waiting:
                query = f"TaskQueue = '{self._queue.name}' AND ExecutionStatus = 'Running'"
                async for started in self._queue.client.list_workflows(query):
                    waiting.pop(started.id, None)
            for id in waiting.values():
                await self._queue.wake(id)
        async with _retried_on_error("The search for expired questions"):
            await self._runner.deny_expired()


def _spec_covering(cron: Cron) -> temporal.ScheduleSpec:
    """Returns times that include every tick. `newest_tick` decides which of them are ticks, as on one machine.

    Temporal reads days in another way than cron, and drops times that daylight saving skips or repeats.
    """
    now = datetime.now(ZoneInfo(cron.zone))
    fields = CronSim(cron.expression, now)
    if cron.zone == "UTC":
        minutes = fields.minutes
        hours = fields.hours
    else:
        # Clocks jump by half hours, at a half hour of UTC, and a skipped tick runs at the jump.
        offset = now.minute - now.astimezone(UTC).minute
        minutes = {0, 30}
        for minute in fields.minutes:
            minutes |= {(minute - offset) % 60, (minute - offset + 30) % 60}
        hours = set(range(24))
    comment = f"{cron.expression} {cron.zone}"
    calendar = temporal.ScheduleCalendarSpec(minute=_ranges(minutes), hour=_ranges(hours), comment=comment)
    return temporal.ScheduleSpec(calendars=[calendar])


def _ranges(numbers: Iterable[int]) -> list[temporal.ScheduleRange]:
    return [temporal.ScheduleRange(number) for number in sorted(numbers)]


@asynccontextmanager
async def _retried_on_error(what: str) -> AsyncIterator[None]:
    """Logs an error, and asks Temporal for another attempt without giving it the error's text."""
    try:
        yield
    except Exception as error:
        _log.error("%s waits: %s", what, error)
        raise ApplicationError("The worker's log says why.", category=ApplicationErrorCategory.BENIGN) from None
