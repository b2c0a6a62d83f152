"""The embedded store: one SQLite file, shared by any number of event loops and processes."""

import asyncio
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeVar

from axon.background import ThreadPool
from axon.errors import ConfigError, StorageError
from axon.forks import ForkAware
from axon.storage.database import Migration, Sql
from axon.storage.migrations import is_current, upgrade

T = TypeVar("T")

_BUSY_TIMEOUT_SECONDS = 60.0
"""How long to wait for another process to unlock the file."""

_OLDEST_SQLITE = (3, 35)
"""The first version with `RETURNING`."""

_MAX_WRITES_PER_BATCH = 500
_READERS = 4
_FIX_DAMAGE = "Restore it from a backup, or move it away to start afresh."
_FIX_PERMISSIONS = "Check that you own the file and may write to its folder."
_FIXES = {
    sqlite3.SQLITE_FULL: "Free some space on the disk and try again.",
    sqlite3.SQLITE_IOERR: "Check that the disk is sound and not full, and try again.",
    sqlite3.SQLITE_BUSY: "Another process keeps it locked. Stop that process, or try again later.",
    sqlite3.SQLITE_CORRUPT: _FIX_DAMAGE,
    sqlite3.SQLITE_NOTADB: _FIX_DAMAGE,
    sqlite3.SQLITE_READONLY: _FIX_PERMISSIONS,
    sqlite3.SQLITE_CANTOPEN: _FIX_PERMISSIONS,
}


@dataclass(frozen=True)
class _Write:
    """A write that waits for its turn, and the future that its caller awaits."""

    work: Callable[[Sql], Any]
    outcome: Future[Any] = field(default_factory=Future)


class Sqlite(ForkAware):
    """A `Database` in one SQLite file. It puts nothing on disk until its first write.

    Writes apply in the order in which they started. Those that wait together share one transaction and one fsync.
    """

    def __init__(self, path: Path) -> None:
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise ConfigError(
                f"Axon needs SQLite 3.35 or later, and this Python has {sqlite3.sqlite_version}: "
                "use a Python with a newer one, such as the one from `uv python install`."
            )
        self.path = path.absolute()
        self._write_thread = ThreadPool(1, "axon-sqlite-write")
        self._read_threads = ThreadPool(_READERS, "axon-sqlite-read")
        self._queued_writes: deque[_Write] = deque()
        self._idle_readers: list[_Connection] = []
        self._write_connection: _Connection | None = None
        self._deferred_migrations: dict[str, Sequence[Migration]] = {}
        """The migrations that were asked for while there was no file. The next write runs them."""
        self._has_written = False
        self._make_locks()
        self.follow_forks()

    def _make_locks(self) -> None:
        """Makes the locks that a thread holds for as long as it is inside SQLite."""
        self._write_lock = threading.Lock()
        self._read_permits = threading.Semaphore(_READERS)

    def before_fork(self) -> None:
        """Closes every connection, so that the child inherits none.

        A child that inherits a connection believes that it holds the file's locks, and its writes can be lost.
        """
        self._pause()

    def after_fork_in_parent(self) -> None:
        self._unpause()

    def after_fork_in_child(self) -> None:
        self._make_locks()
        self._queued_writes = deque()  # The parent makes these writes.

    @property
    def dialect(self) -> Literal["sqlite"]:
        return "sqlite"

    @property
    def exists(self) -> bool:
        """Whether the file is there."""
        with _as_storage_error(self.path):
            return self.path.exists()

    async def read(self, work: Callable[[Sql], T]) -> T:
        deferred = self._deferred_migrations.copy()
        if not self.exists:
            return await asyncio.wrap_future(self._read_threads.submit(self._read_empty, deferred, work))
        if deferred:
            await self.write(lambda sql: None)  # Another process has made the file, perhaps without our tables.
        return await asyncio.wrap_future(self._read_threads.submit(self._read, work))

    async def write(self, work: Callable[[Sql], T]) -> T:
        write = _Write(work)
        self._queued_writes.append(write)
        self._write_thread.submit(self._write_queued)
        outcome: Future[T] = write.outcome
        return await asyncio.wrap_future(outcome)

    def notify(self, sql: Sql, text: str) -> None:
        """Does nothing: SQLite has no way to tell another process."""

    async def listen(self, receive: Callable[[str], None]) -> None:
        """Does nothing, as `notify` does."""

    async def migrate(self, part: str, steps: Sequence[Migration]) -> None:
        def is_up_to_date(sql: Sql) -> bool:
            if not sql("SELECT 1 FROM sqlite_schema WHERE name = 'formats'"):
                return False
            return is_current(sql, part, steps, self.path)

        if not self.exists:
            self._deferred_migrations[part] = steps
        elif not await self.read(is_up_to_date):
            await self.write(lambda sql: upgrade(sql, part, steps, self.path))

    async def scrub(self) -> None:
        if self.exists:
            await asyncio.wrap_future(self._write_thread.submit(self._truncate_wal))

    async def close(self) -> None:
        """Ends the connections and threads, after the work that has begun. A later use starts them again."""
        await self._read_threads.close()
        await asyncio.wrap_future(self._write_thread.submit(self._close))
        await self._write_thread.close()

    def _close(self) -> None:
        self._pause()
        self._has_written = False
        self._unpause()

    def _pause(self) -> None:
        """Waits for the transactions under way, closes every connection, and holds up all work until `_unpause`."""
        self._write_lock.acquire()
        for _ in range(_READERS):
            self._read_permits.acquire()
        while self._idle_readers:
            self._idle_readers.pop().close()
        if self._write_connection:
            self._write_connection.close()
            self._write_connection = None

    def _unpause(self) -> None:
        self._read_permits.release(_READERS)
        self._write_lock.release()

    def _truncate_wal(self) -> None:
        with self._write_lock:
            self._open_writer().truncate_wal()

    def _read(self, work: Callable[[Sql], T]) -> T:
        with self._read_permits:
            try:
                connection = self._idle_readers.pop()
            except IndexError:
                connection = _Connection(self.path, "rw")
                connection.run("PRAGMA query_only = ON")
            try:
                with connection.transaction("BEGIN") as sql:
                    return work(sql)
            finally:
                self._idle_readers.append(connection)

    def _read_empty(self, parts: dict[str, Sequence[Migration]], work: Callable[[Sql], T]) -> T:
        """Runs `work` on empty tables in memory, which stand in for a file that does not exist yet."""
        with (
            self._read_permits,
            closing(_Connection(self.path, "memory")) as connection,
            connection.transaction("BEGIN") as sql,
        ):
            for part, steps in parts.items():
                upgrade(sql, part, steps, self.path)
            sql("PRAGMA query_only = ON")
            return work(sql)

    def _write_queued(self) -> None:
        with self._write_lock:
            notifications = self._write_batch()
        for notify in notifications:
            notify()

    def _write_batch(self) -> list[Callable[[], None]]:
        """Makes the queued writes in one transaction, and returns for each a function that tells its caller."""
        size = min(len(self._queued_writes), _MAX_WRITES_PER_BATCH)
        batch = [self._queued_writes.popleft() for _ in range(size)]
        batch = [write for write in batch if write.outcome.set_running_or_notify_cancel()]
        if not batch:
            return []
        try:
            connection = self._open_writer()
            deferred = self._deferred_migrations.copy()
            with connection.transaction("BEGIN IMMEDIATE") as sql:
                for part, steps in deferred.items():
                    upgrade(sql, part, steps, self.path)
                if len(batch) == 1 and not deferred:  # A savepoint would copy each page, and has nothing to protect.
                    notifications: list[Callable[[], None]] = [partial(batch[0].outcome.set_result, batch[0].work(sql))]
                else:
                    notifications = [connection.run_in_savepoint(write) for write in batch]
            for part in deferred:
                del self._deferred_migrations[part]
        except BaseException as error:
            notifications = [partial(write.outcome.set_exception, error) for write in batch]
        return notifications

    def _open_writer(self) -> "_Connection":
        if self._has_written and not self.exists:
            # SQLite would go on writing to the unlinked file, and all of it would be lost.
            raise StorageError(f"{self.path} was removed while it was in use. Start Axon again.")
        if self._write_connection is None:
            with _as_storage_error(self.path):
                _create_private(self.path)
            connection = _Connection(self.path, "rw")
            connection.make_durable()
            self._write_connection = connection
            self._has_written = True
        return self._write_connection


class _Connection:
    """One connection to the file, or to an empty database in memory. Its errors are `StorageError`s."""

    def __init__(self, path: Path, mode: Literal["rw", "memory"]) -> None:
        self._path = path
        with _as_storage_error(path):
            uri = f"{path.as_uri()}?mode={mode}"
            self._raw = sqlite3.connect(
                uri, timeout=_BUSY_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False, uri=True
            )

    def run(self, statement: str, *parameters: object) -> list[tuple[Any, ...]]:
        try:
            return self._raw.execute(statement, parameters).fetchall()
        except sqlite3.Error as error:
            raise _storage_error(self._path, error) from error

    def _run_in_transaction(self, statement: str, *parameters: object) -> list[tuple[Any, ...]]:
        # Some faults end the whole transaction. Work that caught one must not go on outside it.
        if not self._raw.in_transaction:
            raise StorageError(f"Cannot use {self._path}: a write was undone. {_FIXES[sqlite3.SQLITE_IOERR]}")
        return self.run(statement, *parameters)

    @contextmanager
    def transaction(self, begin: str) -> Iterator[Sql]:
        self.run(begin)
        try:
            yield self._run_in_transaction
            self._run_in_transaction("COMMIT")
        finally:
            if self._raw.in_transaction:
                self.run("ROLLBACK")

    def run_in_savepoint(self, write: _Write) -> Callable[[], None]:
        """Makes one write of a batch. Returns the function that tells its caller, to be called after the commit."""
        self._run_in_transaction("SAVEPOINT work")
        try:
            notify = partial(write.outcome.set_result, write.work(self._run_in_transaction))
        except BaseException as error:
            if isinstance(error, StorageError) and not self._raw.in_transaction:
                raise
            self._run_in_transaction("ROLLBACK TO work")
            notify = partial(write.outcome.set_exception, error)
        self._run_in_transaction("RELEASE work")
        return notify

    def make_durable(self) -> None:
        self._retry_while_busy("PRAGMA journal_mode = WAL", "wal")
        # On macOS only `fullfsync` reaches the disk itself.
        for setting in ("synchronous = FULL", "fullfsync = ON", "secure_delete = ON", "foreign_keys = ON"):
            self.run(f"PRAGMA {setting}")

    def truncate_wal(self) -> None:
        self._retry_while_busy("PRAGMA wal_checkpoint(TRUNCATE)", 0)

    def _retry_while_busy(self, pragma: str, success: object) -> None:
        """Repeats a pragma that gives up at once, whatever the busy timeout, when another process is at it too."""
        deadline = time.monotonic() + _BUSY_TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            try:
                if self._raw.execute(pragma).fetchone()[0] == success:
                    return
            except sqlite3.Error as error:
                if _primary_code(error) != sqlite3.SQLITE_BUSY:
                    raise _storage_error(self._path, error) from error
            time.sleep(0.01)
        raise StorageError(f"Cannot use {self._path}. {_FIXES[sqlite3.SQLITE_BUSY]}")

    def close(self) -> None:
        self._raw.close()


def _create_private(path: Path) -> None:
    """Creates the file and its folder for their owner alone. SQLite gives its side files the mode of the main one."""
    folder = path.parent
    is_our_folder = folder.name == ".axon" or not folder.exists()
    folder.mkdir(0o700, parents=True, exist_ok=True)
    # An existing file must not be opened: closing it would drop the locks that this process holds on it.
    with suppress(FileExistsError):
        path.touch(0o600, exist_ok=False)
    ignore = folder / ".gitignore"
    if is_our_folder and not ignore.exists():
        ignore.touch(0o600)
        ignore.write_text("*\n")
        folder.chmod(0o700)


@contextmanager
def _as_storage_error(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise _storage_error(path, error) from error
    except OSError as error:
        fix = "Check that its folder is a folder that you may write to, on a disk with space."
        raise StorageError(f"Cannot use {path}: {error.strerror}. {fix}") from error


def _primary_code(error: sqlite3.Error) -> int:
    """SQLite's result code, without the bits that extend it."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _storage_error(path: Path, error: sqlite3.Error) -> StorageError:
    fix = _FIXES.get(_primary_code(error), "")
    return StorageError(f"Cannot use {path}: {error}. {fix}".rstrip())
