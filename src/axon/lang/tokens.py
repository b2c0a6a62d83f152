"""Cuts text into tokens. A typing error is reported and then read as what was meant, so that it causes one error."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import takewhile

from lark import Token

from axon.lang.diagnostics import DiagnosticCode, Report
from axon.lang.program import Span

_TOKEN = re.compile(
    r"""
      (?P<SPACE>     [\s\ufeff\u200b]+ )
    | (?P<COMMENT>   (?:\#|//) [^\n]* )
    | (?P<C_COMMENT> /\* (?s:.*?) (?:\*/|\Z) )
    | (?P<FENCE>     ```+ \w* )
    | (?P<STRING>    " (?:[^"\\\n]|\\.)*+ "
                     # A quote with a word right after it opens the next string: this one was left open.
                   | " (?:[^"\\]|\\(?s:.))*+ " (?![\w$]) )
    | (?P<UNCLOSED>  " (?:(?![ ]\})[^\n])*+ )
    | (?P<QUOTED>    [“”„«] [^\n“”»"]*+ [“”»"] | ['‘’] [^\n'’]*+ ['’] )
    | (?P<QUANTITY>  [$€£] [0-9][0-9_.]*+
                   | [0-9][0-9_]*+ (?:\.[0-9]++)? (?![eE][+-]?[0-9]{1,2}\b) (?:[A-Za-z][A-Za-z0-9]*+ | [$€£]
                     | [ \t]++ (?i:ms|[smhdwk]|(?:milli)?sec(?:ond)?s?|min(?:ute)?s?|h(?:ou)?rs?|days?|weeks?|usd|eur)
                       \b (?![ \t]*[:=(]) ) )
    | (?P<NUMBER>    (?: [0-9][0-9_]*+ (?:\.[0-9]+)? | (?<![\w.)\]]) \.[0-9]+ ) (?:[eE][+-]?[0-9]{1,2})? )
    | (?P<NAME>      [^\W\d] (?:\w|[^\x00-\x7f\s])*+ )
    | (?P<FOREIGN>   && | \|\| | === | !== | => | !(?!=) | ; )
    | (?P<SIGN>      -> | \.\. | [=!<>]= | [-+*/%<>=(){}\[\],:.?] )
    | (?P<STRAY>     (?s:.) )
    """,
    re.VERBOSE,
)
# The signs of other languages, and the characters that word processors put in the place of ours.
_FOREIGN = {"&&": "and", "||": "or", "!": "not", "===": "==", "!==": "!=", "=>": "->"}
_LOOKALIKES = {"–": "-", "—": "-", "−": "-", "→": "->", "、": ",", "…": ".."}


def span_of(token: Token, path: str) -> Span:
    """Returns where the token stands in the file `path`."""
    start = token.line or 1, token.column or 1
    end = token.end_line or 1, token.end_column or 1
    return Span.between(path, start, end)


def make_token(kind: str, text: str, span: Span, offsets: tuple[int | None, int | None]) -> Token:
    """Returns a token at `span`. `offsets` are the indexes of its start and its end in the text."""
    return Token(
        kind,
        text,
        start_pos=offsets[0],
        end_pos=offsets[1],
        line=span.line,
        column=span.column,
        end_line=span.end_line,
        end_column=span.end_column,
    )


def is_sign(token: Token, *signs: str) -> bool:
    """Returns whether the token is one of these punctuation marks or operators."""
    return token.type == "SIGN" and token.value in signs


def tokenise(text: str, path: str, report: Report, start: tuple[int, int] = (1, 1)) -> Iterator[Token]:
    """Yields the `COMMENT`, `STRING`, `QUANTITY`, `NUMBER`, `NAME` and `SIGN` tokens of a normalised text.

    `start` is the line and the column at which the text begins.
    """
    offset = 0
    while match := _TOKEN.match(text, offset):
        kind, piece = _kind_and_text(match)
        end = advance(start, piece)
        if kind != "SPACE":
            span = Span.between(path, start, end)
            kind, meant = _correct(kind, piece, span, report)
            yield make_token(kind, meant, span, (offset, offset + len(piece)))
        offset += len(piece)
        start = end


def _kind_and_text(match: re.Match[str]) -> tuple[str, str]:
    kind = match.lastgroup or ""
    piece = match[0]
    if kind != "NAME" or piece.isidentifier():
        return kind, piece
    # `re` has no class for the letters of every script, so the pattern takes too much.
    name = "".join(takewhile(lambda character: f"_{character}".isidentifier(), piece))
    if name.isidentifier():
        return "NAME", name
    return "STRAY", piece[0]


def advance(start: tuple[int, int], text: str) -> tuple[int, int]:
    """Returns the line and the column after a text that begins at `start`."""
    line, column = start
    if breaks := text.count("\n"):
        return line + breaks, len(text) - text.rfind("\n")
    return line, column + len(text)


def _correct(kind: str, piece: str, span: Span, report: Report) -> tuple[str, str]:
    """Returns the kind and the text of the token that was meant. What means nothing becomes a comment."""
    match kind:
        case "C_COMMENT":
            hint = "start each line with `#` or `//`"
            report.error(DiagnosticCode.CHARACTER, span, "`/* … */` is not a comment here", hint)
            return "COMMENT", piece
        case "FENCE":
            report.error(DiagnosticCode.CHARACTER, span, "a Markdown fence has no meaning here", "remove it")
            return "COMMENT", piece
        case "UNCLOSED":
            hint = 'add the closing `"`'
            if "”" in piece or "“" in piece:
                hint = 'a curly quote does not close it: use a straight `"`'
            report.error(DiagnosticCode.UNCLOSED, span, "this string is never closed", hint)
            return "STRING", f'{piece}"'
        case "QUOTED":
            quotes = "single" if piece[0] == "'" else "curly"
            message = f"{quotes} quotes do not make a string"
            report.error(DiagnosticCode.CHARACTER, span, message, 'use straight quotes: "…"')
            return "STRING", f'"{piece[1:-1]}"'
        case "FOREIGN" | "STRAY":
            return _correct_sign(piece, span, report)
        case _:
            return kind, piece


def _correct_sign(piece: str, span: Span, report: Report) -> tuple[str, str]:
    message = f"{_describe(piece)} has no meaning here"
    meant = _FOREIGN.get(piece) or _LOOKALIKES.get(piece) or unicodedata.normalize("NFKC", piece)
    match = _TOKEN.fullmatch(meant)
    if meant == piece or not match or match.lastgroup not in ("SIGN", "NAME"):
        report.error(DiagnosticCode.CHARACTER, span, message, _advice(piece))
        return "COMMENT", piece
    report.error(DiagnosticCode.CHARACTER, span, message, f"write `{meant}`")
    if meant.isalpha():
        return "NAME", meant
    return "SIGN", meant


def _describe(piece: str) -> str:
    if piece.isascii() and piece.isprintable():
        return f"`{piece}`"
    name = unicodedata.name(piece, "").lower() or f"U+{ord(piece):04X}"
    return f"`{piece}` ({name})"


def _advice(piece: str) -> str:
    if piece in "“”„‘’«»'`":
        return 'a string takes straight quotes, not curly or single ones: "…"'
    if piece == "|":
        return "a union is a TypeScript type, in quotes: \"'yes' | 'no'\""
    if piece in "\0\ufffd":
        return "save the file as UTF-8"
    return "remove it"
