"""Tells whether the process that owns a run on this machine still lives."""

import fcntl
import os
import secrets
import threading
import weakref
from contextlib import suppress
from pathlib import Path

from axon.errors import StorageError
from axon.forks import ForkAware


class Presence(ForkAware):
    """A way for the processes of one machine to tell which of them are alive.

    Each process locks one file in `folder`. The system drops the lock when the process dies, however it dies.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._file: _LockFile | None = None
        self.follow_forks()

    @property
    def name(self) -> str:
        """This process's name as an owner. The first use takes the lock."""
        with self._lock:
            if self._file is None:
                self._file = _LockFile(self._folder)
            return self._file.name

    def is_alive(self, name: str) -> bool:
        """Whether the process of that name still holds its lock. The file of a dead one is deleted."""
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

    def close(self) -> None:
        """Gives up this process's name, and with it any run that is still leased under that name."""
        with self._lock:
            if self._file:
                self._file.close()
            self._file = None

    def after_fork_in_child(self) -> None:
        """Closes the child's copy of the descriptor, or a child that outlived us would keep the lock and our runs."""
        self._lock = threading.Lock()
        self.close()


class _LockFile:
    """A new, locked file. It is released by `close`, when it is collected, or at exit."""

    def __init__(self, folder: Path) -> None:
        self.name = secrets.token_hex(8)
        path = folder / self.name
        try:
            folder.mkdir(mode=0o700, exist_ok=True)
            descriptor = os.open(path, os.O_RDONLY | os.O_CREAT, 0o600)
            self.close = weakref.finalize(self, _release, descriptor, path, owner=os.getpid())
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        except OSError as error:
            raise StorageError(f"Cannot write in {folder}: {error.strerror}.") from None


def _release(descriptor: int, path: Path, owner: int) -> None:
    os.close(descriptor)
    if os.getpid() == owner:
        with suppress(OSError):
            path.unlink()
