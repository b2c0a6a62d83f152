"""Heartbeats, by which other processes know that a call which holds a key or a reservation is still under way."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress

from axon.background import pipes
from axon.errors import StorageError
from axon.journal.keys import HEARTBEAT_SECONDS


@contextmanager
def heartbeats(beat: Callable[[], Awaitable[None]]) -> Iterator[None]:
    """Calls `beat` at intervals until the block ends, from an event loop that no tool can block."""

    async def keep_beating() -> None:
        while True:
            await asyncio.sleep(HEARTBEAT_SECONDS)
            with suppress(StorageError):
                await beat()

    beating = pipes.submit(keep_beating())
    try:
        yield
    finally:
        beating.cancel()
