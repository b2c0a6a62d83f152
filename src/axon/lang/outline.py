"""Splits a file's tokens into declarations, so that a fault in one leaves the others readable."""

from collections.abc import Sequence

from lark import Token

from axon.lang.diagnostics import DiagnosticCode, Report, a
from axon.lang.syntax import KINDS
from axon.lang.tokens import is_sign, span_of


def pair_braces(tokens: Sequence[Token]) -> dict[int, int]:
    """The index of each `}`, by that of its `{`."""
    pairs, opened = {}, []
    for index, token in enumerate(tokens):
        if is_sign(token, "{"):
            opened.append(index)
        elif is_sign(token, "}") and opened:
            pairs[opened.pop()] = index
    return pairs


def split(tokens: Sequence[Token], path: str, report: Report) -> list[list[Token]]:
    """The tokens of each declaration, and of each stretch between them that is none. A nested one is lifted out."""
    pairs = pair_braces(tokens)
    chunks: list[list[Token]] = []
    unfinished: list[tuple[list[Token], list[int]]] = []  # Each with the braces that it has open.
    for index, token in enumerate(tokens):
        if _starts_declaration(tokens, index):
            while unfinished and not (unfinished[-1][1] and unfinished[-1][1][0] in pairs):
                unfinished.pop()
            if unfinished:
                message = f"{a(token)} is a top-level declaration"
                report.error(DiagnosticCode.NESTED, span_of(token, path), message, "move it out of these braces")
            unfinished.append(([], []))
            chunks.append(unfinished[-1][0])
        elif is_sign(token, "}") and len(unfinished) > 1 and not unfinished[-1][1]:
            unfinished.pop()
        elif not unfinished:
            unfinished.append(([], []))
            chunks.append(unfinished[-1][0])
        chunk, opened = unfinished[-1]
        chunk.append(token)
        if is_sign(token, "{"):
            opened.append(index)
        elif is_sign(token, "}") and opened:
            opened.pop()
            if not opened:
                unfinished.pop()
    return chunks


def unclosed_brace(tokens: Sequence[Token]) -> Token | None:
    """The `{` that lacks its `}`. Counting always blames the outermost, so the indentation decides."""
    pairs = pair_braces(tokens)
    braces = [index for index, token in enumerate(tokens) if is_sign(token, "{")]
    if len(braces) == len(pairs):
        return None
    indents = {token.line: token.column or 1 for token in reversed(tokens)}
    outdented = [i for i in pairs if indents[tokens[pairs[i]].line] < indents[tokens[i].line]]
    return tokens[outdented[0] if outdented else max(set(braces) - set(pairs))]


def _starts_declaration(tokens: Sequence[Token], index: int) -> bool:
    if tokens[index].type != "NAME" or tokens[index].value not in KINDS or index + 2 >= len(tokens):
        return False
    keyword, name, brace = tokens[index : index + 3]
    # In `given: agent  Check(agent)`, `agent` is a variable.
    opens = is_sign(brace, "{") or (is_sign(brace, "(") and keyword.value == "flow")
    return name.type == "NAME" and name.value not in ("use", "in", "and", "or", "if") and opens
