"""Generated runs with everything failing at random: `python -m benchmarks.campaign [RUNS] [--first SEED]`.

A seed fixes a run's project, budgets and replies, and the dice for its faults. The provider refuses, drops and cuts off
calls, and hides or inflates its usage. Tools raise, hang after they have acted, and return the wrong type. Writes to
the journal fail in bursts, and callers give up in mid-run. The real compiler and capsule are killed from outside.
The model's rewrites reword, reorder, skip and add calls.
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

import psutil

import axon
from axon.errors import Conflict, StorageError
from axon.subprocesses import SubprocessDied
from tests.properties.actor import Actor
from tests.properties.bills import overdrafts
from tests.properties.plots import decision, given, some_budgets, write_project
from tests.properties.world import World

AT_ONCE = 4
LEGS = 50
HANG_SECONDS = 180
VERDICTS = ("wrong shape", "repeated effect", "passed budget", "hang", "stray process", "broken replay", "other error")
HELPERS = {"compiler": "--api", "capsule": "capsule/host.js"}


@dataclass
class Tally:
    faults: Counter = field(default_factory=Counter)
    endings: Counter = field(default_factory=Counter)
    effects: int = 0
    violations: list = field(default_factory=list)
    """A verdict, the seed, and what was seen."""


class Trial:
    def __init__(self, root, seed, tally):
        self.seed, self.tally, self.chance = seed, tally, random.Random(f"trial {seed}")
        self.plot = write_project(root, seed, budgeted=seed % 2, timeout="500ms")
        self.ordered = some_budgets(self.chance, 400_000)
        self.model, self.world = Actor(seed, trouble=0.15), World()
        self.world.mishap = self._tool_fault
        self.app = axon.Axon(root, model=self.model, tools=self.world.tools)
        database, self._failing = self.app.project.journal.database, 0
        self._write, database.write = database.write, self._write_or_fail

    def _strikes(self, part, odds):
        struck = self.chance.random() < odds
        self.tally.faults[part] += struck
        return struck

    def _found(self, verdict, seen):
        if seen:
            self.tally.violations.append((verdict, self.seed, seen))

    async def _tool_fault(self, moment):
        if not self._strikes("tool", 0.03):
            return None
        if moment == "before":
            raise self.chance.choice([OSError, TimeoutError, SystemExit, asyncio.CancelledError])("Down.")
        return "no number" if self.chance.random() < 0.6 else await asyncio.sleep(1)

    async def _write_or_fail(self, work):
        self._failing = max(0, self._failing - 1) or self._strikes("disk", 0.02) * self.chance.randint(1, 3)
        if self._failing:
            raise StorageError("The disk is full.")
        return await self._write(work)

    async def _next(self, run):
        if run is None:
            await self.app.run(self.plot.name, "@job", **given(self.ordered))
        elif run.status == "hibernated" or run.stuck_on in ("max_tokens", "max_cost"):
            await self.app.resume(run.id, max_iterations=30, **given(some_budgets(self.chance, 800_000)))
        elif run.questions:
            await self.app.review(run.id, **decision(self.seed, run.questions[0]))
        else:
            await self.app.resume(run.id)

    async def _leg(self, run):
        patience = self.chance.uniform(0, 0.2) if self._strikes("interruption", 0.15) else None
        try:
            await asyncio.wait_for(self._next(run), patience)
        except (StorageError, SubprocessDied, TimeoutError):
            pass
        except Conflict:  # The last leg has yet to let go of the run, or its review was stored after it gave up.
            await asyncio.sleep(0.5)
            if (run := await self.app.project.journal.run(run.id)).resumable:
                await self._leg(run)

    async def _play(self):
        run = None
        for _ in range(LEGS):
            since = len(self.model.bill)
            await self._leg(run)
            with suppress(StorageError):
                run = next(iter(await self.app.runs()), None)
                events = [row.event for row in await self.app.audit(run.id)] if run else []
                self._found("passed budget", overdrafts(self.plot, self.ordered, events, self.model.bill, since))
            if run and not run.resumable:
                break
        return run

    async def judge(self):
        try:
            async with self.app, asyncio.timeout(HANG_SECONDS):
                run = await self._play()
                self.app.project.journal.database.write = self._write
                self._found("other error", await self.app.verify(run.id))
        except TimeoutError:
            return self._found("hang", f"no end in {HANG_SECONDS} s")
        except Exception as error:
            return self._found("other error", repr(error))
        traces = self.world.traces
        self.tally.endings[f"failed ({run.error[:24]}…)" if run.status == "failed" else run.status] += 1
        self.tally.effects += len(traces.effects)
        self.tally.faults["provider"] += self.model.troubles
        self._found("repeated effect", traces.repeats + traces.surplus)
        self._found("broken replay", traces.changed or ("on record" in str(run.error) and run.error))
        self._found("broken replay", "is not the one" in str(run.error) and run.error)
        shape = isinstance(run.output, dict) and {name: type(value) for name, value in run.output.items()}
        is_right = shape == {"total": int, "note": str} if run.status in ("done", "forged") else run.output is None
        return self._found("wrong shape", not is_right and repr(run.output))


def helpers():
    """This process's own compilers and capsules."""
    found = []
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            found += [(part, child) for part, mark in HELPERS.items() if mark in " ".join(child.cmdline())]
    return found


async def kill_helpers(tally, chance):
    while True:
        await asyncio.sleep(chance.expovariate(1))
        if living := helpers():
            part, process = chance.choice(living)
            tally.faults[part] += 1
            with suppress(psutil.Error):
                process.kill()


async def campaign(seeds):
    tally, waiting, before = Tally(), iter(seeds), asyncio.all_tasks()
    earlier = {process for _, process in helpers()}

    async def take_turns():
        for seed in waiting:
            with tempfile.TemporaryDirectory() as root:
                await Trial(Path(root), seed, tally).judge()

    killer = asyncio.create_task(kill_helpers(tally, random.Random(seeds[0])))
    await asyncio.gather(*(take_turns() for _ in range(AT_ONCE)))
    killer.cancel()
    await asyncio.sleep(1)
    # One warm compiler and one warm capsule stay.
    left = Counter(part for part, process in helpers() if process not in earlier)
    tally.violations += [("stray process", None, part) for part in left - Counter(HELPERS.keys())]
    tally.violations += [("hang", None, repr(task)) for task in asyncio.all_tasks() - before]
    return tally


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="?", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0)
    options, began = parser.parse_args(), time.monotonic()
    tally = asyncio.run(campaign(range(options.first, options.first + options.runs)))
    print(f"{options.runs:,} runs with {tally.effects:,} effects, in {time.monotonic() - began:.0f} s")
    for title, counts in (("faults", tally.faults), ("endings", tally.endings)):
        print(f"{title}:", ", ".join(f"{number:,} {name}" for name, number in counts.most_common()))
    for verdict in VERDICTS:
        found = [violation for violation in tally.violations if violation[0] == verdict]
        print(f"{verdict}: {len(found)}", *(f"  seed {seed}: {seen}" for _, seed, seen in found), sep="\n")
    sys.exit(bool(tally.violations))


if __name__ == "__main__":
    main()
