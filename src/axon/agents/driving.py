"""Works on a claimed run until it finishes or parks, and records how it ended."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from axon.agents.cast import Cast
from axon.agents.forged import forging_stall
from axon.agents.performing import perform, perform_member
from axon.agents.remembering import forget_run
from axon.child import ChildDied
from axon.engine.billing import charge_interrupted
from axon.engine.lane import Lane
from axon.engine.record import Record
from axon.engine.stops import Blocked, Diverged, Drained, Latch, Parked
from axon.errors import AxonError, BudgetExhausted, ModelError, StorageError
from axon.events import Accepted, Claimed, Ended, Escalated, Status
from axon.journal.claim import Claim, Disowned
from axon.journal.journal import INPUT
from axon.journal.keys import KeyStore
from axon.values import Json

Complaints = Callable[[Json], Sequence[str]]


async def drive(cast: Cast, claim: Claim, record: Record, latch: Latch, complaints: Complaints | None) -> None:
    """A run that is drained or interrupted is left as it stands, for another process to take up."""
    ended, accepted = None, record.find(Accepted, "")
    assert accepted
    shielded = cast.shielded(accepted.name)
    # Masking leaves no event, so an earlier owner may have done it.
    record.tainted |= shielded and sum(isinstance(row.event, Claimed) for row in claim.rows) > 1
    try:
        charge_interrupted(record, claim.lane)
        outside = Lane.outside(record, cast.kit.supply, KeyStore(claim.open_database, accepted.tenant), latch)
        outcome, questions = await _outcome(cast, claim, accepted, outside, complaints)
        await record.flush()
        if outcome:
            unscanned = shielded and outcome.status in ("exhausted", "failed")  # It may not have got that far.
            ended = await claim.end(outcome, questions, record.seconds(), scrub=record.tainted or unscanned)
    except (Drained, Disowned):
        pass
    finally:
        if ended is None:
            await asyncio.shield(_let_go(claim, record))
    if ended and not ended.resumable and cast.program.memories:
        await forget_run(cast.kit.memories(), claim.run)


async def _let_go(claim: Claim, record: Record) -> None:
    await asyncio.gather(record.flush(), return_exceptions=True)
    await claim.release()


async def _outcome(
    cast: Cast, claim: Claim, accepted: Accepted, outside: Lane, complaints: Complaints | None
) -> tuple[Ended | None, Sequence[Escalated]]:
    record = outside.record
    input = await record.held(INPUT)
    saved = cast.scripts.get(accepted.name)
    wanted = await cast.wanted(accepted.output or (saved.output if saved else cast.returns(accepted.name)))
    if wanted and complaints:
        wanted = replace(wanted, complaints=complaints)
    if claim.lane:
        with suppress(Diverged):  # The count of the votes meets it again, and fails the run.
            await perform_member(cast, outside, accepted.name, claim.lane, input, wanted)
        return None, ()
    try:
        value = await perform(cast, outside, "", accepted.name, input, wanted, accepted.budgets, accepted.listener)
    except Parked as parked:
        status: Status = "escalated" if parked.questions else "hibernated"
        return Ended("", status, stuck_on=parked.stuck_on, stalled=parked.stalled), parked.questions
    except Blocked as blocked:
        return Ended("", "blocked", error=blocked.message), ()
    except BudgetExhausted as error:
        return Ended("", "exhausted", stuck_on=error.budget, error=str(error)), ()
    except (StorageError, Disowned):
        raise
    except (AxonError, Diverged) as error:
        outage = "provider" if isinstance(error, ModelError) else "sandbox" if isinstance(error, ChildDied) else None
        return Ended("", "failed", stuck_on=outage, error=str(error)), ()
    if stall := forging_stall(outside, cast.program.ensembles):
        return Ended("", "forged", value, stall.reason), ()
    return Ended("", "done", value), ()
