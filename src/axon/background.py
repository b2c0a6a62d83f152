"""Work on background threads: event loops for what must outlive the caller's loop, and pools for what blocks."""

import asyncio
import contextvars
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from axon.errors import AxonError
from axon.forks import ForkAware, abandon

T = TypeVar("T")


class Background(ForkAware):
    """An event loop on a thread of its own. It starts at its first use and ends with the program."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._reset()
        self.follow_forks()

    def after_fork_in_child(self) -> None:
        abandon(self._loop)  # Closing it, or one of its streams, would change the selector that the parent uses.
        self._reset()

    def _reset(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._lock = threading.Lock()
        self._nested: Background | None = None

    def _new_loop(self) -> asyncio.AbstractEventLoop:
        return asyncio.new_event_loop()

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        """Starts `work` on this loop, from any thread, and returns its future."""
        with self._lock:
            if self._loop is None:
                self._loop = self._new_loop()
                threading.Thread(target=self._loop.run_forever, name=self._name, daemon=True).start()
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    async def call(self, work: Coroutine[Any, Any, T]) -> T:
        """Awaits `work` from any loop. Cancelling the wait cancels the work."""
        if asyncio.get_running_loop() is self._loop:
            return await work
        return await asyncio.wrap_future(self.submit(work))

    def wait(self, work: Coroutine[Any, Any, T]) -> T:
        """Blocks until `work` is done, and returns its result. Ctrl-C cancels the work."""
        if self._loop and asyncio._get_running_loop() is self._loop:  # This loop cannot work while it waits.
            if self._nested is None:
                self._nested = Background(self._name)
            return self._nested.wait(work)
        outcome = self.submit(work)
        try:
            return outcome.result()
        finally:
            outcome.cancel()


class ThreadPool(ForkAware):
    """A thread pool that starts again at its next use, after `close` and in a forked child."""

    def __init__(self, size: int, name: str) -> None:
        self._size = size
        self._name = name
        self._lock = threading.Lock()
        self._executor: ThreadPoolExecutor | None = None
        self.follow_forks()

    def after_fork_in_child(self) -> None:
        self._lock = threading.Lock()
        self._executor = None

    def submit(self, work: Callable[..., T], *arguments: Any) -> Future[T]:
        """Starts `work(*arguments)` on one of the threads, and returns its future."""
        with self._lock:
            if self._executor is None:
                self._executor = ThreadPoolExecutor(self._size, self._name)
            return self._executor.submit(work, *arguments)

    async def close(self) -> None:
        """Ends the threads, after the work that was submitted is done."""
        with self._lock:
            executor, self._executor = self._executor, None
        if executor:
            await asyncio.to_thread(executor.shutdown)


async def acquire(taking: Coroutine[Any, Any, T | None], release: Callable[[T], Awaitable[None]]) -> T | None:
    """Awaits a write that takes something, such as a lease or a key, and returns what it took.

    The write may go through though the wait is cancelled. What it took is then given to `release`.
    """
    task = asyncio.create_task(taking)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        with suppress(AxonError):
            if taken := await task:
                await release(taken)
        raise


pipes = Background("axon-pipes")
"""The loop that holds the pipes to subprocesses, so that those keep running from one `asyncio.run` to the next."""


_detached: set[asyncio.Task[None]] = set()
"""The event loop keeps no task alive by itself."""


def start_detached(work: Coroutine[Any, Any, None], context: contextvars.Context | None = None) -> asyncio.Task[None]:
    """Starts a task on the running loop, which goes on to its end even if no one keeps it."""
    task = asyncio.create_task(work, context=context)
    _detached.add(task)
    task.add_done_callback(_detached.discard)
    return task


async def sleep_unless(event: asyncio.Event, seconds: float) -> None:
    """Sleeps for `seconds`, or until `event` is set if that is sooner."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
