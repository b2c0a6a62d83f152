"""What `Run.error` says of a shield's work: the effects made before a block, and what was set aside or withheld."""

import json
from collections.abc import Sequence
from dataclasses import replace

from axon.engine.log import EventLog
from axon.events import Breached, Called, Ended, Returned, SetAside, Started
from axon.position import ROOT, Position
from axon.runs.stopped_content import StoppedContent
from axon.values import Json

_LISTED = 20
_ARGUMENT_CHARACTERS = 60

_ERROR_LEFT_OUT = "The run failed. Its error is left out, since it may quote what a shield stopped or masked."


async def explained(ended: Ended, log: EventLog, stopped: StoppedContent) -> Ended:
    """The ending, with an error that tells what the shields left undone and quotes nothing that they stopped."""
    error = ended.error
    if ended.status == "failed" and await _quotes_stopped_content(ended, stopped):
        error = _ERROR_LEFT_OUT
    parts = [error]
    if ended.status == "blocked":
        parts.append(await _effects(log, stopped))
    if ended.status not in ("escalated", "hibernated"):
        parts += [_items_set_aside(log), await _withheld_from_agents(log, stopped)]
    return replace(ended, error="\n".join(filter(None, parts)) or None)


async def _quotes_stopped_content(ended: Ended, stopped: StoppedContent) -> bool:
    if ended.stuck_on:  # The report of an outage may have an address of its own, such as that of a provider's support.
        return stopped.has_copy_in(ended.error)
    return await stopped.may_be_in(ended.error)


def _items_set_aside(log: EventLog) -> str | None:
    items = [event for event in log.within(ROOT) if isinstance(event, SetAside) and event.item is not None]
    lines = [f"item {each.item}, at the step {each.step}: {each.reason}" for each in items[:_LISTED]]
    return _listing("Set aside, with no result:", lines, total=len(items))


async def _withheld_from_agents(log: EventLog, stopped: StoppedContent) -> str | None:
    """The inputs and results that agents had to do without. A script may have caught the error, and said nothing."""
    breaches = [event for event in log.within(ROOT) if isinstance(event, Breached) and event.policy == "quarantine"]
    subjects = {}
    for breach in breaches:
        at = breach.at.parent
        if breach.crossing == "input" and (started := log.find(Started, at)):
            subjects[f"the input of {started.name}"] = breach
        elif breach.crossing == "result" and (call := log.find(Called, at)) and _is_agent(log, call.lane):
            subjects[f"the result of {await _spelled(call, stopped)}"] = breach
    lines = [f"{subject}: {'; '.join(breach.findings)}" for subject, breach in subjects.items()]
    return _listing("A shield withheld all or part of:", lines[:_LISTED], total=len(lines))


def _is_agent(log: EventLog, lane: Position) -> bool:
    started = log.find(Started, lane)
    return started is not None and started.declared == "agent"


async def _effects(log: EventLog, stopped: StoppedContent) -> str | None:
    calls = {event.at: event for event in log.within(ROOT) if isinstance(event, Called)}
    effects = [call for call in calls.values() if _may_have_acted(log, call)]
    # Those that someone must look into come first, so that a long list does not hide them.
    effects.sort(key=lambda call: not _caveat(log, call))
    lines = [f"{await _spelled(call, stopped)}{_caveat(log, call)}" for call in effects[:_LISTED]]
    return _listing("Before it was blocked, the run made these effects:", lines, total=len(effects))


def _may_have_acted(log: EventLog, call: Called) -> bool:
    if call.read_only or call.child:
        return False
    returned = log.find(Returned, call.at)
    return returned is None or returned.outcome not in ("declined", "refused")


def _caveat(log: EventLog, call: Called) -> str:
    """What a reader must know of a call that did not plainly succeed."""
    match log.find(Returned, call.at):
        case Returned(outcome="ok" | "reused"):
            return ""
        case Returned(outcome="raised"):
            return " (in doubt: it failed, perhaps after some of its work)"
        case Returned(outcome="withheld") | None if log.all(Breached, call.at / "result"):
            return " (in doubt: it ran, and a shield stopped what it gave)"
        case _:
            return " (in doubt: it may have acted)"


async def _spelled(call: Called, stopped: StoppedContent) -> str:
    if await stopped.may_be_in(list(call.arguments)):
        return f"{call.tool}(…)"
    return f"{call.tool}({', '.join(map(_short, call.arguments))})"


def _short(argument: Json) -> str:
    text = json.dumps(argument, ensure_ascii=False)
    if len(text) > _ARGUMENT_CHARACTERS:
        return f"{text[:_ARGUMENT_CHARACTERS]}…"
    return text


def _listing(heading: str, lines: Sequence[str], *, total: int) -> str | None:
    if not lines:
        return None
    if total > len(lines):
        lines = [*lines, f"and {total - len(lines):,} more, which the audit chain lists"]
    return "\n- ".join([heading, *lines])
