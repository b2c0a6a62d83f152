"""Audit rows, and the hashes that bind each to the one before."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

from axon.events import Event, decode
from axon.values import Json


@dataclass(frozen=True)
class Head:
    """Where a chain ends. Row numbers start at 1."""

    seq: int
    hash: str

    @staticmethod
    def empty(run: str) -> "Head":
        # Starting from the run's id keeps one run's chain from passing for another's.
        return Head(0, hashlib.sha256(run.encode()).hexdigest())


@dataclass(frozen=True)
class Row:
    seq: int
    time: str
    tag: str
    text: str
    """The data, as it was stored and hashed."""
    hash: str

    @property
    def data(self) -> dict[str, Json]:
        fields: dict[str, Json] = json.loads(self.text)
        return fields

    @property
    def moment(self) -> float:
        """`time`, in seconds since the epoch."""
        return datetime.fromisoformat(self.time).timestamp()

    @cached_property
    def event(self) -> Event:
        return decode(self.data)

    def as_json(self) -> dict[str, Json]:
        return {"seq": self.seq, "time": self.time, "tag": self.tag, "data": self.data, "hash": self.hash}


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def link(head: Head, time: str, tag: str, text: str) -> Row:
    seq = head.seq + 1
    return Row(seq, time, tag, text, hashlib.sha256(f"{head.hash}\n{seq}\n{time}\n{tag}\n{text}".encode()).hexdigest())


def faults(run: str, rows: Iterable[Row], end: Head) -> Iterator[str]:
    """Says where the rows differ from a whole chain that ends at `end`."""
    head = Head.empty(run)
    for row in rows:
        if row.seq != head.seq + 1:
            yield f"row {head.seq + 1} is missing"
        elif row != link(head, row.time, row.tag, row.text):
            yield f"row {row.seq} was changed or moved"
        head = Head(row.seq, row.hash)
    if head.seq < end.seq:
        yield f"the chain is cut off after row {head.seq} of {end.seq}"
    elif head != end:
        yield f"the chain does not end at the run's recorded head, row {end.seq}"
