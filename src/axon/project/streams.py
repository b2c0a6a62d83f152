"""The two kinds of stream: that of a request, which stops with its reader, and that of a run, which goes on."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Generic, Self, TypeVar

from axon.background import start_detached
from axon.engine.log import Watch
from axon.errors import AxonError
from axon.events import Ended, Event
from axon.journal.runs import Run
from axon.runs.following import ending_of
from axon.values import Json

T = TypeVar("T")

_log = logging.getLogger(__name__)


async def request_stream(request: Callable[[Watch], Awaitable[object]]) -> AsyncGenerator[Event]:
    """Yields the events of a request, and cancels it if the reader leaves."""
    events: asyncio.Queue[Event | None] = asyncio.Queue()
    work = asyncio.ensure_future(request(events.put_nowait))
    work.add_done_callback(lambda _: events.put_nowait(None))
    try:
        while event := await events.get():
            yield event
        await work
    finally:
        work.cancel()
        await asyncio.gather(work, return_exceptions=True)


class RunStream(Generic[T]):
    """The events of a run as they happen, for `async for`. The last is `Ended`.

    The run starts with `start`, or when you first ask for an event. If you leave the loop, the run goes on without you.
    """

    def __init__(self, execute: Callable[[Watch, Callable[[Run[Json]], None]], Awaitable[Run[T]]]) -> None:
        self._execute = execute
        self._events: asyncio.Queue[Event | Exception | None] = asyncio.Queue()
        self._has_started = False
        self._is_stored_or_refused = asyncio.Event()
        self._error: Exception | None = None
        self._is_closed = False
        self._run: Run[Json] | Run[T] | None = None
        self._ending: Ended | None = None

    @property
    def run(self) -> Run[T]:
        """The run as it was accepted, once it has started. From `Ended` on, it has its status and its output."""
        if self._run is None:
            raise AxonError("The stream has no run yet. Await its start(), or ask for its first event.")
        return self._run  # type: ignore[return-value]  # Until it has an output, it fits any type.

    async def start(self) -> Run[T]:
        """Starts the run, and returns it once it is stored. No event is lost.

        It raises what `Axon.run` raises for a run that is refused, so a web server can still answer with an error.
        """
        self._start_work()
        await self._is_stored_or_refused.wait()
        if self._run is None and self._error:
            raise self._error
        return self.run

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        if self._is_closed:
            raise StopAsyncIteration
        self._start_work()
        item = await self._events.get()
        self._is_closed = not isinstance(item, Event) or isinstance(item, Ended)
        if isinstance(item, Event):
            return item
        raise item or StopAsyncIteration

    async def aclose(self) -> None:
        """Stops reading. The run goes on."""
        self._is_closed = True

    def _start_work(self) -> None:
        if not self._has_started:
            self._has_started = True
            start_detached(self._work())

    async def _work(self) -> None:
        try:
            self._run = await self._execute(self._pass_on, self._note_run)
        except Exception as error:
            if self._run:  # The reader may have left.
                _log.warning("Run %s has stopped: %s", self._run.id, error)
            self._error = error
            self._events.put_nowait(error)
        else:
            self._events.put_nowait(self._ending)
        finally:
            self._is_stored_or_refused.set()
            self._events.put_nowait(None)

    def _note_run(self, run: Run[Json]) -> None:
        self._run = run
        self._ending = ending_of(run)
        self._is_stored_or_refused.set()

    def _pass_on(self, event: Event) -> None:
        if not (self._is_closed or isinstance(event, Ended)):
            self._events.put_nowait(event)
