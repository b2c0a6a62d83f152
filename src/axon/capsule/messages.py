"""What goes into a capsule, and what comes out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from axon.values import Json

CallMode: TypeAlias = Literal["plain", "again", "earlier"]
"""Which of the two built-ins, if any, is the nearest around a call."""

MAX_CALLS = 200_000
"""The most calls that one script may make."""

MAX_LOG_CHARACTERS = 64_000
"""What one script logs past this is cut."""


@dataclass(frozen=True, slots=True)
class ScriptLimits:
    seconds: float = 30
    """Computing time for one script. Waiting for a tool does not count."""
    megabytes: int = 1024


@dataclass(frozen=True, slots=True)
class ScriptCode:
    js: str
    """The body of a strict async function."""
    variables: Sequence[str] = ()
    """The names that it declares at its top level, which later scripts may use."""
    lines: Sequence[int] = ()
    """For each line of `js`, the line of the model's own script."""
    seed: int | None = None
    """Random numbers start afresh from this, unless the script before had it too. None goes on with the sequence."""


@dataclass(frozen=True, slots=True)
class ScriptCall:
    id: int
    """Counts from 0 in each script."""
    tool: str
    arguments: list[Json]
    mode: CallMode = "plain"


@dataclass(frozen=True, slots=True)
class Settled:
    """How a call ended: with an error to throw in the script, with `undefined`, or else with a value."""

    id: int
    now: float
    value: Json = None
    error: str | None = None
    undefined: bool = False


@dataclass(frozen=True, slots=True)
class ScriptValue:
    value: Json


@dataclass(frozen=True, slots=True)
class Finished:
    """The script ran to its end and gave no answer."""


@dataclass(frozen=True, slots=True)
class Threw:
    message: str
    lost: bool = False
    """The script passed a limit. Its open calls are void, and the capsule stands where it did before the script."""


@dataclass(frozen=True, slots=True)
class Misshapen:
    faults: tuple[str, ...]


Outcome: TypeAlias = ScriptValue | Finished | Threw | Misshapen


@dataclass(frozen=True, slots=True)
class Progress:
    """What a script did until it could go no further. It has an outcome once no call is open."""

    calls: tuple[ScriptCall, ...] = ()
    logs: tuple[str, ...] = ()
    outcome: Outcome | None = None
