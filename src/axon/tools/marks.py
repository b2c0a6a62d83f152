"""The decorators that mark a Python tool, and the idempotency key of the call in progress."""

import inspect
from collections.abc import Callable
from typing import TypeVar

from axon.errors import ProjectError, ToolDefinitionError
from axon.tools.kinds import Keyed, ReadOnly, Repeatable, ToolKind
from axon.tools.tool import current_key

F = TypeVar("F", bound=Callable[..., object])

_MARK = "__axon_kind__"
_UNTRUSTED = "__axon_untrusted__"


def read_only(function: F) -> F:
    """Marks a Python tool as read-only: one that changes nothing, such as a search or a look-up.

    Use it as the decorator `@axon.read_only`. It returns the same function.

    Every call of a read-only tool runs, also if it equals an earlier call or if a crash interrupted it.
    Axon believes the mark, so a tool that does change something may then do so twice.

    Raises `ToolDefinitionError` if the function has a different mark already, or is a bound method or a built-in.
    """
    return _mark(function, ReadOnly(), "read_only")


def repeatable(function: F) -> F:
    """Marks a Python tool as repeatable: one whose every call is meant to run, such as a shell or a file write.

    Use it as the decorator `@axon.repeatable`. It returns the same function.

    A call of a repeatable tool runs even if it equals an earlier call. A call that a crash interrupted is in doubt,
    since it may have acted. Axon believes the mark, so a payment that is marked repeatable is repeated.

    Raises `ToolDefinitionError` if the function has a different mark already, or is a bound method or a built-in.
    """
    return _mark(function, Repeatable(), "repeatable")


def once(*parameters: str) -> Callable[[F], F]:
    """Returns a decorator that marks a Python tool as keyed: one that acts once for each key, such as a payment.

    `parameters` names the function's parameters whose values make up the key. With `@axon.once("invoice")`, the tool
    acts once for each invoice, across all scripts, runs and workers of a tenant. The decorator returns the same
    function.

    Raises `ToolDefinitionError` if no name is given, if the function has a different mark already, or if it is a
    bound method or a built-in. A name that is none of the function's parameters is refused when the tool is loaded.
    """
    if not parameters or not all(isinstance(name, str) for name in parameters):
        raise ToolDefinitionError(
            '@axon.once takes the names of the parameters that identify the effect: @axon.once("id").'
        )
    kind = Keyed(tuple(dict.fromkeys(parameters)))
    return lambda function: _mark(function, kind, "once")


def untrusted(function: F) -> F:
    """Marks a Python tool as untrusted: one whose results a stranger may have written, such as mail or a web page.

    Use it as the decorator `@axon.untrusted`, beside the mark of the tool's kind. It returns the same function.

    Once such a tool has been called, an effect waits for an approval if its result may have chosen the arguments.

    Raises `ToolDefinitionError` if the function is a bound method, a built-in, or a class of no callables.
    """
    if isinstance(function, type) and "__call__" not in dir(function):
        raise ToolDefinitionError(f"Put @axon.untrusted on the methods of `{function.__name__}`, and not on the class.")
    setattr(_holder_of_marks(function, "untrusted"), _UNTRUSTED, True)
    return function


def is_untrusted(function: object) -> bool:
    """Whether `function` has the mark `untrusted`."""
    return getattr(function, _UNTRUSTED, None) is True


def _holder_of_marks(function: Callable[..., object], decorator: str) -> object:
    # Bound methods and built-ins take no attributes, and a mark on the former's function would reach every instance.
    if inspect.ismethod(function) or inspect.isbuiltin(function):
        raise ToolDefinitionError(
            f"Put @axon.{decorator} on the definition of `{function.__name__}`, or on a wrapper of it."
        )
    return getattr(function, "__func__", function)


def _mark(function: F, kind: ToolKind, decorator: str) -> F:
    marked = _holder_of_marks(function, decorator)
    if mark_of(marked) not in (None, kind):
        name = getattr(function, "__name__", "The function")
        raise ToolDefinitionError(
            f"`{name}` has two marks. Keep one of @axon.read_only, @axon.repeatable and @axon.once."
        )
    setattr(marked, _MARK, kind)
    return function


def mark_of(function: object) -> ToolKind | None:
    """Returns the kind that one of the decorators gave `function`, or None."""
    mark = getattr(function, _MARK, None)
    if isinstance(mark, ReadOnly | Repeatable | Keyed):
        return mark
    return None


def idempotency_key() -> str:
    """Returns a string that identifies the tool call in progress, to hand to an API that takes an idempotency key.

    Call it inside a Python tool. The string is the same when a call that raised, or whose outcome is unknown, is made
    again, so the API can tell a retry from a new request. For a tool marked with `once`, the string follows from the
    tenant, the tool and the values of its key.

    Raises `ProjectError` if no script is calling the tool.
    """
    try:
        return current_key.get()
    except LookupError:
        raise ProjectError("There is an idempotency key only inside a tool, while a script is calling it.") from None
