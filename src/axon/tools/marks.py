"""What a Python tool can say about itself, and ask about its call."""

import inspect
from collections.abc import Callable
from typing import TypeVar

from axon.errors import ProjectError
from axon.tools.tool import current_key

F = TypeVar("F", bound=Callable[..., object])

_MARK = "__axon_read_only__"


def read_only(function: F) -> F:
    """Marks a tool that changes nothing, so that it is safe to call again."""
    # Bound methods and built-ins take no attributes, and a mark on the former's function would reach every instance.
    if inspect.ismethod(function) or inspect.isbuiltin(function):
        raise ProjectError(f"Put @axon.read_only on the definition of `{function.__name__}`, or on a wrapper of it.")
    setattr(getattr(function, "__func__", function), _MARK, True)
    return function


def is_read_only(function: object) -> bool:
    return getattr(function, _MARK, False) is True


def idempotency_key() -> str:
    """A key for the tool call in progress, the same on every replay of it. Hand it to an API that takes one."""
    try:
        return current_key.get()
    except LookupError:
        raise ProjectError("There is an idempotency key only inside a tool, while a script is calling it.") from None
