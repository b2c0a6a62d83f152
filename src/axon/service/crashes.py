"""Counts the deaths of processes against the runs that they had, to find a run that causes them.

The count comes from the claims that a dead process leaves in the journal, so it also sees a run that takes the whole
service down. Runs that keep dying together are split in halves until the one at fault is alone.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from itertools import groupby

from axon.journal.runs import Waiting
from axon.storage.database import Database, Sql

SUSPECT_AFTER = 2
FAILED_AFTER = 3


@dataclass(frozen=True)
class Crashes:
    """`company` is how many runs the `process` had that died last, and `alone` counts deaths with no other run."""

    process: str = ""
    count: int = 0
    alone: int = 0
    company: int = 0

    @property
    def suspect(self) -> bool:
        return self.count >= SUSPECT_AFTER

    @property
    def guilty(self) -> bool:
        return self.alone >= FAILED_AFTER


def halves(suspects: Sequence[Waiting], crashes: Mapping[str, Crashes]) -> Iterator[Sequence[Waiting]]:
    """Groups that may share a process: each is at most half of those that last died together."""
    for _, together in groupby(
        sorted(suspects, key=lambda run: crashes[run.id].process), lambda r: crashes[r.id].process
    ):
        runs = list(together)
        size = (crashes[runs[0].id].company + 1) // 2
        yield from (runs[start : start + size] for start in range(0, len(runs), size))


def _create(sql: Sql) -> None:
    sql("CREATE TABLE crashes (run TEXT PRIMARY KEY, process TEXT, count BIGINT, alone BIGINT, company BIGINT)")


async def prepare(database: Database) -> None:
    await database.migrate("crashes", [_create])


async def tally(database: Database, waiting: Sequence[Waiting]) -> Mapping[str, Crashes]:
    """Counts the deaths that are new, and forgets the runs that have since finished or parked."""
    query = "SELECT status, run, process, count, alone, company FROM crashes LEFT JOIN runs ON id = run"
    stored = await database.read(lambda sql: sql(query))
    known = {id: Crashes(*counts) for status, id, *counts in stored if status == "running"}
    over = [id for _, id, *_ in stored if id not in known]
    company = Counter(run.lost for run in waiting)
    new = {}
    for run in waiting:
        if run.lost and run.lost != (old := known.get(run.id, Crashes())).process:
            new[run.id] = Crashes(run.lost, old.count + 1, old.alone + (company[run.lost] == 1), company[run.lost])

    def save(sql: Sql) -> None:
        for id in (*over, *new):
            sql("DELETE FROM crashes WHERE run = ?", id)
        for id, crashes in new.items():
            sql("INSERT INTO crashes VALUES (?, ?, ?, ?, ?)", id, *astuple(crashes))

    if over or new:
        await database.write(save)
    return known | new
