"""Lays out a file. Only the space between tokens changes, so the meaning and the comments cannot."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from axon.errors import ProjectError
from axon.lang.diagnostics import Report, render

if TYPE_CHECKING:
    from lark import Token

_INDENT = "    "
_OPENERS = {"LBRACE", "LSQB", "LPAR"}
_CLOSERS = {"RBRACE", "RSQB", "RPAR"}
_DECLARATIONS = {"KIND", "FLOW", "DAEMON"}
_ITEMS = {"KEY", "TYPE_KEY", "LET", "IF", "FOR", "RETURN", "STEP", "LISTEN"}
_ENDS_A_VALUE = {"NAME", "STRING", "NUMBER", "QUANTITY", "CONSTANT", "MORETHAN", "OPTIONAL", *_CLOSERS}
_TIGHT_BEFORE = {"COMMA", "COLON", "DOT", "RSQB", "RPAR", "MORETHAN", "OPTIONAL"}
_TIGHT_AFTER = {"DOT", "LSQB", "LPAR", "LESSTHAN"}


@dataclass(frozen=True)
class _Bracket:
    indent: int
    """That of the line on which it opens."""
    is_brace: bool
    is_broken: bool
    """A block that was written on one line stays on one. Any other gets a line for each field or statement."""


def format_source(text: str, path: str = "<text>") -> str:
    """The text in the standard layout. Raises `ProjectError` if it has a syntax error."""
    from axon.lang.parser import label_tokens

    report = Report()
    tokens = label_tokens(text, path, report)
    if report.diagnostics:
        faults = "\n\n".join(render(diagnostic, text) for diagnostic in report.in_order())
        raise ProjectError(f"A file cannot be formatted until its syntax errors are fixed.\n\n{faults}")
    return _lay_out(tokens)


def _lay_out(tokens: Sequence["Token"]) -> str:
    from axon.lang.outline import pair_braces

    pairs = pair_braces([token.update("SIGN") if token.type.endswith("BRACE") else token for token in tokens])
    out: list[str] = []
    brackets: list[_Bracket] = []
    code: list[Token] = []  # The tokens so far, without comments.
    indent = 0
    for index, token in enumerate(tokens):
        inside = brackets[-1] if brackets else None
        starts = _starts_item(token, code[-1] if code else None, inside)
        if index and (breaks := _breaks(tokens[index - 1], token, inside, starts)):
            hangs = token.type not in ("COMMENT", "LBRACE", "ELSE") and not starts and (not inside or inside.is_brace)
            indent = (
                inside.indent if inside and token.type in _CLOSERS else (inside.indent + 1 if inside else 0) + hangs
            )
            out.append("\n" * breaks + _INDENT * indent)
        elif index:
            out.append("  " if token.type == "COMMENT" else _space(code, token, starts))
        out.append(token.value.rstrip() if token.type == "COMMENT" else token.value)
        if token.type in _OPENERS:
            brackets.append(
                _Bracket(indent, index in pairs, index in pairs and tokens[pairs[index]].line != token.line)
            )
        elif token.type in _CLOSERS:
            indent = min(indent, brackets.pop().indent)
        if token.type != "COMMENT":
            code.append(token)
    return "".join(out) + "\n" * bool(out)


def _starts_item(token: "Token", before: "Token | None", inside: _Bracket | None) -> bool:
    if before is None or inside is None:
        return token.type in _DECLARATIONS
    if not inside.is_brace or before.type == "ELSE":
        return False
    # An assignment or a call has no keyword.
    return token.type in _ITEMS or (token.type == "NAME" and before.type in {"LBRACE", "COMMA", *_ENDS_A_VALUE})


def _breaks(before: "Token", token: "Token", inside: _Bracket | None, starts: bool) -> int:
    """How many line breaks go before the token: 0, 1, or 2 for a blank line."""
    written = min((token.line or 0) - (before.end_line or 0), 2)
    if before.type in _OPENERS or token.type in _CLOSERS:
        written = min(written, 1)
    if before.type == "COMMENT":
        return written
    if token.type in ("LBRACE", "ELSE", "COMMA", "COLON") or (before.type, token.type) == ("LBRACE", "RBRACE"):
        return 0
    if (starts or token.type == "RBRACE") and (inside is None or inside.is_broken):
        return max(written, 1)
    return written


def _space(code: Sequence["Token"], token: "Token", starts: bool) -> str:
    before = code[-1]
    if starts:
        return " " if before.type in ("LBRACE", "COMMA") else "  "
    if before.type == "MINUS" and code[-2].type not in _ENDS_A_VALUE:
        return ""
    if ".." in (before.value, token.value):
        return " " if before.value == ".." and token.value.startswith(".") else ""
    if token.type in ("LPAR", "LESSTHAN") and before.type in ("NAME", "MORETHAN"):
        return ""
    empty = (before.type, token.type) == ("LBRACE", "RBRACE")
    return "" if empty or token.type in _TIGHT_BEFORE or before.type in _TIGHT_AFTER else " "
