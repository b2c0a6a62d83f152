"""The four stall policies. A stall is on record, so a resumed run takes up the policy where it was."""

from collections.abc import Awaitable

from axon.agents.agent import Job
from axon.engine.context import RunContext
from axon.engine.ledger import headroom
from axon.engine.stops import Parked, Stuck
from axon.errors import AxonError, BudgetExhausted
from axon.events import Continued, Escalated, Reviewed, Stalled
from axon.values import Json

_NO_PROGRESS = "its replies were rejected or its calls held back again and again, or it repeated itself"


class Denied(AxonError):
    """A reviewer would not let the work go on."""


async def see_through(job: Job) -> Json:
    """Works until there is an answer, the run parks, or the agent is exhausted."""
    lane, policy = job.lane, job.agent.on_stuck
    stalls = lane.record.all(Stalled, lane.at)
    if policy in ("hibernate", "escalate"):
        outcome = await _until_stuck(lane, job.attempt(0, _said_since(lane, policy)), policy)
        if not isinstance(outcome, Stalled):
            return outcome
        if policy == "escalate":
            _review(lane, len(lane.record.all(Stalled, lane.at)) - 1)
        raise Parked(outcome.reason, stalled=[lane.at])
    if policy == "forge":
        lane.ledger.kept = headroom(lane.ledger.budgets, lane.supply.price)
    first = stalls[0] if stalls else await _until_stuck(lane, job.attempt(0), policy)
    if not isinstance(first, Stalled):
        return first
    if len(stalls) > 1:
        last: Json | Stalled = stalls[1]
    else:
        last = await _until_stuck(lane, job.forge() if policy == "forge" else job.attempt(1), "give_up")
    if isinstance(last, Stalled):
        raise BudgetExhausted(first.reason if policy == "forge" else last.reason)
    return last


async def _until_stuck(lane: RunContext, work: Awaitable[Json], policy: str) -> "Json | Stalled":
    try:
        return await work
    except Stuck as stuck:
        if stuck.lane != lane.at:
            raise
        return lane.note(Stalled(lane.at, stuck.reason, policy))


def _review(lane: RunContext, number: int) -> Reviewed:
    reason = lane.record.all(Stalled, lane.at)[number].reason
    cause = _NO_PROGRESS if reason == "no_progress" else f"it has used its {reason}"
    question = Escalated(f"{lane.at}/stall{number}", lane.at, "stall", f"The agent is stuck: {cause}.")
    return lane.decision(question, reason)


def _said_since(lane: RunContext, policy: str) -> list[Continued]:
    """What people said at each stall that the loop has not gone on from yet."""
    events = lane.record.under(f"{lane.at}/0")
    heard = {e.stall for e in events if isinstance(e, Continued) and e.at.rpartition("/")[0] == f"{lane.at}/0"}
    pending = []
    for number in range(len(lane.record.all(Stalled, lane.at))):
        decision = _review(lane, number) if policy == "escalate" else Reviewed("", "resume")
        if decision.verdict == "deny":
            raise Denied("A reviewer denied the stuck agent any more work.")
        if number not in heard:
            guidance = str(decision.value) if decision.verdict == "guide" else None
            pending.append(Continued("", number, guidance, afresh=decision.verdict != "resume"))
    return pending
