"""The four stall policies: `hibernate`, `escalate`, `retry` and `forge`.

Each stall is on record, and the next attempt follows from those. So a resumed run takes up the policy where it was.
"""

from collections.abc import Awaitable, Mapping

from axon.agents.agent import Job
from axon.engine.context import RunContext
from axon.engine.stops import Parked, Stuck
from axon.errors import AxonError, BudgetExhausted
from axon.events import Called, Continued, Counted, Escalated, Returned, Reviewed, Stalled, Started
from axon.lang.program import Ensemble
from axon.position import ROOT, Position
from axon.values import Json

_NO_PROGRESS = "its replies were rejected or its calls held back again and again, or it repeated itself"


class Denied(AxonError):
    """A reviewer would not let the work go on."""


async def run_with_stall_policy(job: Job) -> Json:
    """Makes attempts at a job until there is an answer. Raises `Parked` to wait, or `BudgetExhausted` to give up."""
    ctx = job.ctx
    if job.agent.on_stuck == "forge":
        ctx.ledger.keep_back_for_forge(ctx.binding.price)
    while True:
        try:
            return await _next_attempt(job)
        except Stuck as stuck:
            if stuck.lane != ctx.lane:
                raise
            _record_stall(job, stuck)


def _next_attempt(job: Job) -> Awaitable[Json]:
    stalls = job.ctx.log.all(Stalled, job.ctx.lane)
    match job.agent.on_stuck, len(stalls):
        case _, 0:
            return job.attempt(0)
        case "hibernate" | "escalate", _:
            return job.attempt(0, _continuations(job))
        case _, 1 if stalls[0].policy == "give_up":
            raise BudgetExhausted(stalls[0].reason, stalls[0].detail)
        case "retry", 1:
            return job.attempt(1)
        case "forge", 1:
            return job.forge()
        case "forge", _:  # What the agent ran out of says more than what its one last call did.
            raise BudgetExhausted(stalls[0].reason, stalls[0].detail)
        case _:
            raise BudgetExhausted(stalls[1].reason, stalls[1].detail)


def _record_stall(job: Job, stuck: Stuck) -> None:
    """Records a stall, and raises `Parked` if the policy is to wait for a person."""
    ctx = job.ctx
    policy = job.agent.on_stuck
    earlier_stalls = len(ctx.log.all(Stalled, ctx.lane))
    if policy in ("retry", "forge"):
        gives_up = earlier_stalls or stuck.overbilled
        ctx.record(Stalled(ctx.lane, stuck.reason, "give_up" if gives_up else policy, stuck.detail))
        return
    enough = None
    if stuck.enough is not None:
        enough = format(stuck.enough, "f")
    ctx.record(Stalled(ctx.lane, stuck.reason, policy, detail=stuck.detail, enough=enough))
    if policy == "escalate":
        _ask_reviewer(ctx, earlier_stalls)
    raise Parked(stuck.reason, stalled=[ctx.lane], detail=stuck.detail)


def _ask_reviewer(ctx: RunContext, stall: int) -> Reviewed:
    """The decision on one of the lane's stalls, counted from 0."""
    stalled = ctx.log.all(Stalled, ctx.lane)[stall]
    reason = stalled.reason
    cause = _NO_PROGRESS if reason == "no_progress" else f"it has used its {reason}"
    message = f"The agent is stuck: {cause}."
    if stalled.detail:
        message = f"The agent is stuck. {stalled.detail}"
    question = Escalated(ctx.lane / f"stall{stall}", ctx.lane, "stall", message)
    return ctx.ask_reviewer(question, stuck_on=reason)


def _continuations(job: Job) -> list[Continued]:
    """What people said at each stall that the loop has not yet gone on from. The loop gives each its position."""
    ctx = job.ctx
    attempt = ctx.lane / 0
    events = ctx.log.within(attempt)
    gone_on_from = {event.stall for event in events if isinstance(event, Continued) and event.at.is_child_of(attempt)}
    continuations = []
    for stall in range(len(ctx.log.all(Stalled, ctx.lane))):
        decision = Reviewed(ROOT, "resume")
        if job.agent.on_stuck == "escalate":
            decision = _ask_reviewer(ctx, stall)
        if decision.verdict == "deny":
            raise Denied("A reviewer denied the stuck agent any more work.")
        if stall not in gone_on_from:
            guidance = str(decision.value) if decision.verdict == "guide" else None
            continuations.append(Continued(ROOT, stall, guidance, afresh=decision.verdict != "resume"))
    return continuations


# Whether an answer was forged


def forging_stall(ctx: RunContext, ensembles: Mapping[str, Ensemble], lane: Position = ROOT) -> Stalled | None:
    """The stall behind a forged answer that a finished lane gave or was given. None if there is none."""
    log = ctx.log
    if ctx.reviewers_answer(lane):
        return None
    if (stall := log.find(Stalled, lane)) and stall.policy == "forge":
        return stall
    if (started := log.find(Started, lane)) and started.declared == "ensemble":
        return _forging_stall_among_votes(ctx, ensembles, lane, ensembles[started.name])
    for event in log.within(lane):
        if isinstance(event, Called) and event.child and event.lane == lane:
            returned = log.find(Returned, event.at)
            if returned and returned.outcome == "ok" and (stall := forging_stall(ctx, ensembles, event.at)):
                return stall
    return None


def _forging_stall_among_votes(
    ctx: RunContext, ensembles: Mapping[str, Ensemble], lane: Position, ensemble: Ensemble
) -> Stalled | None:
    """A forged vote counts only if the answer would not have won without it."""
    count = ctx.log.find(Counted, lane)
    if count is None:
        return None
    winners = [ensemble.agents.index(member) for member in count.camps[0]]
    stalls = {number: forging_stall(ctx, ensembles, lane / number) for number in winners}
    unforged_weight = sum(ensemble.weights[number] for number in winners if stalls[number] is None)
    if unforged_weight >= ensemble.quorum:
        return None
    return next(filter(None, stalls.values()), None)
