"""Runs an ensemble's members side by side, each in its own lane, and lets their votes decide."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from axon.agents.stalls import Denied
from axon.agents.votes import Ballot, Camp, camps, carries
from axon.engine import prompts
from axon.engine.context import RunContext
from axon.engine.stops import Blocked, Parked
from axon.errors import AxonError, ModelError, StorageError
from axon.events import Breached, Counted, Escalated, Reviewed, Started, Voted
from axon.journal.lease import LeaseLost
from axon.lang.program import Ensemble
from axon.position import INPUT
from axon.subprocesses import SubprocessDied
from axon.values import Json

Member = Callable[[str, str], Awaitable[Json]]
"""Runs the agent of that name in the lane at that position."""

_Outage = ModelError | SubprocessDied


async def vote(lane: RunContext, ensemble: Ensemble, number: int, member: Member) -> Voted | Parked | _Outage:
    name, at = ensemble.agents[number], f"{lane.at}/{number}"
    if recorded := lane.record.find(Voted, at):
        return recorded
    try:
        return lane.note(Voted(at, name, await member(name, at)))
    except (Parked, ModelError, SubprocessDied) as undecided:
        return undecided
    except Blocked as blocked:
        if blocked.lane != at and not blocked.lane.startswith(f"{at}/"):
            raise
        return lane.note(Voted(at, name, None, blocked.message))
    except (StorageError, LeaseLost):
        raise
    except AxonError as error:
        return lane.note(Voted(at, name, None, str(error)))


async def _poll(lane: RunContext, ensemble: Ensemble, member: Member) -> list[Voted | Parked]:
    """Each member's vote. What has stopped them all, an outage or their shields, stops the ensemble."""
    record, seats = lane.record, [f"{lane.at}/{number}" for number in range(len(ensemble.agents))]
    everyone = (vote(lane, ensemble, number, member) for number in range(len(seats)))
    outcomes = await asyncio.gather(*everyone, return_exceptions=True)
    votes: list[Voted | Parked] = []
    for at, name, outcome in zip(seats, ensemble.agents, outcomes, strict=True):
        if isinstance(outcome, _Outage) and not all(isinstance(each, _Outage) for each in outcomes):
            votes.append(lane.note(Voted(at, name, None, str(outcome))))
        elif isinstance(outcome, Voted | Parked):
            votes.append(outcome)
        else:
            raise outcome
    abstained = _abstentions(votes)
    if len(abstained) == len(seats) and all(any(isinstance(e, Breached) for e in record.under(at)) for at in seats):
        raise Blocked(lane.at, "\n".join(f"{each.member}: {each.abstained}" for each in abstained))
    # The run may now park, and an input that a shield has refused or masked must not wait with it.
    if not lane.at and record.tainted and all(record.find(Started, at) or record.find(Voted, at) for at in seats):
        await record.drop(INPUT)
    return votes


async def decide(lane: RunContext, ensemble: Ensemble, member: Member, *, prose: bool) -> Json:
    outcomes = await _poll(lane, ensemble, member)
    parked = [each for each in outcomes if isinstance(each, Parked)]
    found = _camps(lane, ensemble, prose=prose)
    reached = carries(found, ensemble.quorum)
    if parked and not reached:
        raise Parked.together(parked)
    # The others may outvote a member that waits, but a person must hear of a call that may have acted.
    if in_doubt := [each for each in parked if any(question.reason == "doubt" for question in each.questions)]:
        raise Parked.together(in_doubt)
    _count(lane, ensemble, found)
    if reached:
        return found[0].value
    dissent = [f"{', '.join(camp.members)}: {prompts.cut(prompts.text(camp.value), 500)}" for camp in found]
    abstained = [f"{each.member} abstained: {each.abstained}" for each in _abstentions(outcomes)]
    message = "\n".join([f"No answer reached the quorum of {ensemble.quorum}.", *dissent, *abstained])
    if lane.decision(Escalated(f"{lane.at}/quorum", lane.at, "quorum", message)).verdict == "approve":
        return found[0].value
    raise Denied("There was no quorum, and a reviewer took none of the answers.")


def agreed_so_far(lane: RunContext, ensemble: Ensemble, *, prose: bool) -> Camp | None:
    """The winner among the votes on record. A member that uses up the ensemble's budget cannot undo a quorum."""
    record, found = lane.record, _camps(lane, ensemble, prose=prose)
    doubts = (event for event in record.under(lane.at) if isinstance(event, Escalated) and event.reason == "doubt")
    if not carries(found, ensemble.quorum) or not all(record.find(Reviewed, doubt.at) for doubt in doubts):
        return None
    _count(lane, ensemble, found)
    return found[0]


def _camps(lane: RunContext, ensemble: Ensemble, *, prose: bool) -> list[Camp]:
    votes = ((lane.record.find(Voted, f"{lane.at}/{number}"), weight) for number, weight in enumerate(ensemble.weights))
    ballots = [Ballot(each.member, weight, each.value) for each, weight in votes if each and each.abstained is None]
    return camps(ballots, prose=prose)


def _count(lane: RunContext, ensemble: Ensemble, found: Sequence[Camp]) -> None:
    members = [camp.members for camp in found]
    lane.once(Counted(lane.at, members, float(ensemble.quorum), carries(found, ensemble.quorum)))


def _abstentions(outcomes: Sequence[Voted | Parked]) -> list[Voted]:
    return [each for each in outcomes if isinstance(each, Voted) and each.abstained is not None]
