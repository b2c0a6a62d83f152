"""The queue of a cluster for a forked process, which reaches Temporal through a helper process.

The SDK's native code does not support a fork of a process in which it has run.
Even with a new runtime, a call in such a fork sometimes never returns, or crashes the process.
"""

import asyncio
import json
import logging
import os
import sys
from contextlib import suppress
from itertools import count
from weakref import WeakValueDictionary, finalize

from axon.background import pipes, start_detached
from axon.cluster.queue import UNREACHABLE_WARNING
from axon.errors import AxonError, StorageError
from axon.subprocesses import Subprocess, SubprocessDied

_log = logging.getLogger(__name__)


class ForkedQueue:
    """A `RunQueue` whose calls are made by `axon.cluster.queue_process`. That process ends with the queue."""

    workers_only = True

    def __init__(self, address: str, name: str) -> None:
        self._address = address
        self._name = name
        self._process: _QueueProcess | None = None

    @staticmethod
    async def connect(address: str, name: str) -> "ForkedQueue":
        """Connects to Temporal, or raises `StorageError`. Callers who connect at the same time share one process."""
        queue = _queues.setdefault((address, name), ForkedQueue(address, name))
        await pipes.call(queue._call("confirm"))
        return queue

    async def wake(self, run: str) -> None:
        """Starts the run's workflow, or has it look again."""
        try:
            await pipes.call(self._call("wake", run))
        except (StorageError, SubprocessDied):
            _log.warning(UNREACHABLE_WARNING, run)

    async def warn_if_unserved(self) -> None:
        """Logs a warning if the project has no worker."""
        with suppress(StorageError, SubprocessDied):  # `wake` has told of the outage.
            await pipes.call(self._call("warn_if_unserved"))

    async def _call(self, method: str, *arguments: str) -> None:
        if self._process is None or not self._process.subprocess.alive:
            self._process = _QueueProcess(self._address, self._name)
            finalize(self, self._process.subprocess.kill)
        await self._process.call(method, *arguments)


_queues: WeakValueDictionary[tuple[str, str], ForkedQueue] = WeakValueDictionary()
os.register_at_fork(after_in_child=_queues.clear)  # A fork never drops an inherited queue, so its process would stay.


class _QueueProcess:
    """A running `axon.cluster.queue_process`. Make and use it on `axon.background.pipes`."""

    def __init__(self, address: str, name: str) -> None:
        # -P keeps the project's own files from shadowing a module.
        command = [sys.executable, "-P", "-m", "axon.cluster.queue_process", address, name]
        self.subprocess = Subprocess("The client of Temporal", command, env=os.environ, cwd=os.curdir)
        self._ids = count()
        self._open_calls: dict[int, asyncio.Future[AxonError | None]] = {}
        start_detached(self._read_reports())

    async def call(self, method: str, *arguments: str) -> None:
        """Has the process make a call, and waits for its end. Raises what has ended the process, if that is sooner."""
        id = next(self._ids)
        outcome = self._open_calls[id] = asyncio.get_running_loop().create_future()
        self.subprocess.send(json.dumps([id, method, arguments]).encode() + b"\n")
        if failure := await asyncio.shield(outcome):
            raise failure

    async def _read_reports(self) -> None:
        failure: AxonError
        try:
            while True:
                match json.loads(await self.subprocess.readline()):
                    case ["done", id]:
                        self._open_calls.pop(id).set_result(None)
                    case ["warning", message]:
                        _log.warning("%s", message)
                    case ["cannot_connect", message]:
                        raise StorageError(message)
        except (StorageError, SubprocessDied) as error:
            failure = error
        except ValueError:
            failure = SubprocessDied("The client of Temporal was stopped: it printed a line that is not JSON.")
        self.subprocess.kill()
        for outcome in self._open_calls.values():
            outcome.set_result(failure)
