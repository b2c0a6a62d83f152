"""The project in the current folder, which the functions of the `axon` module use."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from axon.forks import ForkAware
from axon.project.files import edits
from axon.project.project import Project

_VARIABLES = ("AXON_MODEL", "AXON_DATABASE_URL", "AXON_TEMPORAL", "OPENAI_BASE_URL", "ANTHROPIC_BASE_URL")


class CurrentProject(ForkAware):
    """Loads a new project when the folder, the environment, the settings or the tools change, and retires the old."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._project: Project | None = None
        self._state: object = None
        self.follow_forks()

    def after_fork_in_child(self) -> None:
        self._lock = threading.Lock()

    @contextmanager
    def in_use(self) -> Iterator[Project]:
        """Gives the project, which stays open until the block ends."""
        with ExitStack() as stack:
            with self._lock:  # Or another thread could retire it before it is in use.
                project = stack.enter_context(self._refreshed().in_use())
            yield project

    def _refreshed(self) -> Project:
        root = Path.cwd()
        state = (root, edits(root), [os.environ.get(name) for name in _VARIABLES])
        if self._project is None or state != self._state:
            replacement = Project(root)
            if self._project:
                self._project.retire()
            self._project, self._state = replacement, state
        return self._project
