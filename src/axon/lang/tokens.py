"""Cuts text into tokens. A typing slip is reported and then read as what was meant, so that it causes one error."""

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
    | (?P<REMARK>    /\* (?s:.*?) (?:\*/|\Z) )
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
_FOREIGN = {"&&": "and", "||": "or", "!": "not", "===": "==", "!==": "!=", "=>": "->"}
_LOOKALIKES = {"–": "-", "—": "-", "−": "-", "→": "->", "、": ",", "…": ".."}


def span_of(token: Token, path: str) -> Span:
    return Span(path, token.line or 1, token.column or 1, token.end_line or 1, token.end_column or 1)


def is_sign(token: Token, *signs: str) -> bool:
    return token.type == "SIGN" and token.value in signs


def tokenise(text: str, path: str, report: Report, line: int = 1, column: int = 1) -> Iterator[Token]:
    """The `COMMENT`, `STRING`, `QUANTITY`, `NUMBER`, `NAME` and `SIGN` tokens of a normalised text."""
    position = 0
    while match := _TOKEN.match(text, position):
        kind, piece = match.lastgroup or "", match[0]
        if kind == "NAME" and not piece.isidentifier():
            # `re` has no class for the letters of every script, so the pattern takes too much.
            name = "".join(takewhile(lambda c: f"_{c}".isidentifier(), piece))
            kind, piece = (kind, name) if name.isidentifier() else ("STRAY", piece[0])
        end_line, end_column = advance(line, column, piece)
        if kind != "SPACE":
            kind, meant = _mend(kind, piece, Span(path, line, column, end_line, end_column), report)
            yield Token(kind, meant, position, line, column, end_line, end_column, position + len(piece))
        position, line, column = position + len(piece), end_line, end_column


def advance(line: int, column: int, text: str) -> tuple[int, int]:
    breaks = text.count("\n")
    return line + breaks, len(text) - text.rfind("\n") if breaks else column + len(text)


def _mend(kind: str, piece: str, span: Span, report: Report) -> tuple[str, str]:
    """The token that was meant. What means nothing becomes a comment."""
    match kind:
        case "REMARK":
            report.error(
                DiagnosticCode.CHARACTER, span, "`/* … */` is not a comment here", "start each line with `#` or `//`"
            )
            return "COMMENT", piece
        case "FENCE":
            report.error(DiagnosticCode.CHARACTER, span, "a Markdown fence has no meaning here", "remove it")
            return "COMMENT", piece
        case "UNCLOSED":
            curly = "”" in piece or "“" in piece
            hint = 'a curly quote does not close it: use a straight `"`' if curly else 'add the closing `"`'
            report.error(DiagnosticCode.UNCLOSED, span, "this string is never closed", hint)
            return "STRING", f'{piece}"'
        case "QUOTED":
            quotes = "single" if piece[0] == "'" else "curly"
            report.error(
                DiagnosticCode.CHARACTER, span, f"{quotes} quotes do not make a string", 'use straight quotes: "…"'
            )
            return "STRING", f'"{piece[1:-1]}"'
        case "FOREIGN" | "STRAY":
            meant = _FOREIGN.get(piece) or _LOOKALIKES.get(piece) or unicodedata.normalize("NFKC", piece)
            name = "" if piece.isascii() and piece.isprintable() else f" ({_describe(piece)})"
            known = meant != piece and (match := _TOKEN.fullmatch(meant)) and match.lastgroup in ("SIGN", "NAME")
            hint = f"write `{meant}`" if known else _advice(piece)
            report.error(DiagnosticCode.CHARACTER, span, f"`{piece}`{name} has no meaning here", hint)
            return ("NAME" if meant.isalpha() else "SIGN", meant) if known else ("COMMENT", piece)
        case _:
            return kind, piece


def _describe(character: str) -> str:
    return unicodedata.name(character, "").lower() or f"U+{ord(character):04X}"


def _advice(piece: str) -> str:
    if piece in "“”„‘’«»'`":
        return 'a string takes straight quotes, not curly or single ones: "…"'
    if piece == "|":
        return "a union is a TypeScript type, in quotes: \"'yes' | 'no'\""
    return "save the file as UTF-8" if piece in "\0\ufffd" else "remove it"
