"""The supervisor's end of an agent's process: starts it, hands it runs, and notices when it dies or hangs."""

import asyncio
import os
import sys
from collections.abc import Callable
from pathlib import Path

from axon.journal.signals import run_changed
from axon.subprocesses import Subprocess, SubprocessDied

HEARTBEAT_SECONDS = 1.0

MAX_MISSED_HEARTBEATS = 30
"""A process that misses this many heartbeats in a row has hung, and is killed."""

DRAIN = "drain"
"""The command that has a process finish its open calls, release its runs and exit."""


class WorkerProcess:
    """A running `axon.service.agent_process`. `on_change` is called when it comes up, and when it leaves a run."""

    def __init__(self, label: str, root: Path, on_change: Callable[[], None]) -> None:
        # -P keeps the project's own files from shadowing a module. The label is there for `ps`.
        command = [sys.executable, "-P", "-m", "axon.service.agent_process", label]
        self._subprocess = Subprocess(f"The process for {label}", command, env=os.environ, cwd=root, echo=True)
        self._on_change = on_change
        self._missed_heartbeats = 0
        self.pid = self._subprocess.pid
        self.up = False
        """Whether it has sent its first heartbeat."""
        self.draining = False
        self.runs: dict[str, str] = {}
        """The name of each run that it has, by id."""

    def give(self, id: str, name: str) -> None:
        """Has the process work on a run."""
        self.runs[id] = name
        self._subprocess.send(f"{id}\n".encode())

    def drain(self) -> None:
        """Tells the process to finish its open calls, release its runs and exit."""
        self.draining = True
        self._subprocess.send(f"{DRAIN}\n".encode())

    async def watch(self) -> str:
        """Reads the process's reports until it is gone. Returns a sentence, with no full stop, on how it ended."""
        watchdog = asyncio.create_task(self._kill_when_silent())
        try:
            while True:
                self._receive((await self._subprocess.readline()).decode().strip())
        except SubprocessDied as error:
            ending = error.summary.removesuffix(".")
            if watchdog.done():
                return f"{ending}: it had hung for {MAX_MISSED_HEARTBEATS * HEARTBEAT_SECONDS:g} s"
            return ending
        finally:
            watchdog.cancel()
            self._subprocess.kill()

    def _receive(self, report: str) -> None:
        """Takes in a heartbeat, or the id of a run that the process has left."""
        self._missed_heartbeats = 0
        left_a_run = self.runs.pop(report, None) is not None
        if left_a_run:
            run_changed.send(report)
        if left_a_run or not self.up:
            self.up = True
            self._on_change()

    async def _kill_when_silent(self) -> None:
        # Heartbeats are counted, not timed, so that a pause of the whole machine hangs nobody.
        while self._missed_heartbeats < MAX_MISSED_HEARTBEATS:
            await asyncio.sleep(HEARTBEAT_SECONDS)
            self._missed_heartbeats += 1
        self._subprocess.kill()
