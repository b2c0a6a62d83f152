"""`FolderWatch`, through which Linux says whether the entries of some folders have changed.

The kernel queues each event before the call that caused it returns, so a change that is complete is never missed.
The libraries for watching files pass events on from a thread, a moment later, and so cannot promise that.
"""

import ctypes
import os
import select
import struct
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

# From <sys/inotify.h>.
_ATTRIB = 0x4
_MOVED_FROM = 0x40
_MOVED_TO = 0x80
_CREATE = 0x100
_DELETE = 0x200
_IGNORED = 0x8000
_IS_FOLDER = 0x40000000
_EVENT = struct.Struct("iIII")

_LOCAL_FILE_SYSTEMS = {
    0xEF53: "ext4",
    0x58465342: "xfs",
    0x9123683E: "btrfs",
    0x2FC12FC1: "zfs",
    0xF2F52010: "f2fs",
    0x01021994: "tmpfs",
    0x794C7630: "overlay",
}
"""By the number that `statfs` gives. Any other may be changed from another machine, which causes no event."""

_STATFS_WORDS = 32
_READ_BYTES = 2**16

_LIMITS = Path("/proc/sys/fs/inotify")
_MOUNTS = "/proc/self/mounts"

_SHARE = 4
"""All of a user's programs draw on one supply of instances and of watches. A process takes one in this many."""

EntryFilter = Callable[[str, str, bool], bool]
"""A function that is given a folder, a name in it, and whether that is a subfolder. It says if the entry matters."""


class FolderWatch:
    """A watch on a growing set of folders, for one thread at a time. It holds nothing open until the first `add`."""

    def __init__(self, matters: EntryFilter) -> None:
        self._matters = matters
        self._inotify: _Inotify | None = None
        self._is_available = sys.platform == "linux"

    def add(self, folder: str) -> bool:
        """Starts to watch the folder, and returns whether that worked. If not, the caller has to look for itself."""
        if self._inotify is None and self._is_available:
            try:
                self._inotify = _Inotify()
            except OSError:
                self._is_available = False
        return self._inotify is not None and self._inotify.add(folder)

    def has_changed(self) -> bool:
        """Returns whether an entry that matters may have come, gone or changed its permissions since the last call."""
        if self._inotify is None:
            return False
        return self._inotify.has_changed(self._matters)


class _Inotify:
    """An inotify instance, and the table of mounts, since a mount changes a folder with no event.

    Both are closed when the object is collected.
    """

    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None)
        if len(_instances) >= _share_of("max_user_instances"):
            raise OSError("This process has its share of inotify instances.")
        self._max_folders = _share_of("max_user_watches")
        self._folders: dict[int, str] = {}
        self._events = self._own(self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
        self._mounts = select.poll()
        self._mounts.register(self._own(os.open(_MOUNTS, os.O_RDONLY)), select.POLLPRI)
        _instances[self._events] = self

    def _own(self, descriptor: int) -> int:
        if descriptor < 0:
            raise OSError("This user has no inotify instance left.")
        weakref.finalize(self, os.close, descriptor)
        return descriptor

    def add(self, folder: str) -> bool:
        path = os.fsencode(folder)
        if self._watches_in_process() >= self._max_folders or not self._is_local(path):
            return False
        watch = self._libc.inotify_add_watch(self._events, path, _CREATE | _DELETE | _MOVED_FROM | _MOVED_TO | _ATTRIB)
        if watch < 0:
            return False
        self._folders[watch] = folder
        return True

    @staticmethod
    def _watches_in_process() -> int:
        living = (reference() for reference in _instances.valuerefs())  # A copy, as another thread may add one.
        return sum(len(instance._folders) for instance in living if instance)

    def _is_local(self, path: bytes) -> bool:
        status = (ctypes.c_ulong * _STATFS_WORDS)()
        return self._libc.statfs(path, status) == 0 and status[0] in _LOCAL_FILE_SYSTEMS

    def has_changed(self, matters: EntryFilter) -> bool:
        changed = bool(self._mounts.poll(0))
        for watch, mask, name in self._take_events():
            if mask & _IGNORED:
                self._folders.pop(watch, None)
            # An event with no name is about the folder itself, or says that events were lost.
            if not name or watch not in self._folders:
                changed = True
            changed = changed or matters(self._folders[watch], name, bool(mask & _IS_FOLDER))
        return changed

    def _take_events(self) -> Iterator[tuple[int, int, str]]:
        """Empties the queue, and yields the watch, the mask and the name of each event."""
        with suppress(BlockingIOError):
            while data := os.read(self._events, _READ_BYTES):
                offset = 0
                while offset < len(data):
                    watch, mask, _, length = _EVENT.unpack_from(data, offset)
                    offset += _EVENT.size + length
                    yield watch, mask, os.fsdecode(data[offset - length : offset].rstrip(b"\0"))


_instances: weakref.WeakValueDictionary[int, _Inotify] = weakref.WeakValueDictionary()
"""Those of this process, by descriptor."""


def _share_of(limit: str) -> int:
    return int((_LIMITS / limit).read_text()) // _SHARE
