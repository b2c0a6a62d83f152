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

from axon.errors import StorageError
from axon.forks import ForkAware
from axon.storage.database import Migration, Sql
from axon.storage.threads import ThreadPool

T = TypeVar("T")

PATIENCE = 60.0
"""Seconds to wait for another process to let go of the file."""

_BATCH = 500
_READERS = 4
_DAMAGED = "Restore it from a backup, or move it away to start afresh."
_FORBIDDEN = "Check that you own the file and may write to its folder."
_FIXES = {
    sqlite3.SQLITE_FULL: "Free some space on the disk and try again.",
    sqlite3.SQLITE_IOERR: "Check that the disk is sound and not full, and try again.",
    sqlite3.SQLITE_BUSY: "Another process keeps it locked. Stop that process, or try again later.",
    sqlite3.SQLITE_CORRUPT: _DAMAGED,
    sqlite3.SQLITE_NOTADB: _DAMAGED,
    sqlite3.SQLITE_READONLY: _FORBIDDEN,
    sqlite3.SQLITE_CANTOPEN: _FORBIDDEN,
}


def is_current(sql: Sql, part: str, steps: Sequence[Migration], place: object) -> bool:
    return _version(sql, part, steps, place) == len(steps)


def upgrade(sql: Sql, part: str, steps: Sequence[Migration], place: object) -> None:
    """Runs the steps that `part` lacks, on either store. The caller keeps other writers out."""
    sql("CREATE TABLE IF NOT EXISTS formats (part TEXT PRIMARY KEY, version BIGINT NOT NULL)")
    for step in steps[_version(sql, part, steps, place) :]:
        step(sql)
    sql("INSERT INTO formats VALUES (?, ?) ON CONFLICT (part) DO UPDATE SET version = ?", part, len(steps), len(steps))


def _version(sql: Sql, part: str, steps: Sequence[Migration], place: object) -> int:
    [(version,)] = sql("SELECT version FROM formats WHERE part = ?", part) or [(0,)]
    if version > len(steps):
        raise StorageError(
            f"The {part} in {place} was written by a newer version of Axon (format {version}; this one reads up to "
            f"{len(steps)}). Upgrade Axon to open it."
        )
    return int(version)


@dataclass(frozen=True)
class _Write:
    work: Callable[[Sql], Any]
    outcome: Future[Any] = field(default_factory=Future)


class Sqlite(ForkAware):
    """A `Database` that puts nothing on disk until its first write.

    Writes apply in the order in which they started. Those that wait together share one transaction and one fsync.
    """

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._writer = ThreadPool(1, "axon-sqlite-write")
        self._readers = ThreadPool(_READERS, "axon-sqlite-read")
        self._waiting: deque[_Write] = deque()
        self._idle: list[_Connection] = []
        self._writing: _Connection | None = None
        self._due: dict[str, Sequence[Migration]] = {}
        self._has_written = False
        self._make_locks()
        self.follow_forks()

    def _make_locks(self) -> None:
        """A thread holds one of these for as long as it is inside SQLite."""
        self._write_lock = threading.Lock()
        self._read_permits = threading.Semaphore(_READERS)

    def before_fork(self) -> None:
        """A child that inherits a connection believes that it holds the file's locks, and its writes can be lost."""
        self._pause()

    def after_fork_in_parent(self) -> None:
        self._unpause()

    def after_fork_in_child(self) -> None:
        self._make_locks()
        self._waiting = deque()  # The parent makes these writes.

    @property
    def dialect(self) -> Literal["sqlite"]:
        return "sqlite"

    @property
    def exists(self) -> bool:
        with _faults(self.path):
            return self.path.exists()

    async def read(self, work: Callable[[Sql], T]) -> T:
        due = self._due.copy()
        if not self.exists:
            return await asyncio.wrap_future(self._readers.submit(self._read_blank, due, work))
        if due:
            await self.write(lambda sql: None)
        return await asyncio.wrap_future(self._readers.submit(self._read, work))

    async def write(self, work: Callable[[Sql], T]) -> T:
        write = _Write(work)
        self._waiting.append(write)
        self._writer.submit(self._write_waiting)
        outcome: Future[T] = write.outcome
        return await asyncio.wrap_future(outcome)

    async def migrate(self, part: str, steps: Sequence[Migration]) -> None:
        def current(sql: Sql) -> bool:
            versioned = sql("SELECT 1 FROM sqlite_schema WHERE name = 'formats'")
            return bool(versioned) and is_current(sql, part, steps, self.path)

        if not self.exists:
            self._due[part] = steps
        elif not await self.read(current):
            await self.write(lambda sql: upgrade(sql, part, steps, self.path))

    async def scrub(self) -> None:
        if self.exists:
            await asyncio.wrap_future(self._writer.submit(self._empty_log))

    async def close(self) -> None:
        """Ends the connections and threads, after the work that has begun. A later use starts them again."""
        await self._readers.close()
        await asyncio.wrap_future(self._writer.submit(self._close))
        await self._writer.close()

    def _close(self) -> None:
        self._pause()
        self._has_written = False
        self._unpause()

    def _pause(self) -> None:
        """Waits for the transactions under way, closes every connection, and holds up all work until `_unpause`."""
        self._write_lock.acquire()
        for _ in range(_READERS):
            self._read_permits.acquire()
        while self._idle:
            self._idle.pop().close()
        if self._writing:
            self._writing.close()
            self._writing = None

    def _unpause(self) -> None:
        self._read_permits.release(_READERS)
        self._write_lock.release()

    def _empty_log(self) -> None:
        with self._write_lock:
            self._open_writer().empty_log()

    def _read(self, work: Callable[[Sql], T]) -> T:
        with self._read_permits:
            try:
                connection = self._idle.pop()
            except IndexError:
                connection = _Connection(self.path, "rw")
                connection.run("PRAGMA query_only = ON")
            try:
                with connection.transaction("BEGIN") as sql:
                    return work(sql)
            finally:
                self._idle.append(connection)

    def _read_blank(self, parts: dict[str, Sequence[Migration]], work: Callable[[Sql], T]) -> T:
        """A missing file reads as empty tables."""
        with self._read_permits, closing(_Connection(self.path, "memory")) as blank, blank.transaction("BEGIN") as sql:
            for part, steps in parts.items():
                upgrade(sql, part, steps, self.path)
            sql("PRAGMA query_only = ON")
            return work(sql)

    def _write_waiting(self) -> None:
        with self._write_lock:
            answers = self._write_batch()
        for answer in answers:
            answer()

    def _write_batch(self) -> list[Callable[[], None]]:
        """Makes the waiting writes in one transaction, and returns what tells each waiter its outcome."""
        batch = [self._waiting.popleft() for _ in range(min(len(self._waiting), _BATCH))]
        batch = [write for write in batch if write.outcome.set_running_or_notify_cancel()]
        if not batch:
            return []
        try:
            connection = self._open_writer()
            due = self._due.copy()
            with connection.transaction("BEGIN IMMEDIATE") as sql:
                for part, steps in due.items():
                    upgrade(sql, part, steps, self.path)
                answers = [connection.attempt(write) for write in batch]
            for part in due:
                del self._due[part]
        except BaseException as error:
            answers = [partial(write.outcome.set_exception, error) for write in batch]
        return answers

    def _open_writer(self) -> "_Connection":
        if self._has_written and not self.exists:
            # SQLite would go on writing to the unlinked file, and all of it would be lost.
            raise StorageError(f"{self.path} was removed while it was in use. Start Axon again.")
        if self._writing is None:
            with _faults(self.path):
                _create_private(self.path)
            connection = _Connection(self.path, "rw")
            connection.make_durable()
            self._writing, self._has_written = connection, True
        return self._writing


class _Connection:
    def __init__(self, path: Path, mode: Literal["rw", "memory"]) -> None:
        self._path = path
        with _faults(path):
            uri = f"{path.as_uri()}?mode={mode}"
            self._raw = sqlite3.connect(uri, timeout=PATIENCE, isolation_level=None, check_same_thread=False, uri=True)

    def run(self, statement: str, *parameters: object) -> list[tuple[Any, ...]]:
        try:
            return self._raw.execute(statement, parameters).fetchall()
        except sqlite3.Error as error:
            raise _explain(self._path, error) from error

    def _sql(self, statement: str, *parameters: object) -> list[tuple[Any, ...]]:
        # Some faults end the whole transaction. Work that caught one must not go on outside it.
        if not self._raw.in_transaction:
            raise StorageError(f"Cannot use {self._path}: a write was undone. {_FIXES[sqlite3.SQLITE_IOERR]}")
        return self.run(statement, *parameters)

    @contextmanager
    def transaction(self, begin: str) -> Iterator[Sql]:
        self.run(begin)
        try:
            yield self._sql
            self._sql("COMMIT")
        finally:
            if self._raw.in_transaction:
                self.run("ROLLBACK")

    def attempt(self, write: _Write) -> Callable[[], None]:
        """Does one write of a batch, and returns what tells its waiter, to be called after the commit."""
        self._sql("SAVEPOINT work")
        try:
            answer = partial(write.outcome.set_result, write.work(self._sql))
        except BaseException as error:
            if isinstance(error, StorageError) and not self._raw.in_transaction:
                raise
            self._sql("ROLLBACK TO work")
            answer = partial(write.outcome.set_exception, error)
        self._sql("RELEASE work")
        return answer

    def make_durable(self) -> None:
        self._insist("PRAGMA journal_mode = WAL", "wal")
        # On macOS only `fullfsync` reaches the disk itself.
        for setting in ("synchronous = FULL", "fullfsync = ON", "secure_delete = ON", "foreign_keys = ON"):
            self.run(f"PRAGMA {setting}")

    def empty_log(self) -> None:
        self._insist("PRAGMA wal_checkpoint(TRUNCATE)", 0)

    def _insist(self, pragma: str, success: object) -> None:
        """Repeats a pragma that gives up at once, whatever the busy timeout, when another process is at it too."""
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            try:
                if self._raw.execute(pragma).fetchone()[0] == success:
                    return
            except sqlite3.Error as error:
                if _code(error) != sqlite3.SQLITE_BUSY:
                    raise _explain(self._path, error) from error
            time.sleep(0.01)
        raise StorageError(f"Cannot use {self._path}. {_FIXES[sqlite3.SQLITE_BUSY]}")

    def close(self) -> None:
        self._raw.close()


def _create_private(path: Path) -> None:
    """SQLite gives its side files the mode of the main one."""
    folder = path.parent
    ours = folder.name == ".axon" or not folder.exists()
    folder.mkdir(0o700, parents=True, exist_ok=True)
    # An existing file must not be opened: closing it would drop the locks that this process holds on it.
    with suppress(FileExistsError):
        path.touch(0o600, exist_ok=False)
    ignore = folder / ".gitignore"
    if ours and not ignore.exists():
        ignore.touch(0o600)
        ignore.write_text("*\n")
        folder.chmod(0o700)


@contextmanager
def _faults(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise _explain(path, error) from error
    except OSError as error:
        fix = "Check that its folder is a folder that you may write to, on a disk with space."
        raise StorageError(f"Cannot use {path}: {error.strerror}. {fix}") from error


def _code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _explain(path: Path, error: sqlite3.Error) -> StorageError:
    return StorageError(f"Cannot use {path}: {error}. {_FIXES.get(_code(error), '')}".rstrip())
