"""Executes a project's runs on this machine: one process for each agent, restarted when it dies or hangs.

The journal is the record of what waits: each run whose status is `running` and that no living process owns.
"""

import asyncio
import logging
import time
from collections.abc import Collection, Coroutine, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from axon.background import sleep_unless
from axon.journal.runs import Waiting
from axon.project.project import Project
from axon.runs import crashes
from axon.runs.crashes import CrashRecord, Treatment
from axon.runs.interfaces import ProgramVersion
from axon.runs.runner import Runner
from axon.service.executor import Health
from axon.service.process_setup import DRAIN_SECONDS
from axon.service.processes import WorkerProcess
from axon.subprocesses import SubprocessDied

MAX_RUNS = 500
"""The most runs that one process works on at once."""

MAX_ISOLATED = 4
"""The most processes for runs that are suspected of a crash."""

_SHARED_LABEL = "flows, ensembles and daemons"
"""The label of the one process for all that is not an agent."""

_POLL_SECONDS = 0.5
_PAUSE_FACTOR = 10
"""How many times longer the supervisor pauses than it looked, so that a long queue leaves the API its time."""

_QUICK_LOOK_SECONDS = 0.005
"""A look that takes no longer earns no pause, so that the next run is handed out at once."""

_FIRST_BACKOFF_SECONDS = 0.25
_LONGEST_BACKOFF_SECONDS = 30.0
_STEADY_SECONDS = 60.0
"""After a process has lived this long, its backoff starts afresh."""

_EXIT_SECONDS = 5

_log = logging.getLogger(__name__)


class Supervisor:
    """The `Executor` of one machine. It gives each waiting run to the process for its agent.

    A run that may have caused a crash gets a process apart from the others.
    """

    owns_schedules = False

    def __init__(self, project: Project, runner: Runner, declarations: ProgramVersion) -> None:
        self._project = project
        self._runner = runner
        self._journal = runner.journal
        self._agents = declarations.registry.program.agents
        self._supervised: dict[str, _RestartingProcess] = {}
        self._isolated: set[WorkerProcess] = set()
        self._woken: set[str] = set()
        self._due: dict[str, float] = {}
        """When each waiting run may be taken."""
        self._changed = asyncio.Event()
        self._draining = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()

    async def start(self) -> None:
        """Starts a process for each agent, and begins to hand out the waiting runs."""
        await self._journal.prepare()
        await crashes.prepare(self._journal.database)
        self._project.local_queue.listen(self._wake)
        for name in self._agents:
            self._supervise(name)
        self._spawn(self._keep_handing_out())

    async def health(self, names: Collection[str]) -> Mapping[str, Health]:
        """Returns the state of the process for each name, and how many runs of that name are being worked on."""
        running = [name for process in self._processes() for name in process.runs.values()]
        return {name: replace(self._process_health(name), running=running.count(name)) for name in names}

    async def drain(self) -> None:
        """Drains every process, and kills those that take too long."""
        self._draining.set()
        self._changed.set()
        for process in self._processes():
            process.drain()
        _, late = await asyncio.wait(self._tasks, timeout=DRAIN_SECONDS + _EXIT_SECONDS)
        for task in late:
            task.cancel()

    # The processes

    def _processes(self) -> list[WorkerProcess]:
        supervised = [each.process for each in self._supervised.values() if each.process]
        return [*supervised, *self._isolated]

    def _label(self, name: str) -> str:
        """Returns the label of the process that works on the runs of `name`."""
        if name in self._agents:
            return name
        return _SHARED_LABEL

    def _process_health(self, name: str) -> Health:
        if supervised := self._supervised.get(self._label(name)):
            return supervised.health()
        return Health("idle")

    def _supervise(self, label: str) -> "_RestartingProcess":
        """Returns the process with this label, which is started if it is the first time."""
        if label not in self._supervised:
            supervised = _RestartingProcess(label, self._project.root, self._changed)
            self._supervised[label] = supervised
            self._spawn(supervised.keep_up(until=self._draining))
        return self._supervised[label]

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    # The runs

    def _wake(self, run: str) -> None:
        self._woken.add(run)
        self._changed.set()

    async def _keep_handing_out(self) -> None:
        last_error = ""
        while not self._draining.is_set():
            self._changed.clear()
            began = time.monotonic()
            try:
                await self._hand_out()
                last_error = ""
            except Exception as error:  # Without this loop, the API would accept runs that nothing works on.
                if str(error) != last_error:
                    last_error = str(error)
                    _log.error("Runs wait: %s", last_error)
            looked = time.monotonic() - began
            if looked > _QUICK_LOOK_SECONDS:
                await asyncio.sleep(min(_PAUSE_FACTOR * looked, _POLL_SECONDS))
            await sleep_unless(self._changed, _POLL_SECONDS)

    async def _hand_out(self) -> None:
        given = {id for process in self._processes() for id in process.runs}
        woken = self._woken
        self._woken = set()
        waiting = await self._journal.waiting()
        records = await crashes.tally(self._journal.database, waiting)
        suspects = []
        for run in self._takeable([run for run in waiting if run.id not in given], woken):
            deaths = records.get(run.id, CrashRecord()).deaths(run.id)
            match await crashes.triage(self._runner, run.id, deaths):
                case Treatment.ORDINARY:
                    self._give_if_room(run)
                case Treatment.ISOLATE:
                    suspects.append(run)
                case Treatment.FAILED:
                    _log.error("Run %s of %s has failed. %s", run.id, run.name, deaths.error)
        for group in crashes.halves(suspects, records):
            if len(self._isolated) < MAX_ISOLATED and not self._draining.is_set():
                self._isolate(group)

    def _takeable(self, waiting: Sequence[Waiting], woken: set[str]) -> list[Waiting]:
        """Returns the runs that may be handed out now.

        A command stores its run a moment before it leases it, so a run that was not announced is left for a while.
        """
        now = time.monotonic()
        due = {}
        for run in waiting:
            if run.id in woken:
                due[run.id] = now
            else:
                due[run.id] = self._due.get(run.id, now + _POLL_SECONDS)
        self._due = due
        return [run for run in waiting if due[run.id] <= now]

    def _give_if_room(self, run: Waiting) -> None:
        process = self._supervise(self._label(run.name)).process
        if process and process.up and len(process.runs) < MAX_RUNS:
            process.give(run.id, run.name)

    def _isolate(self, runs: Sequence[Waiting]) -> None:
        """Starts a process for just these runs, which ends when it has left them all."""

        def drain_if_idle() -> None:
            if not process.runs:
                process.drain()

        async def watch() -> None:
            fault = await process.watch()
            if not process.draining:
                _log.warning("%s.", fault)
            self._isolated.discard(process)

        process = WorkerProcess(f"isolated runs of {self._label(runs[0].name)}", self._project.root, drain_if_idle)
        for run in runs:
            process.give(run.id, run.name)
        self._isolated.add(process)
        self._spawn(watch())


class _RestartingProcess:
    """A worker's process that is started again, after a growing pause, each time that it dies or hangs."""

    def __init__(self, label: str, root: Path, changed: asyncio.Event) -> None:
        self._label = label
        self._root = root
        self._changed = changed
        self._restarts = 0
        self._fault: str | None = None
        self.process: WorkerProcess | None = None
        """The current process, or None during a pause."""

    async def keep_up(self, until: asyncio.Event) -> None:
        """Runs one process after another, until one ends while `until` is set."""
        backoff = _FIRST_BACKOFF_SECONDS
        while not until.is_set():
            began = time.monotonic()
            try:
                self.process = WorkerProcess(self._label, self._root, self._changed.set)
                fault = await self.process.watch()
            except (SubprocessDied, OSError) as error:
                fault = str(error)
            self.process = None
            if until.is_set():
                return
            if time.monotonic() - began > _STEADY_SECONDS:
                backoff = _FIRST_BACKOFF_SECONDS
            self._restarts += 1
            self._fault = fault
            _log.warning("%s. It starts again in %g s.", fault, backoff)
            await sleep_unless(until, backoff)
            backoff = min(2 * backoff, _LONGEST_BACKOFF_SECONDS)

    def health(self) -> Health:
        """Returns the health of the process, with no count of its runs."""
        pid = self.process.pid if self.process else None
        return Health(self._state(), restarts=self._restarts, pid=pid, fault=self._fault)

    def _state(self) -> Literal["starting", "up", "down"]:
        if self.process and self.process.up:
            return "up"
        if self.process is None and self._fault:
            return "down"
        return "starting"
