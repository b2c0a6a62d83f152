"""How long a run has been worked on, as its owners measured it on their monotonic clocks.

The times of a chain's rows cannot say: they come from the wall clock, which may be set forwards or backwards.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass

from axon.journal.database import Sql

_LANE_START = "/started"
"""Followed by a lane's position, this is where the lane's start is held."""


@dataclass(frozen=True)
class Timing:
    seconds: float
    """The run's total."""
    lane_starts: Mapping[str, float]
    """The run's total at the moment when each lane started. Axon's first release stored none of these."""


def read(sql: Sql, run: str) -> Timing:
    [(seconds,)] = sql("SELECT seconds FROM runs WHERE id = ?", run)
    starts = sql("SELECT at, content FROM held WHERE run = ? AND at LIKE ?", run, f"{_LANE_START}%")
    return Timing(seconds, {at.removeprefix(_LANE_START): json.loads(content) for at, content in starts})


def store_lane_starts(sql: Sql, run: str, starts: Mapping[str, float]) -> None:
    statement = "INSERT INTO held VALUES (?, ?, ?) ON CONFLICT (run, at) DO UPDATE SET content = excluded.content"
    for lane, seconds in starts.items():
        sql(statement, run, f"{_LANE_START}{lane}", json.dumps(seconds))
