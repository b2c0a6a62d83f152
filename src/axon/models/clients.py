"""HTTP clients, one for each event loop and endpoint. A connection belongs to the loop that opened it."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from axon.models.faults import Endpoint

if TYPE_CHECKING:
    from ssl import SSLContext

    from httpx2 import Response


@dataclass(frozen=True)
class Client:
    post: Callable[[bytes], AbstractAsyncContextManager["Response"]]
    """Sends a JSON body, and opens a response of any status. A failed connection is an `httpx2.RequestError`."""
    close: Callable[[], Awaitable[None]]


_open: dict[tuple[asyncio.AbstractEventLoop, Endpoint], tuple[Client, AsyncGenerator[None, None]]] = {}


async def client_for(endpoint: Endpoint, connect: Callable[[Endpoint], Client]) -> Client:
    """Models that share an endpoint share its client, so opening a model for each request costs nothing."""
    key = (asyncio.get_running_loop(), endpoint)
    if key not in _open:
        for other in list(_open):
            if other[0].is_closed():  # Closed by hand, without the shutdown that `asyncio.run` does.
                _open.pop(other, None)
        client = connect(endpoint)
        _open[key] = client, (keeper := _keep(key, client))
        await anext(keeper)
    return _open[key][0]


async def _keep(key: tuple[asyncio.AbstractEventLoop, Endpoint], client: Client) -> AsyncGenerator[None, None]:
    # Closing its suspended generators is the only notice that a loop gives of its end.
    try:
        yield
    finally:
        _open.pop(key, None)
        await client.close()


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
