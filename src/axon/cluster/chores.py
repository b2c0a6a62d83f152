"""What Temporal's schedules do: start each daemon's cron ticks, and the runs that were stored but never started."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim
from temporalio import activity
from temporalio import client as temporal
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError, RPCStatusCode

from axon.cluster.workflows import SweepWorkflow, Tick, TickWorkflow
from axon.journal.journal import digest
from axon.lang.program import Cron
from axon.project.declarations import Declarations
from axon.project.dispatch import TemporalQueue
from axon.project.runner import Runner
from axon.service import daemons
from axon.service.clock import newest_tick

SWEEP_INTERVAL = timedelta(seconds=15)

_log = logging.getLogger(__name__)


class Chores:
    def __init__(self, runner: Runner, declarations: Declarations, dispatch: TemporalQueue) -> None:
        self._runner, self._dispatch = runner, dispatch
        self._crons = {
            f"{dispatch.queue}/cron/{each.daemon}/{digest(each.key)[:12]}": each
            for each in daemons.schedules(declarations.registry.program)
        }

    async def schedule(self) -> None:
        """Makes Temporal's schedules those of the declarations. One that stays is left as it is, paused or not."""
        client, queue = self._dispatch.client, self._dispatch.queue
        sweep = temporal.ScheduleActionStartWorkflow(SweepWorkflow.run, id=f"{queue}/sweep", task_queue=queue)
        await self._create(sweep, temporal.ScheduleSpec(intervals=[temporal.ScheduleIntervalSpec(SWEEP_INTERVAL)]))
        for id, each in self._crons.items():
            tick = temporal.ScheduleActionStartWorkflow(TickWorkflow.run, id, id=id, task_queue=queue)
            await self._create(tick, covering(each.cron))
        async for found in await client.list_schedules():
            if found.id.startswith(f"{queue}/cron/") and found.id not in self._crons:
                try:
                    await client.get_schedule_handle(found.id).delete()
                except RPCError as error:
                    if error.status != RPCStatusCode.NOT_FOUND:
                        raise

    async def _create(self, action: temporal.ScheduleActionStartWorkflow, spec: temporal.ScheduleSpec) -> None:
        # While no worker runs, one action waits and one is kept behind it. No more pile up.
        policy = temporal.SchedulePolicy(overlap=temporal.ScheduleOverlapPolicy.BUFFER_ONE)
        with suppress(temporal.ScheduleAlreadyRunningError):
            await self._dispatch.client.create_schedule(action.id, temporal.Schedule(action, spec, policy))

    @activity.defn
    async def tick(self, tick: Tick) -> None:
        """Of the ticks that came while nothing ran, the newest runs, once."""
        due = datetime.fromisoformat(tick.time)
        if not (schedule := self._crons.get(tick.schedule)):
            _log.warning("A tick of %s is left out: this worker's declarations have no such schedule.", tick.schedule)
        elif moment := newest_tick(schedule.cron, due - timedelta(seconds=1), max(due, datetime.now(UTC))):
            async with _tried_again(f"A tick of {schedule.daemon}"):
                await daemons.tick(self._runner, await self._runner.project.declarations(), schedule, moment)

    @activity.defn
    async def sweep(self) -> None:
        """Starts each waiting run that has no workflow, as when a process died between storing and starting it."""
        async with _tried_again("The search for runs to start"):
            waiting = {self._dispatch.workflow_id(run.id): run.id for run in await self._runner.journal.waiting()}
            if waiting:
                query = f"TaskQueue = '{self._dispatch.queue}' AND ExecutionStatus = 'Running'"
                async for started in self._dispatch.client.list_workflows(query):
                    waiting.pop(started.id, None)
            for id in waiting.values():
                await self._dispatch.wake(id)


def covering(cron: Cron) -> temporal.ScheduleSpec:
    """Times that include every tick. Which of them are ticks is left to the code that `axon serve` uses.

    Temporal reads days in another way than cron, and drops times that daylight saving skips or repeats.
    """
    now = datetime.now(ZoneInfo(cron.zone))
    fields = CronSim(cron.expression, now)
    minutes, hours = fields.minutes, fields.hours
    if cron.zone != "UTC":  # Clocks jump by half hours, at a half hour of UTC, and a skipped tick runs at the jump.
        offset = now.minute - now.astimezone(UTC).minute
        minutes = {0, 30} | {(minute - offset + jump) % 60 for minute in minutes for jump in (0, 30)}
        hours = set(range(24))
    minute, hour = ([temporal.ScheduleRange(n) for n in sorted(each)] for each in (minutes, hours))
    comment = f"{cron.expression} {cron.zone}"
    return temporal.ScheduleSpec(calendars=[temporal.ScheduleCalendarSpec(minute=minute, hour=hour, comment=comment)])


@asynccontextmanager
async def _tried_again(what: str) -> AsyncIterator[None]:
    try:
        yield
    except Exception as error:
        _log.error("%s waits: %s", what, error)
        raise ApplicationError("The worker's log says why.", category=ApplicationErrorCategory.BENIGN) from None
