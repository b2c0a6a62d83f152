"""The supervisor's end of an agent's process: starts it, hands it runs, and notices when it dies or hangs."""

import asyncio
import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path

from axon.subprocesses import Subprocess, SubprocessDied

BEAT_SECONDS = 1.0
HUNG_BEATS = 30
DRAIN = "drain"
DRAIN_SECONDS = 20.0
"""How long a model call or a tool that has begun may take to finish, once the service is told to stop."""


def start_logging() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("axon").setLevel(logging.INFO)


class Process:
    """`on_change` is called when it comes up and when it leaves a run."""

    def __init__(self, label: str, root: Path, on_change: Callable[[], None]) -> None:
        # -P keeps the project's own files from shadowing a module. The label is there for `ps`.
        command = [sys.executable, "-P", "-m", "axon.service.agent_process", label]
        self._child = Subprocess(f"The process for {label}", command, env=os.environ, cwd=root, echo=True)
        self._on_change = on_change
        self._missed = 0
        self.pid, self.up, self.draining = self._child.pid, False, False
        self.runs: dict[str, str] = {}
        """The name of each run that it has, by id."""

    def give(self, id: str, name: str) -> None:
        self.runs[id] = name
        self._child.send(f"{id}\n".encode())

    def drain(self) -> None:
        self.draining = True
        self._child.send(f"{DRAIN}\n".encode())

    def kill(self) -> None:
        self._child.kill()

    async def ended(self) -> str:
        """Watches it until it is gone, and says how it went."""
        watchdog = asyncio.create_task(self._kill_when_silent())
        try:
            while True:
                id = (await self._child.readline()).decode().strip()
                self._missed = 0
                if self.runs.pop(id, None) or not self.up:
                    self.up = True
                    self._on_change()
        except SubprocessDied as error:
            how = str(error).partition("\n")[0].rstrip(":.")
            return f"{how}: it had hung for {HUNG_BEATS * BEAT_SECONDS:g} s" if watchdog.done() else how
        finally:
            watchdog.cancel()
            self.kill()

    async def _kill_when_silent(self) -> None:
        # Beats are counted, not timed, so that a pause of the whole machine hangs nobody.
        while self._missed < HUNG_BEATS:
            await asyncio.sleep(BEAT_SECONDS)
            self._missed += 1
        self.kill()
