"""Stands where the supervisor does on one machine, so that `axon serve` only accepts runs."""

from collections.abc import Collection, Mapping

from temporalio.service import RPCError

from axon.journal.runs import Run
from axon.project.runner import Runner
from axon.service.executor import Health


class ClusterExecutor:
    owns_schedules = True

    def __init__(self, runner: Runner, address: str) -> None:
        self._runner, self._address = runner, address

    async def start(self) -> None:
        await self._runner.project.dispatch()

    async def wake(self, run: Run) -> None:
        """The runner told Temporal as it stored the run, as it does for a command."""

    async def health(self, names: Collection[str]) -> Mapping[str, Health]:
        dispatch = await self._runner.project.dispatch()
        assert dispatch
        try:
            fault = None if await dispatch.is_served() else "No worker serves this project. `axon worker` starts one."
        except RPCError:
            fault = f"Temporal at {self._address} is away."
        query = "SELECT name, count(DISTINCT id) FROM owners JOIN runs ON id = run GROUP BY name"
        at_work = dict(await self._runner.journal.database.read(lambda sql: sql(query)))
        return {name: Health("down" if fault else "up", at_work.get(name, 0), fault=fault) for name in names}

    async def drain(self) -> None:
        """The workers have all the work."""
