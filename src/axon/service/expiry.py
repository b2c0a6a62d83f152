"""Denies the questions whose time is over, on one machine. In a cluster, the workers' sweep does."""

import asyncio
import logging

from axon.background import sleep_unless
from axon.runs.runner import Runner

_INTERVAL_SECONDS = 5

_log = logging.getLogger(__name__)


async def keep_denying_expired(runner: Runner, closing: asyncio.Event) -> None:
    """Denies each expired question every few seconds, which makes its run go on, until `closing` is set."""
    last_error = ""
    while not closing.is_set():
        try:
            await runner.deny_expired()
            last_error = ""
        except Exception as error:  # One damaged run must not stop the service.
            if str(error) != last_error:
                last_error = str(error)
                _log.error("Expired questions wait: %s", last_error)
        await sleep_unless(closing, _INTERVAL_SECONDS)
