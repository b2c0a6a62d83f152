"""Connects a project's `[notify]` table to its journal and to a `Notifier`."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from axon.errors import ConfigError
from axon.journal.journal import Journal
from axon.journal.outbox import Outbox
from axon.project.config import VARIABLE, NotifySettings, expand_variables

if TYPE_CHECKING:
    from axon.notices.notifier import Notifier

WITHHELD = "withheld-by-axon"
"""What a command leaves in the secret's variable. A process that inherits it stores notices for the command to post."""

_log = logging.getLogger("axon.notices")


@contextmanager
def secret_withheld(settings: NotifySettings | None) -> Iterator[None]:
    """Keeps the secret out of this process's environment until the block ends."""
    if settings is None or settings.secret_env not in os.environ:
        yield
        return
    secret = os.environ[settings.secret_env]
    os.environ[settings.secret_env] = WITHHELD
    try:
        yield
    finally:
        os.environ[settings.secret_env] = secret


class ProjectNotices:
    """The notices of one project. With no `settings`, every method does nothing."""

    def __init__(
        self, settings: NotifySettings | None, environment: Mapping[str, str], journal: Callable[[], Journal]
    ) -> None:
        self._settings = settings
        self._environment = environment
        self._journal = journal

    @property
    def variables(self) -> list[str]:
        """The names of the environment variables that the settings read."""
        if self._settings is None:
            return []
        return [self._settings.secret_env, *VARIABLE.findall(self._settings.url)]

    def check(self) -> None:
        """Raises `ConfigError` if the URL or the secret is missing or malformed."""
        _ = self._notifier

    def withhold_secret(self) -> None:
        """Takes the secret out of this process's environment, so that no tool or child process inherits it."""
        if self._settings and self._settings.secret_env in os.environ:
            os.environ[self._settings.secret_env] = WITHHELD

    def watch(self) -> None:
        """Posts the notices that wait, and from now on each that any process stores."""
        if self._notifier:
            self._notifier.watch()

    def on_stored(self) -> None:
        """Has a notice posted that this process has just stored."""
        try:
            notifier = self._notifier
        except ConfigError as error:  # A run can be cancelled without the secret.
            _log.warning("The run's notice is stored, and waits for a process that can post it. %s", error)
            return
        if notifier:
            notifier.wake()

    async def close(self) -> None:
        """Gives the notices that wait a moment to be posted."""
        if notifier := vars(self).get("_notifier"):
            await notifier.close()

    @cached_property
    def _notifier(self) -> "Notifier | None":
        if self._settings is None:
            return None
        secret = self._environment.get(self._settings.secret_env, "").strip()
        if secret == WITHHELD:
            return None
        from axon.notices.notifier import Notifier
        from axon.notices.receiver import Receiver

        url = expand_variables(self._settings.url, self._environment).strip()
        receiver = Receiver.checked(url, secret, self._settings.secret_env)
        return Notifier(Outbox(self._journal().open_database), receiver)
