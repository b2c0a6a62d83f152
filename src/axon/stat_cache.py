"""A cache of what was read from files or folders, which never gives a stale value."""

import os
import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")

Stamp = tuple[int, int, int, int, int]

_FINE_TICK_SECONDS = 0.05
_COARSE_TICK_SECONDS = 2.0


def stamp(status: os.stat_result) -> Stamp:
    """Returns a value that differs once a file has been written or replaced.

    `cp -p` can set the `mtime` back, but not the `ctime`.
    """
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def stamp_of(file: Path) -> Stamp | None:
    """Returns the stamp that a file has now, or None if it is missing or out of reach."""
    try:
        return stamp(file.stat())
    except OSError:
        return None


class _CachedRead(NamedTuple, Generic[T]):
    """What was read from one path, with the stamp that the path had and the time at which it first had it."""

    value: T
    stamp: Stamp
    first_seen: float
    settled: bool


class StatCache(Generic[T]):
    """A cache that calls `read` for a path only if that path may have changed. It needs no lock, on any thread.

    Two changes within one tick of the file system's clock leave the same stamp. So a value is `settled`, and
    trusted, only if it was read a whole tick after its stamp was first seen.
    """

    def __init__(self, read: Callable[[str], T]) -> None:
        self._read = read
        self._entries: dict[str, _CachedRead[T]] = {}

    def get(self, path: str, status: os.stat_result) -> T:
        """Returns what `read` gives for the path. `status` is the path's, taken just now."""
        current = stamp(status)
        entry = self._entries.get(path)
        if entry is None or entry.stamp != current:
            first_seen = time.monotonic()
        elif entry.settled:
            return entry.value
        else:
            first_seen = entry.first_seen
        settled = time.monotonic() - first_seen > _tick_seconds(status)
        value = self._read(path)
        self._entries[path] = _CachedRead(value, current, first_seen, settled)
        return value

    def keep_only(self, paths: Collection[str]) -> None:
        """Forgets every other path."""
        if len(self._entries) > len(paths):
            self._entries = {path: entry for path in paths if (entry := self._entries.get(path))}


def _tick_seconds(status: os.stat_result) -> float:
    """Returns the tick of the file system's clock. FAT, HFS+ and some network file systems keep only whole seconds."""
    if status.st_ctime_ns % 10**9 and status.st_mtime_ns % 10**9:
        return _FINE_TICK_SECONDS
    return _COARSE_TICK_SECONDS
