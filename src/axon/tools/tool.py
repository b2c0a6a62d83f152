"""What the gate needs from a tool, wherever it comes from."""

from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field

from axon.values import Json

current_key: ContextVar[str] = ContextVar("axon_idempotency_key")
"""The gate sets this for each call. It is the same on every replay of that call."""


class ToolRaised(Exception):
    """The tool refused its arguments or raised. An equal call runs again."""


class OutcomeUnknown(Exception):
    """The tool may have acted, but its result was lost or refused. An equal call is not made again."""


@dataclass(frozen=True)
class Tool:
    name: str
    """What a script calls: `bank.charge`, or `my_function` for one with no namespace."""
    signature: str
    """TypeScript, such as `(amount: number, note?: string): Promise<number>`."""
    doc: str
    call: Callable[[list[Json]], Awaitable[Json]]
    """Checks the positional arguments and runs. Raises only `ToolRaised` and `OutcomeUnknown`.

    A script's `undefined` arrives as None, except at the end of the list, where it is left off.
    """
    types: Mapping[str, str] = field(default_factory=dict)
    """The declaration of each named type that the signature needs, directly or not, by name."""
    read_only: bool = False
    origin: object = None
    """Equal for two tools that are one function under two names. None for a tool with no twin."""
    null_is_undefined: bool = False
    """The signature promises `undefined` where `call` returns None."""


def _nothing_to_stop() -> None:
    pass


@dataclass(frozen=True)
class Toolbox:
    tools: tuple[Tool, ...] = ()
    types: Mapping[str, str] = field(default_factory=dict)
    """Declarations of the exported types, which output types may name, by name."""
    close: Callable[[], None] = field(default=_nothing_to_stop, compare=False)
    """Stops the processes behind the tools, from any thread. A later call starts them again; exit stops them too."""
