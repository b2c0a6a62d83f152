"""`Agent`, `Tool` and `Shield`: the blocks of those names, written in Python."""

import inspect
import linecache
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from decimal import Decimal
from typing import Any, Generic, Literal, TypeAlias, TypedDict, TypeVar, Unpack, overload

from axon.errors import DeclarationError
from axon.lang.program import OnBreach, OnStuck, Redaction, Scan, Span, Strategy, Trust

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

Duration: TypeAlias = float | str | timedelta
"""Seconds, or text such as `5m`."""

Callee: TypeAlias = "str | Callable[..., object] | Tool | Agent[Any]"
"""What an agent may call: a function, a `Tool`, an `Agent`, or the name of anything that the project has."""


class Definition:
    """The base class of the declarations. Each knows the line that made it, which its faults then name."""

    def __init__(self, name: str | None, fields: Mapping[str, object]) -> None:
        self.span = _calling_line()
        if not (name is None or isinstance(name, str)):
            raise self.error(f"The first argument of {type(self).__name__} is its name, as text.")
        self.given_name = name
        self.fields = {key: value for key, value in fields.items() if value is not None}

    def error(self, message: str) -> DeclarationError:
        """Returns the error for a fault of this declaration."""
        return DeclarationError(f"{self.span.path}:{self.span.line}: {message}")


class ToolFields(TypedDict, total=False):
    """The fields of a `Tool`, which are those of a `tool` block."""

    once: Sequence[str] | None
    """The parameters that identify its effect, which then happens once."""
    approve_when: str | Callable[..., object] | None
    """Which calls wait for an approval: a rule such as `"amount > 100"`, or a function of the tool's parameters."""
    risk: Literal["destructive"] | None
    """With `"destructive"`, every call waits for an approval."""
    expires: Duration | None
    """How long a call waits for its approval."""
    effects: Sequence[Literal["read", "repeat"]] | None
    """`["read"]` if it changes nothing, or `["repeat"]` if every call is meant to run."""
    timeout: Duration | None
    """How long one call may take."""
    trust: Trust | None
    """With `"untrusted"`, a stranger may have written what it returns."""
    free: Sequence[str] | None
    """The parameters that untrusted content may fill without an approval."""


class Tool(Definition):
    """A function with the rules that hold for it. They hold wherever the project calls that function.

    `source` is a Python function, or the name of one of the project's, such as `"bank.refund"`.
    Scripts call it by `name`, which is the function's own by default.
    """

    def __init__(
        self, source: Callable[..., object] | str, *, name: str | None = None, **fields: Unpack[ToolFields]
    ) -> None:
        super().__init__(name, fields)
        self.source = source


class ShieldFields(TypedDict, total=False):
    """The fields of a `Shield`, which are those of a `shield` block."""

    scan: Sequence[Scan] | None
    """What every input and output is scanned for."""
    on_breach: OnBreach | None
    """What follows a breach. The default is `"halt"`."""
    allow: Sequence[Redaction] | None
    """The kinds of personal data that the agent works with, which `pii_leak` passes."""
    redact: Sequence[Redaction] | None
    """What is masked."""
    reveal: Sequence[Callee] | None
    """The tools that get the real value in place of a mask."""
    allow_tools: Sequence[Callee] | None
    """If given, nothing else may be called."""
    deny_tools: Sequence[Callee] | None
    """What may never be called."""
    max_retries: int | None
    """How often `"sanitize_and_retry"` tries. The default is 2."""
    confidence_threshold: float | None
    """The score that counts as a breach. The default is 0.5."""
    deflect_message: str | None
    """The answer under `on_breach="deflect"`."""


class Shield(Definition):
    """What an agent's content is scanned for, and what follows a breach. A `.axon` file can use one that has a name."""

    def __init__(self, name: str | None = None, **fields: Unpack[ShieldFields]) -> None:
        super().__init__(name, fields)


class AgentFields(TypedDict, total=False):
    """The fields of an `Agent`, which are those of an `agent` block."""

    goal: str | None
    """What the agent is for. It stands in the system message."""
    tools: Sequence[Callee] | None
    """All that it may call: functions, `Tool`s, other `Agent`s, and names of what the project has."""
    shield: Shield | str | None
    """What scans its inputs and outputs."""
    memory: str | None
    """The name of a `memory` block."""
    strategy: Strategy | None
    """How it works. The default is `"react"`."""
    psyche: str | None
    """The name of the `psyche` block behind `strategy="custom"`."""
    on_stuck: OnStuck | None
    """What follows a stall. The default is `"escalate"`."""
    max_iterations: int | None
    """The cap on the inner loop."""
    max_tokens: int | None
    """The run's total of tokens."""
    max_time: Duration | None
    """The run's total time at work."""
    max_cost: float | Decimal | None
    """The run's total cost."""
    model: str | None
    """Its model: a name from `axon.toml` or from `Axon(models=…)`, or `PROVIDER:MODEL`."""
    ask_model: str | None
    """The model for its scripts' `ask` and its shield's judge."""
    trust: Trust | None
    """With `"untrusted"`, a stranger may have written its input."""


class Agent(Definition, Generic[T_co]):
    """An agent. Give it to `Axon(agents=…)`, and then run it by its name or by this object.

    `output` is the type of its answer: a Python type, whose validators then hold, or TypeScript as text.
    With none, or with `str`, it answers in prose.
    """

    @overload
    def __init__(self: "Agent[str]", name: str, *, output: None = None, **fields: Unpack[AgentFields]) -> None: ...
    @overload
    def __init__(self: "Agent[T]", name: str, *, output: type[T], **fields: Unpack[AgentFields]) -> None: ...
    @overload
    def __init__(self: "Agent[Any]", name: str, *, output: object, **fields: Unpack[AgentFields]) -> None: ...
    def __init__(self, name: str, *, output: object = None, **fields: Unpack[AgentFields]) -> None:
        super().__init__(name, fields)
        self.name = name
        """The name that it is run by."""
        self.output = output


def _calling_line() -> Span:
    """Returns the line, outside this module, that is making a declaration."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__") in (__name__, "typing"):
        frame = frame.f_back
    if frame is None:
        return Span.start_of("")
    path, number = frame.f_code.co_filename, frame.f_lineno
    line = linecache.getline(path, number).rstrip()
    indent = len(line) - len(line.lstrip())
    return Span.between(path, (number, indent + 1), (number, len(line) + 1))
