"""Writes to the terminal: results to standard output, and notes to standard error.

Control characters are escaped, so that whatever a user, a tool or a model wrote stays text there.
"""

import json
import os
import re
import sys
from collections.abc import Sequence
from enum import IntEnum
from functools import cache
from typing import NoReturn, TextIO

import typer

from axon.values import Json

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class ExitStatus(IntEnum):
    """What a command's exit status means."""

    OK = 0
    FAILED = 1
    USAGE = 2
    """The fault is in the arguments or in the project."""
    PARKED = 3
    """The run waits for a person."""


def print_note(text: str, colour: str | None = None, *, dim: bool = False) -> None:
    """Prints text for a person, on standard error."""
    typer.secho(_escape_controls(text), fg=colour, dim=dim or None, err=True)


def print_result(text: str) -> None:
    """Prints text that a script may read, on standard output."""
    print(_escape_controls(text), file=reserve_stdout(), flush=True)


def print_json(value: Json) -> None:
    """Prints a result as JSON: indented on a terminal, and otherwise on one line."""
    indent = 2 if reserve_stdout().isatty() else None
    print_result(json.dumps(value, ensure_ascii=False, indent=indent))


def print_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Prints a result in aligned columns. With no rows, it prints only a note."""
    if not rows:
        print_note("There are none.")
        return
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    lines = []
    for row in (headings, *rows):
        cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        lines.append("  ".join(cells).rstrip())
    print_result("\n".join(lines))


def exit_with_error(message: str, status: ExitStatus) -> NoReturn:
    """Prints an error and ends the command."""
    print_note(f"error: {message}", "red")
    sys.exit(status)


def counted(number: int, singular: str, plural: str | None = None) -> str:
    """Returns a number with its noun, such as "1 run" or "2 runs"."""
    if number == 1:
        return f"1 {singular}"
    return f"{number} {plural or singular + 's'}"


def format_time(timestamp: str) -> str:
    """Returns an ISO 8601 timestamp up to its whole seconds, with no zone."""
    return timestamp[: len("2000-01-01T00:00:00")]


@cache
def reserve_stdout() -> TextIO:
    """Returns standard output, and keeps it for results: what a tool or its subprocess prints now goes to stderr."""
    stdout = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return stdout


def _escape_controls(text: str) -> str:
    """Spells out control characters and direction overrides, in a form that is also an escape in JSON."""
    return _CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", text.replace("\r\n", "\n"))
