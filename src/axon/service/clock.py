"""Starts the daemons' cron ticks. Of the ticks that came while no service ran, the newest runs, once."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim

from axon.errors import AxonError
from axon.journal.runs import Run
from axon.lang.program import Cron
from axon.project.runner import Runner
from axon.service.daemons import Schedule, schedules, tick
from axon.storage.database import Sql

_log = logging.getLogger(__name__)


def newest_tick(cron: Cron, after: datetime, now: datetime) -> datetime | None:
    """The last tick that is later than `after` and no later than `now`."""
    newest = None
    for local in CronSim(cron.expression, after.astimezone(ZoneInfo(cron.zone))):
        # Times in one zone compare by the wall clock, which repeats an hour each autumn.
        if (moment := local.astimezone(UTC)) > now:
            break
        newest = moment if moment > after else newest
    return newest


def _create(sql: Sql) -> None:
    sql("CREATE TABLE schedules (schedule TEXT PRIMARY KEY, handled TEXT NOT NULL)")


class Clock:
    def __init__(self, runner: Runner, wake: Callable[[Run], Awaitable[None]]) -> None:
        self._runner, self._wake = runner, wake
        self._database = runner.journal.database

    async def run(self, closing: asyncio.Event) -> None:
        while not closing.is_set():
            now = datetime.now(UTC)
            try:
                await self.advance(now)
            except AxonError as error:
                _log.error("The schedules wait for the next minute: %s", error)
            # A sleep does not follow the wall clock when that is set, or when the machine is suspended.
            while not closing.is_set() and datetime.now(UTC).timestamp() // 60 == now.timestamp() // 60:
                with suppress(TimeoutError):
                    await asyncio.wait_for(closing.wait(), 1)

    async def advance(self, now: datetime) -> None:
        """Starts what is due. A schedule that is new owes nothing from before."""
        declarations = await self._runner.project.declarations()
        declared = schedules(declarations.registry.program)
        await self._database.migrate("schedules", [_create])
        handled = dict(await self._database.read(lambda sql: sql("SELECT schedule, handled FROM schedules")))
        for key in handled.keys() - {schedule.key for schedule in declared}:
            await self._write("DELETE FROM schedules WHERE schedule = ?", key)
        for schedule in declared:
            if schedule.key not in handled:
                await self._note(schedule, now)
            elif moment := newest_tick(schedule.cron, datetime.fromisoformat(handled[schedule.key]), now):
                try:
                    if run := await tick(self._runner, declarations, schedule, moment):
                        await self._wake(run)
                except AxonError as error:
                    _log.error("A tick of %s waits for the next minute: %s", schedule.daemon, error)
                else:
                    await self._note(schedule, moment)

    async def _note(self, schedule: Schedule, moment: datetime) -> None:
        statement = (
            "INSERT INTO schedules VALUES (?, ?) ON CONFLICT (schedule) DO UPDATE SET handled = excluded.handled"
        )
        await self._write(statement, schedule.key, moment.isoformat())

    async def _write(self, statement: str, *parameters: str) -> None:
        await self._database.write(lambda sql: sql(statement, *parameters))
