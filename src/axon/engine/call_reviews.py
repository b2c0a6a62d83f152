"""The question that a reviewer is asked about a call, and what the answer means for that call."""

from typing import Literal, TypeAlias

from axon.engine.stops import Diverged
from axon.engine.tool_call import ToolCall
from axon.events import Called, Escalated
from axon.values import canonical

Reason: TypeAlias = Literal["approval", "doubt"]

_QUESTIONS = {
    "approval": "{tool} is destructive. Make this call?",
    "doubt": "A call of {tool} may have acted, but its outcome is unknown. Make this call?",
}
_DENIALS = {
    "approval": "The call of {tool} was denied.",
    "doubt": "The call of {tool} may have acted, and a reviewer denied a repeat.",
}


def question_on_record(call: ToolCall) -> Reason | None:
    """What a reviewer was last asked about this call."""
    for event in reversed(call.lane.record.under(call.at)):
        if isinstance(event, Escalated) and event.tool and event.at.rpartition("/")[0] == call.at:
            return "approval" if event.reason == "approval" else "doubt"
    return None


def denial(call: ToolCall, reason: Reason, attempts_under_key: int) -> str | None:
    """What the script is told if the reviewer did not approve. Until there is a decision, the run parks."""
    lane, tool = call.lane, call.action.tool.name
    at = _position(call, reason, attempts_under_key)
    question = Escalated(at, lane.at, reason, _QUESTIONS[reason].format(tool=tool), tool, call.arguments)
    asked = lane.once(question)
    if (asked.tool, canonical(list(asked.arguments))) != (tool, canonical(call.arguments)):
        raise lane.latch.trip(Diverged(f"The call at {at} is not the one that the reviewer saw."))
    reviewed = lane.decision(question)
    if reviewed.verdict == "approve":
        return None
    return f"{_DENIALS[reason].format(tool=tool)} {reviewed.value or ''}".strip()


def _position(call: ToolCall, reason: Reason, attempts_under_key: int) -> str:
    """A doubt is numbered by the attempts so far, so that an approval covers one further attempt."""
    if reason == "approval":
        return f"{call.at}/approval"
    attempts = max(len(call.lane.record.all(Called, call.at)), attempts_under_key)
    return f"{call.at}/doubt{attempts}"
