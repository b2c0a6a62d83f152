"""`execute_run`, which works on a leased run until it finishes or parks, and records how it ended."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from axon.agents.invoke import Invocation, invoke, invoke_member
from axon.agents.memory import forget_run
from axon.agents.registry import Registry
from axon.agents.saved import SavedScript
from axon.agents.set_aside import WorkSetAside
from axon.agents.stalls import forging_stall
from axon.engine.context import EnterSpan, RunContext, RunMode
from axon.engine.log import EventLog, Watch
from axon.engine.output import Validator
from axon.engine.stops import Blocked, Diverged, Latch, Parked, Stop
from axon.engine.trust.origins import Origins
from axon.errors import AxonError, BudgetExhausted, ModelError, StorageError
from axon.events import Accepted, Claimed, Ended, Escalated
from axon.journal import bills
from axon.journal.chain import Row
from axon.journal.keys import KeyStore
from axon.journal.lease import Lease, LeaseLost
from axon.journal.runs import Run
from axon.journal.spending import SpendingStore
from axon.lang.program import Type
from axon.position import ROOT
from axon.runs.conversations import EarlierRuns
from axon.runs.drafts import DraftWriter
from axon.runs.endings import explained
from axon.runs.reading import accepted_in
from axon.runs.run_log import RunLog
from axon.runs.stopped_content import StoppedContent
from axon.subprocesses import SubprocessDied
from axon.tools.context import Context
from axon.values import Json


class Drained(Stop):
    """The process is shutting down. What has begun may finish, and the run is left to be resumed."""


async def execute_run(
    registry: Registry,
    lease: Lease,
    *,
    earlier: EarlierRuns,
    latch: Latch,
    watch: Watch | None,
    validator: Validator | None,
    enter_span: EnterSpan,
) -> Run | None:
    """Works on a run from its start. Each step that the journal holds gives its recorded result, and is not repeated.

    `earlier` is the conversation that this run continues. `validator` adds the caller's checks of the answer.
    Returns the run once it has finished or parked. One that is drained or interrupted is left as it stands, for
    another process to take up.
    """
    log = RunLog(lease, watch, earlier.events)
    accepted = log.find(Accepted, ROOT)
    assert accepted, "it is the first event of every run"
    # An earlier owner may have masked something, which leaves no event.
    if registry.shielded(accepted.name) and _had_earlier_owner(lease):
        log.require_scrub()
    drafts = DraftWriter(lease, log.announce)
    reader = drafts.reader if accepted.streams else None
    mode = RunMode(
        lease.run,
        accepted.tenant,
        accepted.session,
        accepted_at=lease.rows[0].moment,
        news=earlier.news,
        source_of_news=earlier.source_of_news,
    )
    ctx = RunContext(
        mode=mode,
        log=log,
        binding=registry.model(),
        script_limits=registry.resources.limits,
        keys=KeyStore(log.open_database, accepted.tenant),
        spending=SpendingStore(lease.open_database, accepted.tenant, registry.resources.spending_limits),
        reader=reader,
        origins=Origins(registry.literals_reached(accepted.name)),
        caller=Context(lease.given.context, accepted.tenant, accepted.session, lease.run),
        latch=latch,
        enter_span=enter_span,
    )
    run = None
    try:
        _charge_interrupted_calls(log, lease)
        invocation = await _invocation(registry, accepted, input=lease.given.input, validator=validator)
        if not lease.lane.is_root:
            with enter_span(ROOT), suppress(Diverged):  # The count of the votes meets it again, and fails the run.
                await invoke_member(registry, ctx, invocation, lease.lane)
            await log.flush()
            return None

        questions: Sequence[Escalated] = ()
        try:
            with enter_span(ROOT):
                ended = _ended_with(registry, ctx, await invoke(registry, ctx, invocation))
        except (StorageError, LeaseLost):
            raise
        except Parked as parked:
            ended = _ended_by(parked)
            questions = parked.questions
        except (Blocked, Diverged, AxonError) as stop:
            ended = _ended_by(stop)
        if reader:
            reader.end_with(ended.output)
        await drafts.finish()
        run = await _end(registry, lease, log, ended, questions=questions)
    except (Drained, LeaseLost):
        pass
    finally:
        if run is None:
            await asyncio.shield(_release(lease, log))
            drafts.abandon()
    if run and not run.resumable and registry.program.memories:
        await forget_run(registry.resources.memories(), lease.run)
    return run


async def _end(registry: Registry, lease: Lease, log: RunLog, ended: Ended, *, questions: Sequence[Escalated]) -> Run:
    """Records the ending, and keeps from it and from the sealed rows whatever the shields have stopped or masked."""
    name = accepted_in(lease.rows, lease.run).name
    is_cut_short = ended.status in ("exhausted", "failed")
    if is_cut_short and registry.shielded(name):
        log.require_scrub()  # No shield may have seen the input.
    rows: Sequence[Row] = ()
    if log.has_sealed_rows:
        await log.flush()
        rows = await lease.rows_now()
    stopped = StoppedContent(registry, log, rows, log.held)
    await stopped.search(name, is_cut_short=is_cut_short and log.has_sealed_rows)
    ended = await explained(ended, log, stopped)
    verdicts = None
    if log.has_sealed_rows:
        verdicts = stopped.verdicts()
        if verdicts.stopped:
            log.require_scrub()
    last_entries = await log.take_unwritten()
    ending = asyncio.create_task(
        lease.end(ended, questions, log.seconds(), scrub=log.needs_scrub, verdicts=verdicts, last_entries=last_entries)
    )
    try:
        return await asyncio.shield(ending)
    except asyncio.CancelledError:
        # The lease is released next. If that overtook the ending, the last entries would be lost.
        await asyncio.gather(ending, return_exceptions=True)
        raise


def _had_earlier_owner(lease: Lease) -> bool:
    return sum(isinstance(row.event, Claimed) for row in lease.rows) > 1


def _charge_interrupted_calls(log: EventLog, lease: Lease) -> None:
    """Bills each model call in the leased lane that was open when its process died."""
    for asked in bills.of_rows(lease.rows).open_calls:
        if asked.at.is_within(lease.lane):
            log.append("run:recovered", bills.of_reservation(asked, "Its process died."))


async def _invocation(
    registry: Registry, accepted: Accepted, *, input: Json, validator: Validator | None
) -> Invocation:
    runnable = registry.runnables[accepted.name]
    declared: Type | str | None = registry.returns(accepted.name)
    if isinstance(runnable, SavedScript):
        declared = runnable.output
    output = await registry.output_spec(accepted.output or declared)
    if output and validator:
        output = replace(output, validate=validator)
    return Invocation(
        runnable=runnable,
        lane=ROOT,
        input=input,
        output=output,
        budgets=accepted.budgets,
        listener=accepted.listener,
    )


def _ended_with(registry: Registry, ctx: RunContext, answer: Json) -> Ended:
    if stall := forging_stall(ctx, registry.program.ensembles):
        return Ended(ROOT, "forged", answer, stuck_on=stall.reason)
    return Ended(ROOT, "done", answer)


def _ended_by(stop: Parked | Blocked | Diverged | AxonError) -> Ended:
    match stop:
        case Parked() if stop.questions:
            return Ended(ROOT, "escalated", stuck_on=stop.stuck_on, stalled=stop.stalled)
        case Parked():
            return Ended(ROOT, "hibernated", stuck_on=stop.stuck_on, error=stop.detail, stalled=stop.stalled)
        case Blocked():
            return Ended(ROOT, "blocked", error=stop.message)
        case WorkSetAside():
            return Ended(ROOT, "blocked", error=str(stop))
        case BudgetExhausted():
            return Ended(ROOT, "exhausted", stuck_on=stop.budget, error=str(stop))
        case ModelError():  # With `stuck_on`, a failed run can be resumed.
            return Ended(ROOT, "failed", stuck_on="provider", error=str(stop))
        case SubprocessDied():
            return Ended(ROOT, "failed", stuck_on="sandbox", error=str(stop))
        case _:
            return Ended(ROOT, "failed", error=str(stop))


async def _release(lease: Lease, log: EventLog) -> None:
    """Stores what can still be stored, and gives the run up."""
    await asyncio.gather(log.flush(), return_exceptions=True)
    await lease.release()
