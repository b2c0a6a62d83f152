"""Runs an ensemble's members side by side, each in its own lane, and lets their votes decide."""

import asyncio
from collections.abc import Awaitable, Callable

from axon.agents.stalls import Denied
from axon.agents.votes import Ballot, camps
from axon.child import ChildDied
from axon.engine import prompts
from axon.engine.lane import Lane
from axon.engine.stops import Blocked, Parked
from axon.errors import AxonError, ModelError, StorageError
from axon.events import Breached, Counted, Escalated, Started, Voted
from axon.journal.claim import Disowned
from axon.journal.journal import INPUT
from axon.lang.program import Ensemble
from axon.values import Json

Member = Callable[[str, str], Awaitable[Json]]
"""Runs the agent of that name in the lane at that position."""

_Outage = ModelError | ChildDied


async def vote(lane: Lane, ensemble: Ensemble, number: int, member: Member) -> Voted | Parked | _Outage:
    name, at = ensemble.agents[number], f"{lane.at}/{number}"
    if recorded := lane.record.find(Voted, at):
        return recorded
    try:
        return lane.note(Voted(at, name, await member(name, at)))
    except (Parked, ModelError, ChildDied) as undecided:
        return undecided
    except Blocked as blocked:
        if blocked.lane != at and not blocked.lane.startswith(f"{at}/"):
            raise
        return lane.note(Voted(at, name, None, blocked.message))
    except (StorageError, Disowned):
        raise
    except AxonError as error:
        return lane.note(Voted(at, name, None, str(error)))


async def _poll(lane: Lane, ensemble: Ensemble, member: Member) -> list[Voted | Parked]:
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
    abstained = [each for each in votes if isinstance(each, Voted) and each.abstained is not None]
    if len(abstained) == len(seats) and all(any(isinstance(e, Breached) for e in record.under(at)) for at in seats):
        raise Blocked(lane.at, "\n".join(f"{each.member}: {each.abstained}" for each in abstained))
    # The run may now park, and an input that a shield has refused or masked must not wait with it.
    if not lane.at and record.tainted and all(record.find(Started, at) or record.find(Voted, at) for at in seats):
        await record.drop(INPUT)
    return votes


async def decide(lane: Lane, ensemble: Ensemble, member: Member, *, prose: bool) -> Json:
    ballots, parked, abstained = [], [], []
    for outcome, weight in zip(await _poll(lane, ensemble, member), ensemble.weights, strict=True):
        if isinstance(outcome, Parked):
            parked.append(outcome)
        elif outcome.abstained is None:
            ballots.append(Ballot(outcome.member, weight, outcome.value))
        else:
            abstained.append(f"{outcome.member} abstained: {outcome.abstained}")
    found = camps(ballots, prose=prose)
    reached = bool(found) and found[0].weight >= ensemble.quorum
    if parked and not reached:
        raise Parked.together(parked)
    # The others may outvote a member that waits, but a person must hear of a call that may have acted.
    if in_doubt := [each for each in parked if any(question.reason == "doubt" for question in each.questions)]:
        raise Parked.together(in_doubt)
    lane.once(Counted(lane.at, [camp.members for camp in found], float(ensemble.quorum), reached))
    if reached:
        return found[0].value
    dissent = [f"{', '.join(camp.members)}: {prompts.cut(prompts.text(camp.value), 500)}" for camp in found]
    message = "\n".join([f"No answer reached the quorum of {ensemble.quorum}.", *dissent, *abstained])
    if lane.decision(Escalated(f"{lane.at}/quorum", lane.at, "quorum", message)).verdict == "approve":
        return found[0].value
    raise Denied("There was no quorum, and a reviewer took none of the answers.")
