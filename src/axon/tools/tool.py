"""`LoadedTool` and `Toolbox`, which are the same for every source of tools, and the ways in which a call can fail."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast

from axon.tools.kinds import ReadOnly, ToolKind, Unmarked
from axon.tools.names import without_comments_or_layout
from axon.tools.parameters import ParameterType, Parsed, as_operand
from axon.values import Json, digest_of

current_key: ContextVar[str] = ContextVar("axon_idempotency_key")
"""The idempotency key of the call in progress. The gate sets it, and it is the same on every replay of that call."""


class ToolRaised(Exception):
    """The tool failed. It may have done part of its work first."""


class ToolDeclined(ToolRaised):
    """The tool did nothing: its arguments were refused, it was never reached, or it said so itself."""


class OutcomeUnknown(Exception):
    """The tool may have acted, but its result was lost or refused. The call is in doubt."""


class OutcomeLost(OutcomeUnknown):
    """An `OutcomeUnknown` whose message already warns that the tool may have acted, so that the gate need not."""


def _do_nothing() -> None:
    pass


async def _by_position(arguments: list[Json]) -> dict[str, Json]:
    return {str(position): value for position, value in enumerate(arguments) if value is not None}


def _none_computed(known: Collection[str]) -> Collection[str]:
    return ()


def _no_changes(arguments: list[Json], changes: Mapping[str, Json]) -> list[Json]:
    raise ToolDeclined("Its arguments have no names.")


@dataclass(frozen=True)
class LoadedTool:
    """A function that a script may call: its declaration for the model, and the means to run it."""

    name: str
    """What a script calls: `bank.charge`, or `my_function` for one with no namespace."""
    signature: str
    """TypeScript, such as `(amount: number, note?: string): Promise<number>`."""
    doc: str
    """The description that the model reads."""
    call: Callable[[list[Json]], Awaitable[Json]]
    """Checks the positional arguments and runs. Raises only `ToolRaised` and `OutcomeUnknown`.

    A script's `undefined` arrives as None, except at the end of the list, where it is left off.
    """
    types: Mapping[str, str] = field(default_factory=dict)
    """The declaration of each named type that the signature needs, directly or not, by name."""
    kind: ToolKind = field(default_factory=Unmarked)
    untrusted: bool = False
    """A stranger may have written what it returns, or what it raises."""
    origin: object = None
    """Equal for two tools that are one function under two names. None for a tool with no twin."""
    identity: str | None = None
    """The name that its calls are compared by and its keys are stored under. An added alias must not change it."""
    null_is_undefined: bool = False
    """The signature promises `undefined` where `call` returns None."""
    parameters: tuple[str, ...] = ()
    """The names that a key may use."""
    by_name: Callable[[list[Json]], Awaitable[dict[str, Json]]] = _by_position
    """Gives a call's arguments by name, after defaults and parsing, without running the tool.

    Two calls are equal when these are. It raises `ToolDeclined` for arguments that `call` would refuse.
    """
    parameter_types: Mapping[str, ParameterType] = field(default_factory=dict)
    """The type of each of the `parameters`, where it is known."""
    with_decimals: Callable[[list[Json]], Awaitable[dict[str, Parsed]]] | None = None
    """As `by_name`, for a tool whose arguments may hold decimals, which `by_name` gives as text."""
    computed_arguments: Callable[[Collection[str]], Collection[str]] = _none_computed
    """From the names that `by_name` gave for a call, gives those whose default is known only once the tool runs."""
    with_changes: Callable[[list[Json], Mapping[str, Json]], list[Json]] = _no_changes
    """Gives a call's arguments with those of some `parameters` replaced. It checks none of the values.

    None stands for a value that is left out, also for a parameter that gathers several.
    """
    on_recorded_result: Callable[[], None] = _do_nothing
    """Is called when a script gets a stored result of this tool, which another process may have written."""
    fault_of_context: Callable[[Json], str | None] | None = None
    """Says why the tool cannot take a context with this data. None for a tool that never sees the context."""
    context_parameter: str | None = None
    """The name of the Python parameter that takes the context."""
    evaluate: Callable[[Callable[..., object], list[Json]], Awaitable[object]] | None = None
    """Calls a function with those of a call's Python arguments that it names. None for a tool that is not in Python."""
    check_result: Callable[[Any], Awaitable[Json]] | None = None
    """Gives the JSON for a value as if the tool had returned it. Raises `OutcomeUnknown` if its type refuses that.

    It takes a Python value if the tool is in Python, and otherwise JSON.
    """

    @property
    def read_only(self) -> bool:
        return isinstance(self.kind, ReadOnly)

    @property
    def parameters_with_context(self) -> list[str]:
        """The names by which a rule's function or a fake may take a call's values."""
        return [*filter(None, [self.context_parameter]), *self.parameters]

    @cached_property
    def signature_digest(self) -> str:
        """A digest of its signature, with the types that this names. Comments and layout do not count."""
        types: Json = {name: without_comments_or_layout(text) for name, text in self.types.items()}
        return digest_of([without_comments_or_layout(self.signature), types, list(self.parameters)])[:16]

    def has_signature(self, digest: str | None) -> bool:
        """Whether a digest from the journal is that of its signature. An older journal has one of the exact text."""
        if digest == self.signature_digest:
            return True
        return digest == digest_of([self.signature, dict(self.types), list(self.parameters)])[:16]

    async def validated(self, arguments: list[Json]) -> dict[str, Parsed]:
        """A call's arguments by name, for a rule or a reviewer. Raises `ToolDeclined` if the tool would refuse them."""
        if self.with_decimals:
            return await self.with_decimals(arguments)
        return cast(dict[str, Parsed], await self.by_name(arguments))

    def operands(self, validated: Mapping[str, Parsed]) -> dict[str, Json]:
        """The value of each parameter in a rule. One that was left out is null, or missing if its value is unknown."""
        computed = self.computed_arguments(validated.keys())
        return {name: as_operand(validated.get(name)) for name in self.parameters if name not in computed}


@dataclass(frozen=True)
class Toolbox:
    """The tools and the exported types of one source, such as a file or an MCP server, or of several merged."""

    tools: tuple[LoadedTool, ...] = ()
    types: Mapping[str, str] = field(default_factory=dict)
    """Declarations of the exported types, which output types may name, by name."""
    close: Callable[[], None] = field(default=_do_nothing, compare=False)
    """Stops the processes behind the tools, from any thread. A later call starts them again; exit stops them too."""
    computing_classes: Mapping[str, object] = field(default_factory=dict)
    """The Python type for each of the `types` that holds a computed field, by name."""
