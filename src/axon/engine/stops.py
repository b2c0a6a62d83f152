"""What ends or pauses work. These live on the host, where no script's `catch` can reach them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from axon.events import Escalated, HeldBack


class Stop(BaseException):
    """Not an `Exception`, so that a strategy's or a scanner's `except Exception` lets it by."""


@dataclass(eq=False)
class Stuck(Stop):
    """The stall policy of `lane` decides what comes next. `reason` is a budget's name or `no_progress`."""

    lane: str
    reason: str
    diagnostics: Sequence[str] = ()


@dataclass(eq=False)
class Parked(Stop):
    """Waits for a person: to decide `questions`, or to resume the lanes in `stalled`."""

    stuck_on: str
    questions: Sequence[Escalated] = ()
    stalled: Sequence[str] = ()

    @staticmethod
    def together(all_of: "Sequence[Parked]") -> "Parked":
        first = next((parked for parked in all_of if parked.questions), all_of[0])
        questions = [question for parked in all_of for question in parked.questions]
        return Parked(first.stuck_on, questions, [lane for parked in all_of for lane in parked.stalled])


@dataclass(eq=False)
class Blocked(Stop):
    """The shield of `lane` halted the work. Under `deflect`, `deflection` is what to say instead."""

    lane: str
    message: str
    deflection: str | None = None


@dataclass(eq=False)
class Hold(Stop):
    """A call was held back. It ends that call's script, and no more. `message` is for the model."""

    event: HeldBack
    message: str


class Drained(Stop):
    """The process is shutting down. What has begun may finish, and another process does the rest."""


class Diverged(Stop):
    """A replay came to something other than what the journal holds, so nothing more may be done."""


@dataclass
class Latch:
    """Once tripped, the gate refuses everything in this lane and below it."""

    parent: "Latch | None" = None
    stop: BaseException | None = field(default=None, init=False)

    def trip(self, stop: BaseException) -> BaseException:
        self.stop = self.stop or stop
        return stop

    def check(self) -> None:
        if self.parent:
            self.parent.check()
        if self.stop:
            raise self.stop
