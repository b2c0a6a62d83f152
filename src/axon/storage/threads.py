"""The threads on which a store's statements run."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from axon.forks import ForkAware

T = TypeVar("T")


class ThreadPool(ForkAware):
    """A thread pool that starts again at its next use, after `close` and in a forked child."""

    def __init__(self, size: int, name: str) -> None:
        self._size, self._name = size, name
        self._lock = threading.Lock()
        self._executor: ThreadPoolExecutor | None = None
        self.follow_forks()

    def after_fork_in_child(self) -> None:
        self._lock = threading.Lock()
        self._executor = None

    def submit(self, work: Callable[..., T], *arguments: Any) -> Future[T]:
        with self._lock:
            if self._executor is None:
                self._executor = ThreadPoolExecutor(self._size, self._name)
            return self._executor.submit(work, *arguments)

    async def close(self) -> None:
        """Returns once the work that was submitted is done and the threads have ended."""
        with self._lock:
            executor, self._executor = self._executor, None
        if executor:
            await asyncio.to_thread(executor.shutdown)
