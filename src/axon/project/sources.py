"""Finds and reads a project's `.axon` files and saved scripts, again and again, at one `stat` for each folder."""

import asyncio
import logging
import os
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from stat import S_ISDIR, S_ISREG

from axon.agents.saved import SUFFIX
from axon.errors import DeclarationError
from axon.project.files import is_project, read_text
from axon.stat_cache import StatCache

UNMARKED_DEPTH = 2
UNMARKED_FOLDERS = 5000

_NOT_SOURCE = {"node_modules", "__pycache__", "site-packages", "lost+found"}
_PROJECT_HINTS = {"axon.toml", "src"}

_log = logging.getLogger(__name__)


def declaration_files(root: Path) -> list[Path]:
    """Returns the `.axon` files and saved scripts under `root`."""
    return [root / name for name in Sources(root).names()]


class Sources:
    """A reader of the declarations under `root`. It leaves out hidden folders, dependencies and other projects.

    A root that nothing marks as a project may be a home directory, so the search of it is bounded: by depth or,
    if it `has_tools` for which a rule could be missed, by the number of folders.
    """

    def __init__(self, root: Path, *, has_tools: bool = False) -> None:
        self._root = str(root.resolve())
        self._searches_deep = has_tools
        self._listings = StatCache(_list)
        self._texts = StatCache(lambda path: read_text(Path(path), DeclarationError))
        self._known: list[str] = []
        self._shared: tuple[int, Mapping[str, str]] = (-1, {})

    async def current(self) -> Mapping[str, str]:
        """Returns what `read` does. Callers that ask together share one search, which begins after each has asked."""
        asked = time.monotonic_ns()
        await asyncio.sleep(0)
        began, sources = self._shared
        if began <= asked:
            began = time.monotonic_ns()
            sources = self.read()
            self._shared = began, sources
        return sources

    def read(self) -> dict[str, str]:
        """Returns the text of each file as it is now, by its path from the root.

        A file with several paths is given once.
        """
        search = self._search()
        self._refuse_lost_files(search.broken_links)
        sources: dict[str, str] = {}
        seen: set[object] = set()
        paths = [f"{self._root}/{name}" for name in search.files]
        for name, path in zip(search.files, paths, strict=True):
            status = _file_status(path)
            text = self._texts.get(path, status)
            # The text counts since some file systems give every file one number. A script is named by its file.
            script = name.rpartition("/")[2] if name.endswith(SUFFIX) else None
            identity = (status.st_dev, status.st_ino, text, script)
            if identity not in seen:
                seen.add(identity)
                sources[name] = text
        self._texts.keep_only(paths)
        self._known = list(sources)
        return sources

    def names(self) -> list[str]:
        """Returns the path of each file from the root."""
        return self._search().files

    def _search(self) -> "_Search":
        search = _Search(self._root, self._listings)
        marked = search.is_marked()
        if marked:
            search.run()
        elif self._searches_deep:
            search.run(max_folders=UNMARKED_FOLDERS)
        else:
            search.run(max_depth=UNMARKED_DEPTH)
        if search.gave_up:
            _log.warning(
                "%s has over %d folders and no axon.toml, so it is searched only %d levels deep for .axon files. "
                "An empty axon.toml there has all of it searched.",
                self._root,
                UNMARKED_FOLDERS,
                UNMARKED_DEPTH,
            )
            self._searches_deep = False
            return self._search()
        if search.unreadable and (marked or search.files):
            raise DeclarationError(
                f"Cannot search {search.unreadable[0]}. It may hold a rule for a tool, so nothing runs without it. "
                "Make it readable, move it out of the project, or begin its name with a dot."
            )
        self._listings.keep_only(search.visited)
        return search

    def _refuse_lost_files(self, broken_links: list[str]) -> None:
        """Raises if a known file is behind a broken link. An unmounted volume must not quietly remove its rules."""
        for link in broken_links:
            for name in self._known:
                if name.startswith(f"{link}/"):
                    raise DeclarationError(
                        f"The link {link} is broken, so {name} cannot be read. Mend or remove the link."
                    )


@dataclass(frozen=True, slots=True)
class _Listing:
    """The names in one folder that matter to a search."""

    files: list[str]
    folders: list[str]
    links: list[str]
    is_environment: bool
    may_be_project: bool


def _list(folder: str) -> _Listing:
    with os.scandir(folder) as found:
        entries = {entry.name: entry for entry in found}
    files, folders, links = [], [], []
    for name, entry in entries.items():
        if name.startswith(".") or name in _NOT_SOURCE:
            continue
        if entry.is_symlink():
            links.append(name)
        elif entry.is_dir():
            folders.append(name)
        elif _is_source(name):
            files.append(name)
    return _Listing(
        files=sorted(files),
        folders=sorted(folders),
        links=sorted(links),
        is_environment="pyvenv.cfg" in entries,
        may_be_project=not _PROJECT_HINTS.isdisjoint(entries),
    )


class _Search:
    """One pass over the folders. Links come last, so that a file keeps its own path if it has one in the project."""

    def __init__(self, root: str, listings: StatCache[_Listing]) -> None:
        self._root = root
        self._listings = listings
        self._folders = [(root, "", 0)]
        """For each folder to visit: its real path, the start of its files' names, and its depth."""
        self._links: deque[tuple[str, str, int]] = deque()
        self.files: list[str] = []
        self.visited: set[str] = set()
        self.broken_links: list[str] = []
        self.unreadable: list[str] = []
        self.gave_up = False

    def is_marked(self) -> bool:
        """Returns whether the root has settings, tools or an `.axon` file of its own."""
        with suppress(OSError):
            listing = self._listings.get(self._root, os.stat(self._root))  # noqa: PTH116
            if any(name.endswith(".axon") for name in (*listing.files, *listing.links)):
                return True
        return is_project(self._root)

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
        try:
            listing = self._listings.get(path, os.stat(path))  # noqa: PTH116 (pathlib would double the time)
        except (FileNotFoundError, NotADirectoryError):  # It has just been removed.
            return
        except OSError as error:
            self.unreadable.append(f"{path}: {error.strerror}")
            return
        if depth and (listing.is_environment or (listing.may_be_project and is_project(path))):
            return
        for name in listing.files:
            self.files.append(prefix + name)
        for name in reversed(listing.folders):
            self._folders.append((f"{path}/{name}", f"{prefix}{name}/", depth + 1))
        for name in listing.links:
            self._links.append((f"{path}/{name}", prefix + name, depth + 1))

    def _follow(self, path: str, name: str, depth: int) -> None:
        """Follows a link. Its target can change while its folder does not, so each pass looks at it."""
        try:
            is_folder = S_ISDIR(os.stat(path).st_mode)  # noqa: PTH116
        except PermissionError as error:
            self.unreadable.append(f"{path}: {error.strerror}")
            return
        except OSError:
            self.broken_links.append(name)
            is_folder = False
        if is_folder:
            target = os.path.realpath(path)
            if not (_contains(target, path) or _contains(target, self._root)):  # Either would be a loop.
                self._folders.append((target, f"{name}/", depth))
        elif _is_source(name):
            self.files.append(name)


def _is_source(name: str) -> bool:
    return name.endswith((".axon", SUFFIX))


def _contains(folder: str, path: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def _file_status(path: str) -> os.stat_result:
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError as error:
        raise DeclarationError(f"Cannot read {path}: {error.strerror}.") from None
    if not S_ISREG(status.st_mode):
        raise DeclarationError(f"Cannot read {path}: it is not a regular file.")
    return status
