"""What a Python tool can say about itself, and ask about its call."""

import inspect
from collections.abc import Callable
from typing import TypeVar

from axon.errors import ProjectError
from axon.tools.kinds import Keyed, ReadOnly, Repeatable, ToolKind
from axon.tools.tool import current_key

F = TypeVar("F", bound=Callable[..., object])

_MARK = "__axon_kind__"


def read_only(function: F) -> F:
    """Marks a tool that changes nothing. Its calls always run, after a crash too."""
    return _mark(function, ReadOnly(), "read_only")


def repeatable(function: F) -> F:
    """Marks a tool whose every call is meant to run, such as a shell, a test run or a file write."""
    return _mark(function, Repeatable(), "repeatable")


def once(*parameters: str) -> Callable[[F], F]:
    """Marks a tool that acts once for each value of the named parameters, across all runs of a tenant."""
    if not parameters or not all(isinstance(name, str) for name in parameters):
        raise ProjectError('@axon.once takes the names of the parameters that identify the effect: @axon.once("id").')
    return lambda function: _mark(function, Keyed(tuple(dict.fromkeys(parameters))), "once")


def _mark(function: F, kind: ToolKind, decorator: str) -> F:
    # Bound methods and built-ins take no attributes, and a mark on the former's function would reach every instance.
    if inspect.ismethod(function) or inspect.isbuiltin(function):
        raise ProjectError(f"Put @axon.{decorator} on the definition of `{function.__name__}`, or on a wrapper of it.")
    marked = getattr(function, "__func__", function)
    if mark_of(marked) not in (None, kind):
        name = getattr(function, "__name__", "The function")
        raise ProjectError(f"`{name}` has two marks. Keep one of @axon.read_only, @axon.repeatable and @axon.once.")
    setattr(marked, _MARK, kind)
    return function


def mark_of(function: object) -> ToolKind | None:
    mark = getattr(function, _MARK, None)
    return mark if isinstance(mark, ReadOnly | Repeatable | Keyed) else None


def idempotency_key() -> str:
    """A key for the tool call in progress, the same on every attempt at it. Hand it to an API that takes one."""
    try:
        return current_key.get()
    except LookupError:
        raise ProjectError("There is an idempotency key only inside a tool, while a script is calling it.") from None
