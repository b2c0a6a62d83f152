"""Puts events into words, for progress as it happens and for a run's timeline afterwards."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from textwrap import indent

from axon import events
from axon.cli.terminal import say
from axon.events import Event
from axon.values import Json

_LIVE_CHARACTERS = 200
_LIVE_CALLS = 20
"""How many of one script's calls are shown as they happen. One that is reused is always shown."""

_ALWAYS_RUNS = """\
If {tool} changes nothing, mark it @axon.read_only, @readonly or effects: <read>.
If every call of it should run, mark it @axon.repeatable, @repeatable or effects: <repeat>.
"""
_ACTS_ONCE = """\
If {tool} should act once for each value of a parameter, mark it @axon.once("name"), @once name or once: [name].
"""
_DID_NOTHING = "Where {tool} fails without having done anything, raise axon.ToolError.\n"
_MARKS_THAT_HELP: Mapping[events.HoldReason, str] = {
    "repeat": _ALWAYS_RUNS + _ACTS_ONCE,
    "effect_since": _ALWAYS_RUNS + _ACTS_ONCE,
    "changed": _ACTS_ONCE + _ALWAYS_RUNS,
    "changed_in_doubt": _ACTS_ONCE + _ALWAYS_RUNS,
    "raised": _DID_NOTHING + _ALWAYS_RUNS,
}


@dataclass(frozen=True)
class Line:
    """`detail` is set under the headline, indented, so that it cannot pass for one."""

    headline: str
    detail: str = ""
    colour: str | None = None

    def __str__(self) -> str:
        headline = " ".join(self.headline.splitlines())
        return f"{headline}\n{indent(self.detail.strip(), '  │ ', bool)}" if self.detail.strip() else headline


def brief(value: Json, size: int | None = _LIVE_CHARACTERS) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if size is None or len(text) <= size else f"{text[:size]}… ({len(text):,} characters)"


def call(tool: str, arguments: Sequence[Json], size: int | None = _LIVE_CHARACTERS) -> str:
    return f"{tool}({', '.join(brief(argument, size) for argument in arguments)})"


def money(amount: Decimal, currency: str) -> str:
    return f"{amount.quantize(Decimal('0.000001')).normalize():f} {currency}"


def describe(event: Event, currency: str) -> Line | None:
    match event:
        case events.Accepted(name=name, declared=kind, tenant=tenant):
            return Line(f"accepted {kind} {name} for tenant {tenant}")
        case events.Attached(name=name):
            return Line(f"attached {name}")
        case events.Started(name=name, declared=kind, goal=goal, input=input):
            given = "" if input is None else f" on {brief(input)}"
            return Line(f"started {kind} {name}{given}", f"goal: {goal}" if goal else "", "cyan")
        case events.Posed(purpose=purpose) if purpose != "answer":
            return Line(f"task: {purpose}", colour="cyan")
        case events.Asked(model=model):
            return Line(f"asking {model}")
        case events.Billed(input_tokens=read, output_tokens=written, cost=cost, fault=fault):
            bill = f"{read:,} tokens in, {written:,} out" + (f", {money(cost, currency)}" if cost else "")
            return Line(f"{fault} Charged: {bill}", colour="yellow") if fault else Line(bill)
        case events.Checked(source=source, answers=answers):
            return Line("script" if answers else "look", source, "cyan")
        case events.Called(tool=tool, arguments=arguments):
            return Line(f"→ {call(tool, arguments)}")
        case events.Returned(tool=tool, outcome="ok", value=value):
            return Line(f"← {tool}: {brief(value)}")
        case events.Returned(tool=tool, outcome="reused", value=value, arguments=arguments):
            named = tool if arguments is None else call(tool, arguments)
            return Line(f"← {named} not run, reused: {brief(value)}", colour="yellow")
        case events.HeldBack(tool=tool, arguments=arguments, reason=reason):
            return Line(f"held back {call(tool, arguments)}", _MARKS_THAT_HELP[reason].format(tool=tool), "yellow")
        case events.Returned(tool=tool, outcome=outcome, error=error):
            return Line(f"← {tool} {outcome}: {brief(error)}", colour="yellow")
        case events.Observed(text=text, threw=threw):
            return Line(
                "it threw" if threw else "it logged", text[: 10 * _LIVE_CHARACTERS], "yellow" if threw else None
            )
        case events.Rejected(diagnostics=diagnostics):
            return Line("rejected", "\n".join(diagnostics), "yellow")
        case events.Answered(value=value):
            return Line(f"answered {brief(value)}", colour="green")
        case events.Breached(shield=shield, crossing=crossing, findings=findings, policy=policy):
            return Line(f"shield {shield} stopped the {crossing} ({policy})", "\n".join(findings), "red")
        case events.Stalled(reason=reason, policy=policy):
            return Line(f"stuck on {reason} ({policy.replace('_', ' ')})", colour="yellow")
        case events.Escalated(message=message, tool=tool, arguments=arguments):
            return Line("escalated", f"{message}\n{call(tool, arguments) if tool else ''}", "yellow")
        case events.Reviewed(verdict=verdict, value=value):
            return Line(f"reviewed: {verdict}{'' if value is None else f' {brief(value)}'}", colour="cyan")
        case events.Resumed(budgets=budgets):
            given = ", ".join(f"{name} {limit}" for name, limit in vars(budgets).items() if limit is not None)
            return Line(f"resumed{given and f' with {given}'}", colour="cyan")
        case events.Voted(member=member, value=value, abstained=reason):
            return Line(f"{member} votes {brief(value)}" if reason is None else f"{member} abstains: {reason}")
        case events.Counted(camps=camps, reached=reached):
            return Line(f"{'quorum' if reached else 'no quorum'}: {' against '.join(', '.join(c) for c in camps)}")
        case events.Ended(status=status, stuck_on=stuck_on, error=error):
            return Line(f"{status}{f' on {stuck_on}' if stuck_on else ''}", error or "")
    return None


class ProgressPrinter:
    """A `watch` that shows the work on standard error."""

    def __init__(self, currency: str) -> None:
        self._currency = currency
        self._reply = ""

    def __call__(self, event: Event) -> None:
        is_reuse = isinstance(event, events.Returned) and event.outcome == "reused"
        if isinstance(event, events.Called | events.Returned) and event.at.count("/") > 1 and not is_reuse:
            number = int(event.at.rpartition("/")[2])
            if number == _LIVE_CALLS and isinstance(event, events.Called):
                say("… and more calls", dim=True)
            if number >= _LIVE_CALLS:
                return
        # A script that the compiler refused has no event of its own, and its diagnostics need it.
        if isinstance(event, events.Rejected) and self._reply:
            say(str(Line("reply", self._reply)), "cyan")
        if isinstance(event, events.Replied | events.Checked):
            self._reply = event.text if isinstance(event, events.Replied) and not event.spoiled else ""
        if not isinstance(event, events.Ended | events.Escalated) and (line := describe(event, self._currency)):
            say(str(line), line.colour, dim=line.colour is None)
