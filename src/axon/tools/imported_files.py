"""Which of a project's Python files Axon has imported, so that it sees an edit of any of them."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class _Version:
    """A project's code between two edits."""

    number: int
    states: dict[Path, object] = field(default_factory=dict)
    """The state in which each file was when it was imported."""


_latest: dict[Path, _Version] = {}
"""By the root of the project."""


def code_version(root: Path) -> int:
    """Returns a number that grows once a file that was imported for the project at `root` has been edited."""
    root = root.resolve()
    version = _latest.setdefault(root, _Version(0))
    if any(file_state(file) != state for file, state in version.states.copy().items()):
        version = _latest[root] = _Version(version.number + 1)
    return version.number


def note_import(root: Path, version: int, file: Path) -> None:
    """Notes that a file is about to be imported for that version of a project's code."""
    latest = _latest[root]
    if latest.number == version:
        latest.states.setdefault(file, file_state(file))


def file_state(file: Path) -> object:
    """Returns a value that differs once a file has been written, replaced or deleted."""
    try:
        stat = file.stat()
    except OSError:
        return None
    return stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size
