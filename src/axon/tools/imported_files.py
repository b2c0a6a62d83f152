"""Which of a project's Python files Axon has imported, so that it sees an edit of any of them."""

from dataclasses import dataclass, field
from pathlib import Path

from axon.stat_cache import Stamp, stamp_of


@dataclass(frozen=True)
class _Version:
    """A project's code between two edits."""

    number: int
    stamps: dict[Path, Stamp | None] = field(default_factory=dict)
    """The stamp that each file had when it was imported."""


_latest: dict[Path, _Version] = {}
"""By the root of the project."""


def code_version(root: Path) -> int:
    """Returns a number that grows once a file that was imported for the project at `root` has been edited."""
    root = root.resolve()
    version = _latest.setdefault(root, _Version(0))
    if any(stamp_of(file) != stamp for file, stamp in version.stamps.copy().items()):
        version = _latest[root] = _Version(version.number + 1)
    return version.number


def note_import(root: Path, version: int, file: Path) -> None:
    """Notes that a file is about to be imported for that version of a project's code."""
    latest = _latest[root]
    if latest.number == version:
        latest.stamps.setdefault(file, stamp_of(file))
