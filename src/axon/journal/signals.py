"""Signals by which those in this process who wait on a run learn at once that something has happened to it.

A signal only shortens a wait. Another process's writes may cause none, so a waiter also polls the journal.
"""

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from axon.forks import ForkAware


class RunSignal(ForkAware):
    """A signal that any thread may send for a run, to receivers on any event loop."""

    def __init__(self) -> None:
        self._reset()
        self.follow_forks()

    def after_fork_in_child(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self._lock = threading.RLock()  # The collector may end an abandoned `receiving` block at any point.
        self._receivers: dict[str, set[Callable[[], object]]] = {}

    def send(self, run: str) -> None:
        """Has each receiver for the run with this id called soon."""
        with self._lock:
            receivers = self._receivers.get(run, set()).copy()
        for receiver in receivers:
            with suppress(RuntimeError):  # Its event loop has closed.
                receiver()

    @contextmanager
    def receiving(self, run: str, receive: Callable[[], None]) -> Iterator[None]:
        """Has `receive` called on the running loop, for each signal that is sent for the run until the block ends."""
        receiver = partial(asyncio.get_running_loop().call_soon_threadsafe, receive)
        by_run = self._receivers
        with self._lock:
            by_run.setdefault(run, set()).add(receiver)
        try:
            yield
        finally:
            with self._lock:
                by_run[run].remove(receiver)
                if not by_run[run]:
                    del by_run[run]


run_changed = RunSignal()
"""The journal has something new for the run's readers."""

run_stopped = RunSignal()
"""The run was ended from outside, so its leases are lost."""
