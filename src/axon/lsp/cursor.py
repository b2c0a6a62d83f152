"""Where the cursor stands. It goes by tokens, since a line that is being typed seldom parses."""

import re
from dataclasses import dataclass
from itertools import pairwise, takewhile

from lark import Token

from axon.lang.diagnostics import Report
from axon.lang.program import Span
from axon.lang.syntax import KINDS
from axon.lang.tokens import is_sign, tokenise

_BEFORE_AN_EXPRESSION = ("=", "(", "if", "in", "return", "and", "or", "not")


@dataclass(frozen=True)
class Cursor:
    path: str
    lines: list[str]
    line: int
    column: int
    blocks: tuple[str, ...]
    """The keyword of each open block, outermost first."""
    start_line: int
    """That of the declaration."""
    key: str | None
    """The field whose value goes here. `->` and `use` count as keys."""
    keys: frozenset[str]
    """The fields that the block has given so far."""
    in_text: bool
    """In a comment, or in a string but outside `${…}`."""
    in_expression: bool

    @property
    def typed(self) -> str:
        """The dotted name up to the cursor."""
        return _leading_name(self.lines[self.line - 1][: self.column - 1][::-1], r"[\w.]*")[::-1]

    @property
    def word(self) -> str:
        return self.typed.rpartition(".")[2] + _leading_name(self.lines[self.line - 1][self.column - 1 :], r"\w*")

    def touches(self, span: Span) -> bool:
        here = self.line, self.column
        return span.path == self.path and (span.line, span.column) <= here <= (span.end_line, span.end_column)

    def text_of(self, span: Span) -> str:
        return self.lines[span.line - 1][span.column - 1 : span.end_column - 1] if span.line <= len(self.lines) else ""

    @staticmethod
    def at(path: str, lines: list[str], line: int, column: int) -> "Cursor":
        text = "\n".join(lines)
        offset = sum(len(above) + 1 for above in lines[: line - 1]) + column - 1
        before, unfinished = _split(text, offset)
        blocks, start = _open_blocks(before)
        body = list(takewhile(lambda token: not is_sign(token, "{"), reversed(before)))[::-1]
        keys = frozenset(name.value for name, sign in pairwise(body) if is_sign(sign, ":"))
        in_template = unfinished.startswith('"') and unfinished.rfind("${") > unfinished.rfind("}")
        in_expression = in_template or (bool(before) and before[-1].value in _BEFORE_AN_EXPRESSION)
        in_text = bool(unfinished) and not in_template
        return Cursor(path, lines, line, column, blocks, start, _open_key(body), keys, in_text, in_expression)


def _split(text: str, offset: int) -> tuple[list[Token], str]:
    """The finished tokens before the offset, and the start of the string or comment that it is in."""
    before: list[Token] = []
    for token in tokenise(text, "", Report()):
        start, end = token.start_pos or 0, token.end_pos or 0
        if start >= offset or (token.type == "NAME" and end >= offset):
            break
        if end > offset or (token.type == "COMMENT" and end == offset):
            return before, text[start:offset]
        if token.type != "COMMENT":
            before.append(token)
    return before, ""


def _open_blocks(tokens: list[Token]) -> tuple[tuple[str, ...], int]:
    blocks: list[str] = []
    head, start_line = "", 1
    for token in tokens:
        if is_sign(token, "{", "}"):
            blocks, head = [*blocks, head] if token.value == "{" else blocks[:-1], ""
        elif not blocks and not head and token.value in KINDS:
            head, start_line = token.value, token.line or 1
        elif blocks and token.value in ("step", "listen"):
            head = token.value
    return tuple(blocks), start_line


def _open_key(tokens: list[Token]) -> str | None:
    """The last key, if its value is still open: nothing has followed it, or a sign that needs more."""
    if not tokens or is_sign(tokens[-1], "]", ">", ")", "?", "}"):
        return None
    if tokens[-1].value == "use":
        return "use"
    depth = 0
    for name, sign in reversed(list(pairwise(tokens))):
        depth += is_sign(sign, "[", "<") - is_sign(sign, "]", ">")
        if is_sign(sign, "}"):
            break
        if is_sign(sign, ":", "->"):
            is_open = depth > 0 or (tokens[-1].type == "SIGN" and tokens[-1].value != ",")
            return None if not is_open else "->" if sign.value == "->" else str(name.value)
    return None


def _leading_name(text: str, pattern: str) -> str:
    match = re.match(pattern, text)
    return match[0] if match else ""
