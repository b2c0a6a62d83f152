"""What a Python tool's exception says about its effect: none was made, or one may have been."""

import re
from collections.abc import Iterator

from axon.errors import ToolError
from axon.tools.python.modules import describe_error
from axon.tools.tool import OutcomeUnknown, ToolDeclined, ToolRaised

# Many clients have classes of their own for these faults, which derive from neither of Python's.
_LOST_CONTACT = re.compile(
    "Timeout|TimedOut|DeadlineExceeded|ConnectionError|ConnectionClosed|Disconnected|NetworkError|RemoteProtocolError"
    "|IncompleteRead"
)


def classify_failure(error: BaseException) -> ToolRaised | OutcomeUnknown:
    """Returns the error that tells the gate whether a tool that raised `error` may have acted.

    A `ToolError` is the tool's own statement that it did nothing, whatever caused it.
    """
    if isinstance(error, ToolRaised | OutcomeUnknown):
        return error
    if isinstance(error, ToolError):
        return ToolDeclined(describe_error(error))
    if any(_is_lost_contact(each) for each in _with_causes(error)):
        return OutcomeUnknown(describe_error(error))
    return ToolRaised(describe_error(error))


def _is_lost_contact(error: BaseException) -> bool:
    return any(_LOST_CONTACT.search(kind.__name__) for kind in type(error).__mro__)


def _with_causes(error: BaseException) -> Iterator[BaseException]:
    """Yields the error and all that led to it: its cause, its context and the members of a group, at any depth."""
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
