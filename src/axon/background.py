"""Event loops on threads of their own, for what must outlive the caller's loop."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

from axon.errors import AxonError
from axon.forks import ForkAware, abandon

T = TypeVar("T")


class Background(ForkAware):
    """An event loop that starts on first use and ends with the program."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._forget()
        self.follow_forks()

    def after_fork_in_child(self) -> None:
        abandon(self._loop)  # Closing it, or one of its streams, would change the selector that the parent uses.
        self._forget()

    def _forget(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._lock = threading.Lock()
        self._inner: Background | None = None

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        with self._lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(target=self._loop.run_forever, name=self._name, daemon=True).start()
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    async def call(self, work: Coroutine[Any, Any, T]) -> T:
        """Awaits `work` from any loop. Cancelling the wait cancels the work."""
        if asyncio.get_running_loop() is self._loop:
            return await work
        return await asyncio.wrap_future(self.submit(work))

    def wait(self, work: Coroutine[Any, Any, T]) -> T:
        """Blocks until `work` is done. Ctrl-C cancels the work."""
        if self._loop and asyncio._get_running_loop() is self._loop:  # This loop cannot work while it waits.
            self._inner = self._inner or Background(self._name)
            return self._inner.wait(work)
        outcome = self.submit(work)
        try:
            return outcome.result()
        finally:
            outcome.cancel()


async def acquire(taking: Coroutine[Any, Any, T | None], release: Callable[[T], Awaitable[None]]) -> T | None:
    """Awaits a write that takes something. It may go through though the wait is cancelled, and is then released."""
    task = asyncio.create_task(taking)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        with suppress(AxonError):
            if taken := await task:
                await release(taken)
        raise


pipes = Background("axon-pipes")
"""Holds the pipes to child processes, so that they stay warm from one `asyncio.run` to the next."""
