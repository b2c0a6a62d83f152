"""Runs an ensemble's members side by side, each in its own lane, and lets their votes decide."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial

from axon.agents.set_aside import WorkSetAside
from axon.agents.stalls import Denied
from axon.agents.votes import Ballot, Camp, count_votes, winner
from axon.engine import prompts
from axon.engine.context import RunContext
from axon.engine.stops import Blocked, Parked
from axon.errors import AxonError, ModelError, StorageError
from axon.events import Breached, Counted, Escalated, Reviewed, SetAside, Started, Voted
from axon.journal.lease import LeaseLost
from axon.lang.program import Ensemble
from axon.position import INPUT, Position
from axon.subprocesses import SubprocessDied
from axon.values import Json

_Outage = ModelError | SubprocessDied

_ANSWER_CHARACTERS = 500
"""How much of each answer a reviewer is shown when there is no quorum."""


@dataclass(frozen=True)
class Poll:
    """One vote of an ensemble, in the lane of `ctx`. Its members are numbered from 0, in their declared order."""

    ctx: RunContext
    ensemble: Ensemble
    run_member: Callable[[str, Position], Awaitable[Json]]
    """Runs the agent of that name, in the lane at that position."""
    is_prose: bool

    async def decide(self) -> Json:
        """The answer that reaches the quorum. If none does, a reviewer is asked."""
        outcomes = await self._collect_votes()
        parked = [outcome for outcome in outcomes if isinstance(outcome, Parked)]
        camps = self._camps()
        won = winner(camps, self.ensemble.quorum)
        if parked and not won:
            raise Parked.together(parked)
        # The others may outvote a member that waits, but a person must hear of a call that may have acted.
        if in_doubt := [stop for stop in parked if any(question.reason == "doubt" for question in stop.questions)]:
            raise Parked.together(in_doubt)
        self._record_count(camps)
        if won:
            return won.value
        return self._as_reviewed(camps, _abstentions(outcomes))

    async def vote(self, number: int) -> Voted | Parked | _Outage:
        """One member's vote, as a step, or else what keeps it from voting for now."""
        lane = self.ctx.lane / number
        try:
            return await self.ctx.step(Voted, lane, partial(self._answer_or_abstain, number, lane))
        except (Parked, ModelError, SubprocessDied) as undecided:
            return undecided

    def winner_so_far(self) -> Camp | None:
        """The winner among the votes on record, unless a call is still in doubt."""
        ctx = self.ctx
        camps = self._camps()
        won = winner(camps, self.ensemble.quorum)
        questions = [event for event in ctx.log.within(ctx.lane) if isinstance(event, Escalated)]
        if not won or any(each.reason == "doubt" and not ctx.recorded(Reviewed, each.at) for each in questions):
            return None
        self._record_count(camps)
        return won

    @property
    def _member_lanes(self) -> list[Position]:
        return [self.ctx.lane / number for number in range(len(self.ensemble.agents))]

    async def _answer_or_abstain(self, number: int, lane: Position) -> Voted:
        name = self.ensemble.agents[number]
        try:
            return Voted(lane, name, await self.run_member(name, lane))
        except Blocked as blocked:
            if not blocked.lane.is_within(lane):
                raise
            return Voted(lane, name, None, abstained=blocked.message)
        except (ModelError, SubprocessDied, StorageError, LeaseLost):
            raise
        except AxonError as error:
            return Voted(lane, name, None, abstained=str(error))

    async def _collect_votes(self) -> list[Voted | Parked]:
        """Each member's vote. What has stopped them all, an outage or their shields, stops the ensemble."""
        lanes = self._member_lanes
        outcomes = await asyncio.gather(*map(self.vote, range(len(lanes))), return_exceptions=True)
        is_total_outage = all(isinstance(outcome, _Outage) for outcome in outcomes)
        votes: list[Voted | Parked] = []
        for lane, name, outcome in zip(lanes, self.ensemble.agents, outcomes, strict=True):
            if isinstance(outcome, Voted | Parked):
                votes.append(outcome)
            elif isinstance(outcome, _Outage) and not is_total_outage:
                votes.append(self.ctx.record_once(Voted(lane, name, None, abstained=str(outcome))))
            else:
                raise outcome
        abstentions = _abstentions(votes)
        if len(abstentions) == len(lanes) and all(map(self._has_breach, lanes)):
            message = "\n".join(f"{vote.member}: {vote.abstained}" for vote in abstentions)
            if all(self.ctx.recorded(SetAside, lane) for lane in lanes):
                raise WorkSetAside(message)
            raise Blocked(self.ctx.lane, message)
        await self._drop_unsafe_input()
        return votes

    def _has_breach(self, lane: Position) -> bool:
        return any(isinstance(event, Breached) for event in self.ctx.log.within(lane))

    async def _drop_unsafe_input(self) -> None:
        """The run may now park, and an input that a shield has refused or masked must not wait with it."""
        ctx = self.ctx
        if not ctx.is_root or not ctx.log.needs_scrub:
            return
        if all(ctx.log.find(Started, lane) or ctx.log.find(Voted, lane) for lane in self._member_lanes):
            await ctx.log.drop(INPUT)

    def _camps(self) -> list[Camp]:
        ballots = []
        for lane, weight in zip(self._member_lanes, self.ensemble.weights, strict=True):
            vote = self.ctx.recorded(Voted, lane)
            if vote and vote.abstained is None:
                ballots.append(Ballot(vote.member, weight, vote.value))
        return count_votes(ballots, is_prose=self.is_prose)

    def _record_count(self, camps: Sequence[Camp]) -> None:
        quorum = self.ensemble.quorum
        members = [camp.members for camp in camps]
        self.ctx.record_once(Counted(self.ctx.lane, members, float(quorum), reached=bool(winner(camps, quorum))))

    def _as_reviewed(self, camps: Sequence[Camp], abstentions: Sequence[Voted]) -> Json:
        """The strongest answer, once a reviewer has approved it."""
        lines = [f"No answer reached the quorum of {self.ensemble.quorum}."]
        for camp in camps:
            lines.append(f"{', '.join(camp.members)}: {prompts.cut(prompts.text(camp.value), _ANSWER_CHARACTERS)}")
        for vote in abstentions:
            lines.append(f"{vote.member} abstained: {vote.abstained}")
        question = Escalated(self.ctx.lane / "quorum", self.ctx.lane, "quorum", "\n".join(lines))
        if self.ctx.ask_reviewer(question).verdict != "approve":
            raise Denied("There was no quorum, and a reviewer took none of the answers.")
        return camps[0].value


def _abstentions(outcomes: Sequence[Voted | Parked]) -> list[Voted]:
    return [outcome for outcome in outcomes if isinstance(outcome, Voted) and outcome.abstained is not None]
