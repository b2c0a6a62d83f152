"""Works out where the cursor stands. It goes by tokens, since a line that is being typed seldom parses."""

import re
from dataclasses import dataclass
from itertools import pairwise, takewhile

from lark import Token

from axon.lang.diagnostics import Report
from axon.lang.program import Span
from axon.lang.syntax import KINDS
from axon.lang.tokens import is_sign, tokenise

_BEFORE_AN_EXPRESSION = ("=", "(", "if", "in", "return", "and", "or", "not")

_VALUE_ENDS = ("]", ">", ")", "?", "}")


@dataclass(frozen=True)
class Cursor:
    """A place in a file, and what surrounds it. Its line and column count from 1, as in a `Span`."""

    path: str
    lines: list[str]
    line: int
    column: int
    blocks: tuple[str, ...]
    """The keyword of each open block, outermost first."""
    start_line: int
    """The line on which the declaration around the cursor starts."""
    key: str | None
    """The field whose value goes here. `->` and `use` count as keys."""
    keys: frozenset[str]
    """The fields that the block has given so far."""
    in_text: bool
    """Whether it is in a comment, or in a string but outside `${…}`."""
    in_expression: bool
    opens_block: bool
    """Whether nothing stands between the last `{` and the cursor."""

    @property
    def block(self) -> str | None:
        """The keyword of the innermost open block, or None at the top level."""
        if not self.blocks:
            return None
        return self.blocks[-1]

    @property
    def typed(self) -> str:
        """The dotted name up to the cursor."""
        backwards = self.lines[self.line - 1][: self.column - 1][::-1]
        return _leading_name(backwards, r"[\w.]*")[::-1]

    @property
    def word(self) -> str:
        """The word that the cursor is in or next to."""
        _, _, before = self.typed.rpartition(".")
        after = _leading_name(self.lines[self.line - 1][self.column - 1 :], r"\w*")
        return before + after

    def touches(self, span: Span) -> bool:
        """Returns whether the cursor is in the span or at one of its ends."""
        here = self.line, self.column
        return span.path == self.path and (span.line, span.column) <= here <= (span.end_line, span.end_column)

    def text_of(self, span: Span) -> str:
        """Returns the text of a span that lies on one line of this file."""
        if span.line > len(self.lines):
            return ""
        return self.lines[span.line - 1][span.column - 1 : span.end_column - 1]

    @staticmethod
    def at(path: str, lines: list[str], line: int, column: int) -> "Cursor":
        """Returns the cursor at this line and column of a file."""
        offset = sum(len(above) + 1 for above in lines[: line - 1]) + column - 1
        before, unfinished = _tokens_before("\n".join(lines), offset)
        blocks, start_line = _open_blocks(before)
        since_brace = list(takewhile(lambda token: not is_sign(token, "{"), reversed(before)))[::-1]
        in_template = unfinished.startswith('"') and unfinished.rfind("${") > unfinished.rfind("}")
        expression_follows = bool(before) and before[-1].value in _BEFORE_AN_EXPRESSION
        return Cursor(
            path=path,
            lines=lines,
            line=line,
            column=column,
            blocks=blocks,
            start_line=start_line,
            key=_open_key(since_brace),
            keys=frozenset(name.value for name, sign in pairwise(since_brace) if is_sign(sign, ":")),
            in_text=bool(unfinished) and not in_template,
            in_expression=in_template or expression_follows,
            opens_block=not since_brace,
        )


def _tokens_before(text: str, offset: int) -> tuple[list[Token], str]:
    """Returns the finished tokens before the offset, and the start of the string or comment that it is in."""
    before: list[Token] = []
    for token in tokenise(text, "", Report()):
        start = token.start_pos or 0
        end = token.end_pos or 0
        if start >= offset or (token.type == "NAME" and end >= offset):
            break
        if end > offset or (token.type == "COMMENT" and end == offset):
            return before, text[start:offset]
        if token.type != "COMMENT":
            before.append(token)
    return before, ""


def _open_blocks(tokens: list[Token]) -> tuple[tuple[str, ...], int]:
    """Returns the keyword of each block that is still open, and the line on which the last declaration starts."""
    blocks: list[str] = []
    keyword = ""  # That of the block which the next `{` opens.
    start_line = 1
    for token in tokens:
        if is_sign(token, "{"):
            blocks.append(keyword)
            keyword = ""
        elif is_sign(token, "}"):
            del blocks[-1:]
            keyword = ""
        elif not blocks and not keyword and token.value in KINDS:
            keyword = token.value
            start_line = token.line or 1
        elif blocks and token.value in ("step", "listen"):
            keyword = token.value
    return tuple(blocks), start_line


def _open_key(tokens: list[Token]) -> str | None:
    """Returns the last key, if its value is still open: nothing has followed it, or a sign that needs more."""
    if not tokens or is_sign(tokens[-1], *_VALUE_ENDS):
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
            if not is_open:
                return None
            if sign.value == "->":
                return "->"
            return str(name.value)
    return None


def _leading_name(text: str, pattern: str) -> str:
    if match := re.match(pattern, text):
        return match[0]
    return ""
