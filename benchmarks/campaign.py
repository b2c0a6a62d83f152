"""Generated runs with everything failing at random: `python -m benchmarks.campaign [RUNS] [--first SEED]`.

A seed fixes a run's project, budgets and replies, and the random numbers for its faults. The provider refuses, drops
and cuts off calls, and hides or inflates its usage. Tools raise, hang after they have acted, and return the wrong type.
Writes to the journal fail in bursts, and callers give up in mid-run. The real compiler and capsule are killed from
outside. The model's rewrites reword, reorder, skip and add calls.
Each run is resumed and reviewed until it ends, up to 50 times. The reviewer denies every repeat of a call in doubt.
"""

import argparse
import asyncio
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from unittest.mock import patch

import psutil

import axon
from axon.errors import Conflict, StorageError
from axon.subprocesses import SubprocessDied
from tests.properties.random_model import RandomModel, exceeded_in_run
from tests.properties.random_projects import as_options, random_budgets, random_decision, write_project
from tests.properties.recording_tools import RecordingTools

AT_ONCE = 4
MAX_ATTEMPTS = 50
HANG_SECONDS = 180
VERDICTS = ("wrong shape", "repeated effect", "passed budget", "hang", "stray process", "broken replay", "other error")
SUBPROCESSES = {"compiler": "--api", "capsule": "capsule/host.js"}
"""For each kind of subprocess, the part of its command line by which it is recognised."""


@dataclass(frozen=True)
class Violation:
    """A broken guarantee: one of `VERDICTS`, the seed of the run if it was one run's, and what was seen."""

    verdict: str
    seed: int | None
    seen: object


@dataclass
class Report:
    """What a campaign has counted so far."""

    faults: Counter = field(default_factory=Counter)
    """How many faults were injected, by the part that had them."""
    endings: Counter = field(default_factory=Counter)
    effects: int = 0
    violations: list[Violation] = field(default_factory=list)


class Trial:
    """One generated run with faults in its model, its tools and its journal. It adds its findings to `report`."""

    def __init__(self, root, seed, report):
        self._seed = seed
        self._report = report
        self._rng = random.Random(f"trial {seed}")
        self._project = write_project(root, seed, budgeted=seed % 2, timeout="500ms")
        self._requested = random_budgets(self._rng, 400_000)
        self._model = RandomModel(seed, fault_rate=0.15)
        self._tools = RecordingTools(fault=self._tool_fault)
        self._app = axon.Axon(root, model=self._model, tools=self._tools.functions)
        self._database = self._app.project.journal.database
        self._real_write = self._database.write
        self._failing_writes = 0

    async def run(self):
        """Takes the run as far as it goes, and checks its journal, its effects and its output."""
        try:
            async with self._app, asyncio.timeout(HANG_SECONDS):
                with patch.object(self._database, "write", self._write_or_fail):
                    run = await self._attempt_until_ended()
                self._record("other error", await self._app.verify(run.id))
        except TimeoutError:
            self._record("hang", f"no end in {HANG_SECONDS} s")
        except Exception as error:
            self._record("other error", repr(error))
        else:
            self._count(run)
            self._check(run)

    async def _attempt_until_ended(self):
        run = None
        for _ in range(MAX_ATTEMPTS):
            since = len(self._model.bill)
            await self._attempt(run)
            with suppress(StorageError):
                run = next(iter(await self._app.runs()), None)
                await self._check_budgets(run, since)
            if run and not run.resumable:
                break
        return run

    async def _attempt(self, run):
        """Advances the run once, as a caller who may give up halfway."""
        timeout = None
        if self._injects("interruption", 0.15):
            timeout = self._rng.uniform(0, 0.2)
        try:
            await asyncio.wait_for(self._advance(run), timeout)
        except (StorageError, SubprocessDied, TimeoutError):
            pass
        except Conflict:  # The last attempt has yet to let go of the run, or its review was stored after it gave up.
            await asyncio.sleep(0.5)
            run = await self._app.project.journal.run(run.id)
            if run.resumable:
                await self._attempt(run)

    async def _advance(self, run):
        if run is None:
            await self._app.run(self._project.runnable, "@job", **as_options(self._requested))
        elif run.status == "hibernated" or run.stuck_on in ("max_tokens", "max_cost"):
            await self._app.resume(run.id, max_iterations=30, **as_options(random_budgets(self._rng, 800_000)))
        elif run.questions:
            question = run.questions[0]
            await self._app.review(run.id, question=question.at, **random_decision(self._seed, question))
        else:
            await self._app.resume(run.id)

    def _injects(self, part, probability):
        """Decides whether a part has a fault now, and counts it."""
        has_fault = self._rng.random() < probability
        self._report.faults[part] += has_fault
        return has_fault

    async def _tool_fault(self, moment):
        if not self._injects("tool", 0.03):
            return None
        if moment == "before":
            raise self._rng.choice([OSError, TimeoutError, SystemExit, asyncio.CancelledError])("Down.")
        if self._rng.random() < 0.6:
            return "no number"
        await asyncio.sleep(1)
        return None

    async def _write_or_fail(self, work):
        self._failing_writes = max(0, self._failing_writes - 1)
        if not self._failing_writes:
            starts_burst = self._injects("disk", 0.02)
            burst_length = self._rng.randint(1, 3)
            if starts_burst:
                self._failing_writes = burst_length
        if self._failing_writes:
            raise StorageError("The disk is full.")
        return await self._real_write(work)

    def _count(self, run):
        ending = run.status
        if run.status == "failed":
            ending = f"failed ({run.error[:24]}…)"
        self._report.endings[ending] += 1
        self._report.effects += len(self._tools.log.effects)
        self._report.faults["provider"] += self._model.fault_count

    async def _check_budgets(self, run, since):
        events = []
        if run:
            events = [row.event for row in await self._app.audit(run.id)]
        found = exceeded_in_run(self._project, self._requested, events, bill=self._model.bill, since=since)
        self._record("passed budget", found)

    def _check(self, run):
        log = self._tools.log
        self._record("repeated effect", log.repeats + log.surplus)
        self._record("broken replay", log.changed)
        # A run keeps its error as text alone.
        if "on record" in str(run.error) or "is not the one" in str(run.error):
            self._record("broken replay", run.error)
        if not _has_right_output(run):
            self._record("wrong shape", repr(run.output))

    def _record(self, verdict, seen):
        """Adds a violation, unless `seen` is empty."""
        if seen:
            self._report.violations.append(Violation(verdict, self._seed, seen))


def _has_right_output(run):
    if run.status not in ("done", "forged"):
        return run.output is None
    if not isinstance(run.output, dict):
        return False
    return {name: type(value) for name, value in run.output.items()} == {"total": int, "note": str}


def own_subprocesses():
    """Returns the kind and the process of each of this process's own compilers and capsules."""
    found = []
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            found += [(kind, child) for kind, mark in SUBPROCESSES.items() if mark in " ".join(child.cmdline())]
    return found


async def kill_subprocesses(report, rng):
    """Kills one of this process's compilers and capsules about once a second, until it is cancelled."""
    while True:
        await asyncio.sleep(rng.expovariate(1))
        if living := own_subprocesses():
            kind, process = rng.choice(living)
            report.faults[kind] += 1
            with suppress(psutil.Error):
                process.kill()


async def campaign(seeds):
    """Runs a trial for each seed, looks for processes and tasks that were left behind, and returns the report."""
    report = Report()
    waiting = iter(seeds)
    earlier_tasks = asyncio.all_tasks()
    earlier_processes = {process for _, process in own_subprocesses()}

    async def run_trials():
        for seed in waiting:
            with tempfile.TemporaryDirectory() as root:
                await Trial(Path(root), seed, report).run()

    killer = asyncio.create_task(kill_subprocesses(report, random.Random(seeds[0])))
    await asyncio.gather(*(run_trials() for _ in range(AT_ONCE)))
    killer.cancel()
    await asyncio.sleep(1)
    left = Counter(kind for kind, process in own_subprocesses() if process not in earlier_processes)
    stray = left - Counter(SUBPROCESSES.keys())  # One warm compiler and one warm capsule stay.
    report.violations += [Violation("stray process", None, kind) for kind in stray]
    report.violations += [Violation("hang", None, repr(task)) for task in asyncio.all_tasks() - earlier_tasks]
    return report


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="?", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0)
    options = parser.parse_args()
    began = time.monotonic()
    report = asyncio.run(campaign(range(options.first, options.first + options.runs)))
    print(f"{options.runs:,} runs with {report.effects:,} effects, in {time.monotonic() - began:.0f} s")
    for title, counts in (("faults", report.faults), ("endings", report.endings)):
        print(f"{title}:", ", ".join(f"{number:,} {name}" for name, number in counts.most_common()))
    for verdict in VERDICTS:
        found = [violation for violation in report.violations if violation.verdict == verdict]
        print(f"{verdict}: {len(found)}")
        for violation in found:
            print(f"  seed {violation.seed}: {violation.seen}")
    sys.exit(bool(report.violations))


if __name__ == "__main__":
    main()
