"""HTTP clients for each event loop and endpoint. A connection belongs to the loop that opened it."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING

from axon.models.faults import Endpoint

if TYPE_CHECKING:
    from ssl import SSLContext

    from httpx2 import Limits, Response

CALLS_PER_CLIENT = 32
"""A client goes over all of its connections for each call, so one client for all would take quadratic time."""

_MAX_CLIENTS = 32


@dataclass(frozen=True)
class Client:
    post: Callable[[bytes], AbstractAsyncContextManager["Response"]]
    """Sends a JSON body, and opens a response of any status. A failed connection is an `httpx2.RequestError`."""
    close: Callable[[], Awaitable[None]]


@dataclass(frozen=True)
class _Fleet:
    clients: list[Client] = field(default_factory=list)
    seats: asyncio.LifoQueue[Client] = field(default_factory=asyncio.LifoQueue)
    """Holds a client once for each further call that it may take. The last one freed has the warmest connection."""


_open: dict[tuple[asyncio.AbstractEventLoop, Endpoint], tuple[_Fleet, AsyncGenerator[None, None]]] = {}


@asynccontextmanager
async def client_for(endpoint: Endpoint, connect: Callable[[Endpoint], Client]) -> AsyncIterator[Client]:
    """Lends a client for one call. Models that share an endpoint share its clients, so opening one costs nothing."""
    key = (asyncio.get_running_loop(), endpoint)
    if key not in _open:
        for other in list(_open):
            if other[0].is_closed():  # Closed by hand, without the shutdown that `asyncio.run` does.
                _open.pop(other, None)
        _open[key] = (fleet := _Fleet()), (keeper := _keep(key, fleet))
        await anext(keeper)
    fleet = _open[key][0]
    if fleet.seats.empty() and len(fleet.clients) < _MAX_CLIENTS:
        fleet.clients.append(connect(endpoint))
        for _ in range(CALLS_PER_CLIENT):
            fleet.seats.put_nowait(fleet.clients[-1])
    client = await fleet.seats.get()
    try:
        yield client
    finally:
        fleet.seats.put_nowait(client)


async def _keep(key: tuple[asyncio.AbstractEventLoop, Endpoint], fleet: _Fleet) -> AsyncGenerator[None, None]:
    # Closing its suspended generators is the only notice that a loop gives of its end.
    try:
        yield
    finally:
        _open.pop(key, None)
        for client in fleet.clients:
            await client.close()


def limits() -> "Limits":
    """Few connections stay open, or a burst of calls would leave a thousand sockets behind."""
    from httpx2 import Limits

    return Limits(max_connections=CALLS_PER_CLIENT, max_keepalive_connections=CALLS_PER_CLIENT // 4)


def certificates() -> "SSLContext":
    """Reading them takes far longer than a call, so every client shares one copy."""
    return preload_certificates().result()


@cache
def preload_certificates() -> "Future[SSLContext]":
    """OpenSSL reads them without the GIL, so on another thread it overlaps with the import of an SDK."""
    import httpx2

    reader = ThreadPoolExecutor(1)
    future = reader.submit(httpx2.create_ssl_context)
    reader.shutdown(wait=False)
    return future
