"""What the model is told about calls: those that were made, those that were reused, and one that was held back."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import assert_never

from axon.engine import prompts
from axon.engine.admission import HoldBack, PastCall, Refuse
from axon.engine.catalogue import ASK
from axon.events import Called, Event, Returned, Started
from axon.position import Position
from axon.tools.kinds import Keyed
from axon.tools.tool import LoadedTool
from axon.values import Json

_LISTED = 20
_REUSED_CHARACTERS = 8_000
_BRIEF_CHARACTERS = 200


def listing(
    events: Sequence[Event], lane: Position, *, reads: bool = False, size: int = _BRIEF_CHARACTERS
) -> list[str]:
    """A line for each effect that a lane made, and with `reads` for its other calls too. `size` bounds each result."""
    results = {event.at: event for event in events if isinstance(event, Returned)}
    calls = {event.at: event for event in events if isinstance(event, Called) and event.lane == lane}
    lines = []
    for call in calls.values():
        returned = results.get(call.at)
        changed_nothing = call.read_only or (returned is not None and returned.outcome == "declined")
        if reads or not changed_nothing:
            lines.append(_line(PastCall(call.at, call.tool, call.arguments, returned), size))
    return lines


def calls_made(events: Sequence[Event], lane: Position) -> str:
    """The effects among these events, or nothing if there are none."""
    lines = listing(events, lane)
    if len(lines) > _LISTED:
        lines = [f"… {len(lines) - _LISTED:,} earlier calls, and:", *lines[-_LISTED:]]
    if not lines:
        return ""
    return prompts.fill("calls_made", calls=prompts.data("calls", "\n".join(lines)))


def calls_to_rewrite(events: Sequence[Event], lane: Position) -> str:
    """The effects of a failed script or attempt, and how its rewrite keeps from making them twice."""
    made = calls_made(events, lane)
    if not made:
        return ""
    parts = [made, prompts.fill("rewrite_calls")]
    if any(isinstance(event, Called) and event.lane == lane and event.again for event in events):
        parts.append(prompts.fill("rewrite_again"))
    return prompts.join(*parts)


def calls_reused(events: Sequence[Event], script: Position) -> str:
    """Names each call of a script that was not made, but given an earlier result. A long list ends in counts."""
    reused = [
        event
        for event in events
        if isinstance(event, Returned) and event.outcome == "reused" and event.at.is_child_of(script)
    ]
    if not reused:
        return ""
    lines: list[str] = []
    room = _REUSED_CHARACTERS
    unnamed = Counter[str]()
    for event in reused:
        if room > 0:
            lines.append(spelled(event.tool, event.arguments))
            room -= len(lines[-1])
        else:
            unnamed[event.tool] += 1
    lines += (f"… and {count:,} more calls of {tool}" for tool, count in unnamed.items())
    return prompts.fill("calls_reused", calls=prompts.data("calls", "\n".join(lines)))


def calls_changed(events: Sequence[Event], lane: Position) -> str:
    """Names each call that a reviewer approved with other arguments. A child agent's are told to that agent."""
    agents = {event.at for event in events if isinstance(event, Started) and event.declared == "agent"} - {lane}
    changed = {
        event.at: f"{spelled(event.tool, event.written)} was made as {spelled(event.tool, event.arguments)}"
        for event in events
        if isinstance(event, Called) and event.written is not None and agents.isdisjoint(event.lane.lineage())
    }
    if not changed:
        return ""
    return prompts.fill("calls_changed", calls=prompts.data("calls", "\n".join(changed.values())))


def held_back(tool: str, arguments: Sequence[Json], hold: HoldBack) -> str:
    """Says why a call was not made, and what to write for each thing that the model may have meant."""
    earlier = "\n".join(_line(past, _BRIEF_CHARACTERS) for past in hold.resembles)
    call = spelled(tool, arguments)
    example = call
    if len(call) > _BRIEF_CHARACTERS:
        example = spelled(tool, None)
    why = prompts.fill(f"held_{hold.reason}", earlier=earlier or example, call=example)
    return f"{prompts.fill('held', call=call)} {why}"


def refused(tool: LoadedTool, refusal: Refuse, earlier_arguments: Sequence[Json] | None) -> str:
    """The error that a script gets for a call that the gate does not let through."""
    key = _key_of(tool)
    match refusal.reason:
        case "not_listed":
            return f"{tool.name} is not among the tools that may be called here."
        case "in_doubt":
            return f"An equal call of {tool.name} may already have acted, so it is not made again."
        case "needs_approval" | "untrusted":
            return (
                f"This call of {tool.name} needs a person's approval, which a request cannot wait for. It was not made."
            )
        case "key_done":
            return f"{tool.name} is already done for this {key}, and is not called again. Its result was not kept."
        case "key_has_other_arguments":
            earlier = "they have been pruned"
            if earlier_arguments is not None:
                earlier = spelled(tool.name, earlier_arguments)
            return f"{tool.name} acts once for each {key}, and was called for this one with other arguments: {earlier}."
        case other:
            assert_never(other)


def used_by_another(tool: LoadedTool) -> str:
    """The error for a key that was used under another context. It tells nothing of that call."""
    return f"{tool.name} acts once for each {_key_of(tool)}, and this one is used up. The call was not made."


def _key_of(tool: LoadedTool) -> str:
    if isinstance(tool.kind, Keyed):
        return " and ".join(tool.kind.parameters)
    return ""


def spelled(tool: str, arguments: Sequence[Json] | None) -> str:
    """A call as a script would write it."""
    if arguments is None:
        return f"{tool}(…)"
    if tool == ASK:
        arguments = arguments[1:]  # The first is its type argument.
    return f"{tool}({', '.join(_brief(argument, _BRIEF_CHARACTERS) for argument in arguments)})"


def _line(call: PastCall, size: int) -> str:
    return f"{spelled(call.tool, call.arguments)} -> {_ending(call.returned, size)}"


def _ending(returned: Returned | None, size: int) -> str:
    if returned is None or returned.outcome == "unknown":
        return "outcome unknown"
    if returned.error is not None:
        return f"threw {_brief(returned.error, _BRIEF_CHARACTERS)}"
    return _brief(returned.value, size)


def _brief(value: Json, size: int) -> str:
    text = json.dumps(value, ensure_ascii=False)
    if len(text) <= size:
        return text
    return f"{text[:size]}…{text[-1]}"
