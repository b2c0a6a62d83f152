"""A worker's part in one run: the one loop, under Temporal's heartbeat."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import nullcontext, suppress

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from axon.cluster.pulses import BEAT_SECONDS, Pulses
from axon.cluster.workflows import Share
from axon.engine.stops import Drained, Latch
from axon.errors import AxonError, Conflict, StorageError, UnknownRun
from axon.events import Claimed, Event, Replied, Resumed, Returned, Reviewed, Voted
from axon.position import ENSEMBLE_START
from axon.project.runner import Runner
from axon.usage import Budgets

MAX_DEATHS = 5
"""A run fails when this many workers in a row have died without getting it one step further."""

_SUSPECT_DEATHS = 2
_MAX_FAULTS = 5

_log = logging.getLogger(__name__)


class Shifts:
    """Tripping `latch` with `Drained` hands every run back once its open calls have ended."""

    def __init__(self, runner: Runner, pulses: Pulses, latch: Latch) -> None:
        self._runner, self._journal, self._pulses, self._latch = runner, runner.journal, pulses, latch
        self._one_suspect = asyncio.Lock()

    @activity.defn
    async def work(self, share: Share) -> list[str]:
        """Gives the lanes to spread, if there are any. To raise is to ask Temporal for another attempt."""
        latch = Latch(self._latch)
        shift = asyncio.create_task(self._guarded(share, latch))
        while not shift.done():
            activity.heartbeat()
            try:
                await asyncio.wait([shift], timeout=BEAT_SECONDS)
            except asyncio.CancelledError:
                # Temporal has given the run to another worker, which waits while the open calls end here.
                latch.trip(Drained())
                if activity.is_worker_shutdown():
                    shift.cancel()
        if shift.cancelled() or (lanes := shift.result()) is None:
            raise ApplicationError("The run was handed back.", category=ApplicationErrorCategory.BENIGN)
        return lanes

    async def _guarded(self, share: Share, latch: Latch) -> list[str] | None:
        """Keeps every error's text out of Temporal, since it may quote the run."""
        try:
            return await self._shift(share, latch)
        except UnknownRun:  # It was cancelled and pruned while it waited.
            return []
        except Drained:
            return None
        except Exception as error:
            reason = str(error) if isinstance(error, AxonError) else f"A fault in Axon: {error!r}"
            _log.error("Run %s cannot go on here: %s", share.run, reason)
            if activity.info().attempt < _MAX_FAULTS or isinstance(error, StorageError):
                return None  # Another worker may have what this one lacks, and the store may recover.
        try:
            if not share.lane:  # A member's fault comes up again when the votes are counted.
                await self._runner.park(share.run, reason)
        except AxonError:
            return None
        return []

    async def _shift(self, share: Share, latch: Latch) -> list[str] | None:
        while await self._pulses.is_taken(share):
            latch.check()
            await asyncio.sleep(0.25)
        deaths = _deaths(await self._events(share.run), share.lane) if activity.info().attempt > 1 else 0
        if deaths >= MAX_DEATHS:
            reason = f"{deaths} workers in a row died at the same step of this run. A tool may be crashing them."
            _log.error("Run %s failed: %s", share.run, reason)
            with suppress(Conflict):
                await self._runner.fail(share.run, reason)
            return []
        # The runs that died beside a killer are suspects too. Taken one at a time, only the killer dies again.
        async with self._one_suspect if deaths >= _SUSPECT_DEATHS else nullcontext():
            latch.check()
            if share.may_spread and (lanes := await self._spread(share.run)):
                return lanes
            with self._pulses.working_on(share):
                run = await self._runner.work(share.run, lane=share.lane, latch=latch)
        if run.status == "running":
            latch.check()
        return [] if share.lane or run.status != "running" else None

    async def _spread(self, id: str) -> list[str]:
        """The members of the run's ensemble that have yet to vote, if they can work apart."""
        if (accepted := await self._runner.accepted(id)).declared != "ensemble":
            return []
        events = await self._events(id)
        budgets = [
            accepted.budgets,
            *(event.budgets for event in events if isinstance(event, Resumed) and not event.at),
        ]
        if any(each != Budgets() for each in budgets):  # Members draw on the run's budgets through one ledger.
            return []
        members = (await self._runner.project.kept(accepted.program)).registry.program.ensembles[accepted.name].agents
        voted = {event.at for event in events if isinstance(event, Voted)}
        lanes = [lane for number in range(len(members)) if (lane := f"/{number}") not in voted]
        if len(lanes) < 2:
            return []
        await self._runner.work(id, lane=ENSEMBLE_START)
        return lanes

    async def _events(self, id: str) -> list[Event]:
        return [row.event for row in await self._journal.rows(id)]


def _deaths(events: Sequence[Event], lane: str) -> int:
    """How many owners the lane has lost since it last got further."""
    count = 0
    for event in reversed(events):
        if isinstance(event, Resumed | Reviewed):
            break
        if isinstance(event, Replied | Returned) and f"{event.at}/".startswith(f"{lane}/"):
            return count + 1
        count += event == Claimed(lane)
    return count
