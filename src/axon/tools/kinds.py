"""The four kinds of tool. A tool's kind says what may happen when a call of it is made twice."""

from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True)
class ReadOnly:
    """A tool that changes nothing. Its calls always run, after a crash too."""


@dataclass(frozen=True)
class Repeatable:
    """A tool that is meant to be called again and again, such as a shell. Its calls always run."""


@dataclass(frozen=True)
class Keyed:
    """A tool that acts once for each value of the named parameters, such as a payment for each invoice."""

    parameters: tuple[str, ...]


@dataclass(frozen=True)
class Unmarked:
    """A tool that has not said what it is. A call that may repeat an earlier one is reused or held back."""


ToolKind: TypeAlias = ReadOnly | Repeatable | Keyed | Unmarked


def fault_of_key(key: Keyed, parameters: tuple[str, ...]) -> str:
    """Returns why a tool with these parameters cannot have this key, or "" if it can."""
    if not key.parameters:
        return "its key names no parameter"
    for name in key.parameters:
        if name not in parameters:
            listed = ", ".join(parameters) or "it has none"
            return f"its key names `{name}`, which is none of its parameters ({listed})"
    return ""


def mark(kind: ToolKind) -> str:
    """Returns the tag that states the kind in a doc comment, such as `@readonly`. An unmarked tool has ""."""
    match kind:
        case ReadOnly():
            return "@readonly"
        case Repeatable():
            return "@repeatable"
        case Keyed(parameters):
            return f"@once {', '.join(parameters)}"
        case Unmarked():
            return ""
