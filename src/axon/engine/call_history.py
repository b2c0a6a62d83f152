"""The calls that one request or agent has made, sorted by what a new call must be compared with.

It is built from the lane's events alone, so a resumed run knows all that the first process knew.
"""

from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, groupby, islice

from axon.engine.admission import PastCall, Precedents
from axon.engine.catalogue import ASK, Action
from axon.engine.log import EventLog
from axon.engine.signatures import Signature, Signatures
from axon.events import Answered, Called, Checked, Escalated, Event, Observed, Rejected, Returned, Reviewed
from axon.position import Position
from axon.tools.kinds import Keyed, Unmarked
from axon.values import Json

MAX_RESEMBLED = 10
"""How many earlier calls a decision names."""


@dataclass(eq=False)
class _MadeCall:
    """A call that was made."""

    called: Called
    signature: Signature
    serial: int
    """Its place among the lane's events."""
    returned: Returned | None = None
    effects_at_failure: int = 0
    """How many effects there had been when the last script that made or reused it failed."""

    @property
    def script(self) -> Position:
        return self.called.at.parent

    @property
    def first_attempt(self) -> Position:
        return self.called.repeats or self.called.at

    @property
    def past(self) -> PastCall:
        return PastCall(self.called.at, self.called.tool, self.called.arguments, self.returned)


@dataclass
class _EqualCalls:
    """All the calls with one signature."""

    worked: list[_MadeCall] = field(default_factory=list)
    unmatched: deque[_MadeCall] = field(default_factory=deque)
    raised: list[_MadeCall] = field(default_factory=list)
    in_doubt: list[_MadeCall] = field(default_factory=list)
    declined_at: int | None = None
    """The place among the lane's events at which the latest of them ended with nothing done."""


@dataclass
class _ScriptCalls:
    """What the latest script has done so far."""

    open: dict[Position, _MadeCall] = field(default_factory=dict)
    own: list[_MadeCall] = field(default_factory=list)
    """The calls that it made or took over from a failed script. They are unmatched if it fails."""
    worked: set[Signature] = field(default_factory=set)
    taken: set[Position] = field(default_factory=set)
    """The positions of the calls whose results it reused."""
    to_take: dict[Signature, deque[_MadeCall]] = field(default_factory=dict)
    """The calls whose results `earlier` gives next."""


class CallHistory:
    """The calls of the agent or request at `lane`, as its attempt at the position `attempt` sees them."""

    def __init__(self, log: EventLog, lane: Position, attempt: Position, actions: Mapping[str, Action]) -> None:
        self._log = log
        self._lane = lane
        self._attempt = attempt
        self._script_depth = attempt.depth + 1
        self._unkeyed = {event.tool for event in log.within(lane) if isinstance(event, Called) and not event.keyed}
        self._signatures = Signatures(actions, filter(self.compares, actions.values()))
        self._format_1_arguments: dict[Position, Sequence[Json]] = {}
        self._is_loaded = False
        self._events_read = 0
        self._in_this_attempt = False

        self._calls: dict[str, _MadeCall] = {}
        self._equal: dict[Signature, _EqualCalls] = defaultdict(_EqualCalls)
        self._unmatched_of: dict[str, OrderedDict[Position, _MadeCall]] = defaultdict(OrderedDict)
        """By function and position: the unmatched calls for which the model has not said `again`."""
        self._in_doubt_of: dict[str, list[_MadeCall]] = defaultdict(list)
        self._latest_unsettled: dict[str, int] = defaultdict(int)
        """By function: the place of the latest call that has been unmatched or in doubt."""
        self._effects = 0
        self._script = _ScriptCalls()

    def compares(self, action: Action) -> bool:
        """Whether a call of this is decided by the calls before it. A keyed tool's is, if it once had no key."""
        if isinstance(action.tool.kind, Keyed):
            return action.tool.name in self._unkeyed
        return isinstance(action.tool.kind, Unmarked) or action.tool.name == ASK

    def note_arguments_of_reuse(self, at: Position, arguments: Sequence[Json]) -> None:
        """Takes a reused call's arguments from its replay. A journal of format 1 does not hold them."""
        self._format_1_arguments[at] = arguments

    async def prepare(self, tool: str, arguments: Sequence[Json]) -> None:
        """Has the tools parse this call's arguments, and those on record. Await it before the other methods."""
        if not self._is_loaded:
            for event in list(self._log.within(self._lane)):
                if isinstance(event, Called | Escalated) and event.lane == self._lane and _is_call(event):
                    assert event.tool
                    await self._signatures.parse(event.tool, event.arguments)
                elif isinstance(event, Returned) and event.at in self._format_1_arguments:
                    await self._signatures.parse(event.tool, self._format_1_arguments[event.at])
            self._is_loaded = True
        await self._signatures.parse(tool, arguments)

    @property
    def has_unmatched(self) -> bool:
        """Whether the script in progress may yet reuse an effect of a failed one."""
        if not self._is_loaded:
            return False
        self._read_new_events()
        return any(self._unmatched_of.values())

    def precedents(self, tool: str, arguments: Sequence[Json], *, for_earlier: bool) -> Precedents:
        """The earlier calls that bear on a call. `for_earlier` says that the script made it inside `earlier`."""
        self._read_new_events()
        signature = self._signatures.of(tool, arguments)
        if signature is None:
            return Precedents()
        equal = self._equal[signature]
        identity = signature.identity
        unmatched = next(iter(equal.unmatched), None)
        return Precedents(
            unmatched=_first(equal.unmatched),
            effect_since=unmatched is not None and unmatched.effects_at_failure != self._effects,
            in_doubt=_first(equal.in_doubt),
            raised=_first(reversed(equal.raised)),
            worked=_first(reversed(equal.worked)),
            worked_in_this_script=signature in self._script.worked,
            untaken=self._untaken(signature) if for_earlier else None,
            declined=self._is_still_declined(equal, identity),
            others_in_doubt=_some(self._in_doubt_of[identity]),
            others_unmatched=_some(self._unmatched_of[identity].values()),
        )

    def unsettled_attempt(self, tool: str, arguments: Sequence[Json]) -> Position | None:
        """The first attempt at an equal call that raised or is in doubt, unless it is being repeated just now."""
        self._read_new_events()
        if (signature := self._signatures.of(tool, arguments)) is None:
            return None
        equal = self._equal[signature]
        for call in (*equal.in_doubt, *equal.raised):
            if all(each.first_attempt != call.first_attempt for each in self._script.open.values()):
                return call.first_attempt
        return None

    def _untaken(self, signature: Signature) -> PastCall | None:
        """The newest script's results come first, in the order in which it made the calls."""
        if signature not in self._script.to_take:
            in_order = sorted(self._equal[signature].worked, key=lambda call: call.serial)
            by_script = [list(calls) for _, calls in groupby(in_order, key=lambda call: call.script)]
            self._script.to_take[signature] = deque(chain.from_iterable(reversed(by_script)))
        waiting = self._script.to_take[signature]
        while waiting and waiting[0].called.at in self._script.taken:
            waiting.popleft()
        return _first(waiting)

    def _is_still_declined(self, equal: _EqualCalls, identity: str) -> bool:
        """A call that began after the tool declined this one may have been made in its place."""
        return equal.declined_at is not None and self._latest_unsettled[identity] < equal.declined_at

    # Reading the events

    def _read_new_events(self) -> None:
        events = self._log.within(self._lane)
        for serial in range(self._events_read, len(events)):
            self._read(events[serial], serial)
        self._events_read = len(events)

    def _read(self, event: Event, serial: int) -> None:
        is_script = event.at.depth == self._script_depth
        is_call = event.at.depth == self._script_depth + 1
        match event:
            case Checked() if is_script:
                self._begin_script(event)
            case Called() if is_call:
                self._begin_call(event, serial)
            case Returned(outcome="reused") if is_call:
                self._reuse(event)
            case Returned(outcome="refused", source=str(source)) if is_call:
                self._repeat_error(source)
            case Returned() if is_call:
                self._end_call(event, serial)
                self._note_denial(event)
            case Rejected() | Observed(threw=True) if is_script:
                self._end_script(failed=True)
            case Answered() | Observed() if is_script:
                self._end_script(failed=False)

    def _begin_script(self, script: Checked) -> None:
        if self._in_this_attempt or not script.at.is_below(self._attempt):
            return
        # A retry is a rewrite of the whole attempt before it.
        self._in_this_attempt = True
        self._end_script(failed=True)
        for equal in self._equal.values():
            equal.unmatched.clear()
        self._unmatch(call for call in self._calls.values() if _ran(call))

    def _end_script(self, *, failed: bool) -> None:
        script, self._script = self._script, _ScriptCalls()
        for call in script.open.values():
            # A child that was stopped before it did anything is simply called again.
            if not call.called.child or acted(self._log.within(call.called.at)):
                self._doubt(call)
        if failed:
            self._unmatch(script.own)

    def _unmatch(self, calls: Iterable[_MadeCall]) -> None:
        in_order = sorted(calls, key=lambda call: call.serial)
        for call in in_order:
            call.effects_at_failure = self._effects
            self._note_unsettled(call)
            if call.called.tool != ASK:
                self._unmatched_of[call.signature.identity][call.called.at] = call
        for call in reversed(in_order):
            if call.returned and call.returned.outcome == "ok":
                self._equal[call.signature].unmatched.appendleft(call)

    def _begin_call(self, called: Called, serial: int) -> None:
        if called.at in self._script.open:  # It is made anew after a crash.
            return
        if _is_effect(called):
            self._effects += 1
        signature = self._signatures.of(called.tool, called.arguments)
        if signature is None or called.keyed or (called.read_only and called.tool != ASK):
            return
        call = _MadeCall(called, signature, serial)
        self._calls[called.at] = call
        self._script.open[called.at] = call
        if called.again:
            self._unmatched_of[signature.identity].clear()

    def _end_call(self, returned: Returned, serial: int) -> None:
        attempts = self._log.all(Called, returned.at)
        if returned.outcome == "declined" and len(attempts) == 1 and _is_effect(attempts[0]):
            self._effects -= 1
        call = self._script.open.pop(returned.at, None)
        if call is None:
            return
        call.returned = returned
        equal = self._equal[call.signature]
        equal.declined_at = None
        if returned.outcome == "ok":
            self._settle_attempts(call)
            equal.worked.append(call)
            self._script.to_take.pop(call.signature, None)
            self._script.own.append(call)
            self._script.worked.add(call.signature)
        elif returned.outcome == "withheld":
            # It has no result to reuse, so a repeat needs a person. Other calls of its tool may go on.
            equal.in_doubt.append(call)
            self._script.own.append(call)
        elif returned.outcome == "unknown" or len(attempts) > 1:
            self._doubt(call)
        elif returned.outcome == "raised":
            equal.raised.append(call)
        else:
            equal.declined_at = serial

    def _note_denial(self, returned: Returned) -> None:
        """A reviewer who denies a repeat takes the call for made. Other calls of its tool may then go on."""
        questions = [event for event in self._log.within(returned.at) if isinstance(event, Escalated)]
        if not questions or questions[-1].reason != "doubt" or questions[-1].lane != self._lane:
            return
        reviewed = self._log.find(Reviewed, questions[-1].at)
        signature = self._signatures.of(returned.tool, questions[-1].arguments)
        if reviewed is None or reviewed.verdict == "approve" or signature is None:
            return
        identity = signature.identity
        self._in_doubt_of[identity] = [call for call in self._in_doubt_of[identity] if call.signature != signature]
        for call in self._equal[signature].in_doubt:
            self._unmatched_of[identity].pop(call.called.at, None)
            self._script.own.append(call)

    def _doubt(self, call: _MadeCall) -> None:
        self._equal[call.signature].in_doubt.append(call)
        self._in_doubt_of[call.signature.identity].append(call)
        self._note_unsettled(call)

    def _note_unsettled(self, call: _MadeCall) -> None:
        identity = call.signature.identity
        self._latest_unsettled[identity] = max(self._latest_unsettled[identity], call.serial)

    def _settle_attempts(self, worked: _MadeCall) -> None:
        """A repeat that worked stands for the attempts before it."""
        if worked.called.repeats is None:
            return
        equal = self._equal[worked.signature]
        identity = worked.signature.identity
        for calls in (equal.raised, equal.in_doubt, self._in_doubt_of[identity]):
            calls[:] = [call for call in calls if call.first_attempt != worked.first_attempt]
        self._unmatched_of[identity].pop(worked.first_attempt, None)

    def _reuse(self, returned: Returned) -> None:
        source = self._source_of(returned)
        if source is None:
            return
        self._script.taken.add(source.called.at)
        unmatched = self._equal[source.signature].unmatched
        if source in unmatched:
            unmatched.remove(source)
            self._unmatched_of[source.signature.identity].pop(source.called.at, None)
            self._script.own.append(source)
            self._script.worked.add(source.signature)

    def _repeat_error(self, source: str) -> None:
        """A call that got the error of an equal, quarantined one has matched that call."""
        if call := self._calls.get(source):
            self._unmatched_of[call.signature.identity].pop(call.called.at, None)
            self._script.own.append(call)

    def _source_of(self, reused: Returned) -> _MadeCall | None:
        if reused.at not in self._format_1_arguments:
            return self._calls.get(reused.source or "")
        signature = self._signatures.of(reused.tool, self._format_1_arguments[reused.at])
        if signature is None:
            return None
        return next(iter(self._equal[signature].unmatched), None)


def acted(events: Iterable[Event]) -> bool:
    """Whether these events hold a call of a tool that may have changed something."""
    calls: set[Position] = set()
    for event in events:
        if isinstance(event, Called) and not event.read_only and not event.child:
            calls.add(event.at)
        elif isinstance(event, Returned) and event.outcome == "declined":
            calls.discard(event.at)
    return bool(calls)


def _is_call(event: Called | Escalated) -> bool:
    """Whether an event holds a call's arguments. A question about held content names a tool, and has none."""
    return isinstance(event, Called) or event.reason in ("approval", "doubt")


def _is_effect(called: Called) -> bool:
    return not called.read_only and called.tool != ASK


def _ran(call: _MadeCall) -> bool:
    return call.returned is not None and call.returned.outcome in ("ok", "withheld")


def _first(calls: Iterable[_MadeCall]) -> PastCall | None:
    return next((call.past for call in calls), None)


def _some(calls: Iterable[_MadeCall]) -> list[PastCall]:
    return [call.past for call in islice(calls, MAX_RESEMBLED)]
