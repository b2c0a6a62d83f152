"""Finds and reads a project's files."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from axon.agents.saved import SUFFIX
from axon.errors import ProjectError

MAX_FILE_BYTES = 8 * 2**20

_NOT_SOURCE = {"node_modules", "__pycache__", "site-packages"}
_UNMARKED_DEPTH = 2


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ProjectError(f"{path} is larger than {MAX_FILE_BYTES >> 20} MiB. Split it.")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ProjectError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise ProjectError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    return text


def is_project(folder: Path) -> bool:
    return os.path.isfile(folder / "axon.toml") or os.path.isdir(folder / "src" / "tools")  # noqa: PTH112, PTH113


def declaration_files(root: Path) -> Iterator[Path]:
    """The `.axon` files and saved scripts under `root`, leaving out hidden folders, dependencies and other projects."""
    marked = is_project(root) or any(path.is_file() for path in root.glob("*.axon"))
    for name, folders, files in os.walk(root):
        folder = Path(name)
        if folder != root and ("pyvenv.cfg" in files or is_project(folder)):
            folders.clear()
            continue
        # A request may be made from any folder, a home directory too, and must not wait for a search of all of it.
        deeper = marked or len(folder.parts) - len(root.parts) < _UNMARKED_DEPTH
        folders[:] = sorted(each for each in folders if deeper and each[0] != "." and each not in _NOT_SOURCE)
        yield from (folder / file for file in sorted(files) if file.endswith((".axon", SUFFIX)) and file[0] != ".")


def read_sources(root: Path) -> dict[str, str]:
    return {path.relative_to(root).as_posix(): read_text(path) for path in declaration_files(root)}


def tool_files(root: Path) -> list[Path]:
    paths = sorted((root / "src" / "tools").glob("*"))
    return [p for p in paths if p.suffix in (".py", ".ts") and p.name[0] not in "._" and not p.name.endswith(".d.ts")]


def changes(paths: Iterable[str | Path]) -> object:
    """Differs once one of these has been written, made or removed."""
    found = {}
    for path in paths:
        with suppress(OSError):
            status = os.stat(path)  # noqa: PTH116 (this is on the path of every request)
            found[path] = status.st_mtime_ns, status.st_size
    return found


def edits(root: Path) -> object:
    """Differs once the settings or the tools have changed."""
    return changes([root / "axon.toml", *tool_files(root)])
