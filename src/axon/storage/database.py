"""The little that the journal and memory need from SQLite or PostgreSQL."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, Protocol, TypeVar

T = TypeVar("T")


class Sql(Protocol):
    def __call__(self, statement: str, *parameters: object) -> list[tuple[Any, ...]]:
        """Runs one statement, with `?` for each parameter, and returns its rows."""


Migration = Callable[[Sql], None]


class Database(Protocol):
    """Work runs off the event loop, in one transaction. A fault of the store is a `StorageError`."""

    @property
    def dialect(self) -> Literal["sqlite", "postgres"]: ...

    async def read(self, work: Callable[[Sql], T]) -> T: ...

    async def write(self, work: Callable[[Sql], T]) -> T:
        """Returns once the change is durable."""

    async def migrate(self, part: str, steps: Sequence[Migration]) -> None:
        """Brings `part` to format version `len(steps)`. Refuses a newer one, and is safe beside other processes."""

    async def scrub(self) -> None:
        """Clears what was just deleted out of the store's files, as far as the store allows."""

    async def close(self) -> None: ...
