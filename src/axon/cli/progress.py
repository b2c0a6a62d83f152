"""Puts events into words, for progress as it happens and for a run's timeline afterwards."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from textwrap import indent
from typing import TYPE_CHECKING

from axon import events
from axon.cli.terminal import print_note
from axon.events import Event
from axon.usage import rounded
from axon.values import Json

if TYPE_CHECKING:
    from axon.app import Axon

_MAX_VALUE_CHARACTERS = 200
_MAX_LOG_CHARACTERS = 2000
_TURN_DEPTH = 2
"""The turns of the run's own agent lie at `/attempt/step`."""
_MAX_CALLS_SHOWN = 20
"""How many of one script's calls are shown as they happen. One that is reused is always shown."""

_ALWAYS_RUNS = """\
If {tool} changes nothing, mark it @axon.read_only, @readonly or effects: <read>.
If every call of it should run, mark it @axon.repeatable, @repeatable or effects: <repeat>.
"""
_ACTS_ONCE = """\
If {tool} should act once for each value of a parameter, mark it @axon.once("name"), @once name or once: [name].
"""
_DID_NOTHING = "Where {tool} fails without having done anything, raise axon.ToolError.\n"
_ADVICE_WHEN_HELD_BACK: Mapping[events.HoldReason, str] = {
    "repeat": _ALWAYS_RUNS + _ACTS_ONCE,
    "effect_since": _ALWAYS_RUNS + _ACTS_ONCE,
    "changed": _ACTS_ONCE + _ALWAYS_RUNS,
    "changed_in_doubt": _ACTS_ONCE + _ALWAYS_RUNS,
    "raised": _DID_NOTHING + _ALWAYS_RUNS,
}


@dataclass(frozen=True)
class EventDescription:
    """An event in words: a headline of one line, and any detail under it."""

    headline: str
    detail: str = ""
    """It is set behind a bar, so that what a model or a tool wrote cannot pass for a headline."""
    colour: str | None = None

    def __str__(self) -> str:
        headline = " ".join(self.headline.splitlines())
        detail = self.detail.strip()
        if not detail:
            return headline
        return headline + "\n" + indent(detail, "  │ ", predicate=lambda line: True)


class ProgressPrinter:
    """A `watch` that shows the work on standard error."""

    def __init__(self, currency: str) -> None:
        self._currency = currency
        self._unchecked_reply = ""
        """The model's last reply, until the compiler passes it."""

    def __call__(self, event: Event) -> None:
        if _is_beyond_the_calls_shown(event):
            if isinstance(event, events.Called) and event.at.number == _MAX_CALLS_SHOWN:
                print_note("… and more calls", dim=True)
            return

        match event:
            case events.Ended() | events.Escalated():  # The command reports these in its summary.
                return
            case events.Replied(spoiled=None):
                self._unchecked_reply = event.text
            case events.Replied() | events.Checked():
                self._unchecked_reply = ""
            case events.Rejected() if self._unchecked_reply:
                # A script that the compiler refused has no event of its own, and its diagnostics need it.
                print_note(str(EventDescription("reply", self._unchecked_reply)), "cyan")

        if description := describe(event, self._currency):
            print_note(str(description), description.colour, dim=description.colour is None)


def progress_watch(axon: "Axon", *, quiet: bool) -> ProgressPrinter | None:
    """Returns the `watch` for a command's work, which is None under `--quiet`."""
    if quiet:
        return None
    return ProgressPrinter(axon.project.config.currency)


def _is_beyond_the_calls_shown(event: Event) -> bool:
    if not isinstance(event, events.Called | events.Returned):
        return False
    if isinstance(event, events.Returned) and event.outcome == "reused":
        return False
    is_in_a_script = event.at.depth > 1
    return is_in_a_script and event.at.number >= _MAX_CALLS_SHOWN


def format_value(value: Json, limit: int | None = _MAX_VALUE_CHARACTERS) -> str:
    """Returns a value as JSON, cut after `limit` characters. None is no limit."""
    text = json.dumps(value, ensure_ascii=False)
    if limit is None or len(text) <= limit:
        return text
    return f"{text[:limit]}… ({len(text):,} characters)"


def format_call(tool: str, arguments: Sequence[Json], limit: int | None = _MAX_VALUE_CHARACTERS) -> str:
    """Returns a call as a script would write it, with each argument cut after `limit` characters."""
    return f"{tool}({', '.join(format_value(argument, limit) for argument in arguments)})"


def format_question_call(question: events.Escalated, limit: int | None = _MAX_VALUE_CHARACTERS) -> str | None:
    """Returns the call that a question is about, if any, with its arguments by name if they have names."""
    if question.tool is None:
        return None
    if question.reason == "breach":
        return f"in a call of {question.tool}"
    if question.named_arguments is None:
        return format_call(question.tool, question.arguments, limit)
    named = (f"{name}: {format_value(value, limit)}" for name, value in question.named_arguments.items())
    return f"{question.tool}({', '.join(named)})"


def format_money(amount: Decimal, currency: str) -> str:
    """Returns an amount with its currency, to six decimal places at most."""
    return f"{rounded(amount)} {currency}"


def format_cost(amount: Decimal, currency: str, *, known: bool) -> str | None:
    """Returns a cost in words, or None if it was free. Of a cost that is not `known`, `amount` is the known part."""
    if known and amount:
        return format_money(amount, currency)
    if known:
        return None
    if amount:
        return f"cost unknown, at least {format_money(amount, currency)}"
    return "cost unknown"


def format_status(status: events.Status, stuck_on: str | None) -> str:
    """Returns a run's status with what it is stuck on, such as "exhausted on max_cost"."""
    if stuck_on:
        return f"{status} on {stuck_on}"
    return status


def describe(event: Event, currency: str) -> EventDescription | None:
    """Returns an event in words, or None for one that tells a person nothing."""
    match event:
        # A run and its lanes
        case events.Accepted(name=name, declared=kind, tenant=tenant):
            return EventDescription(f"accepted {kind} {name} for tenant {tenant}")
        case events.Attached(name=name):
            return EventDescription(f"attached {name}")
        case events.Started():
            return _describe_started(event)
        case events.Stalled(reason=reason, policy=policy):
            return EventDescription(f"stuck on {reason} ({policy.replace('_', ' ')})", colour="yellow")
        case events.Resumed():
            return _describe_resumed(event)
        case events.Voted(member=member, value=value, abstained=None):
            return EventDescription(f"{member} votes {format_value(value)}")
        case events.Voted(member=member, abstained=reason):
            return EventDescription(f"{member} abstains: {reason}")
        case events.Counted():
            return _describe_counted(event)
        case events.Ended(status=status, stuck_on=stuck_on, error=error):
            return EventDescription(format_status(status, stuck_on), error or "")

        # The loop
        case events.Posed(purpose=purpose) if purpose != "answer":
            return EventDescription(f"task: {purpose}", colour="cyan")
        case events.ImagesShown(model=model, images=images):
            return EventDescription(f"showing {model} {', '.join(images)}")
        case events.Asked(model=model):
            return EventDescription(f"asking {model}")
        case events.Billed():
            return _describe_billed(event, currency)
        case events.Checked(source=source, answers=True):
            return EventDescription("script", source, "cyan")
        case events.Checked(source=source):
            return EventDescription("look", source, "cyan")
        case events.Called(tool=tool, arguments=arguments):
            return EventDescription(f"→ {format_call(tool, arguments)}")
        case events.ImageReturned(tool=tool, image=image, media_type=media_type, size=size):
            return EventDescription(f"{tool} gave {image} ({media_type}, {size:,} bytes)")
        case events.Returned():
            return _describe_returned(event)
        case events.HeldBack(tool=tool, arguments=arguments, reason=reason):
            advice = _ADVICE_WHEN_HELD_BACK[reason].format(tool=tool)
            return EventDescription(f"held back {format_call(tool, arguments)}", advice, "yellow")
        case events.Observed(text=text, threw=True):
            return EventDescription("it threw", text[:_MAX_LOG_CHARACTERS], "yellow")
        case events.Observed(text=text):
            return EventDescription("it logged", text[:_MAX_LOG_CHARACTERS])
        case events.Rejected(diagnostics=diagnostics):
            return EventDescription("rejected", "\n".join(diagnostics), "yellow")
        case events.Answered(value=value):
            return EventDescription(f"answered {format_value(value)}", colour="green")

        # Shields and reviews
        case events.Breached(shield=shield, crossing=crossing, findings=findings, policy=policy):
            return EventDescription(f"shield {shield} stopped the {crossing} ({policy})", "\n".join(findings), "red")
        case events.SetAside(item=int(item), step=step):
            return EventDescription(f"item {item} is set aside, at the step {step}", colour="yellow")
        case events.Untrusted(source=source, reason="input"):
            return EventDescription(f"untrusted content from {source}", colour="yellow")
        case events.Untrusted(source=source, reason="steered") if event.at.depth == _TURN_DEPTH:
            return EventDescription(f"the model was shown text that may derive from {source}", colour="yellow")
        case events.Escalated(message=message, tool=tool) if tool:
            return EventDescription("escalated", f"{message}\n{format_question_call(event)}", "yellow")
        case events.Escalated(message=message):
            return EventDescription("escalated", message, "yellow")
        case events.Reviewed():
            return _describe_reviewed(event)
    return None


def _describe_reviewed(reviewed: events.Reviewed) -> EventDescription:
    words = ["reviewed:", reviewed.verdict]
    if reviewed.value is not None:
        words.append(format_value(reviewed.value))
    if reviewed.arguments:
        words.append(f"with {format_value(dict(reviewed.arguments))}")
    if reviewed.by:
        words.append(f"by {reviewed.by}")
    if reviewed.expired:
        words.append("(the question expired)")
    return EventDescription(" ".join(words), colour="cyan")


def _describe_started(started: events.Started) -> EventDescription:
    headline = f"started {started.declared} {started.name}"
    if started.input is not None:
        headline += f" on {format_value(started.input)}"
    detail = f"goal: {started.goal}" if started.goal else ""
    return EventDescription(headline, detail, "cyan")


def _describe_resumed(resumed: events.Resumed) -> EventDescription:
    headline = "resumed"
    if resumed.by:
        headline += f" by {resumed.by}"
    if budgets := [f"{name} {limit}" for name, limit in vars(resumed.budgets).items() if limit is not None]:
        headline += f" with {', '.join(budgets)}"
    return EventDescription(headline, colour="cyan")


def _describe_counted(counted: events.Counted) -> EventDescription:
    result = "quorum" if counted.reached else "no quorum"
    camps = " against ".join(", ".join(camp) for camp in counted.camps)
    return EventDescription(f"{result}: {camps}")


def _describe_billed(billed: events.Billed, currency: str) -> EventDescription:
    charge = f"{billed.input_tokens:,} tokens in, {billed.output_tokens:,} out"
    if cost := format_cost(billed.cost, currency, known=billed.cost_known):
        charge += f", {cost}"
    if billed.estimated:
        charge += " (estimated)"
    if billed.fault:
        return EventDescription(f"{billed.fault} Charged: {charge}", colour="yellow")
    return EventDescription(charge)


def _describe_returned(returned: events.Returned) -> EventDescription:
    if returned.outcome == "ok" and returned.is_timer:
        return EventDescription("a timer fired")
    if returned.outcome == "ok":
        return EventDescription(f"← {returned.tool}: {format_value(returned.value)}")
    if returned.outcome == "reused":
        call = returned.tool
        if returned.arguments is not None:
            call = format_call(returned.tool, returned.arguments)
        return EventDescription(f"← {call} not run, reused: {format_value(returned.value)}", colour="yellow")
    return EventDescription(f"← {returned.tool} {returned.outcome}: {format_value(returned.error)}", colour="yellow")
