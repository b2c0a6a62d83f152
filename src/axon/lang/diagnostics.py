"""One kind of message for the terminal and the editor."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from axon.lang.program import Span
from axon.suggestions import closest

_EXCERPT = 160
_MAX_SUGGESTIONS = 200  # Each one reads every name, and nobody reads further than this.


class DiagnosticCode(StrEnum):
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
    code: str
    message: str
    span: Span
    hint: str = ""
    severity: Literal["error", "warning"] = "error"


@dataclass
class Report:
    """The diagnostics of one pass, as they are found."""

    diagnostics: list[Diagnostic] = field(default_factory=list)

    def error(self, code: DiagnosticCode, span: Span, message: str, hint: str = "") -> None:
        self.diagnostics.append(Diagnostic(code, message, span, hint))

    def warn(self, code: DiagnosticCode, span: Span, message: str, hint: str = "") -> None:
        self.diagnostics.append(Diagnostic(code, message, span, hint, "warning"))

    def suggest(self, word: str, options: Iterable[str], otherwise: str = "") -> str:
        match = closest(word, options) if len(self.diagnostics) < _MAX_SUGGESTIONS else None
        return f"did you mean `{match}`?" if match else otherwise

    def in_order(self) -> tuple[Diagnostic, ...]:
        return tuple(sorted(dict.fromkeys(self.diagnostics), key=lambda diagnostic: diagnostic.span))


def either(words: Iterable[str]) -> str:
    *rest, last = words
    return f"{', '.join(rest)} or {last}" if rest else last


def one_of(words: Iterable[str]) -> str:
    return either(f"`{word}`" for word in words)


def a(noun: str) -> str:
    return f"{'an' if noun[0] in 'aeiou' else 'a'} {noun}"


def normalise(text: str) -> str:
    """The text that spans count in."""
    return re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))


def render(diagnostic: Diagnostic, text: str) -> str:
    """The diagnostic with its line of `text`, safe to print on a terminal."""
    span = diagnostic.span
    lines = normalise(text).split("\n", span.line)
    line = lines[span.line - 1] if span.line <= len(lines) else ""
    start, end = span.column - 1, span.end_column - 1 if span.end_line == span.line else len(line)
    left = start - _EXCERPT // 4 if start > _EXCERPT * 3 // 4 else 0
    right = left + _EXCERPT
    before = _harmless("…" * (left > 0) + line[left:start])
    marked = _harmless(line[start : min(end, right)])
    after = _harmless(line[end:right] + "…" * (len(line) > right))
    gutter = " " * len(str(span.line))
    carets = " " * _width(before) + "^" * max(_width(marked), 1)
    return "\n".join(
        [
            f"{diagnostic.severity}[{diagnostic.code}]: {_harmless(diagnostic.message)}",
            f"{gutter} ┌─ {_harmless(str(span))}",
            f"{span.line} │ {before}{marked}{after}".rstrip(),
            f"{gutter} │ {carets} {_harmless(diagnostic.hint)}".rstrip(),
        ]
    )


def _harmless(text: str) -> str:
    # Escape sequences and direction marks would otherwise redraw or reorder the terminal.
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text.replace("\t", "    "))


def _width(text: str) -> int:
    visible = (c for c in text if unicodedata.category(c) not in ("Mn", "Me"))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in visible)
