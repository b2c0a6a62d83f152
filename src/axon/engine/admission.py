"""The rule that decides each call of a tool: it runs, is reused, is held back, waits, goes to a reviewer or is refused.

`decide` is a pure function. The gate gathers the facts for it, and carries out what it says.

To add a rule:
1. Give `CallFacts` a field for what the rule must know, and fill it in `Proposal.facts` (`proposal.py`).
   A proposal's call has the tool's `Action`, and the `RunContext` of the lane that makes the call.
2. Add its case to `decide`, and rows to the table in `tests/engine/test_admission.py`.
3. Word a new reason for `Refuse` or `HoldBack` in `call_reports.py`, and one for `AskReviewer` in `approvals.py`.
   Carry out a new kind of `Decision` in `CallStages.admit`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias, assert_never

from axon.capsule import CallMode
from axon.events import HoldReason, Returned
from axon.position import Position
from axon.tools.kinds import Keyed, ReadOnly, Repeatable, ToolKind, Unmarked
from axon.values import Json

ReviewReason: TypeAlias = Literal["approval", "doubt"]
"""Why a person is asked about a call: it needs an approval, or an equal call may already have acted."""

# The facts


@dataclass(frozen=True)
class TrustFacts:
    """What untrusted content may have had to do with a call."""

    content_has_entered: bool = False
    """Untrusted content has entered the run, or one that it continues."""
    tool_is_untrusted: bool = False
    script_is_clean: bool = True
    """Whoever wrote the call had been shown nothing that could derive from untrusted content."""
    values_are_trusted: bool = True
    """Every string and number outside its `free` arguments has a trusted origin."""


@dataclass(frozen=True)
class CallFacts:
    """A call that has no result on record."""

    kind: ToolKind
    mode: CallMode = "plain"
    is_listed: bool = True
    needs_approval: bool = False
    """Its tool is destructive, or a rule of its tool holds for it."""
    starts_child: bool = False
    """What it calls is a flow, an agent or a question, whose own calls pass the gate."""
    was_begun: bool = False
    """An earlier process began it, and recorded no result."""
    question: ReviewReason | None = None
    """What a reviewer has already been asked about it."""
    trust: TrustFacts = field(default_factory=TrustFacts)

    @property
    def is_guarded(self) -> bool:
        """Whether the rule on untrusted content applies. An untrusted tool that only reads can still carry data out."""
        if not self.trust.content_has_entered or self.starts_child:
            return False
        return self.trust.tool_is_untrusted or not isinstance(self.kind, ReadOnly)

    @property
    def may_be_planted(self) -> bool:
        """Whether it is guarded, and untrusted content may have chosen it or its arguments."""
        return self.is_guarded and not (self.trust.script_is_clean and self.trust.values_are_trusted)


@dataclass(frozen=True)
class PastCall:
    """An earlier call of the same request or agent. It has no `returned` if it was cut off."""

    at: Position
    tool: str
    arguments: Sequence[Json]
    returned: Returned | None


@dataclass(frozen=True)
class Precedents:
    """What the earlier calls of the same request or agent say about a new call."""

    unmatched: PastCall | None = None
    """An equal call that worked in a script which then failed. No rewrite has taken its result yet."""
    effect_since: bool = False
    """A new effect has been made since the script of `unmatched` failed."""
    in_doubt: PastCall | None = None
    """An equal call whose outcome is unknown."""
    raised: PastCall | None = None
    """The latest equal call that raised."""
    worked: PastCall | None = None
    """The latest equal call that worked."""
    worked_in_this_script: bool = False
    """The script in progress has itself made or reused an equal call."""
    untaken: PastCall | None = None
    """For the built-in `earlier`: the next equal call that worked, in any script, and that this one has not reused."""
    declined: bool = False
    """The tool declined an equal call, and nothing since then may have been made in its place."""
    others_in_doubt: Sequence[PastCall] = ()
    """Calls of the same tool, with any arguments, whose outcome is unknown."""
    others_unmatched: Sequence[PastCall] = ()
    """Unmatched calls of the same tool, with any arguments. A call inside `again` clears them."""


@dataclass(frozen=True)
class KeyStatus:
    """What is known of a call's business key. `done` has a result to give; `done_unrecorded` has none."""

    state: Literal["free", "under_way", "done", "done_unrecorded", "raised", "doubt"] = "free"
    same_arguments: bool = True


@dataclass(frozen=True)
class WhoCanBeAsked:
    """Who can be asked about a call. A request has no reviewer; a flow or a saved script has no model."""

    has_model: bool
    has_reviewer: bool


# The decisions


@dataclass(frozen=True)
class Execute:
    """Make the call."""


@dataclass(frozen=True)
class Reuse:
    """Give the result of an earlier call."""

    source: PastCall


@dataclass(frozen=True)
class ReuseKeyed:
    """Give the result that is stored under the key."""


@dataclass(frozen=True)
class Wait:
    """Another call has the key. Decide again when it has ended."""


@dataclass(frozen=True)
class HoldBack:
    """Stop the script, and tell the model which calls this one resembles."""

    reason: HoldReason
    resembles: Sequence[PastCall] = ()


@dataclass(frozen=True)
class AskReviewer:
    """Make the call only if a person approves it."""

    reason: ReviewReason


@dataclass(frozen=True)
class Refuse:
    """Make no call, and throw in the script."""

    reason: Literal["not_listed", "in_doubt", "key_done", "key_has_other_arguments", "needs_approval", "untrusted"]


Decision: TypeAlias = Execute | Reuse | ReuseKeyed | Wait | HoldBack | AskReviewer | Refuse


def decide(call: CallFacts, precedents: Precedents, key: KeyStatus, askable: WhoCanBeAsked) -> Decision:
    """What becomes of a call. The first case that applies decides."""
    if not call.is_listed:
        return Refuse("not_listed")
    if call.was_begun and call.starts_child:
        return Execute()
    match call.kind:
        case ReadOnly():
            return _read_only(call, precedents, askable)
        case Keyed():
            return _keyed(call, precedents, key, askable)
        case Repeatable():
            return _already_under_review(call, askable) or _go_ahead(call, askable)
        case Unmarked():
            return _already_under_review(call, askable) or _unmarked(call, precedents, askable)
        case other:
            assert_never(other)


def _read_only(call: CallFacts, precedents: Precedents, askable: WhoCanBeAsked) -> Decision:
    """Only `ask` has precedents here. Its answer follows from its arguments, so a rewrite need not pay for it twice."""
    if call.mode == "earlier" and precedents.untaken:
        return Reuse(precedents.untaken)
    if call.mode == "plain" and precedents.unmatched:
        return Reuse(precedents.unmatched)
    if call.was_begun:
        return Execute()
    return _go_ahead(call, askable)


def _keyed(call: CallFacts, precedents: Precedents, key: KeyStatus, askable: WhoCanBeAsked) -> Decision:
    if key.state == "under_way":
        return Wait()
    if key.state in ("done", "done_unrecorded", "doubt") and not key.same_arguments:
        return Refuse("key_has_other_arguments")
    if key.state == "done":
        return ReuseKeyed()
    if key.state == "done_unrecorded":
        return Refuse("key_done")
    if key.state == "doubt":
        return _in_doubt(askable)
    if key.state == "raised":
        return _key_that_raised(call, key, askable)
    # The key is free, so any precedent is a call from before the tool had its mark.
    if precedents.in_doubt:
        return _in_doubt(askable)
    if precedents.worked and not call.was_begun:
        return Reuse(precedents.worked)
    return _already_under_review(call, askable) or _go_ahead(call, askable)


def _key_that_raised(call: CallFacts, key: KeyStatus, askable: WhoCanBeAsked) -> Decision:
    """The model may retry the same call. Only a person can let other arguments take its place."""
    if call.was_begun or call.question == "doubt" or not askable.has_model:
        return _in_doubt(askable)
    if key.same_arguments and call.mode == "again":
        return _go_ahead(call, askable)
    if key.same_arguments:
        return HoldBack("raised")
    if call.mode == "again" and askable.has_reviewer:
        return AskReviewer("doubt")
    return Refuse("key_has_other_arguments")


def _unmarked(call: CallFacts, precedents: Precedents, askable: WhoCanBeAsked) -> Decision:
    if call.mode == "again" and precedents.in_doubt:
        return _in_doubt(askable)
    if call.mode == "again":
        return _go_ahead(call, askable)
    if precedents.unmatched and (call.mode == "earlier" or not precedents.effect_since):
        return Reuse(precedents.unmatched)
    if precedents.in_doubt:
        return _in_doubt(askable)
    if call.mode == "earlier" and precedents.untaken:
        return Reuse(precedents.untaken)
    if hold := _resemblance(call, precedents):
        return _hold_back(hold, askable)
    return _go_ahead(call, askable)


def _resemblance(call: CallFacts, precedents: Precedents) -> HoldBack | None:
    """Why the call may be a repeat that the model did not mean, if it may."""
    if precedents.unmatched:
        return HoldBack("effect_since", [precedents.unmatched])
    if precedents.raised:
        return HoldBack("raised", [precedents.raised])
    if precedents.worked_in_this_script and call.mode == "plain":
        return None
    if precedents.worked:
        return HoldBack("repeat", [precedents.worked])
    if precedents.others_in_doubt and not precedents.declined:
        return HoldBack("changed_in_doubt", precedents.others_in_doubt)
    if precedents.others_unmatched and not precedents.declined:
        return HoldBack("changed", precedents.others_unmatched)
    return None


def _already_under_review(call: CallFacts, askable: WhoCanBeAsked) -> Decision | None:
    """A question that was asked stands, whatever has happened since. So does the doubt that a crash leaves."""
    if call.was_begun or call.question == "doubt":
        return _in_doubt(askable)
    if call.question == "approval":
        return AskReviewer("approval")
    return None


def _go_ahead(call: CallFacts, askable: WhoCanBeAsked) -> Decision:
    """The decision for a call that repeats nothing."""
    if not (call.needs_approval or call.may_be_planted or call.question == "approval"):
        return Execute()
    if askable.has_reviewer:
        return AskReviewer("approval")
    if call.may_be_planted:
        return Refuse("untrusted")
    return Refuse("needs_approval")


def _in_doubt(askable: WhoCanBeAsked) -> Decision:
    """The decision for a call that may already have acted."""
    if askable.has_reviewer:
        return AskReviewer("doubt")
    return Refuse("in_doubt")


def _hold_back(hold: HoldBack, askable: WhoCanBeAsked) -> Decision:
    """With no model to say what it meant, a person must."""
    if askable.has_model:
        return hold
    return _in_doubt(askable)
