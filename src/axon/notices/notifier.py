"""The `Notifier`, which posts the notices in a project's outbox until the receiver has taken each one."""

import asyncio
import logging
import random
import threading
from collections.abc import Sequence
from contextlib import suppress

import httpx2

from axon.background import acquire, sleep_unless
from axon.errors import AxonError
from axon.forks import ForkAware, abandon
from axon.journal.outbox import Notice, Outbox
from axon.notices.loop import notice_loop
from axon.notices.receiver import TIMEOUT_SECONDS, Receiver, Undelivered, open_client

POSTS_AT_ONCE = 8

CLOSING_SECONDS = 2.0
"""How long a process that ends goes on posting."""

_RELEASE_SECONDS = 1.0
"""How long it then waits for the store to take back what was not delivered."""

_CLAIM_SECONDS = 2 * TIMEOUT_SECONDS
"""After this long, a notice whose process has died is posted by another."""

_POLL_SECONDS = 1.0
_LONGEST_RETRY_SECONDS = 600.0
"""The longest pause between two attempts at one notice."""

_LONGEST_REST_SECONDS = 30.0
"""The longest pause in all posting, while the receiver takes nothing of a backlog."""

_log = logging.getLogger("axon.notices")


class Notifier(ForkAware):
    """A notifier posts notices in the background. Its public methods are for any thread or event loop.

    It works from a call of `wake` until the outbox is empty, and from a call of `watch` until `close`.
    """

    def __init__(self, outbox: Outbox, receiver: Receiver) -> None:
        self._outbox = outbox
        self._receiver = receiver
        self._delivery: _Delivery | None = None
        self.follow_forks()

    def after_fork_in_child(self) -> None:
        abandon(self._delivery)
        self._delivery = None
        _working.discard(self)

    def wake(self) -> None:
        """Has the notices that wait posted now."""
        notice_loop.submit(self._wake(watches=False))

    def watch(self) -> None:
        """Has the notices that wait posted now, and then each that any process stores."""
        notice_loop.submit(self._wake(watches=True))

    async def close(self) -> None:
        """Posts what it can in `CLOSING_SECONDS`, and leaves the rest to the next process. `wake` starts it again."""
        await notice_loop.call(self._close())

    async def _wake(self, *, watches: bool) -> None:
        if self._delivery is None or self._delivery.is_over:
            self._delivery = _Delivery(self._outbox, self._receiver)
            _working.add(self)
            self._delivery.task.add_done_callback(self._on_delivery_done)
        self._delivery.wake(watches=watches)

    def _on_delivery_done(self, task: asyncio.Task[None]) -> None:
        if self._delivery and self._delivery.task is task:
            self._delivery = None
            _working.discard(self)

    async def _close(self) -> None:
        if self._delivery:
            await self._delivery.close()


class _Delivery:
    """One stretch of a notifier's work, as a task on the notices' loop."""

    def __init__(self, outbox: Outbox, receiver: Receiver) -> None:
        self._outbox = outbox
        self._receiver = receiver
        self._watches = False
        self._woken = asyncio.Event()
        self._closing = asyncio.Event()
        self._has_failed = False
        """Until an attempt fails, the pauses that other processes have set are ignored: the receiver may be back."""
        self._failed_batches = 0
        """How many full batches in a row the receiver has taken nothing of."""
        self._last_warning = ""
        self.task = asyncio.create_task(self._run())

    @property
    def is_over(self) -> bool:
        """Whether it will post nothing more."""
        return self.task.done() or bool(self.task.cancelling())

    def wake(self, *, watches: bool) -> None:
        """Has it look at the outbox again. With `watches`, it goes on when the outbox is empty."""
        self._watches |= watches
        self._woken.set()

    async def close(self) -> None:
        """Lets it post for `CLOSING_SECONDS` more at most, and then stops it."""
        self._closing.set()
        self._woken.set()
        await asyncio.wait([self.task], timeout=CLOSING_SECONDS)
        if not self.is_over:
            self.task.cancel()
            self._warn(f"Not every notice was delivered in the {CLOSING_SECONDS:g} s that Axon waits as it ends.")
        await asyncio.wait([self.task], timeout=_RELEASE_SECONDS)

    async def _run(self) -> None:
        while True:
            self._woken.clear()
            is_finished = self._closing.is_set()
            try:
                await self._post_all_due()
                if not self._watches and await self._outbox.is_empty():
                    is_finished = True
            except AxonError as error:
                self._warn(f"Notices wait for the store: {error}")
            except Exception as error:  # Its text may quote the URL.
                self._warn(f"Notices cannot be posted ({type(error).__name__}). Check the proxy and TLS variables.")
            if is_finished and not self._woken.is_set():
                return
            if self._failed_batches:
                await sleep_unless(self._closing, _backoff(self._failed_batches, _LONGEST_REST_SECONDS))
            else:
                await sleep_unless(self._woken, _POLL_SECONDS)

    async def _post_all_due(self) -> None:
        """Posts batch after batch, until nothing is due or the receiver takes nothing of a batch."""
        while batch := await acquire(self._claim(), self._release):
            if await self._post_batch(batch):
                self._failed_batches = 0
                continue
            if len(batch) == POSTS_AT_ONCE:
                self._failed_batches += 1
                return
            break
        self._failed_batches = 0

    async def _claim(self) -> list[Notice]:
        return await self._outbox.claim(POSTS_AT_ONCE, _CLAIM_SECONDS, only_due=self._has_failed)

    async def _release(self, batch: Sequence[Notice]) -> None:
        await self._outbox.settle((), dict.fromkeys(batch, 0.0))

    async def _post_batch(self, batch: Sequence[Notice]) -> bool:
        """Posts claimed notices at once, and stores what came of each. Returns whether any was delivered."""
        delivered: list[Notice] = []
        pauses = dict.fromkeys(batch, 0.0)

        async def post(client: httpx2.AsyncClient, notice: Notice) -> None:
            if failure := await self._receiver.post(client, notice):
                pauses[notice] = _pause_after(notice, failure)
                self._has_failed = True
                self._warn(f"A notice was not delivered: the receiver at `notify.url` {failure.reason}.")
            else:
                delivered.append(notice)
                del pauses[notice]

        try:
            async with open_client() as client, asyncio.TaskGroup() as posts:
                for notice in batch:
                    posts.create_task(post(client, notice))
        finally:
            await asyncio.shield(self._outbox.settle(delivered, pauses))
        if self._last_warning and not pauses:
            _log.info("The receiver takes notices again.")
            self._last_warning = ""
        return bool(delivered)

    def _warn(self, message: str) -> None:
        """Logs why notices wait, unless that was also the last reason."""
        if message != self._last_warning:
            _log.warning("%s Axon keeps each notice, and posts it again later.", message)
        self._last_warning = message


def _pause_after(notice: Notice, failure: Undelivered) -> float:
    """The seconds until the next attempt at a notice."""
    asked_for = min(failure.retry_after, _LONGEST_RETRY_SECONDS)
    return max(asked_for, _backoff(notice.attempt, _LONGEST_RETRY_SECONDS))


def _backoff(failures: int, longest: float) -> float:
    """Seconds that double from 1 with each failure, up to `longest`, less a random part that keeps retries apart."""
    doublings = min(failures - 1, 30)
    return min(2.0**doublings, longest) * random.SystemRandom().uniform(0.75, 1)


_working: set[Notifier] = set()
"""The notifiers that have a delivery under way."""


async def _close_all() -> None:
    await asyncio.gather(*(notifier.close() for notifier in _working))


def _close_all_at_exit() -> None:
    with suppress(KeyboardInterrupt, RuntimeError):  # Some versions of Python start no thread by now.
        notice_loop.wait(_close_all())


# A hook of `atexit` would come too late: by then `concurrent.futures` has stopped the threads that the store needs.
threading._register_atexit(_close_all_at_exit)  # type: ignore[attr-defined]
