"""Tells from a Python tool's exception whether the tool may have acted."""

import re
from collections.abc import Iterator

from axon.errors import ToolError
from axon.tools.python.modules import summary
from axon.tools.tool import OutcomeUnknown, ToolDeclined, ToolRaised

# Many clients have classes of their own for these faults, which derive from neither of Python's.
_LOST_CONTACT = re.compile(
    "Timeout|TimedOut|DeadlineExceeded|ConnectionError|ConnectionClosed|Disconnected|NetworkError|RemoteProtocolError"
    "|IncompleteRead"
)


def failure_of(error: BaseException) -> ToolRaised | OutcomeUnknown:
    """What the gate is told of an exception. A `ToolError` is the tool's own word, whatever caused it."""
    if isinstance(error, ToolRaised | OutcomeUnknown):
        return error
    if isinstance(error, ToolError):
        return ToolDeclined(summary(error))
    if any(_is_lost_contact(each) for each in _with_causes(error)):
        return OutcomeUnknown(summary(error))
    return ToolRaised(summary(error))


def _is_lost_contact(error: BaseException) -> bool:
    return any(_LOST_CONTACT.search(kind.__name__) for kind in type(error).__mro__)


def _with_causes(error: BaseException) -> Iterator[BaseException]:
    """The error, and all that led to it: its cause, its context and the members of a group, at any depth."""
    seen: set[int] = set()
    waiting: list[BaseException | None] = [error]
    while waiting:
        each = waiting.pop()
        if each is None or id(each) in seen:
            continue
        seen.add(id(each))
        yield each
        waiting += [each.__cause__, each.__context__]
        if isinstance(each, BaseExceptionGroup):
            waiting += each.exceptions
