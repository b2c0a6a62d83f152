"""Feeds tokens to the grammar and goes on after a syntax error, so that one pass finds every fault."""

from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import chain

from lark import Token, Tree, UnexpectedToken
from lark.parsers.lalr_interactive_parser import InteractiveParser

from axon.lang.diagnostics import DiagnosticCode, Report, normalise, one_of
from axon.lang.grammar import grammar, terminals
from axon.lang.outline import pair_braces, split, unclosed_brace
from axon.lang.program import Constant, Expression, Rule, Span
from axon.lang.syntax import KINDS, MAX_FILE_CHARACTERS, MAX_NESTING, MAX_SYNTAX_ERRORS, Block, Field
from axon.lang.syntax_errors import explain
from axon.lang.tokens import is_sign, make_token, span_of, tokenise
from axon.lang.tree import SyntaxBuilder
from axon.suggestions import closest

_STATEMENTS = ("let", "if", "for", "return", "step", "listen")


class _TooManyErrors(Exception):
    """Ends the parse of a file that has more than `MAX_SYNTAX_ERRORS`."""


def parse(text: str, path: str, report: Report) -> list[Block]:
    """Returns the declarations of one file, as far as they can be read, and reports its syntax errors."""
    return _Parser(path).parse_file(text, report)


def parse_rule(text: str, span: Span, report: Report) -> Rule | None:
    """Returns the rule that is written apart from any file, with all its parts at `span`. None if it is faulty."""
    parser = _Parser(span.path)
    parser.builder = replace(parser.builder, fixed_span=span)
    blocks = parser.parse_file(f"tool Rule {{ approve_when: {text}\n}}", report)
    if report.diagnostics:
        return None
    match blocks:
        case [Block(fields=[Field(value=Rule() as rule)])]:
            return rule
    report.error(DiagnosticCode.SYNTAX, span, "`approve_when` holds more than a rule", "write it as `amount > 100`")
    return None


def label_tokens(text: str, path: str, report: Report) -> list[Token]:
    """Returns every token, comments too, with the grammar's terminal as its type. A faulty file gives none."""
    parser = _Parser(path)
    parser.parse_file(text, report)
    if report.diagnostics:
        return []
    tokens = tokenise(normalise(text), path, report)
    return [parser.classified.get((token.line, token.column), token) for token in tokens]


class _Parser:
    """Parses one file, one declaration at a time."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.report = Report()
        """This file's own errors, which are counted against the limit."""
        self.builder = SyntaxBuilder(path, self.report, self._interpolation)
        self.classified: dict[tuple[int | None, int | None], Token] = {}
        """Each token as the grammar got it, by line and column."""

    def parse_file(self, text: str, report: Report) -> list[Block]:
        if len(text) > MAX_FILE_CHARACTERS:
            message = f"this file has more than {MAX_FILE_CHARACTERS:,} characters"
            hint = "split it: order and file do not matter"
            report.error(DiagnosticCode.LIMIT, Span.start_of(self.path), message, hint)
            return []
        blocks = []
        text = normalise(text)
        self.builder = replace(self.builder, lines=text.split("\n"))
        with suppress(_TooManyErrors):
            for chunk in split(self._tokens(text), self.path, self.report):
                if block := self._declaration(chunk):
                    blocks.append(block)
        faults = self.report.diagnostics
        report.extend(faults[:MAX_SYNTAX_ERRORS])
        if len(faults) > MAX_SYNTAX_ERRORS:
            message = f"stopped reading this file after {MAX_SYNTAX_ERRORS} syntax errors"
            report.error(DiagnosticCode.LIMIT, faults[MAX_SYNTAX_ERRORS].span, message, "is it an .axon file?")
        return blocks

    def _tokens(self, text: str, start: tuple[int, int] = (1, 1)) -> list[Token]:
        found = []
        for token in tokenise(text, self.path, self.report, start):
            self._stop_at_error_limit()
            if token.type != "COMMENT":
                found.append(token)
        return found

    def _declaration(self, tokens: list[Token]) -> Block | None:
        reported_before = len(self.report.diagnostics)
        first = tokens[0]
        if first.value not in KINDS:
            kind = self._report_unknown_keyword(first)
            if kind is None:
                return None
            tokens = [first.update(value=kind), *tokens[1:]]

        inner_brace_is_open = False
        if brace := unclosed_brace(tokens):
            hint = "add the missing closing brace, `}`"
            self._error(DiagnosticCode.UNCLOSED, brace, "this `{` is never closed", hint)
            missing = sum(is_sign(token, "{") - is_sign(token, "}") for token in tokens)
            tokens = tokens + [_token_after(tokens[-1], "SIGN", "}")] * missing
            outermost = next(token for token in tokens if is_sign(token, "{"))
            inner_brace_is_open = brace is not outermost

        # After an inner brace that was left open, every line stands in the wrong block and would be an error.
        if not inner_brace_is_open:
            tree = self._feed(tokens)
            if tree is not None and self._check_depth(tree, first):
                block = self.builder.block(tree)
                return replace(block, damaged=len(self.report.diagnostics) > reported_before)
        # The name is still declared, so that its uses cause no further errors.
        if len(tokens) < 2 or tokens[1].type != "NAME":
            return None
        return Block(tokens[0].value, tokens[1].value, damaged=True, span=span_of(tokens[1], self.path))

    def _report_unknown_keyword(self, token: Token) -> str | None:
        """Reports a token that starts no declaration. Returns the keyword that was meant, if one is close."""
        if is_sign(token, "}"):
            self._error(DiagnosticCode.SYNTAX, token, "this `}` closes nothing", "remove it")
            return None
        kind = closest(token, KINDS) if token.type == "NAME" else None
        hint = f"a declaration starts with {one_of(KINDS)}"
        if kind:
            hint = f"did you mean `{kind}`?"
        self._error(DiagnosticCode.UNKNOWN_DECLARATION, token, f"`{token[:40]}` does not start a declaration", hint)
        return kind

    def _interpolation(self, text: str, span: Span) -> Expression:
        """Parses the `text` between `${` and `}`, which stand at `span`. A faulty one is the empty string."""
        inside = span.line, span.column + len("${")
        opening_span = Span.between(self.path, (span.line, span.column), inside)
        opening = make_token("_INTERPOLATION", "${", opening_span, (0, 0))
        tree = self._feed([opening, *self._tokens(text, inside)])
        if tree is not None and self._check_depth(tree, opening):
            return self.builder.expression(tree)
        return Constant("")

    def _feed(self, tokens: Sequence[Token]) -> Tree[Token] | None:
        """Returns the parse tree, less the parts that were skipped. None if the parse could not go on."""
        parser = grammar().parse_interactive()
        pairs = pair_braces(tokens)
        tokens = [*tokens, _token_after(tokens[-1], "$END", "")]
        index = 0
        resumed_at = None
        while True:
            token = _classify(tokens, index, parser)
            self.classified[token.line, token.column] = token
            try:
                tree: Tree[Token] | None = parser.feed_token(token)
            except UnexpectedToken:
                if index == resumed_at:
                    return None
                accepted = parser.accepts()  # type: ignore[no-untyped-call]
                self._error(DiagnosticCode.SYNTAX, *explain(tokens, index, accepted, self.report))
                resumed_at = _recover(parser, tokens, index, pairs)
                if resumed_at is None:
                    return None
                index = resumed_at
            else:
                if tree is not None:
                    return tree
                index += 1

    def _check_depth(self, tree: Tree[Token], at: Token) -> bool:
        """Returns whether the tree is shallow enough to be walked by recursion, and reports it if not."""
        level = [tree]
        for _ in range(MAX_NESTING):
            children = chain.from_iterable(node.children for node in level)
            level = [child for child in children if isinstance(child, Tree)]
            if not level:
                return True
        self._error(DiagnosticCode.LIMIT, at, f"this nests more than {MAX_NESTING} levels deep", "split it into parts")
        return False

    def _error(self, code: DiagnosticCode, token: Token, message: str, hint: str) -> None:
        self.report.error(code, span_of(token, self.path), message, hint)
        self._stop_at_error_limit()

    def _stop_at_error_limit(self) -> None:
        if len(self.report.diagnostics) > MAX_SYNTAX_ERRORS:
            raise _TooManyErrors


def _token_after(token: Token, kind: str, text: str) -> Token:
    """Returns a token that takes no room, at the end of `token`."""
    end = token.end_line or 1, token.end_column or 1
    return make_token(kind, text, Span.between("", end, end), (token.end_pos, token.end_pos))


def _choices(parser: InteractiveParser) -> Container[str]:
    return parser.choices()  # type: ignore[no-untyped-call, no-any-return]


def _classify(tokens: Sequence[Token], index: int, parser: InteractiveParser) -> Token:
    """Returns the token with the grammar's terminal as its type.

    A keyword is one only where the grammar takes it, so a field may be called `type` or `return`.
    """
    token = tokens[index]
    if token.type not in ("NAME", "SIGN"):
        return token
    if tokens[0].value == "tool" and token.type == "NAME":
        if is_sign(tokens[index + 1], ":") and closest(token, ("approve_when",)) and "RULE_KEY" in _choices(parser):
            return token.update("RULE_KEY")
        if is_sign(tokens[index + 1], "(") and token.value == "total":
            return token.update("TOTAL")
    if token.type == "NAME" and is_sign(tokens[index + 1], ":"):
        if "SHIELD_KEY" in _choices(parser) and closest(token, ("shield",)):
            return token.update("SHIELD_KEY")
        return token.update("TYPE_KEY" if _takes_a_type(token.value) else "KEY")
    choices = _choices(parser)
    for terminal in terminals().get(token.value, ()):
        if terminal in choices:
            return token.update(terminal)
    return token


@lru_cache(maxsize=256)
def _takes_a_type(key: str) -> bool:
    """Returns whether a type or a name follows this key in a step, and not an expression.

    A misspelt `output` counts, so that the checker can name it.
    """
    return key in ("type", "model") or closest(key, ("output", "return")) is not None


def _recover(parser: InteractiveParser, tokens: Sequence[Token], index: int, pairs: dict[int, int]) -> int | None:
    """Drops the broken field or statement, as yacc does, and returns the index at which the next one starts."""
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
    for candidate in _same_level(tokens, resume, pairs):
        if _starts_item(tokens, candidate, parser):
            return candidate
    return None


def _same_level(tokens: Sequence[Token], index: int, pairs: dict[int, int]) -> Iterator[int]:
    """Yields the indexes from `index` on, without those inside braces."""
    while index < len(tokens) - 1:
        yield index
        index = pairs.get(index, index) + 1


def _starts_item(tokens: Sequence[Token], index: int, parser: InteractiveParser) -> bool:
    kind = _classify(tokens, index, parser).type
    return kind in _choices(parser) and (
        kind in ("KEY", "TYPE_KEY", "RULE_KEY", "RBRACE") or kind.lower() in _STATEMENTS
    )
