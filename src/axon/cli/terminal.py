"""Writes to the terminal. Whatever a user, a tool or a model wrote stays text there."""

import json
import os
import re
import sys
from collections.abc import Sequence
from functools import cache
from typing import NoReturn, TextIO

import typer

from axon.values import Json

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def harmless(text: str) -> str:
    """Spells out control characters and direction overrides, in a form that is also an escape in JSON."""
    return _CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", text.replace("\r\n", "\n"))


def say(text: str, colour: str | None = None, *, dim: bool = False) -> None:
    typer.secho(harmless(text), fg=colour, dim=dim or None, err=True)


@cache
def reserve_output() -> TextIO:
    """Keeps standard output for `show`. What a tool or its subprocess prints goes to standard error from now on."""
    output = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return output


def show(text: str) -> None:
    print(harmless(text), file=reserve_output(), flush=True)


def show_json(value: Json) -> None:
    show(json.dumps(value, ensure_ascii=False, indent=2 if reserve_output().isatty() else None))


def fail(message: str, status: int) -> NoReturn:
    say(message if re.match(r"(error|warning)\[", message) else f"error: {message}", "red")
    sys.exit(status)


def show_table(heads: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    if not rows:
        return say("There are none.")
    widths = [max(map(len, column)) for column in zip(heads, *rows, strict=True)]
    return show("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in (heads, *rows)))
