"""`Runner`, through which every way in starts, works on, resumes, reviews and cancels a run."""

import asyncio
import contextvars
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import aclosing, asynccontextmanager, suppress
from functools import partial

from axon.agents.memory import forget_run
from axon.engine.log import EventLog, Watch
from axon.engine.stops import Latch
from axon.errors import AxonError, Conflict, DamagedRun, UnknownRun
from axon.events import Accepted, Ended, Event, Resumed, Reviewed, Status, Text, Withdrawn
from axon.journal.journal import RequestKey
from axon.journal.lease import Given, Lease
from axon.journal.runs import Run
from axon.journal.sealing import NO_VERDICTS, Verdicts
from axon.journal.signals import run_stopped
from axon.position import ROOT, Position
from axon.runs import validation
from axon.runs.conversations import read_earlier_runs
from axon.runs.decisions import ReviewDecision, denials_by_expiry, question_meant
from axon.runs.drafts import DraftReader
from axon.runs.execution import execute_run
from axon.runs.interfaces import ProgramVersion, ProjectParts, RunObserver
from axon.runs.leases import LeaseWatcher
from axon.runs.reading import accepted_in, follow, read_accepted, read_events, require_whole_chain, was_reopened
from axon.runs.review import resume_events, review_events
from axon.runs.stopped_content import StoppedContent
from axon.runs.submission import RunRequest, check_request
from axon.usage import Budgets

_SCAN_SECONDS = 5.0
"""How long the scan of a run's sealed content may hold up its cancellation."""


class Runner:
    """A runner has one method for each thing that can be done to a project's runs.

    `submit`, `resume` and `review` only store and announce: they leave a run `running`, and it then waits for some
    process to call `work`. Where a method takes a `request_key`, a repeated call with that key acts only once.
    """

    def __init__(self, project: ProjectParts, observer: RunObserver | None = None) -> None:
        self.project = project
        self.journal = project.journal
        self._observer = observer or RunObserver()
        self._leases = LeaseWatcher(self.journal)

    async def submit(
        self,
        declarations: ProgramVersion,
        request: RunRequest,
        request_key: RequestKey | None = None,
        *,
        needs_model: bool = True,
    ) -> Run:
        """Checks the request, and stores a new run. Turn `needs_model` off if only the run's worker knows the model."""
        accepted, input = await check_request(self.journal, declarations, request, needs_model=needs_model)
        return await self._store_and_wake(
            lambda: self.journal.accept(
                accepted,
                request.attached,
                input,
                sources=declarations.stored,
                request_key=request_key,
                context=request.context,
            )
        )

    async def submit_leased(self, declarations: ProgramVersion, request: RunRequest) -> tuple[Run, Lease | None]:
        """As `submit`, for a caller that gives the run and its lease to `finish` at once. A cluster gives no lease."""
        if (await self.project.queue()).workers_only:
            return await self.submit(declarations, request), None
        accepted, input = await check_request(self.journal, declarations, request, needs_model=True)
        return await self.journal.accept_leased(
            accepted,
            request.attached,
            given=Given(input, request.context),
            sources=declarations.stored,
            on_rows=self._observer.on_rows,
        )

    async def work(
        self,
        id: str,
        *,
        lane: Position = ROOT,
        latch: Latch | None = None,
        watch: Watch | None = None,
    ) -> Run:
        """Leases a run and executes it in this process. Returns the run as it then stands.

        The work goes on until the run finishes or parks, the lease is lost, or `latch` is tripped with `Drained`.
        A `lane` such as `/1` is one member of an ensemble. `Conflict` says that a living process has the run.
        """
        ended = None
        async with self._executing(id, lane, latch=latch, watch=watch) as execution:
            ended = await execution
        return ended or await self.journal.run(id)

    async def finish(self, run: Run, watch: Watch | None = None, *, lease: Lease | None = None) -> Run:
        """Returns the run once it has finished or parked. It works on the run here, unless another process does."""
        queue = await self.project.queue()
        await queue.warn_if_unserved()
        if not queue.workers_only:
            with suppress(Conflict):  # A service on this machine was quicker.
                ended = None
                async with self._executing(run.id, ROOT, latch=None, watch=watch, lease=lease) as execution:
                    ended = await execution
                run = ended or await self.journal.run(run.id)
        if run.status == "running":
            return await self._wait_for(run, watch, may_take_over=not queue.workers_only)
        return run

    async def resume(
        self, id: str, budgets: Budgets, request_key: RequestKey | None = None, *, by: str | None = None
    ) -> Run:
        """Makes a parked or interrupted run wait for work again.

        New budgets go to the agents that stalled or, if none did, to the run itself.
        """
        if repeated := await self.journal.answered(request_key):
            return repeated
        run = await self.journal.run(id)
        events = await resume_events(self.project, run, budgets, by)
        return await self._store_and_wake(lambda: self.journal.reopen(run, events, request_key))

    async def review(self, id: str, decision: ReviewDecision, request_key: RequestKey | None = None) -> Run:
        """Records a decision on one of an escalated run's questions, and makes the run wait for work again."""
        if repeated := await self.journal.answered(request_key):
            return repeated
        run = await self.journal.run(id)
        events = await review_events(self.project, run, decision)
        try:
            return await self._store_and_wake(lambda: self.journal.reopen(run, events, request_key))
        except Conflict:
            # Someone else was quicker. If that was with the same question, the error says who and how.
            question_meant(await self.journal.run(id), await read_events(self.journal, id), decision)
            raise

    async def deny_expired(self) -> None:
        """Denies each question whose time is over, and makes its run wait for work again."""
        for run in await self.journal.with_expiring_questions():
            if denials := denials_by_expiry(run):
                # Someone else may have just acted on it. A damaged run stays parked, and `resume` says why.
                with suppress(Conflict, UnknownRun, DamagedRun):
                    await require_whole_chain(self.journal, run.id)
                    await self._store_and_wake(partial(self.journal.reopen, run, denials))

    async def cancel(self, id: str, request_key: RequestKey | None = None) -> Run:
        """Ends a run for good, whichever process works on it."""
        return await self._stop(id, "cancelled", request_key=request_key)

    async def fail(self, id: str, error: str) -> None:
        """Ends a run for good, with the status `failed`."""
        await self._stop(id, "failed", error=error)

    async def park(self, id: str, reason: str) -> None:
        """Hibernates a run that cannot go on, say for a tool that is gone. It can be resumed, so nothing is lost."""
        if lease := await self.journal.lease(id):
            await lease.end(Ended(ROOT, "hibernated", error=reason), (), lease.timing.seconds, scrub=False)

    async def accepted(self, id: str) -> Accepted:
        """Returns the run's first event, which says what was asked for."""
        return await read_accepted(self.journal, id)

    async def _stop(
        self, id: str, status: Status, *, error: str | None = None, request_key: RequestKey | None = None
    ) -> Run:
        run = await self.journal.stop(
            id,
            status,
            error,
            request_key=request_key,
            on_stopped=self._observer.on_stopped,
            verdicts=await self._verdicts(id),
        )
        await forget_run(self.project.memories, id)
        run_stopped.send(id)
        return run

    async def _verdicts(self, id: str) -> Verdicts:
        """What the shields make of the sealed rows of a run that is stopped, as far as they can tell in time."""
        if not await self.journal.has_sealed_rows(id):
            return NO_VERDICTS
        rows = await self.journal.rows(id, with_hidden=True)
        log = EventLog()
        for row in rows:
            log.append(row.tag, row.event)
        stopped = None
        with suppress(AxonError, TimeoutError):  # A broken project or a slow scanner must not keep a run from its end.
            async with asyncio.timeout(_SCAN_SECONDS):
                accepted = accepted_in(rows, id)
                registry = (await self.project.stored_declarations(accepted.program)).registry
                stopped = StoppedContent(registry, log, rows, partial(self.journal.held, id))
                await stopped.search(accepted.name, is_cut_short=True)
        if stopped is None:
            return NO_VERDICTS
        return stopped.verdicts()

    @asynccontextmanager
    async def _executing(
        self, id: str, lane: Position, *, latch: Latch | None, watch: Watch | None, lease: Lease | None = None
    ) -> AsyncIterator[Awaitable[Run | None]]:
        """Takes the lease on a run unless it is given one, and starts to execute it. The block awaits what it gets.

        The run has a task of its own, so that its context variables and its cancellations are not the caller's.
        """
        with self.project.in_use():
            try:
                accepted = accepted_in(lease.rows, id) if lease else await self.accepted(id)
                execute = await self._prepare(id, accepted)
                if watch:
                    watch = partial(_call_within, contextvars.copy_context(), watch)
                lease = lease or await self.journal.lease(id, lane, self._observer.on_rows)
                if lease is None:  # The run has finished or parked.
                    yield _do_nothing()
                    return
                with self._observer.on_lease(lease):
                    enter_span = partial(self._observer.enter_span, lease)
                    execution = execute(lease, latch=latch or Latch(), watch=watch, enter_span=enter_span)
                    task = asyncio.create_task(execution, context=_context_variables_for(lease))
                    with self._leases.watching(lease, task):
                        yield task
            except (Exception, asyncio.CancelledError):
                if lease:  # Work that never began has released nothing.
                    await asyncio.shield(lease.release())
                raise

    async def _prepare(self, id: str, accepted: Accepted) -> partial[Coroutine[None, None, Run | None]]:
        """Returns `execute_run` with all that it needs of the project. Raises if this process lacks any of that."""
        registry = (await self.project.stored_declarations(accepted.program)).registry
        validation.require_tools(registry, accepted.name)
        await validation.require_types(registry, accepted.name)
        validator = self.project.validator_for(id, accepted)
        earlier = await read_earlier_runs(self.journal, accepted)
        return partial(execute_run, registry, earlier=earlier, validator=validator)

    async def _wait_for(self, run: Run, watch: Watch | None, *, may_take_over: bool) -> Run:
        """Follows a run that another process has, until it has finished or parked."""
        after = await self._last_queued_seq(run.id) if watch else None
        drafts = None
        if watch and (await self.accepted(run.id)).streams:
            drafts = DraftReader(self.journal, watch)
        async with aclosing(follow(self.journal, run.id, after)) as updates:
            async for update in updates:
                run = update.run
                if watch:
                    for row in update.rows:
                        watch(row.event)
                if drafts and update.caught_up:
                    await drafts.catch_up(run)
                if may_take_over and update.caught_up and run.status == "running":
                    with suppress(Conflict):  # This succeeds once its owner has died, or released it.
                        run = await self.work(run.id, watch=watch and partial(_unless_text, watch))
                    if run.status != "running":
                        break
        if drafts:
            await drafts.catch_up(run)
        return run

    async def _store_and_wake(self, store: Callable[[], Awaitable[Run]]) -> Run:
        # The queue is reached first, so that a wrong address leaves behind no run that would start some other day.
        queue = await self.project.queue()
        run = await store()
        if run.status == "running":
            await queue.wake(run.id)
        return run

    async def _last_queued_seq(self, id: str) -> int:
        """Returns the `seq` of the row that last made the run wait for work."""
        rows = await self.journal.rows(id)
        return max((row.seq for row in rows if isinstance(row.event, Accepted | Resumed | Reviewed)), default=0)


def _context_variables_for(lease: Lease) -> contextvars.Context:
    """A run begins with the variables of whoever started it. Those of whoever resumes it must not reach its tools."""
    if was_reopened(lease):
        return contextvars.Context()
    return contextvars.copy_context()


def _call_within(variables: contextvars.Context, watch: Watch, event: Event) -> None:
    variables.run(watch, event)


def _unless_text(watch: Watch, event: Event) -> None:
    """The reader has been shown the draft of the run's last owner, so only the `DraftReader` knows what is new."""
    if not isinstance(event, Text | Withdrawn):
        watch(event)


async def _do_nothing() -> None:
    pass


def describe_fault(error: Exception) -> str:
    """Returns the reason to give `Runner.park` for an error that `Runner.work` raised."""
    if isinstance(error, AxonError):
        return str(error)
    return f"A fault in Axon: {error!r}"
