"""Pools of HTTP clients, one for each endpoint and event loop: a connection belongs to the loop that opened it."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, TypeAlias

from axon.models.endpoint import Endpoint

if TYPE_CHECKING:
    from ssl import SSLContext

    from httpx2 import URL, AsyncClient, Limits, Response

CALLS_PER_CLIENT = 32
"""A client goes over all of its connections for each call, so one client for all would take quadratic time."""

_MAX_CLIENTS = 32


@dataclass(frozen=True)
class HttpClient:
    """A way to send requests to one endpoint, whichever library is behind it."""

    post: Callable[[str, bytes], AbstractAsyncContextManager["Response"]]
    """Sends JSON to a path, and opens a response of any status. A failed connection is an `httpx2.RequestError`."""
    close: Callable[[], Awaitable[None]]


def plain_client(base_url: str, headers: Mapping[str, str]) -> HttpClient:
    """A client that needs no SDK. It posts to paths under `base_url`, with these headers."""
    client = _PlainClient(base_url, headers)
    return HttpClient(client.post, client.close)


class _PlainClient:
    """A client that uses its connections again, unless the server turns out to be llama.cpp.

    That server offers to keep a connection alive, and closes it after a stream. A call that was sent on it just then
    would fail, and be charged all that it had reserved.
    """

    def __init__(self, base_url: str, headers: Mapping[str, str]) -> None:
        import httpx2

        self._base = httpx2.URL(base_url)
        self._urls: dict[str, URL] = {}
        self._headers = {"content-type": "application/json", "accept": "application/json", **headers}
        self._with_reuse = self._open(connection_limits())
        self._without_reuse: AsyncClient | None = None

    @asynccontextmanager
    async def post(self, path: str, body: bytes) -> AsyncIterator["Response"]:
        from httpx2 import Limits

        http = self._without_reuse or self._with_reuse
        if path not in self._urls:
            self._urls[path] = self._base.copy_with(path=self._base.path.rstrip("/") + path)
        async with http.stream("POST", self._urls[path], content=body) as response:
            if self._without_reuse is None and response.headers.get("server") == "llama.cpp":
                self._without_reuse = self._open(Limits(max_connections=CALLS_PER_CLIENT, max_keepalive_connections=0))
            yield response

    async def close(self) -> None:
        await self._with_reuse.aclose()
        if self._without_reuse:
            await self._without_reuse.aclose()

    def _open(self, limits: "Limits") -> "AsyncClient":
        import httpx2

        return httpx2.AsyncClient(
            headers=self._headers,
            verify=certificates(),
            timeout=httpx2.Timeout(600, connect=5),
            limits=limits,
            follow_redirects=True,
        )


_PoolKey: TypeAlias = tuple[asyncio.AbstractEventLoop, Endpoint]


class _ClientPool:
    """The clients of one endpoint on one event loop. It grows when all of them are busy."""

    def __init__(self, key: _PoolKey) -> None:
        self._key = key
        self._clients: list[HttpClient] = []
        # Holds a client once for each further call that it may take. The last one freed has the warmest connection.
        self._free: asyncio.LifoQueue[HttpClient] = asyncio.LifoQueue()
        self._closer = self._close_when_finalized()

    async def close_with_loop(self) -> None:
        """Arranges that the clients are closed when the running loop shuts down."""
        await anext(self._closer)

    async def acquire(self, new_client: Callable[[Endpoint], HttpClient]) -> HttpClient:
        """A client that can take one more call. It waits if the pool is at its largest and has none."""
        if self._free.empty() and len(self._clients) < _MAX_CLIENTS:
            endpoint = self._key[1]
            client = new_client(endpoint)
            self._clients.append(client)
            for _ in range(CALLS_PER_CLIENT):
                self._free.put_nowait(client)
        return await self._free.get()

    def release(self, client: HttpClient) -> None:
        """Takes back a client whose call has ended."""
        self._free.put_nowait(client)

    async def _close_when_finalized(self) -> AsyncGenerator[None, None]:
        # Closing its suspended generators is the only notice that a loop gives of its end.
        try:
            yield
        finally:
            _pools.pop(self._key, None)
            for client in self._clients:
                await client.close()


_pools: dict[_PoolKey, _ClientPool] = {}


@asynccontextmanager
async def borrow_client(endpoint: Endpoint, new_client: Callable[[Endpoint], HttpClient]) -> AsyncIterator[HttpClient]:
    """Lends a client for one call. Models that share an endpoint share its clients, so opening one costs nothing."""
    key = (asyncio.get_running_loop(), endpoint)
    if key not in _pools:
        _forget_closed_loops()
        _pools[key] = _ClientPool(key)
        await _pools[key].close_with_loop()
    pool = _pools[key]
    client = await pool.acquire(new_client)
    try:
        yield client
    finally:
        pool.release(client)


def _forget_closed_loops() -> None:
    """Drops the pools of loops that were closed by hand, without the shutdown that `asyncio.run` does."""
    for loop, endpoint in list(_pools):
        if loop.is_closed():
            _pools.pop((loop, endpoint), None)


def connection_limits() -> "Limits":
    """The limits of one client. Few connections stay open, or a burst of calls would leave a thousand sockets."""
    from httpx2 import Limits

    return Limits(max_connections=CALLS_PER_CLIENT, max_keepalive_connections=CALLS_PER_CLIENT // 4)


def certificates() -> "SSLContext":
    """The trusted certificates. Reading them takes far longer than a call, so every client shares one copy."""
    return preload_certificates().result()


@cache
def preload_certificates() -> "Future[SSLContext]":
    """Starts to read the certificates on another thread. OpenSSL needs no GIL, so an SDK can be imported meanwhile."""
    import httpx2

    reader = ThreadPoolExecutor(1)
    future = reader.submit(httpx2.create_ssl_context)
    reader.shutdown(wait=False)
    return future
