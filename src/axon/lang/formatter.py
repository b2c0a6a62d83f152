"""Lays out a file. Only the space between tokens changes, so the meaning and the comments cannot."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from axon.errors import DeclarationError
from axon.lang.diagnostics import Report, render

if TYPE_CHECKING:
    from lark import Token

_INDENT = "    "
_OPENERS = {"LBRACE", "LSQB", "LPAR"}
_CLOSERS = {"RBRACE", "RSQB", "RPAR"}
_DECLARATIONS = {"KIND", "FLOW", "DAEMON"}
_ITEMS = {"KEY", "TYPE_KEY", "RULE_KEY", "SHIELD_KEY", "LET", "IF", "FOR", "RETURN", "STEP", "LISTEN"}
_ENDS_A_VALUE = {"NAME", "STRING", "NUMBER", "QUANTITY", "CONSTANT", "MORETHAN", "OPTIONAL", *_CLOSERS}
_TIGHT_BEFORE = {"COMMA", "COLON", "DOT", "RSQB", "RPAR", "MORETHAN", "OPTIONAL"}
_TIGHT_AFTER = {"DOT", "LSQB", "LPAR", "LESSTHAN"}


@dataclass(frozen=True)
class _Bracket:
    """A `{`, `[` or `(` that is still open."""

    indent: int
    """The depth of the line on which it opens."""
    is_brace: bool
    is_multiline: bool
    """A block that was written on one line stays on one. Any other gets a line for each field or statement."""


def format_source(text: str, path: str = "<text>") -> str:
    """Returns the text in the standard layout. Raises `DeclarationError` if it has a syntax error."""
    from axon.lang.parser import label_tokens

    report = Report()
    tokens = label_tokens(text, path, report)
    if report.diagnostics:
        faults = "\n\n".join(render(diagnostic, text) for diagnostic in report.in_order())
        raise DeclarationError(f"A file cannot be formatted until its syntax errors are fixed.\n\n{faults}")
    return _lay_out(tokens)


def _lay_out(tokens: Sequence["Token"]) -> str:
    from axon.lang.outline import pair_braces

    if not tokens:
        return ""
    pairs = pair_braces([token.update("SIGN") if token.type.endswith("BRACE") else token for token in tokens])
    out: list[str] = []
    brackets: list[_Bracket] = []
    code: list[Token] = []  # The tokens so far, without comments.
    indent = 0
    for index, token in enumerate(tokens):
        inside = brackets[-1] if brackets else None
        starts_item = _starts_item(token, code, inside)
        if index > 0:
            if breaks := _line_breaks(tokens[index - 1], token, inside, starts_item):
                indent = _indent(token, inside, starts_item)
                out.append("\n" * breaks + _INDENT * indent)
            else:
                out.append(_space(code, token, starts_item))

        if token.type == "COMMENT":
            out.append(token.value.rstrip())
            continue
        out.append(token.value)
        code.append(token)
        if token.type in _OPENERS:
            is_brace = index in pairs
            is_multiline = is_brace and tokens[pairs[index]].line != token.line
            brackets.append(_Bracket(indent, is_brace, is_multiline))
        elif token.type in _CLOSERS:
            indent = min(indent, brackets.pop().indent)
    return "".join(out) + "\n"


def _indent(token: "Token", inside: _Bracket | None, starts_item: bool) -> int:
    """Returns the depth of a line that begins with the token."""
    if inside and token.type in _CLOSERS:
        return inside.indent
    if inside and not inside.is_brace:
        return inside.indent + 1
    depth = inside.indent + 1 if inside else 0
    if starts_item or token.type in ("COMMENT", "LBRACE", "ELSE"):
        return depth
    return depth + 1  # The line continues the one above.


def _starts_item(token: "Token", code: Sequence["Token"], inside: _Bracket | None) -> bool:
    """Returns whether the token starts a declaration, a field or a statement."""
    if inside is None:
        return token.type in _DECLARATIONS
    before = code[-1]
    if not inside.is_brace or before.type == "ELSE":
        return False
    # An assignment or a call has no keyword.
    return token.type in _ITEMS or (token.type == "NAME" and before.type in {"LBRACE", "COMMA", *_ENDS_A_VALUE})


def _line_breaks(before: "Token", token: "Token", inside: _Bracket | None, starts_item: bool) -> int:
    """Returns how many line breaks go before the token: 0, 1, or 2 for a blank line."""
    written = min((token.line or 0) - (before.end_line or 0), 2)
    if before.type in _OPENERS or token.type in _CLOSERS:
        written = min(written, 1)
    if before.type == "COMMENT":
        return written
    if token.type in ("LBRACE", "ELSE", "COMMA", "COLON") or (before.type, token.type) == ("LBRACE", "RBRACE"):
        return 0
    if (starts_item or token.type == "RBRACE") and (inside is None or inside.is_multiline):
        return max(written, 1)
    return written


def _space(code: Sequence["Token"], token: "Token", starts_item: bool) -> str:
    """Returns what goes between the token and the one before it on the same line."""
    if token.type == "COMMENT":
        return "  "
    before = code[-1]
    if starts_item:
        return " " if before.type in ("LBRACE", "COMMA") else "  "
    if before.type == "MINUS" and code[-2].type not in _ENDS_A_VALUE:  # A sign, not a subtraction.
        return ""
    if before.value == ".." and token.value.startswith("."):  # `0.. .5`
        return " "
    if ".." in (before.value, token.value):
        return ""
    if token.type in ("LPAR", "LESSTHAN") and before.type in ("NAME", "MORETHAN", "TOTAL"):
        return ""
    if (before.type, token.type) == ("LBRACE", "RBRACE"):
        return ""
    if token.type in _TIGHT_BEFORE or before.type in _TIGHT_AFTER:
        return ""
    return " "
