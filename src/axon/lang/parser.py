"""Feeds tokens to the grammar and goes on after a syntax error, so that one pass finds every fault."""

from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

from lark import Token, Tree, UnexpectedToken
from lark.parsers.lalr_interactive_parser import InteractiveParser

from axon.lang.diagnostics import DiagnosticCode, Report, normalise, one_of
from axon.lang.grammar import grammar, terminals
from axon.lang.outline import pair_braces, split, unclosed_brace
from axon.lang.program import Constant, Expression, Span
from axon.lang.slips import explain
from axon.lang.syntax import KINDS, MAX_FILE_CHARACTERS, MAX_NESTING, MAX_SYNTAX_ERRORS, Block
from axon.lang.tokens import is_sign, span_of, tokenise
from axon.lang.tree import Builder
from axon.suggestions import closest

_STATEMENTS = ("let", "if", "for", "return", "step", "listen")


class _TooManyErrors(Exception):
    pass


def parse(text: str, path: str, report: Report) -> list[Block]:
    return _Parser(path).file(text, report)


def label_tokens(text: str, path: str, report: Report) -> list[Token]:
    """Every token, comments too, with the grammar's terminal as its type."""
    parser = _Parser(path)
    parser.file(text, report)
    if report.diagnostics:
        return []
    return [parser.fed.get((token.line, token.column), token) for token in tokenise(normalise(text), path, report)]


class _Parser:
    def __init__(self, path: str) -> None:
        self.path, self.report = path, Report()
        self.builder = Builder(path, self.report, self.interpolation)
        self.fed: dict[tuple[int | None, int | None], Token] = {}

    def file(self, text: str, report: Report) -> list[Block]:
        if len(text) > MAX_FILE_CHARACTERS:
            message = f"this file has more than {MAX_FILE_CHARACTERS:,} characters"
            report.error(
                DiagnosticCode.LIMIT, Span(self.path, 1, 1, 1, 1), message, "split it: order and file do not matter"
            )
            return []
        blocks, faults = [], self.report.diagnostics
        with suppress(_TooManyErrors):
            for chunk in split(self.tokens(normalise(text)), self.path, self.report):
                if block := self.declaration(chunk):
                    blocks.append(block)
        report.diagnostics += faults[:MAX_SYNTAX_ERRORS]
        if len(faults) > MAX_SYNTAX_ERRORS:
            message = f"stopped reading this file after {MAX_SYNTAX_ERRORS} syntax errors"
            report.error(DiagnosticCode.LIMIT, faults[MAX_SYNTAX_ERRORS].span, message, "is it an .axon file?")
        return blocks

    def tokens(self, text: str, line: int = 1, column: int = 1) -> list[Token]:
        found = []
        for token in tokenise(text, self.path, self.report, line, column):
            self._keep_count()
            if token.type != "COMMENT":
                found.append(token)
        return found

    def declaration(self, tokens: list[Token]) -> Block | None:
        errors = len(self.report.diagnostics)
        first = tokens[0]
        if first.value not in KINDS:
            kind = closest(first, KINDS) if first.type == "NAME" else None
            hint = f"did you mean `{kind}`?" if kind else f"a declaration starts with {one_of(KINDS)}"
            if is_sign(first, "}"):
                self._error(DiagnosticCode.SYNTAX, first, "this `}` closes nothing", "remove it")
            else:
                self._error(
                    DiagnosticCode.UNKNOWN_DECLARATION, first, f"`{first[:40]}` does not start a declaration", hint
                )
            if kind is None:
                return None
            tokens = [first.update(value=kind), *tokens[1:]]
        if brace := unclosed_brace(tokens):
            self._error(
                DiagnosticCode.UNCLOSED, brace, "this `{` is never closed", "add the missing closing brace, `}`"
            )
            missing = sum(is_sign(token, "{") - is_sign(token, "}") for token in tokens)
            tokens = [*tokens, *[_after(tokens[-1], "SIGN", "}")] * missing]
        # After an inner brace that was left open, every line stands in the wrong block and would be an error.
        quiet = brace is not None and any(is_sign(token, "{") for token in tokens[: _position(tokens, brace)])
        tree = None if quiet else self._feed(tokens)
        if tree is not None and self._is_shallow(tree, first):
            return replace(self.builder.block(tree), damaged=len(self.report.diagnostics) > errors)
        if len(tokens) < 2 or tokens[1].type != "NAME":
            return None
        return Block(tokens[0].value, tokens[1].value, damaged=True, span=span_of(tokens[1], self.path))

    def interpolation(self, text: str, span: Span) -> Expression:
        start = Token("_INTERPOLATION", "${", 0, span.line, span.column, span.line, span.column + 2, 0)
        tree = self._feed([start, *self.tokens(text, span.line, span.column + 2)])
        return self.builder.expression(tree) if tree is not None and self._is_shallow(tree, start) else Constant("")

    def _feed(self, tokens: Sequence[Token]) -> Tree[Token] | None:
        parser, pairs = grammar().parse_interactive(), pair_braces(tokens)
        tokens = [*tokens, _after(tokens[-1], "$END", "")]
        index, failed_at = 0, -1
        while True:
            token = _classify(tokens, index, parser)
            self.fed[token.line, token.column] = token
            try:
                tree: Tree[Token] | None = parser.feed_token(token)
            except UnexpectedToken:
                if index == failed_at:
                    return None
                accepted = parser.accepts()  # type: ignore[no-untyped-call]
                self._error(DiagnosticCode.SYNTAX, *explain(tokens, index, accepted, self.report))
                resume = _recover(parser, tokens, index, pairs)
                if resume is None:
                    return None
                index = failed_at = resume
            else:
                if tree is not None:
                    return tree
                index += 1

    def _is_shallow(self, tree: Tree[Token], at: Token) -> bool:
        level = [tree]
        for _ in range(MAX_NESTING):
            level = [child for node in level for child in node.children if isinstance(child, Tree)]
            if not level:
                return True
        self._error(DiagnosticCode.LIMIT, at, f"this nests more than {MAX_NESTING} levels deep", "split it into parts")
        return False

    def _error(self, code: DiagnosticCode, token: Token, message: str, hint: str) -> None:
        self.report.error(code, span_of(token, self.path), message, hint)
        self._keep_count()

    def _keep_count(self) -> None:
        if len(self.report.diagnostics) > MAX_SYNTAX_ERRORS:
            raise _TooManyErrors


def _position(tokens: Sequence[Token], token: Token) -> int:
    return next(index for index, other in enumerate(tokens) if other is token)


def _after(token: Token, kind: str, text: str) -> Token:
    line, column = token.end_line, token.end_column
    return Token(kind, text, token.end_pos, line, column, line, column, token.end_pos)


def _choices(parser: InteractiveParser) -> Container[str]:
    return parser.choices()  # type: ignore[no-untyped-call, no-any-return]


def _classify(tokens: Sequence[Token], index: int, parser: InteractiveParser) -> Token:
    """A keyword is one only where the grammar takes it, so a field may be called `type` or `return`."""
    token = tokens[index]
    if token.type not in ("NAME", "SIGN"):
        return token
    choices = _choices(parser)
    if token.type == "NAME" and is_sign(tokens[index + 1], ":"):
        return token.update("TYPE_KEY" if _takes_a_type(token.value) else "KEY")
    return next((token.update(name) for name in terminals().get(token.value, ()) if name in choices), token)


@lru_cache(maxsize=256)
def _takes_a_type(key: str) -> bool:
    """A step's `output:` does. So does a slip for it, which the checker can then name."""
    return key == "type" or closest(key, ("output", "return")) is not None


def _recover(parser: InteractiveParser, tokens: Sequence[Token], index: int, pairs: dict[int, int]) -> int | None:
    """Drops the broken field or statement, as yacc does, and finds where the next one starts."""
    state = parser.parser_state
    opened = {tokens[start].start_pos: end for start, end in pairs.items()}
    resume = index
    while True:
        if "_ERROR" in _choices(parser):
            with suppress(UnexpectedToken):
                parser.feed_token(tokens[index].update("_ERROR"))
                break
        if not state.value_stack:
            return None
        state.state_stack.pop()
        dropped = state.value_stack.pop()
        if isinstance(dropped, Token) and dropped.type == "LBRACE":
            resume = opened.get(dropped.start_pos, index) + 1
    starts = (i for i in _same_level(tokens, resume, pairs) if _starts_item(tokens, i, parser))
    return next(starts, None)


def _same_level(tokens: Sequence[Token], index: int, pairs: dict[int, int]) -> Iterator[int]:
    while index < len(tokens) - 1:
        yield index
        index = pairs.get(index, index) + 1


def _starts_item(tokens: Sequence[Token], index: int, parser: InteractiveParser) -> bool:
    kind = _classify(tokens, index, parser).type
    return kind in _choices(parser) and (kind in ("KEY", "TYPE_KEY", "RBRACE") or kind.lower() in _STATEMENTS)
