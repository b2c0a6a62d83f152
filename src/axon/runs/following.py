"""`follow_events`, which gives a reader the events of a run that any process may be working on."""

import asyncio
import contextvars
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from axon.background import start_detached
from axon.errors import Conflict
from axon.events import Ended, Event
from axon.journal.runs import Run
from axon.position import ROOT
from axon.runs.drafts import DraftReader
from axon.runs.reading import follow
from axon.runs.runner import Runner


def ending_of(run: Run) -> Ended:
    """Returns the event that ends a stream of this run."""
    return Ended(ROOT, run.status, run.output, stuck_on=run.stuck_on, error=run.error)


async def follow_events(runner: Runner, id: str, *, take_over: bool) -> AsyncGenerator[Event]:
    """Yields the run's stored events and the text of its answer. Its only `Ended` is the last event.

    With `take_over`, this process works on the run whenever no living one does, and what stops that work is raised.
    """
    pieces: list[Event] = []
    drafts = DraftReader(runner.journal, pieces.append)
    work: asyncio.Task[None] | None = None
    async with aclosing(follow(runner.journal, id, after=0)) as updates:
        async for update in updates:
            if update.caught_up:
                await drafts.catch_up(update.run)
            stored = [row.event for row in update.rows if not isinstance(row.event, Ended)]
            for event in (*stored, *pieces):
                yield event
            pieces.clear()
            if work and work.done():
                work.result()
                work = None
            if update.is_last:
                yield ending_of(update.run)
            elif take_over and work is None and await _is_left_to_anyone(runner, update.run):
                work = _start_work(runner, id)


async def _is_left_to_anyone(runner: Runner, run: Run) -> bool:
    """Whether the run waits for work that no process has taken, and that no cluster's worker will take."""
    if run.status != "running" or (await runner.project.queue()).workers_only:
        return False
    journal = runner.journal
    return not await journal.database.read(lambda sql: journal.is_owned(sql, run.id))


def _start_work(runner: Runner, id: str) -> asyncio.Task[None]:
    async def work() -> None:
        with suppress(Conflict):  # Another process was quicker.
            await runner.work(id)

    # The reader's context variables must not reach the tools of a run that someone else began.
    return start_detached(work(), contextvars.Context())
