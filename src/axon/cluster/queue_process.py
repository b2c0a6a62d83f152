"""The helper process of a `ForkedQueue`. Its arguments are Temporal's address and the queue's name.

It reads a call from each line of standard input, as the JSON `[id, method, arguments]`.
It writes each report as a line of JSON: `["done", id]`, `["warning", message]` or `["cannot_connect", message]`.
"""

import asyncio
import json
import logging
import sys

from axon.cluster.queue import TemporalQueue
from axon.errors import StorageError


async def serve(address: str, name: str) -> None:
    """Connects to Temporal, and then makes calls side by side until standard input ends."""
    logging.getLogger("axon").addHandler(_WarningReporter())
    try:
        queue = await TemporalQueue.connect(address, name)
    except StorageError as error:
        _report("cannot_connect", str(error))
        return
    lines = asyncio.StreamReader()
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(lines), sys.stdin)
    async with asyncio.TaskGroup() as calls:
        async for line in lines:
            calls.create_task(_call(queue, *json.loads(line)))


async def _call(queue: TemporalQueue, id: int, method: str, arguments: list[str]) -> None:
    match method:
        case "confirm":
            pass  # No call is read before the connection works.
        case "wake":
            await queue.wake(*arguments)
        case "warn_if_unserved":
            await queue.warn_if_unserved()
    _report("done", id)


class _WarningReporter(logging.Handler):
    """A handler that passes each message on to the log of the forked process."""

    def emit(self, record: logging.LogRecord) -> None:
        _report("warning", record.getMessage())


def _report(kind: str, detail: int | str) -> None:
    print(json.dumps([kind, detail]), flush=True)


if __name__ == "__main__":
    asyncio.run(serve(*sys.argv[1:]))
