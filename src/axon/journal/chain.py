"""The audit chain: its rows, and the hashes that bind each row to the one before."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property

from axon.events import Event, decode
from axon.values import Json


@dataclass(frozen=True)
class Head:
    """The end of a chain: the number and the hash of its last row. Row numbers start at 1."""

    seq: int
    hash: str

    @staticmethod
    def empty(run: str) -> "Head":
        """The head of a run's chain before its first row."""
        # Starting from the run's id keeps one run's chain from passing for another's.
        return Head(0, hashlib.sha256(run.encode()).hexdigest())


@dataclass(frozen=True)
class Row:
    """One row of a run's audit chain: an event, when it happened, and a hash that binds it to the row before."""

    seq: int
    """The row's number in its run. The first is 1."""
    time: str
    """When the event happened by the wall clock, in ISO 8601 and UTC."""
    tag: str
    """A label for who did what, such as `run:accepted` or `agent:NAME:act`."""
    text: str
    """The event as JSON text, exactly as it was stored and hashed."""
    hash: str
    """The SHA-256 of the previous row's hash and of this row's `seq`, `time`, `tag` and `text`, in hex."""
    sealed: str | None = field(default=None, compare=False)
    """The JSON text that a sealed row has only the digest of. None if it has none, or that is hidden or erased."""

    @property
    def data(self) -> dict[str, Json]:
        """The event as a JSON object: its `kind` and its fields."""
        fields: dict[str, Json] = json.loads(self.text)
        return fields

    @property
    def content(self) -> dict[str, Json]:
        """The fields that a sealed row's `data` has placeholders for, if they can be read. Otherwise it is empty."""
        if self.sealed is None:
            return {}
        fields: dict[str, Json] = json.loads(self.sealed)["fields"]
        return fields

    @property
    def moment(self) -> float:
        """The row's `time`, in seconds since the epoch."""
        return datetime.fromisoformat(self.time).timestamp()

    @cached_property
    def event(self) -> Event:
        """The event, as an instance of one of the classes in `axon.events`, with any `content` in its place."""
        return decode(self.data | self.content)

    def as_json(self) -> dict[str, Json]:
        """The row as a JSON object, with `seq`, `time`, `tag`, `data` and `hash`, and any `content`."""
        row: dict[str, Json] = {"seq": self.seq, "time": self.time, "tag": self.tag, "data": self.data}
        row["hash"] = self.hash
        if content := self.content:
            row["content"] = content
        return row


def now() -> str:
    """The present time, as the journal stores it. Such texts sort in the order of time."""
    return datetime.now(UTC).isoformat(timespec="microseconds")


def link(head: Head, time: str, tag: str, text: str) -> Row:
    """The row that follows `head`."""
    seq = head.seq + 1
    hashed = f"{head.hash}\n{seq}\n{time}\n{tag}\n{text}"
    return Row(seq=seq, time=time, tag=tag, text=text, hash=hashlib.sha256(hashed.encode()).hexdigest())


def faults(run: str, rows: Iterable[Row], end: Head) -> Iterator[str]:
    """Yields a sentence for each place where `rows` differ from an unbroken chain that ends at `end`."""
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
