"""Runs a command's work so that SIGTERM ends it cleanly."""

import asyncio
import os
import signal
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


def run_until_terminated(work: Coroutine[Any, Any, T]) -> T:
    """As `asyncio.run`. The first SIGTERM cancels the work, and the second raises `KeyboardInterrupt` at once.

    It leaves SIGINT alone, which is ignored in a command that a shell script has started with `&`.
    """
    process, terminated = os.getpid(), False

    async def main() -> T:
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task

        def terminate(*_: object) -> None:
            nonlocal terminated
            if os.getpid() != process:  # A worker that a tool has forked just ends.
                signal.signal(signal.SIGTERM, signal.SIG_DFL)
                signal.raise_signal(signal.SIGTERM)
            if terminated or task.done():
                raise KeyboardInterrupt
            terminated = True
            loop.call_soon_threadsafe(task.cancel)

        signal.signal(signal.SIGTERM, terminate)
        return await work

    try:
        return asyncio.run(main())
    except asyncio.CancelledError:
        if terminated:
            raise KeyboardInterrupt from None
        raise
