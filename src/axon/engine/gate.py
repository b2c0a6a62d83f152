"""The only way to a model or a tool. It applies the budgets, the shields and the journal, in that order."""

import asyncio
import hashlib
import secrets
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeAlias, assert_never

from axon.capsule import CallMode
from axon.engine.admission import (
    AskReviewer,
    CallFacts,
    Decision,
    Execute,
    HoldBack,
    KeyStatus,
    PastCall,
    Policy,
    Precedents,
    Refuse,
    Reuse,
    ReuseKeyed,
    Wait,
    decide,
)
from axon.engine.billing import complete
from axon.engine.call_history import CallHistory
from axon.engine.call_reports import held_back, refused
from axon.engine.call_reviews import denial, question_on_record
from axon.engine.catalogue import Action, unlisted_action
from axon.engine.context import RunContext
from axon.engine.keyed import KeyedCall
from axon.engine.replies import Prose, read_reply
from axon.engine.shielding import Withheld, holds, redacted, screen
from axon.engine.starts import ScriptClock
from axon.engine.stops import Diverged, Hold
from axon.engine.tool_call import Outcome, ToolCall
from axon.engine.transcript import Transcript
from axon.events import Billed, Called, HeldBack, Replied, Returned, Text
from axon.lang.rules import permits
from axon.tools.kinds import Keyed, Unmarked
from axon.tools.tool import OutcomeUnknown, ToolRaised
from axon.values import Json, canonical

Permit: TypeAlias = Callable[[], Awaitable[Returned]]
"""Does the rest of the work for a call that the gate has admitted."""

_KEY_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Proposal:
    """A call that has been examined, and waits for its decision."""

    call: ToolCall
    mode: CallMode
    is_listed: bool = True
    keyed: KeyedCall | None = None


@dataclass(frozen=True)
class Gate:
    """What a lane's scripts or steps reach the model and their tools through.

    A call passes three stages: `examine`, `decide` and `admit`. They are apart so that the calls which a script makes
    together can all be decided before any of them starts.
    """

    lane: RunContext
    actions: Mapping[str, Action]
    history: CallHistory | None = None
    """None for a flow, whose steps are not compared with each other."""
    has_model: bool = False
    """A model wrote the script, and can be told to write it again."""
    _request_id: str = field(default_factory=partial(secrets.token_hex, 16))

    async def ask(self, at: str, transcript: Transcript, *, prose_is_output: bool, iteration: bool) -> Replied:
        """The model's next reply. A reply that is a run's output is scanned as such, before it is stored."""
        lane, text, prompt = self.lane, "", ""
        if recorded := lane.record.find(Replied, at):
            if recorded.prompt and (bill := lane.record.find(Billed, at)):
                transcript.measured_earlier(bill.input_tokens, recorded.prompt)
            return recorded
        lane.check()
        is_output = holds(lane, at, "output")
        if not is_output and not holds(lane, at, "reply"):
            await lane.supply.model.prepare()
            watch = lane.record.watch if lane.record.streams and not lane.layers else None
            on_text = (lambda piece: watch(Text(at, piece))) if watch else None
            messages, bound = transcript.prompt(lane.supply.model)
            completion, starved = await complete(
                lane, at, messages, bound, repair=transcript.repairing, on_text=on_text
            )
            transcript.measured(completion.tokens)
            prompt = transcript.digest(lane.supply.model) if lane.record.lease else ""
            if completion.cut_off:
                cut_off = lane.note(Replied(at, "", "starved" if starved else "cut_off", iteration, prompt))
                if starved:
                    raise starved
                return cut_off
            text = completion.text
            if prose_is_output and lane.layers and isinstance(prose := read_reply(text, typed=False), Prose):
                text, is_output = prose.text, True
        try:
            text = str(await screen(lane, at, "output" if is_output else "reply", text))
        except Withheld as withheld:
            return lane.note(
                Replied(at, str(withheld), "sanitized" if withheld.free else "withheld", iteration, prompt)
            )
        return lane.note(Replied(at, text, None, iteration, prompt))

    def replay(self, at: str, tool: str, arguments: list[Json]) -> None:
        """Confirms that a call on record is the call that the script makes now."""
        called, returned = self.lane.record.find(Called, at), self.lane.record.find(Returned, at)
        clean = self._redacted(arguments)
        is_other_tool = returned is not None and returned.tool != tool
        if is_other_tool or (called and canonical(self._to_record(called.child, clean)) != _text(called.arguments)):
            raise self.lane.latch.trip(Diverged(f"The call of {tool} at {at} is not the one that the journal holds."))
        if self.history and returned and returned.outcome == "reused" and returned.arguments is None:
            self.history.saw_format_1_reuse(at, clean)

    async def call(self, at: str, tool: str, arguments: list[Json]) -> Returned:
        """Takes one call that has no result on record through all three stages. For a flow's step."""
        examined = await self.examine(at, tool, arguments)
        if isinstance(examined, Proposal):
            examined = self.admit(examined, self.decide(examined))
        return examined if isinstance(examined, Returned) else await examined()

    async def examine(
        self, at: str, tool: str, arguments: list[Json], mode: CallMode = "plain", clock: ScriptClock | None = None
    ) -> Proposal | Returned | Permit:
        """The first stage: scans a call's arguments and gathers what its decision needs. Some calls end here."""
        lane = self.lane
        lane.check()
        action = self.actions.get(tool)
        if action is None or not all(permits(layer.shield, action.names) for layer in lane.layers if action.names):
            unlisted = ToolCall(lane, at, unlisted_action(tool), [])
            return Proposal(unlisted, mode, is_listed=False)
        if lane.record.find(Called, at):
            self.replay(at, tool, arguments)
        else:
            try:
                await screen(lane, at, action.crossings[0], arguments)
            except Withheld as withheld:
                return self._without_a_call(at, tool, str(withheld))
        call = ToolCall(lane, at, action, self._redacted(arguments), clock)
        if self._may_have_an_outcome(call):
            held = await lane.record.held(f"{at}/{action.crossings[1]}")
            if held or holds(lane, at, action.crossings[1]):
                return partial(call.finish_held, held)
        if self.history and (self.history.compares(action) or not action.tool.read_only):
            await self.history.prepare(tool, call.arguments)
        if not isinstance(action.tool.kind, Keyed):
            return Proposal(call, mode)
        try:
            return Proposal(call, mode, keyed=await KeyedCall.look_up(lane, at, action, call.arguments))
        except (ToolRaised, OutcomeUnknown) as error:
            if lane.record.find(Called, at):
                return self._without_a_call(at, tool, f"A call of {tool} may have acted, and cannot be made again.")
            return partial(call.finish, Outcome("declined", str(error)))

    def decide(self, proposal: Proposal) -> Decision:
        """The second stage: puts the facts before the rule. It changes nothing."""
        call, action = proposal.call, proposal.call.action
        was_begun = self.lane.record.find(Called, call.at) is not None
        facts = CallFacts(
            kind=action.tool.kind,
            mode=proposal.mode,
            is_listed=proposal.is_listed,
            needs_approval=action.destructive,
            is_child=action.child is not None,
            was_begun=was_begun,
            question=question_on_record(call),
        )
        precedents = Precedents()
        if self.history and proposal.is_listed and self.history.compares(action):
            precedents = self.history.precedents(
                action.tool.name, call.arguments, for_earlier=proposal.mode == "earlier"
            )
        key = proposal.keyed.status(was_begun=was_begun) if proposal.keyed else KeyStatus()
        policy = Policy(has_model=self.has_model, has_reviewer=self.lane.record.lease is not None)
        return decide(facts, precedents, key, policy)

    def admit(self, proposal: Proposal, decision: Decision) -> Returned | Permit:
        """The third stage: carries out a decision. Raises `Parked` for a reviewer, and `Hold` for the model."""
        call = proposal.call
        match decision:
            case Execute():
                return partial(self._make, proposal)
            case Reuse(source):
                return self._reuse(call, source)
            case ReuseKeyed():
                return partial(self._reuse_keyed, proposal)
            case Wait():
                return partial(self._decide_anew, proposal, _KEY_POLL_SECONDS)
            case HoldBack(reason):
                name = call.action.tool.name
                raise Hold(HeldBack(call.at, name, call.arguments, reason), held_back(name, call.arguments, decision))
            case AskReviewer(reason):
                if error := denial(call, reason, proposal.keyed.attempts if proposal.keyed else 0):
                    return self._without_a_call(call.at, call.action.tool.name, error)
                return partial(self._make, proposal)
            case Refuse():
                return self._refuse(proposal, decision)
            case other:
                assert_never(other)

    def _redacted(self, arguments: list[Json]) -> list[Json]:
        return [redacted(self.lane, argument) for argument in arguments]

    def _to_record(self, is_child: bool, arguments: list[Json]) -> list[Json]:
        """What a flow gives an agent is recorded by that agent, once its shield has seen it."""
        return [] if is_child and self.history is None else arguments

    def _may_have_an_outcome(self, call: ToolCall) -> bool:
        """Whether an earlier process may have got as far as scanning this call's result."""
        if self.lane.record.find(Called, call.at):
            return True
        return bool(self.lane.layers) and isinstance(call.action.tool.kind, Keyed)

    # Making a call

    async def _make(self, proposal: Proposal) -> Returned:
        call, keyed = proposal.call, proposal.keyed
        self.lane.check()
        if keyed is None:
            called = self._called(proposal)
            return await call.make(called, self._idempotency_key(called))
        if held := await keyed.take():
            return await call.make_under_key(self._called(proposal), keyed, held)
        return await self._decide_anew(proposal, 0)

    def _called(self, proposal: Proposal) -> Called:
        call, action = proposal.call, proposal.call.action
        if begun := self.lane.record.find(Called, call.at):
            return begun
        is_child = action.child is not None
        return Called(
            call.at,
            action.tool.name,
            self._to_record(is_child, call.arguments),
            read_only=action.tool.read_only,
            child=is_child,
            lane=self.lane.at,
            again=proposal.mode == "again",
            repeats=self._unsettled_attempt(call) or self._twin_in_first_attempt(call),
            keyed=proposal.keyed is not None,
        )

    def _unsettled_attempt(self, call: ToolCall) -> str | None:
        if self.history and isinstance(call.action.tool.kind, Unmarked):
            return self.history.unsettled_attempt(call.action.tool.name, call.arguments)
        return None

    def _twin_in_first_attempt(self, call: ToolCall) -> str | None:
        """In a child that is itself a repeat: the equal call that its first attempt made at this place."""
        record, lane = self.lane.record, self.lane.at
        caller = record.find(Called, lane)
        if caller is None or caller.repeats is None:
            return None
        twin = record.find(Called, caller.repeats + call.at.removeprefix(lane))
        if twin is None or twin.tool != call.action.tool.name:
            return None
        if _text(twin.arguments) != _text(self._to_record(twin.child, call.arguments)):
            return None
        return twin.repeats or twin.at

    def _idempotency_key(self, called: Called) -> str:
        lease = self.lane.record.lease
        work = lease.run if lease else self._request_id
        return hashlib.sha256(f"{work}{called.repeats or called.at}".encode()).hexdigest()[:32]

    async def _decide_anew(self, proposal: Proposal, pause: float) -> Returned:
        """For a keyed call whose key someone else has taken."""
        assert proposal.keyed
        keyed = proposal.keyed
        while True:
            await asyncio.sleep(pause)
            self.lane.check()
            proposal = replace(proposal, keyed=await keyed.refreshed())
            decision = self.decide(proposal)
            if not isinstance(decision, Wait):
                break
            pause = _KEY_POLL_SECONDS
        admitted = self.admit(proposal, decision)
        return admitted if isinstance(admitted, Returned) else await admitted()

    # Answering a call without making it

    def _reuse(self, call: ToolCall, source: PastCall) -> Returned:
        assert source.returned
        call.action.tool.on_recorded_result()
        return self.lane.note(call.reused(source.returned.value, source.at, source.returned.clock))

    async def _reuse_keyed(self, proposal: Proposal) -> Returned:
        assert proposal.keyed and proposal.keyed.record
        record = proposal.keyed.record
        proposal.call.action.tool.on_recorded_result()
        if proposal.keyed.is_own_record:  # Its process died before the result reached the journal.
            return await proposal.call.finish(Outcome("ok", record.result))
        source = f"{record.attempt.run or 'request'}{record.attempt.at}"
        return await proposal.call.finish(Outcome("reused", record.result), source)

    def _refuse(self, proposal: Proposal, refusal: Refuse) -> Returned | Permit:
        call, record = proposal.call, proposal.keyed.record if proposal.keyed else None
        message = refused(call.action.tool, refusal, record.attempt.arguments if record else None)
        if refusal.reason == "key_has_other_arguments":  # It quotes another run, which no shield here has seen.
            return partial(call.finish, Outcome("refused", message))
        return self._without_a_call(call.at, call.action.tool.name, message)

    def _without_a_call(self, at: str, tool: str, error: str) -> Returned:
        if self.lane.record.find(Called, at):
            return self.lane.note(Returned(at, tool, "unknown", time.time(), error=error))
        return self.lane.note(Returned(at, tool, "refused", time.time(), error=error))


def _text(arguments: Sequence[Json]) -> str:
    return canonical(list(arguments))
