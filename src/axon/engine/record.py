"""One run's events: those that the journal holds from before, and the new ones on their way to it."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TypeVar

from axon.events import Breached, Claimed, Event, Resumed, Reviewed, Started, Voted
from axon.journal.chain import Row
from axon.journal.claim import Claim
from axon.journal.tables import Entry
from axon.journal.timing import Timing
from axon.values import Json

E = TypeVar("E", bound=Event)
Watch = Callable[[Event], None]


class Record:
    """A plain request has no claim, so its events reach no disk."""

    def __init__(self, claim: Claim | None, watch: Watch | None, *, streams: bool = False) -> None:
        self.claim, self.watch, self.streams = claim, watch, streams
        self.earlier: Sequence[Sequence[Event]] = ()
        """The events of each request or run that this one continues, oldest first."""
        self.tainted = False
        """A shield changed or stopped something that may have been held on disk."""
        self._at: dict[tuple[type[Event], str], list[Event]] = defaultdict(list)
        self._under: dict[str, list[Event]] = defaultdict(list)
        self._unwritten: list[Entry] = []
        self._writer: asyncio.Task[None] | None = None
        self._written: asyncio.Future[None] | None = None
        self._failure: Exception | None = None
        timing = Timing(0.0, {})
        if claim:
            timing = _timing(claim)
            for row in claim.rows:
                self._index(row.event)
        self._started = dict(timing.lane_starts)
        self._origin = time.monotonic() - timing.seconds

    def _index(self, event: Event) -> None:
        self.tainted |= isinstance(event, Breached)
        self._at[type(event), event.at].append(event)
        path, more = event.at, "/"
        while more:
            self._under[path].append(event)
            path, more, _ = path.rpartition("/")

    def seconds(self, lane: str | None = None) -> float:
        """How long the run, or a lane of it, has been worked on."""
        worked = time.monotonic() - self._origin
        return worked if lane is None else worked - self._started.get(lane, worked)

    def all(self, kind: type[E], at: str) -> Sequence[E]:
        return self._at.get((kind, at), ())  # type: ignore[return-value]  # The key holds the type.

    def find(self, kind: type[E], at: str) -> E | None:
        found = self.all(kind, at)
        return found[-1] if found else None

    def under(self, path: str) -> Sequence[Event]:
        """The events at `path` and below it, in the order in which they happened."""
        return self._under.get(path, ())

    def note(self, tag: str, event: E) -> E:
        """Starts the event on its way. Before anything acts on the world, `flush` waits until it has arrived."""
        self._index(event)
        if isinstance(event, Started):
            self._started[event.at] = self.seconds()
            if self.claim:
                self.claim.note_lane_start(event.at, self._started[event.at])
        if self.claim and not self._failure:
            self._unwritten.append(Entry.of(tag, event))
            self._writer = self._writer or asyncio.create_task(self._write(self.claim))
        if self.watch:
            self.watch(event)
        return event

    async def flush(self) -> None:
        if self._writer:
            self._written = self._written or asyncio.get_running_loop().create_future()
            await asyncio.shield(self._written)
        if self._failure:
            raise self._failure

    async def _write(self, claim: Claim) -> None:
        while self._unwritten or self._written:
            entries, self._unwritten = self._unwritten, []
            written, self._written = self._written, None
            try:
                if entries and not self._failure:
                    await claim.append(entries, self.seconds())
            except Exception as error:
                self._failure = error
            if written:
                written.set_result(None)
        self._writer = None

    async def hold(self, at: str, content: Json) -> None:
        assert self.claim, "only a run has shields"
        self.tainted = True
        await self.claim.hold(at, content)

    async def drop(self, at: str) -> None:
        """Deletes what is held, once all that took its place is on record."""
        assert self.claim, "only a run has shields"
        await self.flush()
        await self.claim.drop(at)

    async def held(self, at: str) -> Json:
        return await self.claim.held(at) if self.claim else None


def _timing(claim: Claim) -> Timing:
    """The time worked before this claim. A lane whose start was not stored gets an estimate, within the total."""
    estimated, measured = _estimate(claim.rows), claim.timing
    if measured is None:
        return estimated
    starts = {lane: min(start, measured.seconds) for lane, start in estimated.lane_starts.items()}
    return Timing(measured.seconds, {**starts, **measured.lane_starts})


def _estimate(rows: Sequence[Row]) -> Timing:
    """The time worked, by the wall clock of the rows. Time spent waiting for a person or a process is not work."""
    worked, last = 0.0, 0.0
    starts: dict[str, float] = {}
    busy: set[str] = set()  # The members of an ensemble that a cluster's workers are at.
    for row in rows:
        moment = row.moment
        gap = max(0.0, moment - last) if last else 0.0
        last = max(last, moment) if busy else moment  # The rows of members need not arrive in order of time.
        match row.event:
            case Claimed(at) if at[1:].isdigit():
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
        worked += 0.0 if waited else gap
        if isinstance(row.event, Started):
            starts[row.event.at] = worked
    return Timing(worked, starts)
