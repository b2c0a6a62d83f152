"""How long a run has been worked on, as its owners measured it on their monotonic clocks.

The times of a chain's rows cannot say: they come from the wall clock, which may be set forwards or backwards.
"""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from axon.events import Claimed, Resumed, Reviewed, Started, Voted
from axon.journal import tables
from axon.journal.chain import Row
from axon.journal.keys import SILENT_SECONDS
from axon.position import ROOT, Position
from axon.storage.database import Sql

_LANE_STARTS = ROOT / "started"
"""Extended by a lane's position, this is where the lane's start is held."""


@dataclass(frozen=True)
class Timing:
    """The seconds for which a run has been worked on. Time spent waiting for a person or a process does not count."""

    seconds: float
    """The run's total."""
    lane_starts: Mapping[Position, float]
    """The run's total at the moment when each lane started. Axon's first release stored none of these."""


def read(sql: Sql, run: str) -> Timing:
    """The timing that the run's owners have stored."""
    [(seconds,)] = sql("SELECT seconds FROM runs WHERE id = ?", run)
    held = sql("SELECT at, content FROM held WHERE run = ? AND at LIKE ?", run, f"{_LANE_STARTS}%")
    lane_starts = {Position(at).relative_to(_LANE_STARTS): json.loads(content) for at, content in held}
    return Timing(seconds, lane_starts)


def store_lane_starts(sql: Sql, run: str, starts: Mapping[Position, float]) -> None:
    """Stores, for each lane, the run's total at the moment when the lane started."""
    for lane, seconds in starts.items():
        tables.hold(sql, run, _LANE_STARTS.extended_by(lane), seconds)


def store_total(sql: Sql, run: str, owner: str, seconds: float) -> None:
    """Stores a run's total between two rows of its chain, unless `owner` has lost the run or a higher one is stored."""
    # PostgreSQL checks the status again after a wait for the row's lock, but not the owner.
    statement = """UPDATE runs SET seconds = ?, seconds_stored_at = ?
                   WHERE id = ? AND status = 'running' AND seconds < ?
                   AND EXISTS (SELECT 1 FROM owners WHERE run = runs.id AND owner = ?)"""
    sql(statement, seconds, time.time(), run, seconds, owner)


def total_now(sql: Sql, run: str) -> float:
    """The total of a run that has an owner: the stored one, and the time since it was stored.

    Only the wall clock can give that time to another process. An owner stores the total at each heartbeat, so a long
    gap means that the owner has died or that the clock was set, and it does not count.
    """
    [(seconds, stored_at)] = sql("SELECT seconds, seconds_stored_at FROM runs WHERE id = ?", run)
    gap = time.time() - stored_at
    if 0 < gap < SILENT_SECONDS:
        return float(seconds + gap)
    return float(seconds)


def time_worked(rows: Sequence[Row], measured: Timing | None) -> Timing:
    """The time worked on a run so far. A lane whose start was not stored gets an estimate, within the total."""
    estimated = _estimate(rows)
    if measured is None:
        return estimated
    starts = {lane: min(start, measured.seconds) for lane, start in estimated.lane_starts.items()}
    return Timing(measured.seconds, {**starts, **measured.lane_starts})


def _estimate(rows: Sequence[Row]) -> Timing:
    """The time worked, as far as the wall-clock times of the rows tell."""
    worked = 0.0
    starts: dict[Position, float] = {}
    for row, worked in zip(rows, estimates(rows), strict=True):
        if isinstance(row.event, Started):
            starts[row.event.at] = worked
    return Timing(worked, starts)


def estimates(rows: Sequence[Row]) -> Iterator[float]:
    """Yields for each row the time worked until then, as far as the wall-clock times of the rows tell."""
    worked = 0.0
    last = 0.0
    busy: set[Position] = set()  # The members of an ensemble that a cluster's workers are working on.
    for row in rows:
        moment = row.moment
        gap = max(0.0, moment - last) if last else 0.0
        last = max(last, moment) if busy else moment  # The rows of members need not arrive in order of time.
        match row.event:
            case Claimed(at) if at.is_numbered:
                # A member ends a wait if it is the first to start, or if its worker died.
                waited = not busy or at in busy
                busy.add(at)
            case Claimed():
                waited = True
                busy.clear()
            case Voted(at):
                waited = False
                busy.discard(at)
            case other:
                waited = isinstance(other, Resumed | Reviewed)
        if not waited:
            worked += gap
        yield worked
