"""Works on a claimed run until it finishes or parks, and records how it ended."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from axon.agents.forged import forging_stall
from axon.agents.performing import perform, perform_member
from axon.agents.registry import Registry
from axon.agents.remembering import forget_run
from axon.engine.billing import charge_interrupted
from axon.engine.context import RunContext
from axon.engine.log import EventLog, Watch
from axon.engine.stops import Blocked, Diverged, Drained, Latch, Parked
from axon.errors import AxonError, BudgetExhausted, ModelError, StorageError
from axon.events import Accepted, Claimed, Ended, Escalated, Event, Status
from axon.journal.keys import KeyStore
from axon.journal.lease import Lease, LeaseLost
from axon.position import INPUT
from axon.subprocesses import SubprocessDied
from axon.values import Json

Validator = Callable[[Json], Sequence[str]]


async def execute_run(
    registry: Registry,
    lease: Lease,
    *,
    earlier: Sequence[Sequence[Event]],
    latch: Latch,
    watch: Watch | None,
    validator: Validator | None,
) -> None:
    """A run that is drained or interrupted is left as it stands, for another process to take up."""
    record, complaints = EventLog(lease, watch), validator
    record.earlier = earlier
    ended, accepted = None, record.find(Accepted, "")
    assert accepted
    shielded = registry.shielded(accepted.name)
    # Masking leaves no event, so an earlier owner may have done it.
    record.tainted |= shielded and sum(isinstance(row.event, Claimed) for row in lease.rows) > 1
    try:
        charge_interrupted(record, lease.lane)
        outside = RunContext.outside(record, registry.binding, KeyStore(lease.open_database, accepted.tenant), latch)
        outcome, questions = await _outcome(registry, lease, accepted, outside, complaints)
        await record.flush()
        if outcome:
            unscanned = shielded and outcome.status in ("exhausted", "failed")  # It may not have got that far.
            ended = await lease.end(outcome, questions, record.seconds(), scrub=record.tainted or unscanned)
    except (Drained, LeaseLost):
        pass
    finally:
        if ended is None:
            await asyncio.shield(_let_go(lease, record))
    if ended and not ended.resumable and registry.program.memories:
        await forget_run(registry.resources.memories(), lease.run)


async def _let_go(lease: Lease, record: EventLog) -> None:
    await asyncio.gather(record.flush(), return_exceptions=True)
    await lease.release()


async def _outcome(
    registry: Registry, lease: Lease, accepted: Accepted, outside: RunContext, complaints: Validator | None
) -> tuple[Ended | None, Sequence[Escalated]]:
    record = outside.record
    input = await record.held(INPUT)
    saved = registry.scripts.get(accepted.name)
    wanted = await registry.output_spec(accepted.output or (saved.output if saved else registry.returns(accepted.name)))
    if wanted and complaints:
        wanted = replace(wanted, complaints=complaints)
    if lease.lane:
        with suppress(Diverged):  # The count of the votes meets it again, and fails the run.
            await perform_member(registry, outside, accepted.name, lease.lane, input, wanted)
        return None, ()
    try:
        value = await perform(registry, outside, "", accepted.name, input, wanted, accepted.budgets, accepted.listener)
    except Parked as parked:
        status: Status = "escalated" if parked.questions else "hibernated"
        return Ended("", status, stuck_on=parked.stuck_on, stalled=parked.stalled), parked.questions
    except Blocked as blocked:
        return Ended("", "blocked", error=blocked.message), ()
    except BudgetExhausted as error:
        return Ended("", "exhausted", stuck_on=error.budget, error=str(error)), ()
    except (StorageError, LeaseLost):
        raise
    except (AxonError, Diverged) as error:
        outage = (
            "provider" if isinstance(error, ModelError) else "sandbox" if isinstance(error, SubprocessDied) else None
        )
        return Ended("", "failed", stuck_on=outage, error=str(error)), ()
    if stall := forging_stall(outside, registry.program.ensembles):
        return Ended("", "forged", value, stall.reason), ()
    return Ended("", "done", value), ()
