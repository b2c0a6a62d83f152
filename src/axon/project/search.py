"""`Search`, one pass over a project's folders for the names of its `.axon` files and saved scripts."""

import os
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from stat import S_ISDIR
from typing import TypeVar

from axon.agents.saved import SUFFIX
from axon.project.files import is_project
from axon.project.folder_watch import FolderWatch
from axon.stat_cache import StatCache

T = TypeVar("T")

UNWATCHED_FOLDERS = 32
"""How many folders, the root first, are looked at and not watched. So a small project needs no watch."""

_NOT_SOURCE = {"node_modules", "__pycache__", "site-packages", "lost+found"}
_PROJECT_HINTS = {"axon.toml", "src"}
_ENVIRONMENT_HINT = "pyvenv.cfg"


@dataclass(frozen=True, slots=True)
class Listing:
    """The names in one folder that matter to a search."""

    inodes: list[int]
    """Those of the folder and its subfolders. One that takes another's place may have its name, but not its watch."""
    files: list[str]
    folders: list[str]
    links: list[str]
    is_environment: bool
    may_be_project: bool


def list_folder(folder: str) -> Listing:
    """Reads a folder's listing from the disk."""
    inode = os.stat(folder).st_ino  # noqa: PTH116
    with os.scandir(folder) as found:
        entries = {entry.name: entry for entry in found}
    files, folders, links = [], [], []
    for name, entry in entries.items():
        if _is_left_out(name):
            continue
        if entry.is_symlink():
            links.append(name)
        elif entry.is_dir():
            folders.append(name)
        elif _is_source(name):
            files.append(name)
    return Listing(
        inodes=[inode, *(entries[name].inode() for name in folders)],
        files=sorted(files),
        folders=sorted(folders),
        links=sorted(links),
        is_environment=_ENVIRONMENT_HINT in entries,
        may_be_project=not _PROJECT_HINTS.isdisjoint(entries),
    )


def affects_listing(folder: str, name: str, is_subfolder: bool) -> bool:
    """Returns whether an entry that has come or gone changes its folder's listing. A file of data does not."""
    if _is_left_out(name):
        return False
    if is_subfolder or _is_source(name) or name in (*_PROJECT_HINTS, _ENVIRONMENT_HINT):
        return True
    return os.path.islink(f"{folder}/{name}")  # noqa: PTH114 (a link that has gone is found by `Search.still_holds`)


@dataclass(frozen=True)
class _LinkedFolder:
    """The folder that a link leads to."""

    path: str
    identity: tuple[int, int]


@dataclass(frozen=True)
class _LinkedFile:
    """A link leads to something that is not a folder."""


@dataclass(frozen=True)
class _Missing:
    """A folder or a link has just been removed."""


@dataclass(frozen=True)
class _BrokenLink:
    """A link leads nowhere."""


@dataclass(frozen=True)
class _Unreadable:
    """A folder or a link's target cannot be read."""

    reason: str | None


class Search:
    """One pass over the folders. Links come last, so that a file keeps its own path if it has one in the project.

    Its result stands for as long as `watch` reports no change and `still_holds` is true.
    """

    def __init__(self, root: str, listings: StatCache[Listing], watch: FolderWatch) -> None:
        self._root = root
        self._watch = watch
        self._folders = [(root, "", 0)]
        """For each folder to visit: its real path, the start of its files' names, and its depth."""
        self._links: deque[tuple[str, str, int]] = deque()
        self._observations: list[tuple[Callable[[str], object], str, object]] = []
        """What was found out that the watch does not cover: each function, its path and its result."""
        self._read_folder = partial(_read_folder, listings)
        self.files: list[str] = []
        self.visited: set[str] = set()
        self.broken_links: list[str] = []
        self.unreadable: list[str] = []
        self.gave_up = False

    def still_holds(self) -> bool:
        """Looks again at all that the watch does not cover, and returns whether it is as it was."""
        return all(look(path) == result for look, path, result in self._observations)

    def _observe(self, look: Callable[[str], T], path: str) -> T:
        result = look(path)
        self._observations.append((look, path, result))
        return result

    def is_marked(self) -> bool:
        """Returns whether the root has settings, tools or an `.axon` file of its own."""
        listing = self._observe(self._read_folder, self._root)
        if isinstance(listing, Listing) and any(name.endswith(".axon") for name in (*listing.files, *listing.links)):
            return True
        return self._observe(is_project, self._root)

    def run(self, max_depth: float = float("inf"), max_folders: float = float("inf")) -> None:
        """Visits the folders down to `max_depth`, and gives up if there are more than `max_folders`."""
        while self._folders or self._links:
            if not self._folders:
                self._follow(*self._links.popleft())
                continue
            path, prefix, depth = self._folders.pop()
            if depth > max_depth or path in self.visited:
                continue
            if len(self.visited) >= max_folders:
                self.gave_up = True
                return
            self._visit(path, prefix, depth)

    def _visit(self, path: str, prefix: str, depth: int) -> None:
        self.visited.add(path)
        listing = self._listing_of(path)
        if isinstance(listing, _Unreadable):
            self.unreadable.append(f"{path}: {listing.reason}")
        if not isinstance(listing, Listing):
            return
        if depth and (listing.is_environment or (listing.may_be_project and self._observe(is_project, path))):
            return
        for name in listing.files:
            self.files.append(prefix + name)
        for name in reversed(listing.folders):
            self._folders.append((f"{path}/{name}", f"{prefix}{name}/", depth + 1))
        for name in listing.links:
            self._links.append((f"{path}/{name}", prefix + name, depth + 1))

    def _listing_of(self, path: str) -> Listing | _Missing | _Unreadable:
        # The watch begins before the folder is read, so that no change can fall between the two.
        if len(self.visited) > UNWATCHED_FOLDERS and self._watch.add(path):
            listing = self._read_folder(path)
            if isinstance(listing, Listing):
                return listing
        return self._observe(self._read_folder, path)

    def _follow(self, path: str, name: str, depth: int) -> None:
        """Follows a link. Its target can change while its folder does not, so no watch covers it."""
        target = self._observe(_target_of, path)
        if isinstance(target, _Unreadable):
            self.unreadable.append(f"{path}: {target.reason}")
            return
        if isinstance(target, _BrokenLink):
            self.broken_links.append(name)
        if isinstance(target, _LinkedFolder):
            if not (_contains(target.path, path) or _contains(target.path, self._root)):  # Either would be a loop.
                self._folders.append((target.path, f"{name}/", depth))
        elif _is_source(name):
            self.files.append(name)


def _read_folder(listings: StatCache[Listing], path: str) -> Listing | _Missing | _Unreadable:
    try:
        return listings.get(path, os.stat(path))  # noqa: PTH116 (pathlib would double the time)
    except (FileNotFoundError, NotADirectoryError):
        return _Missing()
    except OSError as error:
        return _Unreadable(error.strerror)


def _target_of(link: str) -> _LinkedFolder | _LinkedFile | _BrokenLink | _Missing | _Unreadable:
    try:
        status = os.stat(link)  # noqa: PTH116
    except PermissionError as error:
        return _Unreadable(error.strerror)
    except OSError:
        if os.path.islink(link):  # noqa: PTH114
            return _BrokenLink()
        return _Missing()
    if S_ISDIR(status.st_mode):
        return _LinkedFolder(os.path.realpath(link), (status.st_dev, status.st_ino))
    return _LinkedFile()


def _is_left_out(name: str) -> bool:
    return name.startswith(".") or name in _NOT_SOURCE


def _is_source(name: str) -> bool:
    return name.endswith((".axon", SUFFIX))


def _contains(folder: str, path: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")
