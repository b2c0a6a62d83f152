"""The messages that go into a capsule, and those that come out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from axon.values import Json

CallMode: TypeAlias = Literal["plain", "again", "earlier"]
"""Which of the built-ins `again` and `earlier` is the nearest around a call. With neither, the call is plain."""

MAX_CALLS = 200_000
"""The most calls that one script may make."""

MAX_LOG_CHARACTERS = 64_000
"""What one script logs past this is cut."""


@dataclass(frozen=True, slots=True)
class ScriptLimits:
    """The time and the memory that one script may use, and how much of its log the model is shown."""

    seconds: float = 30
    """Processor time for one script. Waiting for a tool, a timer or a busy machine does not count."""
    megabytes: int = 1024
    log_characters: int | None = None
    """None leaves it to the window and the budgets. The capsule never reads it, so it cannot change a replay."""
    waiting_seconds: float = 300
    """How long one script may wait for timers while none of its calls is open."""
    timers: int = 10_000
    """How many timers of one script may fire."""


@dataclass(frozen=True, slots=True)
class ScriptCode:
    """A script that has been compiled to JavaScript."""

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
    """A tool call that a script has made, and that stays open until it is settled."""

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
class Timer:
    """A timer that a script has set, and that is pending until it is fired or cleared."""

    id: int
    """Counts from 0 in each script, apart from the calls."""
    seconds: float
    due: float
    """On the script's clock."""


@dataclass(frozen=True, slots=True)
class Fired:
    """The end of a timer's wait. With an `error`, the script has passed a limit, and fails with that."""

    id: int
    error: str | None = None


@dataclass(frozen=True, slots=True)
class ScriptValue:
    """The outcome of a script that gave an answer of the right shape."""

    value: Json


@dataclass(frozen=True, slots=True)
class Finished:
    """The outcome of a script that ran to its end and gave no answer."""


@dataclass(frozen=True, slots=True)
class Threw:
    """The outcome of a script that threw an error or passed a limit."""

    message: str
    lost: bool = False
    """The script passed a limit. Its open calls are void, and the capsule stands where it did before the script."""


@dataclass(frozen=True, slots=True)
class Misshapen:
    """The outcome of a script whose answer does not have the right shape. `faults` says where and how."""

    faults: tuple[str, ...]


Outcome: TypeAlias = ScriptValue | Finished | Threw | Misshapen


@dataclass(frozen=True, slots=True)
class Progress:
    """What a script did until it could go no further. It has an outcome once it waits for nothing."""

    calls: tuple[ScriptCall, ...] = ()
    logs: tuple[str, ...] = ()
    outcome: Outcome | None = None
    timers: tuple[Timer, ...] = ()
    cleared: tuple[int, ...] = ()
    """The ids of the timers that it has cleared, which may be among the new `timers`."""
    drops_timers: bool = False
    """The script's own code has ended with timers pending. None of them may be fired."""
