"""Splits a file's tokens into declarations, so that a fault in one leaves the others readable."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from lark import Token

from axon.lang.diagnostics import DiagnosticCode, Report, with_article
from axon.lang.syntax import KINDS
from axon.lang.tokens import is_sign, span_of


def pair_braces(tokens: Sequence[Token]) -> dict[int, int]:
    """Returns the index of each `}`, by that of its `{`."""
    pairs = {}
    opened = []
    for index, token in enumerate(tokens):
        if is_sign(token, "{"):
            opened.append(index)
        elif is_sign(token, "}") and opened:
            pairs[opened.pop()] = index
    return pairs


@dataclass(frozen=True)
class _Chunk:
    """The tokens of one declaration so far, and the indexes of the braces that it has open."""

    tokens: list[Token] = field(default_factory=list)
    open_braces: list[int] = field(default_factory=list)


def split(tokens: Sequence[Token], path: str, report: Report) -> list[list[Token]]:
    """Returns the tokens of each declaration, and of each stretch between them that is none.

    A declaration inside another is reported and lifted out.
    """
    pairs = pair_braces(tokens)
    chunks: list[_Chunk] = []
    unfinished: list[_Chunk] = []

    def start_chunk() -> None:
        chunks.append(_Chunk())
        unfinished.append(chunks[-1])

    def is_closed_later(chunk: _Chunk) -> bool:
        return bool(chunk.open_braces) and chunk.open_braces[0] in pairs

    for index, token in enumerate(tokens):
        if _starts_declaration(tokens, index):
            while unfinished and not is_closed_later(unfinished[-1]):
                unfinished.pop()
            if unfinished:
                message = f"{with_article(token)} is a top-level declaration"
                report.error(DiagnosticCode.NESTED, span_of(token, path), message, "move it out of these braces")
            start_chunk()
        elif is_sign(token, "}") and len(unfinished) > 1 and not unfinished[-1].open_braces:
            unfinished.pop()
        elif not unfinished:
            start_chunk()
        chunk = unfinished[-1]
        chunk.tokens.append(token)
        if is_sign(token, "{"):
            chunk.open_braces.append(index)
        elif is_sign(token, "}") and chunk.open_braces:
            chunk.open_braces.pop()
            if not chunk.open_braces:
                unfinished.pop()
    return [chunk.tokens for chunk in chunks]


def unclosed_brace(tokens: Sequence[Token]) -> Token | None:
    """Returns the `{` that lacks its `}`. Counting always blames the outermost, so the indentation decides."""
    pairs = pair_braces(tokens)
    braces = [index for index, token in enumerate(tokens) if is_sign(token, "{")]
    if len(braces) == len(pairs):
        return None
    indents = {token.line: token.column or 1 for token in reversed(tokens)}
    for opening, closing in pairs.items():
        if indents[tokens[closing].line] < indents[tokens[opening].line]:
            return tokens[opening]
    return tokens[max(set(braces) - set(pairs))]


def _starts_declaration(tokens: Sequence[Token], index: int) -> bool:
    if tokens[index].type != "NAME" or tokens[index].value not in KINDS or index + 2 >= len(tokens):
        return False
    keyword, name, brace = tokens[index : index + 3]
    # In `given: agent  Check(agent)`, `agent` is a variable.
    opens = is_sign(brace, "{") or (is_sign(brace, "(") and keyword.value == "flow")
    return name.type == "NAME" and name.value not in ("use", "in", "and", "or", "if") and opens
