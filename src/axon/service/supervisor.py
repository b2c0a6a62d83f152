"""Executes a project's runs on this machine: one process for each agent, restarted when it dies or hangs.

The journal is the queue. A run waits for work when its status is `running` and no living process owns it.
"""

import asyncio
import logging
import time
from collections.abc import Collection, Coroutine, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from axon.journal.runs import Run, Waiting
from axon.project.declarations import Declarations
from axon.project.runner import Runner
from axon.service import crashes
from axon.service.executor import Health
from axon.service.processes import DRAIN_SECONDS, Process
from axon.subprocesses import SubprocessDied

MAX_RUNS = 500
"""The most that one process works on at once."""

MAX_ISOLATED = 4
"""The most processes for runs that are suspected of a crash."""

_SHARED = "flows, ensembles and daemons"
_POLL_SECONDS = 0.5
_REST = 10
"""How many times longer the supervisor rests than it looked, so that a long queue leaves the API its time."""
_FIRST_BACKOFF, _LONGEST_BACKOFF, _STEADY_SECONDS = 0.25, 30.0, 60.0
_EXIT_SECONDS = 5

_log = logging.getLogger(__name__)


@dataclass
class _Mount:
    process: Process | None = None
    restarts: int = 0
    fault: str | None = None


class Supervisor:
    owns_schedules = False

    def __init__(self, runner: Runner, declarations: Declarations) -> None:
        self._runner, self._journal, self._registry = runner, runner.journal, declarations.registry
        self._mounts: dict[str, _Mount] = {}
        self._isolated: set[Process] = set()
        self._woken: set[str] = set()
        self._due: dict[str, float] = {}
        """When each waiting run may be taken."""
        self._changed, self._draining = asyncio.Event(), asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()

    async def start(self) -> None:
        await self._journal.prepare()
        await crashes.prepare(self._journal.database)
        for name in self._registry.program.agents:
            self._mount(name)
        self._spawn(self._dispatch())

    async def wake(self, run: Run) -> None:
        self._woken.add(run.id)
        self._changed.set()

    async def health(self, names: Collection[str]) -> Mapping[str, Health]:
        at_work = [name for process in self._processes() for name in process.runs.values()]
        return {name: _health(self._mounts.get(self._home(name)), at_work.count(name)) for name in names}

    async def drain(self) -> None:
        self._draining.set()
        self._changed.set()
        for process in self._processes():
            process.drain()
        _, late = await asyncio.wait(self._tasks, timeout=DRAIN_SECONDS + _EXIT_SECONDS)
        for task in late:
            task.cancel()

    def _processes(self) -> list[Process]:
        return [*(mount.process for mount in self._mounts.values() if mount.process), *self._isolated]

    def _home(self, name: str) -> str:
        return name if name in self._registry.program.agents else _SHARED

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def _mount(self, label: str) -> _Mount:
        if label not in self._mounts:
            self._mounts[label] = _Mount()
            self._spawn(self._keep_up(label, self._mounts[label]))
        return self._mounts[label]

    async def _keep_up(self, label: str, mount: _Mount) -> None:
        backoff = _FIRST_BACKOFF
        while not self._draining.is_set():
            began = time.monotonic()
            try:
                mount.process = Process(label, self._runner.project.root, self._changed.set)
                fault = await mount.process.ended()
            except (SubprocessDied, OSError) as error:
                fault = str(error)
            mount.process = None
            if self._draining.is_set():
                return
            if time.monotonic() - began > _STEADY_SECONDS:
                backoff = _FIRST_BACKOFF
            mount.restarts, mount.fault = mount.restarts + 1, fault
            _log.warning("%s. It starts again in %g s.", fault, backoff)
            await _sleep_unless(self._draining, backoff)
            backoff = min(2 * backoff, _LONGEST_BACKOFF)

    async def _dispatch(self) -> None:
        complaint = ""
        while not self._draining.is_set():
            self._changed.clear()
            began = time.monotonic()
            try:
                await self._hand_out()
                complaint = ""
            except Exception as error:  # Without this loop, the API would accept runs that nothing works on.
                if complaint != (complaint := str(error)):
                    _log.error("Runs wait: %s", complaint)
            await asyncio.sleep(min(_REST * (time.monotonic() - began), _POLL_SECONDS))
            await _sleep_unless(self._changed, _POLL_SECONDS)

    async def _hand_out(self) -> None:
        given = {id for process in self._processes() for id in process.runs}
        woken, self._woken = self._woken, set()
        waiting = await self._journal.waiting()
        counts = await crashes.tally(self._journal.database, waiting)
        suspects = []
        for run in self._takeable([run for run in waiting if run.id not in given], woken):
            count = counts.get(run.id, crashes.Crashes())
            if count.guilty:
                await self._fail(run)
            elif count.suspect:
                suspects.append(run)
            elif (process := self._mount(self._home(run.name)).process) and process.up and len(process.runs) < MAX_RUNS:
                process.give(run.id, run.name)
        for group in crashes.halves(suspects, counts):
            if len(self._isolated) < MAX_ISOLATED and not self._draining.is_set():
                self._isolate(group)

    def _takeable(self, waiting: Sequence[Waiting], woken: set[str]) -> list[Waiting]:
        """A command stores its run a moment before it claims it, so a run that we were not told of is left a while."""
        now = time.monotonic()
        self._due = {run.id: 0 if run.id in woken else self._due.get(run.id, now + _POLL_SECONDS) for run in waiting}
        return [run for run in waiting if self._due[run.id] <= now]

    def _isolate(self, runs: Sequence[Waiting]) -> None:
        def changed() -> None:
            if not process.runs:
                process.drain()

        async def watch() -> None:
            fault = await process.ended()
            if not process.draining:
                _log.warning("%s.", fault)
            self._isolated.discard(process)

        process = Process(f"isolated runs of {self._home(runs[0].name)}", self._runner.project.root, changed)
        for run in runs:
            process.give(run.id, run.name)
        self._isolated.add(process)
        self._spawn(watch())

    async def _fail(self, run: Waiting) -> None:
        error = (
            f"The process died or hung {crashes.FAILED_AFTER} times with no other run in it. "
            f"`axon audit {run.id}` shows what the run was doing."
        )
        await self._runner.fail(run.id, error)
        _log.error("Run %s of %s has failed. %s", run.id, run.name, error)


def _health(mount: _Mount | None, running: int) -> Health:
    if mount is None:
        return Health("idle", running)
    if mount.process is None:
        return Health("down" if mount.fault else "starting", running, mount.restarts, None, mount.fault)
    return Health("up" if mount.process.up else "starting", running, mount.restarts, mount.process.pid, mount.fault)


async def _sleep_unless(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)
