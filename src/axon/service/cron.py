"""Starts the daemons' cron ticks on one machine. Of the ticks that came while no service ran, the newest runs, once."""

import asyncio
import logging
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim

from axon.background import sleep_unless
from axon.errors import AxonError
from axon.lang.program import Cron
from axon.runs.runner import Runner
from axon.service.daemons import Schedule, schedules, tick
from axon.storage.database import Sql

_log = logging.getLogger(__name__)


def newest_tick(cron: Cron, after: datetime, now: datetime) -> datetime | None:
    """Returns the last tick that is later than `after` and no later than `now`, if there is one."""
    newest = None
    for local in CronSim(cron.expression, after.astimezone(ZoneInfo(cron.zone))):
        # Times in one zone compare by the wall clock, which repeats an hour each autumn.
        moment = local.astimezone(UTC)
        if moment > now:
            break
        if moment > after:
            newest = moment
    return newest


class CronScheduler:
    """The scheduler submits a run for each tick that is due. The table `schedules` says how far it has got."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._database = runner.journal.database

    async def run(self, closing: asyncio.Event) -> None:
        """Starts the ticks that are due, once each minute, until `closing` is set."""
        while not closing.is_set():
            now = datetime.now(UTC)
            try:
                await self.advance(now)
            except AxonError as error:
                _log.error("The schedules wait for the next minute: %s", error)
            # A sleep does not follow the wall clock when that is set, or when the machine is suspended.
            while not closing.is_set() and _minute(datetime.now(UTC)) == _minute(now):
                await sleep_unless(closing, 1)

    async def advance(self, now: datetime) -> None:
        """Starts the ticks that are due at `now`. A schedule that is new owes nothing from before."""
        declarations = await self._runner.project.declarations()
        declared = schedules(declarations.registry.program)
        await self._database.migrate("schedules", [_create_table])
        handled = dict(await self._database.read(lambda sql: sql("SELECT schedule, handled FROM schedules")))
        for key in handled.keys() - {schedule.key for schedule in declared}:
            await self._write("DELETE FROM schedules WHERE schedule = ?", key)
        for schedule in declared:
            if schedule.key not in handled:
                await self._mark_handled(schedule, now)
            elif moment := newest_tick(schedule.cron, datetime.fromisoformat(handled[schedule.key]), now):
                try:
                    await tick(self._runner, declarations, schedule, moment)
                except AxonError as error:
                    _log.error("A tick of %s waits for the next minute: %s", schedule.daemon, error)
                else:
                    await self._mark_handled(schedule, moment)

    async def _mark_handled(self, schedule: Schedule, moment: datetime) -> None:
        statement = (
            "INSERT INTO schedules VALUES (?, ?) ON CONFLICT (schedule) DO UPDATE SET handled = excluded.handled"
        )
        await self._write(statement, schedule.key, moment.isoformat())

    async def _write(self, statement: str, *parameters: str) -> None:
        await self._database.write(lambda sql: sql(statement, *parameters))


def _minute(moment: datetime) -> float:
    return moment.timestamp() // 60


def _create_table(sql: Sql) -> None:
    sql("CREATE TABLE schedules (schedule TEXT PRIMARY KEY, handled TEXT NOT NULL)")
