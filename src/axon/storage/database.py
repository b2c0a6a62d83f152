"""The `Database` protocol: all that the journal and memory need from SQLite or PostgreSQL."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, Protocol, TypeVar

T = TypeVar("T")


class Sql(Protocol):
    """A function that runs statements inside one transaction."""

    def __call__(self, statement: str, *parameters: object) -> list[tuple[Any, ...]]:
        """Runs one statement, with `?` for each parameter, and returns its rows."""


Migration = Callable[[Sql], None]
"""A function that takes some tables from one format version to the next."""


class Database(Protocol):
    """A transactional store, which any number of event loops and processes may share.

    The caller gives it `work`: a blocking function that takes an `Sql`. The work runs off the event loop, in one
    transaction, and its result or its exception reaches the caller. A fault of the store is a `StorageError`.

        await database.write(lambda sql: sql("DELETE FROM held WHERE run = ?", run))
    """

    @property
    def dialect(self) -> Literal["sqlite", "postgres"]:
        """Which store this is, for the few statements that the two spell differently."""

    async def read(self, work: Callable[[Sql], T]) -> T:
        """Runs `work` on a read-only snapshot, and returns its result."""

    async def write(self, work: Callable[[Sql], T]) -> T:
        """Runs `work`, and returns its result once the change is durable. If `work` raises, nothing changes.

        PostgreSQL runs `work` again if its transaction was undone, so `work` must change nothing but the store.
        """

    def notify(self, sql: Sql, text: str) -> None:
        """Sends `text` to each process that listens, once the write that `sql` belongs to is durable."""

    async def listen(self, receive: Callable[[str], None]) -> None:
        """Has `receive` called, on any thread, with what `notify` sends from now until `close`.

        A text may be lost, and SQLite passes on none. So this can shorten the wait for a poll, but not replace it.
        """

    async def migrate(self, part: str, steps: Sequence[Migration]) -> None:
        """Brings the tables of `part`, such as the journal, to format version `len(steps)`.

        It refuses a newer format, and is safe beside other processes.
        """

    async def scrub(self) -> None:
        """Clears what was just deleted out of the store's files, as far as the store allows."""

    async def close(self) -> None:
        """Ends the store's connections and threads. A later use starts them again."""
