"""The exceptions that end or pause work. They live on the host, where no script's `catch` can reach them."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from axon.events import Escalated, HeldBack
from axon.position import Position


class Stop(BaseException):
    """The base class of all stops. It is no `Exception`, so a psyche's or a scanner's `except Exception` lets it by."""


@dataclass(eq=False)
class Stuck(Stop):
    """A lane ran out of a budget, or made no progress. Its stall policy decides what comes next."""

    lane: Position
    reason: str
    """A budget's name, or `no_progress`."""
    diagnostics: Sequence[str] = ()
    detail: str | None = None
    """For the user: the room that a refused call needed, or how a bill was above its reservation."""
    overbilled: bool = False
    """A bill was above its reservation. Another call might be too, so only a person may let the work go on."""
    enough: Decimal | None = None
    """For `max_tokens` and `max_cost`: a total that has room for the next call and a usual reply."""


@dataclass(eq=False)
class Parked(Stop):
    """The run waits for a person: to decide `questions`, to resume the lanes in `stalled`, or to allow spending."""

    stuck_on: str
    questions: Sequence[Escalated] = ()
    stalled: Sequence[Position] = ()
    detail: str | None = None
    """Why it waits, where no question says that."""

    @staticmethod
    def together(stops: "Sequence[Parked]") -> "Parked":
        """One stop for several that came side by side. It is stuck on what the first with a question is."""
        first = next((stop for stop in stops if stop.questions), stops[0])
        questions = [question for stop in stops for question in stop.questions]
        stalled = [lane for stop in stops for lane in stop.stalled]
        return Parked(first.stuck_on, questions, stalled, first.detail)


@dataclass(eq=False)
class Blocked(Stop):
    """The shield of `lane` halted the work."""

    lane: Position
    message: str
    deflection: str | None = None
    """What to say in place of an answer, under the policy `deflect`."""


@dataclass(eq=False)
class Hold(Stop):
    """A call was held back. This ends that call's script, and no more."""

    event: HeldBack
    message: str
    """What the model is told."""


class Diverged(Stop):
    """A replay came to something other than what the journal holds, so nothing more may be done."""


class Withheld(Exception):
    """A shield stopped some content. The content goes no further, but the work does, so this is no `Stop`."""

    def __init__(self, message: str, *, asks_for_repair: bool = False) -> None:
        super().__init__(message)
        self.asks_for_repair = asks_for_repair
        """The model may write the content again. The shield's own `max_retries` bounds that."""


class Latch:
    """Remembers the first stop of a piece of work, so that the gate refuses all that comes after, here and below."""

    def __init__(self, parent: "Latch | None" = None) -> None:
        self._parent = parent
        self.stop: BaseException | None = None

    def trip(self, stop: BaseException) -> BaseException:
        """Latches a stop, unless one is latched already. Returns `stop`, for the caller to raise."""
        if self.stop is None:
            self.stop = stop
        return stop

    def check(self) -> None:
        """Raises the stop that is latched above or here, if there is one."""
        if self._parent:
            self._parent.check()
        if self.stop:
            raise self.stop
