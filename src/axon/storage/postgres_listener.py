"""`Listener`, the connection on which a process receives PostgreSQL's notifications."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import psycopg

from axon.background import pipes
from axon.forks import ForkAware, abandon

CHANNEL = "axon"


class Listener(ForkAware):
    """A connection that listens on `CHANNEL`, in the background. If it is lost, the next `start` opens another."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._settings = settings
        self._receivers: set[Callable[[str], None]] = set()
        self._task: asyncio.Task[None] | None = None
        self.follow_forks()

    def after_fork_in_child(self) -> None:
        abandon(self._task)  # Its connection is the parent's.
        self._task = None

    async def start(self, receive: Callable[[str], None]) -> None:
        """Has `receive` called with the text of each notification. It does not wait for the connection."""
        await pipes.call(self._start(receive))

    async def close(self) -> None:
        """Ends the connection."""
        if self._task:
            await pipes.call(_cancel(self._task))

    def close_soon(self) -> None:
        """As `close`, but it does not wait and takes no lock, so the collector may call it."""
        if self._task:
            self._task.get_loop().call_soon_threadsafe(self._task.cancel)

    async def _start(self, receive: Callable[[str], None]) -> None:
        self._receivers.add(receive)
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._listen())

    async def _listen(self) -> None:
        with suppress(psycopg.Error):  # The reads and writes meet the same fault, and report it.
            connection = await psycopg.AsyncConnection.connect(**self._settings, autocommit=True)
            try:
                await connection.execute(f"LISTEN {CHANNEL}")
                async for notification in connection.notifies():
                    for receive in self._receivers:
                        receive(notification.payload)
            finally:
                await connection.close()


async def _cancel(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.wait([task])
