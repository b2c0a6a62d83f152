"""Finds a run that kills its worker, and fails it without failing the runs that only shared that worker.

`triage` decides what becomes of a run, on one machine and in a cluster alike. Only the counting differs:

- On one machine, the lease of a dead process names that process, so `tally` knows which runs died together. It also
  sees a run that takes the whole service down. Such runs are split in `halves` until the one at fault is alone.
- In a cluster, a lease names no process, so `deaths_at_step` counts the leases that got the run no further.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass
from enum import Enum, auto

from axon.errors import Conflict
from axon.events import Claimed, Event, Replied, Resumed, Returned, Reviewed
from axon.journal.runs import Waiting
from axon.position import Position
from axon.runs.runner import Runner
from axon.storage.database import Database, Sql

SUSPECT_AFTER = 2
"""After this many deaths, a run is kept apart from the others."""

MAX_DEATHS_ALONE = 3
"""On one machine, a run fails when this many processes have died with no other run in them."""

MAX_DEATHS_AT_STEP = 5
"""In a cluster, a run fails when this many workers in a row have died without getting it one step further."""


@dataclass(frozen=True)
class Deaths:
    """The deaths of workers that count against one run."""

    count: int = 0
    error: str | None = None
    """The error to fail the run with, once the deaths show that it causes them."""


class Treatment(Enum):
    """What `triage` has decided for a run."""

    ORDINARY = auto()
    """It may share a worker with any other run."""
    ISOLATE = auto()
    """It may be the cause of the deaths, so it is to be kept apart."""
    FAILED = auto()
    """It is the cause, and has been failed, unless it had just ended in some other way."""


async def triage(runner: Runner, id: str, deaths: Deaths) -> Treatment:
    """Decides how a waiting run may be worked on, and fails it if it kills its workers."""
    if deaths.error:
        with suppress(Conflict):  # It has just ended in some other way.
            await runner.fail(id, deaths.error)
        return Treatment.FAILED
    if deaths.count >= SUSPECT_AFTER:
        return Treatment.ISOLATE
    return Treatment.ORDINARY


# Counting in a cluster


def deaths_at_step(events: Sequence[Event], lane: Position) -> Deaths:
    """Counts the owners that a lane has lost since it last got further, or a person acted on its run."""
    count = 0
    for event in reversed(events):
        if isinstance(event, Resumed | Reviewed):
            break
        if isinstance(event, Replied | Returned) and event.at.is_within(lane):
            count += 1  # The owner that got this far is gone too.
            break
        if event == Claimed(lane):
            count += 1
    if count < MAX_DEATHS_AT_STEP:
        return Deaths(count)
    return Deaths(count, f"{count} workers in a row died at the same step of this run. A tool may be crashing them.")


# Counting on one machine


@dataclass(frozen=True)
class CrashRecord:
    """A row of the table `crashes`: the processes that have died while they had one run."""

    process: str = ""
    """The name of the process that died last."""
    count: int = 0
    alone: int = 0
    """How many of them had no other run."""
    group_size: int = 0
    """How many runs the last of them had."""

    def with_death(self, process: str, group_size: int) -> "CrashRecord":
        """Returns the record after one more death, of a process that had `group_size` runs."""
        alone = self.alone
        if group_size == 1:
            alone += 1
        return CrashRecord(process, self.count + 1, alone, group_size)

    def deaths(self, run: str) -> Deaths:
        """Returns what this record counts against the run with this id."""
        if self.alone < MAX_DEATHS_ALONE:
            return Deaths(self.count)
        error = (
            f"The process died or hung {MAX_DEATHS_ALONE} times with no other run in it. "
            f"`axon audit {run}` shows what the run was doing."
        )
        return Deaths(self.count, error)


async def prepare(database: Database) -> None:
    """Creates the table that `tally` uses."""
    await database.migrate("crashes", [_create_table])


def _create_table(sql: Sql) -> None:
    sql("CREATE TABLE crashes (run TEXT PRIMARY KEY, process TEXT, count BIGINT, alone BIGINT, company BIGINT)")


async def tally(database: Database, waiting: Sequence[Waiting]) -> Mapping[str, CrashRecord]:
    """Stores the deaths that are new, and returns the record of each run that has one, by id.

    The record of a run that has since finished or parked is deleted.
    """
    query = "SELECT status, run, process, count, alone, company FROM crashes LEFT JOIN runs ON id = run"
    stored = await database.read(lambda sql: sql(query))
    known = {id: CrashRecord(*columns) for status, id, *columns in stored if status == "running"}
    obsolete = [id for _, id, *_ in stored if id not in known]
    group_sizes = Counter(run.lost for run in waiting)
    changed = {}
    for run in waiting:
        record = known.get(run.id, CrashRecord())
        if run.lost and run.lost != record.process:
            changed[run.id] = record.with_death(run.lost, group_sizes[run.lost])

    def save(sql: Sql) -> None:
        for id in (*obsolete, *changed):
            sql("DELETE FROM crashes WHERE run = ?", id)
        for id, record in changed.items():
            sql("INSERT INTO crashes VALUES (?, ?, ?, ?, ?)", id, *astuple(record))

    if obsolete or changed:
        await database.write(save)
    return known | changed


def halves(suspects: Sequence[Waiting], records: Mapping[str, CrashRecord]) -> Iterator[Sequence[Waiting]]:
    """Yields groups of runs that may share a process. Each is at most half of the runs that last died together."""
    by_process: dict[str, list[Waiting]] = defaultdict(list)
    for run in suspects:
        by_process[records[run.id].process].append(run)
    for _, runs in sorted(by_process.items()):
        size = (records[runs[0].id].group_size + 1) // 2
        for start in range(0, len(runs), size):
            yield runs[start : start + size]
