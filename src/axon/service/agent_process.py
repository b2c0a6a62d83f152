"""The program of an agent's own process. It works on many runs at once, and speaks to the supervisor in lines.

It reads the id of each run to work on, and `drain`. It writes each id back once it has left that run, and an empty
line as its heartbeat. The supervisor's end is `processes.WorkerProcess`.
"""

import asyncio
import logging
import os
import signal
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from axon.background import pipes
from axon.engine.stops import Latch
from axon.errors import AxonError, Conflict, StorageError
from axon.project.project import Project
from axon.runs.execution import Drained
from axon.runs.runner import Runner, describe_fault
from axon.service import telemetry
from axon.service.process_setup import DRAIN_SECONDS, handle_signals, start_logging, take_stdio
from axon.service.processes import DRAIN, HEARTBEAT_SECONDS

_STORE_PAUSE_SECONDS = 2
_RELEASE_SECONDS = 2
"""How long the runs get to release their leases, once the time to drain is over."""

_log = logging.getLogger("axon.service")


class Worker:
    """A worker works on each run that the supervisor gives it, and writes its reports to `reports`."""

    def __init__(self, runner: Runner, reports: BinaryIO) -> None:
        self._runner = runner
        self._reports = reports
        self._latch = Latch()
        self._working: set[asyncio.Task[None]] = set()

    async def serve(self, commands: BinaryIO) -> None:
        """Follows the supervisor's commands until it is told to drain, or the supervisor is gone. Then it drains."""
        lines = asyncio.StreamReader()
        await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(lines), commands)
        handle_signals([signal.SIGTERM], lambda: lines.feed_data(f"{DRAIN}\n".encode()))
        heartbeats = asyncio.create_task(self._send_heartbeats())
        while True:
            command = (await lines.readline()).decode().strip()
            if command in ("", DRAIN):
                break
            task = asyncio.create_task(self._work(command))
            self._working.add(task)
            task.add_done_callback(self._working.discard)
        self._latch.trip(Drained())
        await self._cancel_work_after(DRAIN_SECONDS)
        await self._cancel_work_after(_RELEASE_SECONDS)
        heartbeats.cancel()

    async def _cancel_work_after(self, seconds: float) -> None:
        if self._working:
            _, late = await asyncio.wait(self._working, timeout=seconds)
            for task in late:
                task.cancel()

    async def _send_heartbeats(self) -> None:
        while True:
            await pipes.call(asyncio.sleep(0))  # No run gets anywhere without that loop, either.
            self._report("")
            await asyncio.sleep(HEARTBEAT_SECONDS)

    async def _work(self, id: str) -> None:
        try:
            await self._work_or_park(id)
        except StorageError as error:
            _log.error("Run %s waits for the store: %s", id, error)
            await asyncio.sleep(_STORE_PAUSE_SECONDS)
        finally:
            self._report(id)

    async def _work_or_park(self, id: str) -> None:
        """Works on a run. One that cannot go on, say for a tool that is gone, is parked so that nothing is lost."""
        try:
            await self._runner.work(id, latch=self._latch)
        except Conflict:  # Another process has it.
            pass
        except StorageError:
            raise
        except Exception as error:
            reason = describe_fault(error)
            _log.error("Run %s is parked until `axon resume %s`: %s", id, id, reason)
            with suppress(AxonError):
                await self._runner.park(id, reason)

    def _report(self, line: str) -> None:
        self._reports.write(f"{line}\n".encode())


async def _serve(project: Project, commands: BinaryIO, reports: BinaryIO) -> None:
    observer = telemetry.from_environment()
    await Worker(Runner(project, observer), reports).serve(commands)
    observer.flush()
    await project.close()


def main() -> None:
    """Runs a worker for the project in the current folder, over standard input and output."""
    incoming, outgoing = take_stdio()
    start_logging()
    commands = os.fdopen(incoming, "rb", buffering=0)
    # The reports stay open to the very end: once they close the process is killed, and would skip its exit hooks.
    reports = os.fdopen(outgoing, "wb", buffering=0, closefd=False)
    asyncio.run(_serve(Project.open(Path.cwd(), withholds_secret=True), commands, reports))


if __name__ == "__main__":
    main()
