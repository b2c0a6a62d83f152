"""The `Executor` of a cluster."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from temporalio.service import RPCError

from axon.cluster.queue import TemporalQueue
from axon.runs.interfaces import ProjectParts
from axon.service.executor import Health


class ClusterExecutor:
    """The executor of `axon serve` in a cluster. It only reports, since the cluster's workers execute the runs."""

    owns_schedules = True

    def __init__(self, project: ProjectParts, address: str) -> None:
        self._project = project
        self._address = address

    async def start(self) -> None:
        """Connects to Temporal, so that a wrong setting shows at once."""
        await self._project.queue()

    async def health(self, names: Collection[str]) -> Mapping[str, Health]:
        """Returns the same state for each name, since every worker serves the whole project."""
        fault = await self._fault()
        query = "SELECT name, count(DISTINCT id) FROM owners JOIN runs ON id = run GROUP BY name"
        running = dict(await self._project.journal.database.read(lambda sql: sql(query)))
        health = Health("down" if fault else "up", fault=fault)
        return {name: replace(health, running=running.get(name, 0)) for name in names}

    async def _fault(self) -> str | None:
        queue = await TemporalQueue.of(self._project)
        try:
            if await queue.is_served():
                return None
        except RPCError:
            return f"Temporal at {self._address} is unreachable."
        return "No worker serves this project. `axon worker` starts one."

    async def drain(self) -> None:
        """Does nothing, since the workers have all the work."""
