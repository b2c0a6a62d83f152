"""Runs the API, the executor and the schedules together, until a signal drains them."""

import asyncio
import ipaddress
import logging
import resource
import socket
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import uvicorn

from axon.errors import ConfigError
from axon.project.declarations import Declarations
from axon.runs.runner import Runner
from axon.service.access import Service
from axon.service.api import application
from axon.service.cron import CronScheduler
from axon.service.executor import Executor
from axon.service.expiry import keep_denying_expired
from axon.service.process_setup import STOP_SIGNALS, handle_signals, reset_signals

_BACKLOG = 2048
_OPEN_FILES = 10_240
_REQUEST_GRACE_SECONDS = 5

_log = logging.getLogger(__name__)


def listen(host: str, port: int) -> socket.socket:
    """Returns a listening socket. Port 0 takes any that is free."""
    try:
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        listener = socket.create_server(address, family=family, backlog=_BACKLOG)
    except (OSError, UnicodeError) as error:
        raise ConfigError(f"Cannot listen on {host}, port {port}: {error}. Try another --host or --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def is_public(listener: socket.socket) -> bool:
    """Whether another machine could reach the socket."""
    return not ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def url_of(listener: socket.socket) -> str:
    """Returns the URL at which the socket is reached."""
    host, port, *_ = listener.getsockname()
    if listener.family == socket.AF_INET6:
        host = f"[{host}]"
    return f"http://{host}:{port}"


class _HttpServer(uvicorn.Server):
    """Uvicorn without its own signal handlers, since `serve` has more to drain than the requests."""

    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]  # A context either way.
        return nullcontext()


async def serve(
    runner: Runner,
    declarations: Declarations,
    executor: Executor,
    *,
    listener: socket.socket,
    token: str,
    on_ready: Callable[[], None],
) -> None:
    """Serves until SIGTERM or SIGINT, and returns once it has drained. `on_ready` is called when it takes work."""
    closing = asyncio.Event()
    app = application(Service(runner, declarations, executor, closing), token)
    # No access log: a caller may put the token, or anything else, in a URL.
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        backlog=_BACKLOG,
        timeout_graceful_shutdown=_REQUEST_GRACE_SECONDS,
    )
    server = _HttpServer(config)
    _raise_open_file_limit()
    await runner.journal.prepare()
    await executor.start()
    handle_signals(STOP_SIGNALS, closing.set)
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(server.serve([listener]))
        if not executor.owns_schedules:
            tasks.create_task(CronScheduler(runner).run(closing))
            tasks.create_task(keep_denying_expired(runner, closing))
        on_ready()
        await closing.wait()
        _log.info("Draining. A second signal stops at once; the runs resume at the next start either way.")
        reset_signals(STOP_SIGNALS)
        server.should_exit = True
        await executor.drain()


def _raise_open_file_limit() -> None:
    """Raises the soft limit on open files to `_OPEN_FILES`, or as near to it as the hard limit allows.

    Each run in flight holds a socket, and a shell often allows just 256. The agents' processes inherit the limit.
    """
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES
    if hard != resource.RLIM_INFINITY:
        wanted = min(wanted, hard)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
