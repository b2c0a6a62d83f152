"""Upgrades the tables of a store to the format that this release uses. It works on SQLite and PostgreSQL alike.

A *part* is a group of tables with a format of its own, such as the journal or memory. Its format version is the number
of its steps that have run, and the table `formats` records that number.

To change a part's tables, add a step at the end of its list. Never change or remove a step that was released.

In each function, `place` names the store in error messages.
"""

from collections.abc import Sequence

from axon.errors import StorageError
from axon.storage.database import Migration, Sql


def is_current(sql: Sql, part: str, steps: Sequence[Migration], place: object) -> bool:
    """Whether every step of `part` has run. The table `formats` must exist."""
    return _stored_version(sql, part, steps, place) == len(steps)


def upgrade(sql: Sql, part: str, steps: Sequence[Migration], place: object) -> None:
    """Runs the steps that `part` lacks. The caller keeps other writers out."""
    sql("CREATE TABLE IF NOT EXISTS formats (part TEXT PRIMARY KEY, version BIGINT NOT NULL)")
    version = _stored_version(sql, part, steps, place)
    for step in steps[version:]:
        step(sql)
    sql("INSERT INTO formats VALUES (?, ?) ON CONFLICT (part) DO UPDATE SET version = ?", part, len(steps), len(steps))


def _stored_version(sql: Sql, part: str, steps: Sequence[Migration], place: object) -> int:
    """The format version that `part` has in the store. One that is newer than `steps` is a `StorageError`."""
    rows = sql("SELECT version FROM formats WHERE part = ?", part)
    if not rows:
        return 0
    [(version,)] = rows
    if version > len(steps):
        raise StorageError(
            f"The {part} in {place} was written by a newer version of Axon (format {version}; this one reads up to "
            f"{len(steps)}). Upgrade Axon to open it."
        )
    return int(version)
