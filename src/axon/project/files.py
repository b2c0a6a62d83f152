"""Reads a project's files, and finds its settings and tools."""

import os
from collections.abc import Iterable
from pathlib import Path

from axon.errors import ProjectError
from axon.stat_cache import Stamp, stamp_of

MAX_FILE_BYTES = 8 * 2**20


def read_text(path: Path, error_class: type[ProjectError] = ProjectError) -> str:
    """Returns the text of a UTF-8 file. Raises `error_class` if the file is unreadable, too large or not text."""
    not_text = f"{path} is not UTF-8 text. Save it as UTF-8."
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise error_class(f"{path} is larger than {MAX_FILE_BYTES >> 20} MiB. Split it.")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise error_class(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise error_class(not_text) from None
    if "\0" in text:
        raise error_class(not_text)
    return text


def is_project(folder: str | Path) -> bool:
    """Returns whether the folder has a project's settings or its folder of tools."""
    return os.path.isfile(f"{folder}/axon.toml") or os.path.isdir(f"{folder}/src/tools")  # noqa: PTH112, PTH113


def tool_files(root: Path) -> list[Path]:
    """Returns the Python and TypeScript files whose functions are the project's tools."""
    return [path for path in sorted((root / "src" / "tools").glob("*")) if _is_tool_file(path)]


def _is_tool_file(path: Path) -> bool:
    if path.name.startswith((".", "_")) or path.name.endswith(".d.ts"):
        return False
    return path.suffix in (".py", ".ts")


def settings_and_tools_stamp(root: Path) -> dict[Path, Stamp]:
    """Returns a value that differs once the project's settings or tools have changed."""
    return stamps_of([root / "axon.toml", *tool_files(root)])


def stamps_of(files: Iterable[Path]) -> dict[Path, Stamp]:
    """Returns the stamp of each of these files that exists."""
    return {path: stamp for path in files if (stamp := stamp_of(path))}
