"""The errors and warnings about `.axon` files, in one form for the terminal and the editor."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from axon.lang.program import Span
from axon.suggestions import closest

_EXCERPT_CHARS = 160
_MAX_SUGGESTIONS = 200  # Each one reads every name, and nobody reads further than this.


class DiagnosticCode(StrEnum):
    """The stable code of each kind of error and warning. `docs/language.md` lists them all."""

    CHARACTER = "axon-E001"
    SYNTAX = "axon-E002"
    UNCLOSED = "axon-E003"
    NESTED = "axon-E004"
    LIMIT = "axon-E005"
    UNKNOWN_DECLARATION = "axon-E006"
    NAME_TAKEN = "axon-E007"
    NO_SHIELD = "axon-W008"
    RESERVED = "axon-E009"
    UNKNOWN_FIELD = "axon-E010"
    TWICE = "axon-E011"
    CATALOGUE = "axon-E012"
    VALUE = "axon-E013"
    MISSING_FIELD = "axon-E014"
    UNKNOWN_NAME = "axon-E015"
    WRONG_KIND = "axon-E016"
    DENIED = "axon-E017"
    CONFLICT = "axon-E018"
    MISMATCH = "axon-E019"
    ARGUMENTS = "axon-E020"
    NO_RETURN = "axon-E021"
    SCOPE = "axon-E022"
    CYCLE = "axon-E023"
    QUORUM = "axon-E024"
    TRIGGER = "axon-E025"
    NO_EFFECT = "axon-W026"
    TYPESCRIPT = "axon-E027"
    PSYCHE = "axon-E028"
    ACTS_BEFORE_VOTE = "axon-E029"


@dataclass(frozen=True)
class Diagnostic:
    """One error or warning: what is wrong (`message`), where (`span`), and how to fix it (`hint`)."""

    code: str
    message: str
    span: Span
    hint: str = ""
    severity: Literal["error", "warning"] = "error"


@dataclass
class Report:
    """Collects the diagnostics of one pass, as they are found."""

    diagnostics: list[Diagnostic] = field(default_factory=list)

    def error(self, code: DiagnosticCode, span: Span, message: str, hint: str = "") -> None:
        """Adds an error."""
        self.diagnostics.append(Diagnostic(code, message, span, hint))

    def warn(self, code: DiagnosticCode, span: Span, message: str, hint: str = "") -> None:
        """Adds a warning, which does not keep the program from running."""
        self.diagnostics.append(Diagnostic(code, message, span, hint, severity="warning"))

    def extend(self, diagnostics: Iterable[Diagnostic]) -> None:
        """Adds the diagnostics of another pass."""
        self.diagnostics.extend(diagnostics)

    def suggest(self, word: str, options: Iterable[str], otherwise: str = "") -> str:
        """Returns a hint that names the option closest to `word`, or `otherwise` if none is close."""
        if len(self.diagnostics) < _MAX_SUGGESTIONS and (match := closest(word, options)):
            return f"did you mean `{match}`?"
        return otherwise

    def in_order(self) -> tuple[Diagnostic, ...]:
        """Returns the diagnostics by file and position, each once."""
        return tuple(sorted(dict.fromkeys(self.diagnostics), key=lambda diagnostic: diagnostic.span))


def either(words: Iterable[str]) -> str:
    """Returns the words as "a, b or c"."""
    *rest, last = words
    if not rest:
        return last
    return f"{', '.join(rest)} or {last}"


def one_of(words: Iterable[str]) -> str:
    """Returns the words as "`a`, `b` or `c`"."""
    return either(f"`{word}`" for word in words)


def with_article(noun: str) -> str:
    """Returns the noun with "a" or "an" before it."""
    if noun[0] in "aeiou":
        return f"an {noun}"
    return f"a {noun}"


def normalise(text: str) -> str:
    """Returns the text that spans count in: it has no byte order mark, and only line feeds end its lines."""
    return re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))


def render(diagnostic: Diagnostic, text: str) -> str:
    """Returns the diagnostic with its line of `text`, in a form that is safe to print on a terminal."""
    span = diagnostic.span
    before, marked, after = map(_printable, _excerpt(span, text))
    gutter = " " * len(str(span.line))
    carets = " " * _width(before) + "^" * max(_width(marked), 1)
    return "\n".join(
        [
            f"{diagnostic.severity}[{diagnostic.code}]: {_printable(diagnostic.message)}",
            f"{gutter} ┌─ {_printable(str(span))}",
            f"{span.line} │ {before}{marked}{after}".rstrip(),
            f"{gutter} │ {carets} {_printable(diagnostic.hint)}".rstrip(),
        ]
    )


def _excerpt(span: Span, text: str) -> tuple[str, str, str]:
    """Returns the parts of the span's first line before, in and after it. A long line is cut around the span."""
    lines = normalise(text).split("\n", span.line)
    line = lines[span.line - 1] if span.line <= len(lines) else ""
    start = span.column - 1
    end = span.end_column - 1 if span.end_line == span.line else len(line)

    left = 0
    if start > _EXCERPT_CHARS * 3 // 4:
        left = start - _EXCERPT_CHARS // 4
    right = left + _EXCERPT_CHARS
    before = line[left:start]
    after = line[end:right]
    if left > 0:
        before = f"…{before}"
    if len(line) > right:
        after = f"{after}…"
    return before, line[start : min(end, right)], after


def _printable(text: str) -> str:
    # Escape sequences and direction marks would otherwise redraw or reorder the terminal.
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text.replace("\t", "    "))


def _width(text: str) -> int:
    """Returns how many columns of a terminal the text takes."""
    width = 0
    for character in text:
        if unicodedata.category(character) in ("Mn", "Me"):  # Combining marks take none.
            continue
        is_wide = unicodedata.east_asian_width(character) in "WF"
        width += 2 if is_wide else 1
    return width
