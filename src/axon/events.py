"""The events of a request or a run. A stream yields them, `watch` is given them, and the journal stores them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal, TypeAlias, TypedDict

from axon.position import Position
from axon.usage import Budgets
from axon.values import Json

Status: TypeAlias = Literal[
    "running", "done", "forged", "escalated", "hibernated", "exhausted", "blocked", "failed", "cancelled"
]
Kind: TypeAlias = Literal["agent", "flow", "ensemble", "daemon", "script"]
Verdict: TypeAlias = Literal["answer", "approve", "deny", "guide", "resume"]
HoldReason: TypeAlias = Literal["repeat", "effect_since", "changed", "raised", "changed_in_doubt"]
CallOutcome: TypeAlias = Literal["ok", "reused", "declined", "raised", "withheld", "unknown", "refused"]
SpoiledBy: TypeAlias = Literal["cut_off", "starved", "withheld", "sanitized", "tool_call"]
LabelReason: TypeAlias = Literal["tool", "input", "derived", "steered"]

TIMERS = "timers"
"""Below a script, the segment under which its timers are numbered. So they shift the position of no call."""


@dataclass(frozen=True)
class Event:
    """One thing that happened in a request or a run. This is the base class of all events."""

    at: Position
    """Where it happened, such as `/0/3/1`: attempt 0, step 3, call 1. A position is a `str`."""

    def __post_init__(self) -> None:
        # Positions come as plain text from the journal, and from users.
        fields = vars(self)
        for name in ("at", "lane", "rewrites", "repeats"):
            if type(fields.get(name)) is str:
                fields[name] = Position(fields[name])


# A run


@dataclass(frozen=True)
class Accepted(Event):
    """A run was checked and stored. This is the first event of every run."""

    name: str
    declared: Kind
    program: str
    """The digest of the declarations that the run keeps."""
    output: str | None
    """The output type that the caller gave, in TypeScript."""
    tenant: str
    session: str | None
    budgets: Budgets
    after: str | None = None
    """The run whose conversation this one continues."""
    listener: int = 0
    """Which of a daemon's listeners runs."""
    after_rows: int | None = None
    """If the run `after` had not finished, how many rows its chain had."""
    python_type: str | None = None
    """The name of the Python type that `output` was made from."""
    streams: bool = False
    """The answer is shown as the model writes it."""


@dataclass(frozen=True)
class Attached(Event):
    """An image or a PDF was given with the prompt."""

    name: str
    media_type: str
    base64: str


@dataclass(frozen=True)
class Claimed(Event):
    """A process leased the run, or one member of its ensemble, to work on."""


@dataclass(frozen=True)
class Resumed(Event):
    """A person asked for the run to go on, and may have given the lane at `at` new budgets."""

    budgets: Budgets
    by: str | None = None
    """The person's name, if it is known."""


@dataclass(frozen=True)
class Ended(Event):
    """The run finished or parked."""

    status: Status
    output: Json = None
    stuck_on: str | None = None
    error: str | None = None
    stalled: Sequence[str] = ()
    """The positions of the lanes that wait for more budget."""


# A lane: one agent, flow or ensemble within a run


@dataclass(frozen=True)
class Started(Event):
    """An agent, a flow, an ensemble, a listener or a saved script began its work, in the lane at `at`."""

    name: str
    declared: Kind
    input: Json
    budgets: Budgets
    output: str | None
    goal: str | None = None
    strategy: str | None = None
    memories: Sequence[str] = ()
    """What the agent recalled for its input."""


@dataclass(frozen=True)
class Stalled(Event):
    """A lane ran out of a budget, or made no progress."""

    reason: str
    """A budget's name, or `no_progress`."""
    policy: str
    """The stall policy that applied, or `give_up`."""
    detail: str | None = None
    """The room that a refused call needed, or how a bill was above its reservation."""
    enough: str | None = None
    """For `max_tokens` and `max_cost`: a total that has room for the next call and a usual reply, as a decimal."""


@dataclass(frozen=True)
class Continued(Event):
    """An agent's loop went on after a stall."""

    stall: int
    """Which of the lane's stalls, counted from 0."""
    guidance: str | None
    afresh: bool
    """The count of iterations starts again."""


@dataclass(frozen=True)
class Voted(Event):
    """A member of an ensemble gave its answer, or abstained."""

    member: str
    value: Json
    abstained: str | None = None
    """Why the member has no answer."""


@dataclass(frozen=True)
class Counted(Event):
    """An ensemble's votes were counted."""

    camps: Sequence[Sequence[str]]
    """The groups of members that agree with each other, strongest first."""
    quorum: float
    reached: bool


# The loop


@dataclass(frozen=True)
class Posed(Event):
    """A task was put to the model."""

    thread: str
    """The conversation that it belongs to. The one with the tools is `main`."""
    purpose: str
    prompt: str
    output: str | None
    seed: int
    date: str | None = None
    """The day in UTC, which the model is told."""


@dataclass(frozen=True)
class ImagesShown(Event):
    """The call of `model` that is `Asked` next at this position has these images of tools in its prompt."""

    model: str
    images: Sequence[str]
    """Their ids. An image is listed for every call that has it."""


@dataclass(frozen=True)
class Asked(Event):
    """A call of `model` began, with these `tokens` and this `cost` reserved for it."""

    model: str
    tokens: int
    cost: Decimal
    cost_known: bool = True
    """False if the model has no known price. Format 1 did not record this."""


@dataclass(frozen=True)
class Text(Event):
    """A piece of the answer, as the model writes it. Only a stream has these, and they are not stored."""

    text: str


@dataclass(frozen=True)
class Withdrawn(Event):
    """The `Text` so far is not the answer after all, as when a script followed it. Only a stream has these."""


@dataclass(frozen=True)
class Billed(Event):
    """A model call ended, and was charged to the budgets."""

    input_tokens: int
    output_tokens: int
    cost: Decimal
    fault: str | None = None
    """Why the call gave no reply."""
    cost_known: bool = True
    """False if neither a price nor the provider says what the call cost. `cost` is then 0. Format 1 lacks this."""
    estimated: bool = False
    """True if the provider did not say what the call used, so that the figures are Axon's. Format 1 lacks this."""


@dataclass(frozen=True)
class Replied(Event):
    """The model replied."""

    text: str
    spoiled: SpoiledBy | None = None
    """Why the reply cannot be used.

    The model's own limit (`cut_off`) or a budget (`starved`) cut it off, or a shield stopped it (`withheld`) and may
    have asked for another (`sanitized`), or it was a call of a tool in the provider's own format (`tool_call`).
    """
    iteration: bool = True
    """It counts as an iteration of the run. The reply to a script's `ask` does not."""
    prompt: str = ""
    """In a run, a digest of the prompt that the provider counted."""


@dataclass(frozen=True)
class Checked(Event):
    """The compiler passed a script. All but `source` is what a replay needs to run it again."""

    source: str
    answers: bool
    """It builds an answer, and is not a look."""
    js: str
    variables: Sequence[str]
    lines: Sequence[int]
    kept: str
    clock: float
    seed: int | None = None
    """The seed of its random numbers. Scripts with one seed draw from one sequence. Format 1 has none."""
    rewrites: Position | None = None
    """The failed script that it starts as."""


@dataclass(frozen=True)
class Called(Event):
    """A call is about to be made."""

    tool: str
    arguments: Sequence[Json]
    read_only: bool
    child: bool
    """It runs a flow, an agent or an `ask`, whose own events follow."""
    lane: Position
    again: bool = False
    """The script made it inside `again`."""
    repeats: Position | None = None
    """The first attempt at this call, which raised or is in doubt. The two have one idempotency key."""
    keyed: bool = False
    """It is made under a business key."""
    written: Sequence[Json] | None = None
    """The arguments that the script wrote, if a reviewer changed them."""

    @property
    def as_written(self) -> list[Json]:
        """The arguments that the script wrote, whether or not a reviewer changed them."""
        if self.written is None:
            return list(self.arguments)
        return list(self.written)


@dataclass(frozen=True)
class ImageReturned(Event):
    """The result of the call at `at` holds an image. Its bytes are stored outside the chain."""

    tool: str
    image: str
    """Its id, which is a digest of its bytes."""
    media_type: str
    size: int
    """In bytes."""


@dataclass(frozen=True)
class Returned(Event):
    """A call ended. `outcome` says how:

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
    """The arguments of a reused call, which has no `Called` event."""
    source: str | None = None
    """The position of the call that was reused or, for a refused call, of an equal one whose result a shield stopped.

    One found by its key starts with its run's id, or with `request`.
    """

    @property
    def is_timer(self) -> bool:
        """Whether it says that a script's timer fired, and not that a call ended."""
        return self.at.parent.name == TIMERS


@dataclass(frozen=True)
class HeldBack(Event):
    """A call was not made, since it may repeat an earlier one. Its script stops there. `reason` says why:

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
    """A look ended. `text` is what it logged or threw."""

    text: str
    threw: bool = False
    lost: bool = False
    """It passed the limit on its time or memory."""
    undone: bool = False
    """It failed, and changed no variable."""


@dataclass(frozen=True)
class Rejected(Event):
    """A reply or its script failed. The model is shown the `diagnostics`."""

    diagnostics: Sequence[str]
    logs: str = ""
    lost: bool = False
    """Its script passed the limit on its time or memory."""
    free: bool = False
    """It spends no retry, since another limit bounds it."""
    undone: bool = False
    """Its script ran, and changed no variable. In format 1, what such a script did to earlier variables stayed."""
    held_back: bool = False
    """Its script stopped at a call that was held back."""


@dataclass(frozen=True)
class Answered(Event):
    """A task got its checked answer. `logs` is what its script logged."""

    value: Json
    logs: str = ""


# Shields and reviews


@dataclass(frozen=True)
class Breached(Event):
    """A shield found something. The event says what kind of thing, and never holds the thing itself."""

    shield: str
    crossing: str
    findings: Sequence[str]
    policy: str


@dataclass(frozen=True)
class SetAside(Event):
    """A shield withheld content, so the lane at `at`, or one `item` of a flow's loop, has no result."""

    reason: str
    item: int | None = None
    """The item's number in its list. The first is 1."""
    step: str | None = None
    """The name of the step at which the item was set aside."""


@dataclass(frozen=True)
class Untrusted(Event):
    """A label: what stands at `at` may derive from untrusted content. `reason` says how:

    - `tool`: it is the result of an untrusted tool.
    - `input`: it is given to an agent or a request, as an input, an attachment, a memory or a history.
    - `derived`: it is the result of a call whose arguments may derive from untrusted content.
    - `steered`: it is a reply of a model that had been shown untrusted content, or a call that such a reply made.
    """

    source: str
    """Where that content entered: the name of a tool, or words such as `the input of Triage`."""
    reason: LabelReason


class DoubtfulValue(TypedDict):
    """A string or a number in a call's arguments that has no trusted origin."""

    argument: str | None
    """The name of the argument that holds it."""
    value: str | float
    """A long text is cut."""
    origin: str
    """Where it came from, in words, such as `came from Inbox`."""


@dataclass(frozen=True)
class Escalated(Event):
    """A question was put to a reviewer."""

    lane: Position
    """The lane whose answer the reviewer may give in its place."""
    reason: Literal["approval", "doubt", "breach", "stall", "quorum"]
    message: str
    tool: str | None = None
    """The tool whose call, or whose held arguments or result, it is about."""
    arguments: Sequence[Json] = ()
    """The call's arguments, as the script wrote them."""
    named_arguments: Mapping[str, Json] | None = None
    """The call's arguments by name, as its tool validated them, with their defaults."""
    signature: str | None = None
    """A digest of the tool's signature. If that has changed by the time of the call, the question is asked anew."""
    asked: str | None = None
    """When it was asked, in ISO 8601 and UTC."""
    expires: str | None = None
    """When it counts as denied, in ISO 8601 and UTC."""
    doubtful: Sequence[DoubtfulValue] = ()
    """The first of the call's values that untrusted content may have chosen."""


@dataclass(frozen=True)
class Reviewed(Event):
    """A reviewer decided the question at `at`."""

    verdict: Verdict
    value: Json = None
    """The answer, or the guidance."""
    by: str | None = None
    """Who decided, if the reviewer had a name."""
    arguments: Mapping[str, Json] | None = None
    """The arguments that the reviewer changed before approving the call, by name."""
    expired: bool = False
    """No one decided in time, which counts as a denial."""


# The stored form

EVENT_TYPES: Mapping[str, type[Event]] = {
    "accepted": Accepted,
    "attached": Attached,
    "claimed": Claimed,
    "resumed": Resumed,
    "ended": Ended,
    "started": Started,
    "stalled": Stalled,
    "continued": Continued,
    "voted": Voted,
    "counted": Counted,
    "posed": Posed,
    "images_shown": ImagesShown,
    "asked": Asked,
    "text": Text,
    "withdrawn": Withdrawn,
    "billed": Billed,
    "replied": Replied,
    "checked": Checked,
    "called": Called,
    "image_returned": ImageReturned,
    "returned": Returned,
    "heldback": HeldBack,
    "observed": Observed,
    "rejected": Rejected,
    "answered": Answered,
    "breached": Breached,
    "set_aside": SetAside,
    "untrusted": Untrusted,
    "escalated": Escalated,
    "reviewed": Reviewed,
}
"""Each type of event by its wire name. These names and those of the fields are stored and hashed: never change one."""

_WIRE_NAMES = {event_type: name for name, event_type in EVENT_TYPES.items()}


def wire_name(event: Event) -> str:
    """The `kind` under which an event is stored."""
    return _WIRE_NAMES[type(event)]


def encode(event: Event, *, sealed: str | None = None) -> str:
    """An event as JSON text. `sealed` is the digest of any content that is stored apart from it.

    The text is ASCII, so that every store takes it. Keys keep their order, since a script can see it.
    """
    fields = {"kind": wire_name(event), **vars(event)}
    if sealed:
        fields["sealed"] = sealed
    return json.dumps(fields, separators=(",", ":"), allow_nan=False, default=_as_json)


def decode(data: Mapping[str, Any]) -> Event:
    """The event whose JSON is `data`."""
    fields = dict(data)
    fields.pop("sealed", None)
    if "cost" in fields:
        fields["cost"] = Decimal(fields["cost"])
    if "budgets" in fields:
        fields["budgets"] = Budgets.read(**fields["budgets"])
    return EVENT_TYPES[fields.pop("kind")](**fields)


def _as_json(value: Budgets | Decimal) -> object:
    if isinstance(value, Budgets):
        return vars(value)
    return format(value, "f")
