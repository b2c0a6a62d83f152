"""The event log: the events of one request or run, indexed by position."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TypeVar

from axon.engine.sealed_lanes import SealedLanes
from axon.engine.trust.labels import Labels
from axon.events import Breached, Event, ImageReturned, Started, Untrusted
from axon.images import Image
from axon.journal import sealing
from axon.journal.lease import Lease
from axon.journal.tables import Entry
from axon.position import STOPPED, Position
from axon.values import Json

E = TypeVar("E", bound=Event)

Watch = Callable[[Event], None]
"""A function that is given each event as it happens."""


def both_watches(first: Watch, second: Watch | None) -> Watch:
    """A function that gives each event to `first`, and then to `second` if there is one."""

    def watch(event: Event) -> None:
        first(event)
        if second:
            second(event)

    return watch


class EventLog:
    """The events of one request, in memory. A run has a `JournalLog`, which also stores them."""

    def __init__(
        self,
        watch: Watch | None = None,
        earlier: Sequence[Sequence[Event]] = (),
        images: dict[str, Image] | None = None,
    ) -> None:
        """`images` is where a request keeps the images of its tools, if that is to outlast it."""
        self.earlier = earlier
        """The events of each request or run that this one continues, oldest first."""
        self.returned_images = {
            event.image: event for events in earlier for event in events if isinstance(event, ImageReturned)
        }
        """By id, the images that tools have returned, here or earlier. A handle reaches no other."""
        self.labels = Labels(earlier)
        """What may derive from untrusted content."""
        self.sealed_lanes = SealedLanes()
        """Where the content of events is kept from the watcher and from the chain."""
        self._images = {} if images is None else images
        self._watch = watch
        self._by_type_and_position: dict[tuple[type[Event], Position], list[Event]] = defaultdict(list)
        self._within: dict[Position, list[Event]] = defaultdict(list)
        self._held: dict[Position, Json] = {}
        self._needs_scrub = False
        self._has_sealed_rows = False
        self._lane_starts: dict[Position, float] = {}
        self._origin = time.monotonic()

    # Reading

    def all(self, event_type: type[E], at: Position) -> Sequence[E]:
        """The events of one type at a position, oldest first."""
        return self._by_type_and_position.get((event_type, at), ())  # type: ignore[return-value]  # By its key.

    def find(self, event_type: type[E], at: Position) -> E | None:
        """The latest event of one type at a position."""
        if found := self.all(event_type, at):
            return found[-1]
        return None

    def within(self, at: Position) -> Sequence[Event]:
        """The events at a position and below it, in the order in which they happened."""
        return self._within.get(at, ())

    def seconds(self, lane: Position | None = None) -> float:
        """How long the whole has been worked on or, given a `lane`, that lane."""
        worked = time.monotonic() - self._origin
        if lane is None:
            return worked
        return worked - self._lane_starts.get(lane, worked)

    # Writing

    def append(self, tag: str, event: E) -> E:
        """Adds an event, under its audit tag. It is durable only after `flush`."""
        self._index(event)
        if isinstance(event, Started):
            self._lane_starts[event.at] = self.seconds()
        self._store(tag, event)
        self.announce(event)
        return event

    def announce(self, event: Event) -> None:
        """Shows an event to the watcher, and does not keep it."""
        if self._watch is None:
            return
        if self.sealed_lanes.covers(event.at):
            event, _ = sealing.seal(event)
        self._watch(event)

    async def flush(self) -> None:
        """Waits until every event so far is durable. Nothing may act on the world before that."""

    def _store(self, tag: str, event: Event) -> None:
        """Starts to make an event durable. A request's events stay in memory."""

    def _index(self, event: Event) -> None:
        if isinstance(event, Breached):
            self.require_scrub()
        if isinstance(event, ImageReturned):
            self.returned_images[event.image] = event
        if isinstance(event, Untrusted):
            self.labels.add(event)
        self._by_type_and_position[type(event), event.at].append(event)
        for position in event.at.lineage():
            self._within[position].append(event)

    # Images, of which the log has only the ids

    async def store_image(self, image: Image) -> None:
        """Keeps the bytes of an image. It can be reached once an `ImageReturned` event names it."""
        self._images[image.id] = image

    async def image(self, id: str) -> Image | None:
        """The image with this id, if a tool has returned it here or earlier in the conversation."""
        if id not in self.returned_images:
            return None
        return await self._read_image(id)

    async def _read_image(self, id: str) -> Image | None:
        return self._images.get(id)

    # Content that is held outside the log, where it can be deleted

    async def hold(self, at: Position, content: Json) -> None:
        """Keeps content that a shield has not passed."""
        self._held[at] = content

    async def held(self, at: Position) -> Json:
        """The content that is held at a position, or None."""
        return self._held.get(at)

    async def drop(self, at: Position) -> None:
        """Deletes held content."""
        self._held.pop(at, None)

    async def hold_stopped(self, place: Position, content: Json) -> None:
        """Keeps what a shield stops at `place`, if sealed rows may have copies of it."""
        if self.has_sealed_rows:
            await self.hold(STOPPED.extended_by(place), content)

    @property
    def has_sealed_rows(self) -> bool:
        """Whether the content of some event is stored apart from the chain."""
        return self._has_sealed_rows

    @property
    def needs_scrub(self) -> bool:
        """Whether a shield changed or stopped something that may have been held on disk."""
        return self._needs_scrub

    def require_scrub(self) -> None:
        """Has the store's files cleared of deleted content when the work ends."""
        self._needs_scrub = True


class JournalLog(EventLog):
    """The events of one run: those that the journal holds from before, and the new ones on their way to it."""

    def __init__(self, lease: Lease, watch: Watch | None = None, earlier: Sequence[Sequence[Event]] = ()) -> None:
        super().__init__(watch, earlier)
        self._lease = lease
        self._unwritten: list[Entry] = []
        self._writer: asyncio.Task[None] | None = None
        self._flushed: asyncio.Future[None] | None = None
        self._failure: Exception | None = None
        for row in lease.rows:
            self._index(row.event)
        self._has_sealed_rows = any(row.sealed is not None for row in lease.rows)
        self._lane_starts = {Position(lane): start for lane, start in lease.timing.lane_starts.items()}
        self._origin = time.monotonic() - lease.timing.seconds

    async def flush(self) -> None:
        if self._writer:
            if self._flushed is None:
                self._flushed = asyncio.get_running_loop().create_future()
            await asyncio.shield(self._flushed)
        if self._failure:
            raise self._failure

    def _store(self, tag: str, event: Event) -> None:
        if isinstance(event, Started):
            self._lease.note_lane_start(event.at, self._lane_starts[event.at])
        if self._failure:
            return
        if self.sealed_lanes.covers(event.at):
            self._has_sealed_rows = True
            self._unwritten.append(Entry.sealing(tag, event))
        else:
            self._unwritten.append(Entry.of(tag, event))
        if self._writer is None:
            self._writer = asyncio.create_task(self._write_batches())

    async def _write_batches(self) -> None:
        while self._unwritten or self._flushed:
            entries, self._unwritten = self._unwritten, []
            flushed, self._flushed = self._flushed, None
            try:
                if entries and not self._failure:
                    await self._lease.append(entries, self.seconds())
            except Exception as error:
                self._failure = error
            if flushed:
                flushed.set_result(None)
        self._writer = None

    async def store_image(self, image: Image) -> None:
        await self._lease.store_image(image)

    async def _read_image(self, id: str) -> Image | None:
        return await self._lease.image(id)

    async def hold(self, at: Position, content: Json) -> None:
        self.require_scrub()
        await self._lease.hold(at, content)

    async def held(self, at: Position) -> Json:
        return await self._lease.held(at)

    async def drop(self, at: Position) -> None:
        await self.flush()  # What took its place must be stored first.
        await self._lease.drop(at)
