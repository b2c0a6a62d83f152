"""The three stages of the gate that a call of a tool passes: `examine`, `decide` and `admit`."""

import asyncio
import hashlib
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Literal, TypeAlias, assert_never, cast

from axon.capsule import CallMode
from axon.engine import admission, call_reports
from axon.engine.admission import (
    AskReviewer,
    Decision,
    Execute,
    HoldBack,
    KeyStatus,
    Precedents,
    Refuse,
    Reuse,
    ReuseKeyed,
    ReviewReason,
    Wait,
    WhoCanBeAsked,
)
from axon.engine.approvals import ShownCall, cause_for_approval
from axon.engine.call_history import CallHistory
from axon.engine.catalogue import Action, unlisted_action
from axon.engine.context import RunContext
from axon.engine.keyed import KeyedCall
from axon.engine.masks.recorded import as_first_recorded, without_mask_numbers
from axon.engine.masks.reveal import ToolMasks
from axon.engine.proposal import CallWork, Proposal
from axon.engine.script_clock import ScriptClock
from axon.engine.set_aside import REST, has_quarantined_result
from axon.engine.shield import ShieldScreen
from axon.engine.stops import Diverged, Hold, Withheld
from axon.engine.tool_call import ToolCall, ToolResult
from axon.engine.trust.call_trust import examine_trust
from axon.engine.unmade_calls import not_made, refuse, reuse, reuse_keyed
from axon.events import Called, Escalated, HeldBack, Returned
from axon.position import Position
from axon.tools.images import images_from
from axon.tools.kinds import Keyed, Unmarked
from axon.tools.tool import OutcomeUnknown, ToolRaised
from axon.values import Json, canonical

Author: TypeAlias = Literal["model", "saved_script", "flow"]
"""What writes a lane's calls. Only a model can be told to write a call again. A flow's steps are never compared."""

_KEY_POLL_SECONDS = 0.1


class CallStages:
    """Takes the calls of one attempt through the gate. Whoever uses it records each result.

    The stages are apart so that the calls which a script makes together can all be decided before any of them starts.
    """

    def __init__(self, ctx: RunContext, shields: ShieldScreen, actions: Mapping[str, Action], author: Author) -> None:
        if ctx.redacted_kinds:
            actions = {name: ToolMasks.under(ctx, action).revealing_action() for name, action in actions.items()}
        self._ctx = ctx
        self._shields = shields
        self._actions = actions
        self._is_flow = author == "flow"
        self._askable = WhoCanBeAsked(has_model=author == "model", has_reviewer=ctx.is_run)
        self._history: CallHistory | None = None
        if not self._is_flow:
            self._history = CallHistory(ctx.log, ctx.lane, ctx.base, actions)

    @property
    def is_rewriting(self) -> bool:
        """Whether the script in progress may yet reuse an effect of a failed one."""
        return self._history is not None and self._history.has_unmatched

    def confirm_replay(self, at: Position, tool: str, arguments: list[Json]) -> None:
        """Raises `Diverged` if the journal holds a call at `at` that is not this one."""
        called = self._ctx.recorded(Called, at)
        returned = self._ctx.recorded(Returned, at)
        if called is None and returned is None:
            return
        # Numbers are left out, since a mask gets its number in the store, and an older run's masks have none.
        arguments = cast(list[Json], self._shields.with_kinds(arguments))
        if called and self._ctx.redacted_kinds:
            called = without_mask_numbers(called)
        is_other_tool = returned is not None and returned.tool != tool
        if is_other_tool or (called and not self._has_arguments(called, arguments)):
            raise self._ctx.latch.trip(Diverged(f"The call of {tool} at {at} is not the one that the journal holds."))
        if self._history and returned and returned.outcome == "reused" and returned.arguments is None:
            self._history.note_arguments_of_reuse(at, arguments)

    async def pass_all(self, at: Position, tool: str, arguments: list[Json]) -> Returned:
        """Takes one call through all three stages, and gives its result."""
        examined = await self.examine(at, tool, arguments)
        if isinstance(examined, Proposal):
            examined = self.admit(examined, self.decide(examined))
        return await _result_of(examined)

    # The stages

    async def examine(
        self, at: Position, tool: str, arguments: list[Json], mode: CallMode = "plain", clock: ScriptClock | None = None
    ) -> Proposal | Returned | CallWork:
        """The first stage: scans a call's arguments, and gathers what its decision needs. Some calls end here."""
        with images_from(self._ctx.log.image):  # Parsing the arguments reads the images among them.
            return await self._examine(at, tool, arguments, mode=mode, clock=clock)

    async def _examine(
        self, at: Position, tool: str, arguments: list[Json], *, mode: CallMode, clock: ScriptClock | None
    ) -> Proposal | Returned | CallWork:
        self._ctx.raise_if_stopped()
        action = self._actions.get(tool)
        if action is None or not self._ctx.permits(action.names):
            unlisted = ToolCall(self._ctx, self._shields, at, action=unlisted_action(tool), arguments=[])
            return Proposal(unlisted, mode, is_listed=False)

        call = ToolCall(
            self._ctx, self._shields, at, action=action, arguments=[], clock=clock, offers_rest=REST in self._actions
        )
        try:
            call = replace(call, arguments=await self._screened_arguments(call, arguments))
        except Withheld as withheld:
            return not_made(call, str(withheld))

        if self._may_have_a_result(call):
            held = await self._ctx.log.held(at / action.result_crossing)
            if held or self._shields.has_decided(at, action.result_crossing):
                return partial(call.finish_held, held)
        try:
            proposal = Proposal(call, mode, trust=await examine_trust(self._ctx, at, action, call.arguments))
            facts = proposal.facts
            if action.may_need_approval or facts.may_be_planted or facts.question == "approval":
                proposal = await self._examine_approval(proposal)
            if self._history and (self._history.compares(action) or not action.tool.read_only):
                await self._history.prepare(tool, proposal.call.arguments)
            if repeated := self._quarantined_before(proposal):
                return repeated
            if isinstance(action.tool.kind, Keyed):
                keyed = await KeyedCall.look_up(
                    self._ctx,
                    at,
                    action,
                    proposal.call.arguments,
                    untrusted=proposal.trust.source,
                    is_on_record=call.was_begun or facts.question is not None,
                )
                proposal = replace(proposal, keyed=keyed)
        except (ToolRaised, OutcomeUnknown) as error:
            if call.was_begun:
                return not_made(call, f"A call of {call.tool} may have acted, and cannot be made again.")
            return partial(call.finish, ToolResult("declined", str(error)))
        return await self._ready_for_a_doubt(proposal)

    def decide(self, proposal: Proposal) -> Decision:
        """The second stage: puts the facts before `admission.decide`. It changes nothing."""
        call = proposal.call
        precedents = Precedents()
        if self._history and proposal.is_listed and self._history.compares(call.action):
            precedents = self._history.precedents(call.tool, call.arguments, for_earlier=proposal.mode == "earlier")
        key = KeyStatus()
        if proposal.keyed:
            key = proposal.keyed.status(was_begun=call.was_begun)
        return admission.decide(proposal.facts, precedents, key, self._askable)

    def admit(self, proposal: Proposal, decision: Decision) -> Returned | CallWork:
        """The third stage: carries out a decision. Raises `Parked` for a reviewer, and `Hold` for the model."""
        call = proposal.call
        match decision:
            case Execute():
                return partial(self._make, proposal)
            case Reuse(source):
                return reuse(proposal, source)
            case ReuseKeyed():
                return partial(reuse_keyed, proposal)
            case Wait():
                return partial(self._decide_anew, proposal, _KEY_POLL_SECONDS)
            case HoldBack(reason):
                event = HeldBack(call.at, call.tool, call.arguments, reason)
                raise Hold(event, call_reports.held_back(call.tool, call.arguments, decision))
            case AskReviewer(reason):
                if denial := _ask_reviewer(proposal, reason):
                    return not_made(call, denial)
                return partial(self._make, proposal)
            case Refuse():
                return refuse(proposal, decision)
            case other:
                assert_never(other)

    # Examining a call

    async def _screened_arguments(self, call: ToolCall, arguments: list[Json]) -> list[Json]:
        """The arguments with masks. Raises `Withheld` if a shield stops them, or if the tool cannot take a mask."""
        ctx = self._ctx
        if call.was_begun:
            self.confirm_replay(call.at, call.tool, arguments)
            screened = await self._shields.mask(arguments)
        else:
            screened = await self._shields.screen(call.at, call.action.arguments_crossing, arguments, tool=call.tool)
        masked = cast(list[Json], screened)
        if not ctx.may_have_masks:
            return masked
        if (recorded := as_first_recorded(ctx.log, call.at, masked)) is not None:
            return recorded
        if refusal := await ToolMasks.under(ctx, call.action).refusal(masked):
            raise Withheld(refusal)
        return masked

    def _quarantined_before(self, proposal: Proposal) -> Returned | None:
        """The error of an equal call whose result was quarantined. A rewrite gets it again, and no call is made."""
        call = proposal.call
        if not (self._ctx.shields and self._history and self._history.compares(call.action)):
            return None
        if proposal.mode == "again" or call.was_begun or proposal.facts.question:
            return None
        past = self._history.precedents(call.tool, call.arguments, for_earlier=False).in_doubt
        if past is None or past.returned is None or not has_quarantined_result(self._ctx.log, past.returned):
            return None
        return Returned(call.at, call.tool, "refused", time.time(), error=past.returned.error, source=past.at)

    async def _shown(self, call: ToolCall) -> ShownCall:
        """The call with its arguments by name. Raises `ToolDeclined` if the tool would refuse them."""
        masks = ToolMasks.under(self._ctx, call.action)
        return ShownCall(
            call.arguments,
            named=await call.action.tool.validated(call.arguments),
            revealed=await masks.revealed_in(call.arguments),
            masked=masks.as_written_by_name(call.arguments),
        )

    def _may_have_a_result(self, call: ToolCall) -> bool:
        """Whether an earlier process may have got as far as scanning this call's result."""
        if call.was_begun:
            return True
        return bool(self._ctx.shields) and isinstance(call.action.tool.kind, Keyed)

    async def _examine_approval(self, proposal: Proposal) -> Proposal:
        """The proposal with any arguments that a reviewer changed, and with its cause for an approval.

        Raises `ToolDeclined` if the tool would refuse the arguments, so that no one is asked about them.
        """
        call = proposal.call
        tool = call.action.tool
        as_written = as_made = await self._shown(call)
        arguments = None
        if called := self._ctx.recorded(Called, call.at):
            if called.written is not None:
                arguments = list(called.arguments)
        elif changes := proposal.questions.approved_changes(as_written):
            arguments = tool.with_changes(call.arguments, changes)
        if arguments is not None:
            call = replace(call, arguments=arguments, written=call.arguments)
            as_made = await self._shown(call)
        cause = await cause_for_approval(self._ctx, call.at, call.action, as_made)
        if cause is None and self._was_written_for_another_signature(call):
            cause = f"{tool.name} has changed since this call was written, so its arguments may mean something else."
        return replace(proposal, call=call, cause=cause, as_written=as_written, as_made=as_made)

    def _was_written_for_another_signature(self, call: ToolCall) -> bool:
        """Whether the script or the flow that makes a call was parked on the same tool, before that changed."""
        return any(
            question.at.is_within(call.at.parent) and call.action.has_changed_since(question)
            for question in self._earlier_questions
        )

    @cached_property
    def _earlier_questions(self) -> Sequence[Escalated]:
        """Those on record at first use, one for each script and signature. A tool changes only between processes."""
        questions = (event for event in self._ctx.log.within(self._ctx.lane) if isinstance(event, Escalated))
        return list({(each.at.parent.parent, each.tool, each.signature): each for each in questions}.values())

    async def _ready_for_a_doubt(self, proposal: Proposal) -> Proposal:
        """The proposal with its arguments by name, if it is in doubt. No other call need be parsed for that."""
        call = proposal.call
        tool = call.action.tool
        if proposal.as_made or tool.read_only or not tool.parameters or self.decide(proposal) != AskReviewer("doubt"):
            return proposal
        with suppress(ToolRaised, OutcomeUnknown):
            return replace(proposal, as_made=await self._shown(call))
        return proposal

    # Making a call

    async def _make(self, proposal: Proposal) -> Returned:
        self._ctx.raise_if_stopped()
        proposal.label()
        if proposal.keyed is None:
            called = self._called_event(proposal)
            return await proposal.call.make(called, self._idempotency_key(called))
        if held_key := await proposal.keyed.take():
            return await proposal.call.make_under_key(self._called_event(proposal), proposal.keyed, held_key)
        return await self._decide_anew(proposal, 0)

    async def _decide_anew(self, proposal: Proposal, pause: float) -> Returned:
        """Waits until another call has let go of this call's key, and then takes this one through again."""
        assert proposal.keyed
        keyed = proposal.keyed
        while True:
            await asyncio.sleep(pause)
            self._ctx.raise_if_stopped()
            proposal = await self._ready_for_a_doubt(replace(proposal, keyed=await keyed.refreshed()))
            decision = self.decide(proposal)
            if not isinstance(decision, Wait):
                return await _result_of(self.admit(proposal, decision))
            pause = _KEY_POLL_SECONDS

    def _called_event(self, proposal: Proposal) -> Called:
        call = proposal.call
        if begun := self._ctx.recorded(Called, call.at):
            return begun
        return Called(
            call.at,
            call.tool,
            self._arguments_to_record(call.arguments, starts_child=call.action.starts_child),
            read_only=call.action.tool.read_only,
            child=call.action.starts_child,
            lane=self._ctx.lane,
            again=proposal.mode == "again",
            repeats=self._unsettled_attempt(call) or self._same_call_in_first_attempt(call),
            keyed=proposal.keyed is not None,
            written=call.written,
        )

    def _arguments_to_record(self, arguments: list[Json], *, starts_child: bool) -> list[Json]:
        """What a flow gives an agent is recorded by that agent, once its shield has seen it."""
        if starts_child and self._is_flow:
            return []
        return arguments

    def _has_arguments(self, called: Called, arguments: list[Json]) -> bool:
        to_record = self._arguments_to_record(arguments, starts_child=called.child)
        return canonical(called.as_written) == canonical(to_record)

    def _unsettled_attempt(self, call: ToolCall) -> Position | None:
        """The first attempt at an equal call of this lane, which raised or is in doubt."""
        if self._history and isinstance(call.action.tool.kind, Unmarked):
            return self._history.unsettled_attempt(call.tool, call.arguments)
        return None

    def _same_call_in_first_attempt(self, call: ToolCall) -> Position | None:
        """In a child that is itself a repeat: the equal call that its first attempt made at this place."""
        caller = self._ctx.recorded(Called, self._ctx.lane)
        if caller is None or caller.repeats is None:
            return None
        same_place = caller.repeats.extended_by(call.at.relative_to(self._ctx.lane))
        earlier = self._ctx.recorded(Called, same_place)
        if earlier is None or earlier.tool != call.tool or not self._has_arguments(earlier, call.arguments):
            return None
        return earlier.repeats or earlier.at

    def _idempotency_key(self, called: Called) -> str:
        """The same for every attempt at a call, and different for all other calls."""
        first_attempt = called.repeats or called.at
        return hashlib.sha256(f"{self._ctx.mode.id}{first_attempt}".encode()).hexdigest()[:32]


async def _result_of(admitted: Returned | CallWork) -> Returned:
    if isinstance(admitted, Returned):
        return admitted
    return await admitted()


def _ask_reviewer(proposal: Proposal, reason: ReviewReason) -> str | None:
    """Gives None if the reviewer approved, and otherwise the script's error. Until then, this raises `Parked`."""
    unnamed = ShownCall(proposal.call.arguments)
    questions = replace(proposal.questions, untrusted=proposal.explanation)
    if reason == "approval":
        return questions.ask_for_approval(proposal.as_written or unnamed, proposal.cause)
    attempts_under_key = proposal.keyed.attempts if proposal.keyed else 0
    return questions.ask_about_doubt(proposal.as_made or unnamed, attempts_under_key, proposal.cause)
