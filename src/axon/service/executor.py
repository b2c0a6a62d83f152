"""What executes the runs that the API accepts: the supervisor on one machine, or a cluster."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal, Protocol


@dataclass(frozen=True)
class Health:
    """The state of what works on the runs of one name, such as an agent's process."""

    state: Literal["idle", "starting", "up", "down"]
    """`idle`: its process starts with its first run. `down`: nothing can work on its runs just now."""
    running: int = 0
    restarts: int = 0
    pid: int | None = None
    fault: str | None = None
    """Why it was last down."""


class Executor(Protocol):
    """An executor sees to it that each waiting run is worked on: `Supervisor` does, or `ClusterExecutor`.

    The project's `RunQueue` announces each run. The journal is the record of what waits, so an executor also finds
    the runs that nobody announced.
    """

    @property
    def owns_schedules(self) -> bool:
        """Whether it starts the daemons' cron ticks, and denies expired questions. If not, the service does."""

    async def start(self) -> None:
        """Starts the executor, and returns once it takes work."""

    async def health(self, names: Collection[str]) -> Mapping[str, Health]:
        """Returns the health of each of these names that can be run."""

    async def drain(self) -> None:
        """Takes no more work, and returns once what had begun is safely stored."""
