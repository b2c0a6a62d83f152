"""Reads a project's `.axon` files and saved scripts, again and again. It searches anew only after a change."""

import asyncio
import logging
import os
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from stat import S_ISREG

from axon.agents.saved import SUFFIX
from axon.errors import DeclarationError
from axon.forks import ForkAware
from axon.project.files import read_text
from axon.project.folder_watch import FolderWatch
from axon.project.search import Search, affects_listing, list_folder
from axon.stat_cache import StatCache

UNMARKED_DEPTH = 2
UNMARKED_FOLDERS = 5000

_log = logging.getLogger(__name__)


def declaration_files(root: Path) -> list[Path]:
    """Returns the `.axon` files and saved scripts under `root`."""
    return [root / name for name in Sources(root).names()]


class Sources(ForkAware):
    """A reader of the declarations under `root`. It leaves out hidden folders, dependencies and other projects.

    A root that nothing marks as a project may be a home directory, so the search of it is bounded: by depth or,
    if it `has_tools` for which a rule could be missed, by the number of folders.
    """

    def __init__(self, root: Path, *, has_tools: bool = False) -> None:
        self._root = str(root.resolve())
        self._searches_deep = has_tools
        self._listings = StatCache(list_folder)
        self._texts = StatCache(lambda path: read_text(Path(path), DeclarationError))
        self._known: list[str] = []
        self._shared: tuple[int, Mapping[str, str]] = (-1, {})
        self._lock = threading.Lock()
        self._watch = FolderWatch(affects_listing)
        self._last_search: Search | None = None
        self.follow_forks()

    def after_fork_in_child(self) -> None:
        self._lock = threading.Lock()
        self.close()  # An event that the child read from the same watch would be lost to the parent.

    def close(self) -> None:
        """Ends the watch on the folders. A later use starts it again."""
        with self._lock:
            self._watch = FolderWatch(affects_listing)
            self._last_search = None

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
        search = self._current_search()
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
        return self._current_search().files

    def _current_search(self) -> Search:
        with self._lock:
            # It is put back only at the end, since the watch reports each change once and a search may raise.
            search, self._last_search = self._last_search, None
            if self._watch.has_changed() or search is None or not search.still_holds():
                search = self._search()
            self._last_search = search
            return search

    def _search(self) -> Search:
        search = Search(self._root, self._listings, self._watch)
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
            self._watch = FolderWatch(affects_listing)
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


def _file_status(path: str) -> os.stat_result:
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError as error:
        raise DeclarationError(f"Cannot read {path}: {error.strerror}.") from None
    if not S_ISREG(status.st_mode):
        raise DeclarationError(f"Cannot read {path}: it is not a regular file.")
    return status
