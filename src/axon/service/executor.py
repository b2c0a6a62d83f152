"""What executes the runs that the API accepts: the supervisor on one machine, or a cluster."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal, Protocol

from axon.journal.runs import Run


@dataclass(frozen=True)
class Health:
    """`idle`: its process starts with its first run. `down`: nothing can work on its runs just now."""

    state: Literal["idle", "starting", "up", "down"]
    running: int = 0
    restarts: int = 0
    pid: int | None = None
    fault: str | None = None
    """Why it was last down."""


class Executor(Protocol):
    """The journal is the queue, so an executor also finds the waiting runs that nobody told it of."""

    @property
    def owns_schedules(self) -> bool:
        """Whether it starts the daemons' cron ticks, through `daemons.tick`. If not, the service does."""

    async def start(self) -> None:
        """Returns once it takes work."""

    async def wake(self, run: Run) -> None:
        """The run is stored and waits for work: it is new, resumed or reviewed. It may be told of a run twice."""

    async def health(self, names: Collection[str]) -> Mapping[str, Health]:
        """For each of these names that can be run."""

    async def drain(self) -> None:
        """Takes no more work, and returns once what had begun is safely stored."""
