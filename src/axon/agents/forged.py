"""Finds whether a run's output rests on an answer that an agent forged after a stall."""

from collections.abc import Mapping

from axon.agents.performing import reviewers_answer
from axon.engine.context import RunContext
from axon.events import Called, Counted, Returned, Stalled, Started
from axon.lang.program import Ensemble


def forging_stall(lane: RunContext, ensembles: Mapping[str, Ensemble], at: str = "") -> Stalled | None:
    """The stall behind a forged answer that the finished lane at `at` gave or was given. None if there is none."""
    record = lane.record
    if reviewers_answer(lane, at):
        return None
    if (stall := record.find(Stalled, at)) and stall.policy == "forge":
        return stall
    if (started := record.find(Started, at)) and started.declared == "ensemble":
        return _among_votes(lane, ensembles, at, ensembles[started.name])
    for event in record.under(at):
        if isinstance(event, Called) and event.child and event.lane == at:
            returned = record.find(Returned, event.at)
            if returned and returned.outcome == "ok" and (stall := forging_stall(lane, ensembles, event.at)):
                return stall
    return None


def _among_votes(lane: RunContext, ensembles: Mapping[str, Ensemble], at: str, ensemble: Ensemble) -> Stalled | None:
    """A forged vote counts only if the answer would not have won without it."""
    count = lane.record.find(Counted, at)
    if count is None:
        return None
    seats = [ensemble.agents.index(member) for member in count.camps[0]]
    stalls = {seat: forging_stall(lane, ensembles, f"{at}/{seat}") for seat in seats}
    honest_weight = sum(ensemble.weights[seat] for seat in seats if stalls[seat] is None)
    if honest_weight >= ensemble.quorum:
        return None
    return next(filter(None, stalls.values()), None)
