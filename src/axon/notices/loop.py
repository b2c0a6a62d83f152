"""The event loop on which notices are posted. It has a thread of its own, so that no run waits for a receiver."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from axon.background import Background

T = TypeVar("T")

THREAD_NAME = "axon-notices"

_PAUSE_SECONDS = 5
"""The longest that a fork waits for the loop to pause."""


class _NoticeLoop(Background):
    """A background loop that holds up neither the program's exit nor a forked child."""

    def _reset(self) -> None:
        super()._reset()
        self._forked = threading.Event()

    def _new_loop(self) -> asyncio.AbstractEventLoop:
        loop = super()._new_loop()
        loop.set_default_executor(_DaemonThreads())
        return loop

    def before_fork(self) -> None:
        """Pauses the loop between two steps. A step may import a module, whose lock the child would inherit."""
        if self._loop is None:
            return
        paused = threading.Event()
        forked = self._forked = threading.Event()

        def pause() -> None:
            paused.set()
            forked.wait()

        self._loop.call_soon_threadsafe(pause)
        paused.wait(_PAUSE_SECONDS)

    def after_fork_in_parent(self) -> None:
        self._forked.set()


class _DaemonThreads(ThreadPoolExecutor):
    """An executor whose threads the program does not wait for. A look-up of the receiver's name cannot be cancelled."""

    def submit(self, work: Callable[..., T], /, *arguments: Any, **keywords: Any) -> Future[T]:
        outcome = Future[T]()
        outcome.set_running_or_notify_cancel()

        def run() -> None:
            try:
                outcome.set_result(work(*arguments, **keywords))
            except Exception as error:
                outcome.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        return outcome


notice_loop = _NoticeLoop(THREAD_NAME)
