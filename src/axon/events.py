"""Everything that happens in a request or a run. A stream yields these, and the journal stores them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal, TypeAlias

from axon.usage import Budgets
from axon.values import Json

Status: TypeAlias = Literal[
    "running", "done", "forged", "escalated", "hibernated", "exhausted", "blocked", "failed", "cancelled"
]
Kind: TypeAlias = Literal["agent", "flow", "ensemble", "daemon", "script"]
Verdict: TypeAlias = Literal["answer", "approve", "deny", "guide", "resume"]
HoldReason: TypeAlias = Literal["repeat", "effect_since", "changed", "raised", "changed_in_doubt"]
CallOutcome: TypeAlias = Literal["ok", "reused", "declined", "raised", "withheld", "unknown", "refused"]


@dataclass(frozen=True)
class Event:
    at: str
    """The position, such as `/0/3/1`: attempt 0, step 3, call 1. A child's positions go on from its call's.

    It depends on no timing and no prompt text, so a replay finds each event where it left it.
    """


# A run


@dataclass(frozen=True)
class Accepted(Event):
    name: str
    declared: Kind
    program: str
    """The digest of the declarations that the run keeps."""
    output: str | None
    tenant: str
    session: str | None
    budgets: Budgets
    after: str | None = None
    """The run whose conversation this one continues."""
    listener: int = 0


@dataclass(frozen=True)
class Attached(Event):
    """An image or a PDF that goes with the prompt."""

    name: str
    media_type: str
    base64: str


@dataclass(frozen=True)
class Claimed(Event):
    """A process took the run, or one member of it, to work on."""


@dataclass(frozen=True)
class Resumed(Event):
    """A person asked for the run to go on, and may have given the lane at `at` new budgets."""

    budgets: Budgets


@dataclass(frozen=True)
class Ended(Event):
    """The run finished or parked. `stalled` has the lanes that wait for more budget."""

    status: Status
    output: Json = None
    stuck_on: str | None = None
    error: str | None = None
    stalled: Sequence[str] = ()


# A lane: one agent, flow or ensemble within a run


@dataclass(frozen=True)
class Started(Event):
    name: str
    declared: Kind
    input: Json
    budgets: Budgets
    output: str | None
    goal: str | None = None
    strategy: str | None = None
    memories: Sequence[str] = ()


@dataclass(frozen=True)
class Stalled(Event):
    """`reason` is a budget's name or `no_progress`."""

    reason: str
    policy: str


@dataclass(frozen=True)
class Continued(Event):
    """The loop goes on after the lane's n-th `stall`. `afresh` restarts the count of iterations."""

    stall: int
    guidance: str | None
    afresh: bool


@dataclass(frozen=True)
class Voted(Event):
    member: str
    value: Json
    abstained: str | None = None


@dataclass(frozen=True)
class Counted(Event):
    """`camps` has the members that agree with each other, strongest first."""

    camps: Sequence[Sequence[str]]
    quorum: float
    reached: bool


# The loop


@dataclass(frozen=True)
class Posed(Event):
    """A task was put to the model. `thread` names its conversation."""

    thread: str
    purpose: str
    prompt: str
    output: str | None
    seed: int


@dataclass(frozen=True)
class Asked(Event):
    """A model call begins, with this much reserved for it."""

    model: str
    tokens: int
    cost: Decimal


@dataclass(frozen=True)
class Text(Event):
    """A piece of the reply, as the model writes it. Only a stream has these."""

    text: str


@dataclass(frozen=True)
class Billed(Event):
    input_tokens: int
    output_tokens: int
    cost: Decimal
    fault: str | None = None


@dataclass(frozen=True)
class Replied(Event):
    """`spoiled` says why the reply cannot be used: the model or a budget cut it off, or a shield stopped it."""

    text: str
    spoiled: Literal["cut_off", "starved", "withheld", "sanitized"] | None = None
    iteration: bool = True
    prompt: str = ""
    """In a run, a digest of the prompt that the provider counted."""


@dataclass(frozen=True)
class Checked(Event):
    """The compiler passed a script. All but `source` is what a replay needs to run it again."""

    source: str
    answers: bool
    js: str
    variables: Sequence[str]
    lines: Sequence[int]
    kept: str
    clock: float
    seed: int | None = None
    """Of its random numbers. Scripts with one seed draw from one sequence. Format 1 has none."""
    rewrites: str | None = None
    """The failed script that it starts as."""


@dataclass(frozen=True)
class Called(Event):
    """A call is about to be made. `child` marks a flow or an agent, whose own events follow."""

    tool: str
    arguments: Sequence[Json]
    read_only: bool
    child: bool
    lane: str
    again: bool = False
    """The script made it inside `again`."""
    repeats: str | None = None
    """The first attempt at this call, which raised or is in doubt. The two have one idempotency key."""
    keyed: bool = False
    """It is made under a business key."""


@dataclass(frozen=True)
class Returned(Event):
    """How a call ended.

    - `ok`: the tool gave the value.
    - `reused`: no call was made, and the value is that of an equal one.
    - `declined`: the tool did nothing.
    - `raised`: the tool failed, perhaps after some of its work.
    - `withheld`: the tool ran, and a shield stopped what it gave.
    - `unknown`: the call is in doubt.
    - `refused`: the gate did not let the call through.
    """

    tool: str
    outcome: CallOutcome
    clock: float
    value: Json = None
    error: str | None = None
    arguments: Sequence[Json] | None = None
    """Of a reused call, which has no `Called` event."""
    source: str | None = None
    """The position of the call that was reused. One found by its key starts with its run's id, or with `request`."""


@dataclass(frozen=True)
class HeldBack(Event):
    """A call was not made, since it may repeat an earlier one. Its script stops there.

    - `repeat`: it equals a call that worked.
    - `effect_since`: it equals a call of a failed script, and something else has been done since.
    - `changed`: it differs from calls that a failed script made of that tool, and may be one of them reworded.
    - `raised`: it equals a call that raised.
    - `changed_in_doubt`: it differs from a call of that tool that is in doubt.
    """

    tool: str
    arguments: Sequence[Json]
    reason: HoldReason


@dataclass(frozen=True)
class Observed(Event):
    """What a look logged or threw. `lost`: it passed a limit. `undone`: it failed, and changed no variable."""

    text: str
    threw: bool = False
    lost: bool = False
    undone: bool = False


@dataclass(frozen=True)
class Rejected(Event):
    """A reply or its script failed. `free`: it spends no retry, since another limit bounds it."""

    diagnostics: Sequence[str]
    logs: str = ""
    lost: bool = False
    free: bool = False
    undone: bool = False
    """Its script ran, and changed no variable. In format 1, what such a script did to earlier variables stayed."""
    held_back: bool = False


@dataclass(frozen=True)
class Answered(Event):
    """A task's checked answer, and what its script logged."""

    value: Json
    logs: str = ""


# Shields and reviews


@dataclass(frozen=True)
class Breached(Event):
    """Says what a shield found, and never holds the thing itself."""

    shield: str
    crossing: str
    findings: Sequence[str]
    policy: str


@dataclass(frozen=True)
class Escalated(Event):
    """A question for a reviewer, whose answer would stand for that of `lane`."""

    lane: str
    reason: Literal["approval", "doubt", "breach", "stall", "quorum"]
    message: str
    tool: str | None = None
    arguments: Sequence[Json] = ()


@dataclass(frozen=True)
class Reviewed(Event):
    """The decision on the question at `at`. `value` is the answer or the guidance."""

    verdict: Verdict
    value: Json = None


_KINDS = {kind.__name__.lower(): kind for kind in Event.__subclasses__()}


def encode(event: Event) -> str:
    """ASCII, so that every store takes it, and in the order given, since scripts can see the order of keys."""
    fields = {"kind": type(event).__name__.lower(), **vars(event)}
    return json.dumps(fields, separators=(",", ":"), allow_nan=False, default=_plain)


def decode(data: Mapping[str, Any]) -> Event:
    fields = dict(data)
    if "cost" in fields:
        fields["cost"] = Decimal(fields["cost"])
    if "budgets" in fields:
        fields["budgets"] = Budgets.read(**fields["budgets"])
    return _KINDS[fields.pop("kind")](**fields)


def _plain(value: Budgets | Decimal) -> object:
    return vars(value) if isinstance(value, Budgets) else format(value, "f")
