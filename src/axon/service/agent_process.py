"""An agent's own process. It works on many runs at once, and speaks to the supervisor in lines.

It reads the id of each run to work on, and `drain`. It writes each id back once it has left that run, and an empty
line as its heartbeat.
"""

import asyncio
import logging
import os
import signal
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from axon.background import pipes
from axon.engine.stops import Drained, Latch
from axon.errors import AxonError, Conflict, StorageError
from axon.project.project import Project
from axon.project.runner import Runner
from axon.service import telemetry
from axon.service.processes import BEAT_SECONDS, DRAIN, DRAIN_SECONDS, start_logging
from axon.service.signals import handle_signals
from axon.service.stdio import take_stdio

_STORE_PAUSE_SECONDS = 2
_LET_GO_SECONDS = 2

_log = logging.getLogger("axon.service")


class Desk:
    def __init__(self, runner: Runner, reports: BinaryIO) -> None:
        self._runner, self._reports = runner, reports
        self._latch = Latch()
        self._working: set[asyncio.Task[None]] = set()

    async def serve(self, orders: BinaryIO) -> None:
        loop, lines = asyncio.get_running_loop(), asyncio.StreamReader()
        await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(lines), orders)
        handle_signals([signal.SIGTERM], lambda: lines.feed_data(f"{DRAIN}\n".encode()))
        beating = asyncio.create_task(self._beat())
        while (id := (await lines.readline()).decode().strip()) not in ("", DRAIN):
            task = asyncio.create_task(self._work(id))
            self._working.add(task)
            task.add_done_callback(self._working.discard)
        self._latch.trip(Drained())
        for patience in (DRAIN_SECONDS, _LET_GO_SECONDS):
            if self._working:
                for task in (await asyncio.wait(self._working, timeout=patience))[1]:
                    task.cancel()
        beating.cancel()

    async def _beat(self) -> None:
        while True:
            await pipes.call(asyncio.sleep(0))  # No run gets anywhere without that loop, either.
            self._report("")
            await asyncio.sleep(BEAT_SECONDS)

    async def _work(self, id: str) -> None:
        try:
            await self._work_or_park(id)
        except StorageError as error:
            _log.error("Run %s waits for the store: %s", id, error)
            await asyncio.sleep(_STORE_PAUSE_SECONDS)
        finally:
            self._report(id)

    async def _work_or_park(self, id: str) -> None:
        """A run that cannot go on, say for a tool that is gone, is parked with the reason, so that nothing is lost."""
        try:
            await self._runner.work(id, latch=self._latch)
        except Conflict:
            pass
        except StorageError:
            raise
        except Exception as error:
            reason = str(error) if isinstance(error, AxonError) else f"A fault in Axon: {error!r}"
            _log.error("Run %s is parked until `axon resume %s`: %s", id, id, reason)
            with suppress(AxonError):
                await self._runner.park(id, reason)

    def _report(self, line: str) -> None:
        self._reports.write(f"{line}\n".encode())


async def _main(orders: BinaryIO, reports: BinaryIO) -> None:
    project = Project(Path.cwd())
    runner = Runner(project)
    flush = telemetry.attach(runner)
    await Desk(runner, reports).serve(orders)
    flush()
    await project.close()


def main() -> None:
    orders, reports = take_stdio()
    start_logging()
    # The reports stay open to the very end: once they close the process is killed, and would skip its exit hooks.
    asyncio.run(_main(os.fdopen(orders, "rb", 0), os.fdopen(reports, "wb", 0, closefd=False)))


if __name__ == "__main__":
    main()
