"""Tells whether the process that owns a run on this machine still lives."""

import atexit
import fcntl
import secrets
from functools import cached_property
from pathlib import Path

from axon.errors import StorageError


class Presence:
    """Each process locks one file. The system drops the lock when the process dies, however it dies."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @cached_property
    def name(self) -> str:
        path = self._folder / secrets.token_hex(8)
        try:
            self._folder.mkdir(mode=0o700, exist_ok=True)
            path.touch(mode=0o600)
            self._file = path.open("rb")
            fcntl.flock(self._file, fcntl.LOCK_EX)
        except OSError as error:
            raise StorageError(f"Cannot write in {self._folder}: {error.strerror}.") from None
        atexit.register(path.unlink, missing_ok=True)
        atexit.register(self._file.close)
        return path.name

    def lives(self, name: str) -> bool:
        path = self._folder / name
        try:
            with path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            return False
        path.unlink(missing_ok=True)
        return False
