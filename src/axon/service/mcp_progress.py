"""Tells an MCP host that its call is still being worked on, so that the host does not time the call out."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count

from mcp.server.session import ServerSession

_INTERVAL_SECONDS = 2


class ProgressReporter:
    """The progress notifications of one call. The SDK sends them only if the host gave a progress token.

    They follow the clock and not the run's events, since one call of a model or a tool may take minutes.
    They hold nothing of the run but its id.
    """

    def __init__(self, session: ServerSession) -> None:
        self._session = session
        self.run: str | None = None
        """The id of the call's run, once that is stored."""

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Sends a notification every few seconds, until the block ends."""
        task = asyncio.create_task(self._keep_reporting())
        try:
            yield
        finally:
            task.cancel()

    async def _keep_reporting(self) -> None:
        for progress in count(1):
            await asyncio.sleep(_INTERVAL_SECONDS)
            message = "The run is starting."
            if self.run:
                message = f"Run {self.run} is running."
            await self._session.report_progress(progress, message=message)
