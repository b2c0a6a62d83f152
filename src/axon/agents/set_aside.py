"""What becomes of a flow's step whose content a shield withholds: it gives no result, and is set aside."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self, cast

from axon.agents.agent import Job
from axon.engine.catalogue import Action
from axon.engine.context import RunContext
from axon.engine.gate import Gate
from axon.engine.log import EventLog
from axon.engine.set_aside import reasons_held_at, rest_held_at
from axon.engine.stops import Withheld
from axon.errors import ShieldBreach
from axon.events import Breached, Returned, Reviewed, SetAside, Started
from axon.position import Position
from axon.shields.findings import Crossing
from axon.values import Json


class WorkSetAside(ShieldBreach):
    """A shield withheld something that a flow, or an agent that a flow called, cannot go on without."""


async def screen_or_set_aside(ctx: RunContext, at: Position, crossing: Crossing, value: Json) -> Json:
    """The value as the shields let it go on. Raises `WorkSetAside` if they withhold it."""
    try:
        return await Gate(ctx, {}).screen(at, crossing, value)
    except Withheld as withheld:
        raise WorkSetAside(str(withheld)) from None


@contextmanager
def recording_set_aside(caller: RunContext, lane: Position) -> Iterator[None]:
    """Records that a lane ended by `WorkSetAside`. Its caller gets only the message of an error."""
    try:
        yield
    except WorkSetAside as set_aside:
        caller.record_once(SetAside(lane, str(set_aside)))
        raise


def reason_to_set_aside(log: EventLog, action: Action, result: Returned) -> str | None:
    """Why a step's call gave no value, if a shield is the cause."""
    if child := log.find(SetAside, result.at):
        return child.reason
    if result.outcome == "unknown":  # A doubt about an effect must end the flow, whatever was stopped.
        return None
    if repeats_stopped_call(result):
        return result.error
    if any(was_stopped(log, result.at / crossing) for crossing in (action.arguments_crossing, action.result_crossing)):
        return result.error
    return None


def repeats_stopped_call(result: Returned) -> bool:
    """Whether a call was refused since an equal one is done, and a shield stopped that one's result."""
    return result.outcome == "refused" and result.source is not None


@dataclass(frozen=True)
class PartialList:
    """The result of the step at `at`, of which a shield has quarantined some items."""

    at: Position
    passed: list[Json]
    reasons: Mapping[int, str]
    """What was found in each missing item, by its index in the whole list."""

    @classmethod
    async def held_for(cls, log: EventLog, at: Position) -> Self | None:
        """What the gate has kept of a step's quarantined list. None if no single items were to blame."""
        rest = await log.held(rest_held_at(at))
        reasons = cast(list[tuple[int, str]] | None, await log.held(reasons_held_at(at)))
        if not reasons or not isinstance(rest, dict) or not isinstance(rest["value"], list):
            return None
        return cls(at, rest["value"], dict(reasons))

    @property
    def numbers(self) -> list[int]:
        """The number of each item that passed, in the whole list. The first is 1."""
        return [index + 1 for index in range(len(self.passed) + len(self.reasons)) if index not in self.reasons]


def was_stopped(log: EventLog, place: Position) -> bool:
    """Whether a shield found a breach at this crossing, and no reviewer let the content through."""
    decision = log.find(Reviewed, place)
    is_approved = decision is not None and decision.verdict == "approve"
    return bool(log.all(Breached, place)) and not is_approved


class StepJob(Job):
    """The job of an agent that a flow calls. It does not start on a withheld input.

    Any other agent gets a note in the input's place. A flow would take the answer to that note for a real result.
    """

    async def _screen_input_and_recall(self) -> Started:
        started = await super()._screen_input_and_recall()
        if was_stopped(self.ctx.log, self.ctx.lane / "input"):  # The policy may have masked it, or withheld it.
            await screen_or_set_aside(self.ctx, self.ctx.lane, "input", self.input)
        return started
