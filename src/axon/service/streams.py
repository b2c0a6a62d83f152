"""A run's chain as server-sent events. Each listener reads the journal at its own pace, so none holds up a run."""

import asyncio
import json
import time
from collections.abc import AsyncIterator

from axon.errors import StorageError, UnknownRun
from axon.journal.journal import Journal

_POLL_SECONDS = 0.2
_KEEP_ALIVE_SECONDS = 15
_PAGE = 50


async def follow(journal: Journal, id: str, after: int, closing: asyncio.Event) -> AsyncIterator[str]:
    """Ends with an `end` event once the run has finished or parked. With none, the listener should come back."""
    spoke = time.monotonic()
    while not closing.is_set():
        try:
            # The status is read first, so that no row can come between the last one read and the end.
            run, rows = await journal.run(id), await journal.rows(id, after, _PAGE)
        except (StorageError, UnknownRun):
            return
        if rows:
            yield "".join(f"id: {row.seq}\ndata: {json.dumps(row.as_json())}\n\n" for row in rows)
            after, spoke = rows[-1].seq, time.monotonic()
        elif run.status != "running":
            yield f"event: end\ndata: {json.dumps(run.as_json())}\n\n"
            return
        elif time.monotonic() - spoke > _KEEP_ALIVE_SECONDS:
            yield ":\n\n"
            spoke = time.monotonic()
        if run.status == "running" and len(rows) < _PAGE:
            await asyncio.sleep(_POLL_SECONDS)
