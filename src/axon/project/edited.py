"""`EditedProjects`, which checks the projects in an editor, and loads each again when its code has changed."""

import asyncio
import sys
from collections.abc import Mapping
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path

from axon.lang import CheckedProgram
from axon.project.app_setting import imported_apart
from axon.project.files import settings_and_tools_stamp, stamps_of
from axon.project.project import Project
from axon.stat_cache import Stamp
from axon.tools.imported_files import code_version


@dataclass(frozen=True)
class _LoadedProject:
    """A project, with the state of the files that it reads only once."""

    project: Project
    stamps: Mapping[Path, Stamp]
    code_version: int

    def is_current(self) -> bool:
        if self.code_version != code_version(self.project.root):
            return False
        return self.stamps == settings_and_tools_stamp(self.project.root) | stamps_of(self.stamps)


class EditedProjects:
    """The projects that a language server checks. None of their MCP servers is started."""

    def __init__(self) -> None:
        self._loaded: dict[Path, _LoadedProject] = {}
        self._lock = asyncio.Lock()

    async def check(self, root: Path, unsaved: Mapping[str, str]) -> CheckedProgram:
        """Checks the project in `root`, with the editor's texts in place of those files."""
        async with self._lock:  # A load changes the current folder and the modules of the whole process.
            if root not in self._loaded or not self._loaded[root].is_current():
                # The module of the project's `app` may run an event loop as it is imported.
                self._loaded[root] = await asyncio.to_thread(_load, root)
            declarations = await self._loaded[root].project.check(unsaved)
        return declarations.checked


def _load(root: Path) -> _LoadedProject:
    root = root.resolve()
    stamps = settings_and_tools_stamp(root)
    version = code_version(root)
    sys.dont_write_bytecode = True  # Python takes old bytecode for a file that changes twice in a second.
    # An editor starts the server anywhere, and `Axon()` means the current folder.
    with chdir(root), imported_apart(root) as files:
        project = Project.open(root, servers=False)
    return _LoadedProject(project, stamps_of(files) | stamps, version)
