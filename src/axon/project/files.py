"""Reads a project's files, and finds its settings and tools."""

import os
from contextlib import suppress
from pathlib import Path

from axon.errors import ProjectError
from axon.project.stat_cache import stamp

MAX_FILE_BYTES = 8 * 2**20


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


def is_project(folder: str | Path) -> bool:
    return os.path.isfile(f"{folder}/axon.toml") or os.path.isdir(f"{folder}/src/tools")  # noqa: PTH112, PTH113


def tool_files(root: Path) -> list[Path]:
    paths = sorted((root / "src" / "tools").glob("*"))
    return [p for p in paths if p.suffix in (".py", ".ts") and p.name[0] not in "._" and not p.name.endswith(".d.ts")]


def settings_and_tools_stamp(root: Path) -> object:
    """Differs once the settings or the tools have changed."""
    stamps = {}
    for path in (root / "axon.toml", *tool_files(root)):
        with suppress(OSError):
            stamps[path] = stamp(path.stat())
    return stamps
