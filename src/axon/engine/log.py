"""One run's events: those that the journal holds from before, and the new ones on their way to it."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TypeVar

from axon.events import Breached, Event, Started
from axon.journal.lease import Lease
from axon.journal.tables import Entry
from axon.journal.timing import Timing
from axon.values import Json

E = TypeVar("E", bound=Event)
Watch = Callable[[Event], None]


class EventLog:
    """A plain request has no claim, so its events reach no disk."""

    def __init__(self, lease: Lease | None, watch: Watch | None, *, streams: bool = False) -> None:
        self.lease, self.watch, self.streams = lease, watch, streams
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
        if lease:
            timing = lease.timing
            for row in lease.rows:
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
            if self.lease:
                self.lease.note_lane_start(event.at, self._started[event.at])
        if self.lease and not self._failure:
            self._unwritten.append(Entry.of(tag, event))
            self._writer = self._writer or asyncio.create_task(self._write(self.lease))
        if self.watch:
            self.watch(event)
        return event

    async def flush(self) -> None:
        if self._writer:
            self._written = self._written or asyncio.get_running_loop().create_future()
            await asyncio.shield(self._written)
        if self._failure:
            raise self._failure

    async def _write(self, lease: Lease) -> None:
        while self._unwritten or self._written:
            entries, self._unwritten = self._unwritten, []
            written, self._written = self._written, None
            try:
                if entries and not self._failure:
                    await lease.append(entries, self.seconds())
            except Exception as error:
                self._failure = error
            if written:
                written.set_result(None)
        self._writer = None

    async def hold(self, at: str, content: Json) -> None:
        assert self.lease, "only a run has shields"
        self.tainted = True
        await self.lease.hold(at, content)

    async def drop(self, at: str) -> None:
        """Deletes what is held, once all that took its place is on record."""
        assert self.lease, "only a run has shields"
        await self.flush()
        await self.lease.drop(at)

    async def held(self, at: str) -> Json:
        return await self.lease.held(at) if self.lease else None
