"""Turns lark's parse tree into the nodes of `axon.lang.syntax`."""

import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from lark import Token, Tree

from axon.lang.diagnostics import DiagnosticCode, Report
from axon.lang.program import (
    Binary,
    Constant,
    Entries,
    Expression,
    Items,
    Member,
    Return,
    Rule,
    Span,
    TextLiteral,
    Total,
    Unary,
    Variable,
)
from axon.lang.syntax import (
    Atom,
    BindingSyntax,
    Block,
    Body,
    CallSyntax,
    ExpressionField,
    Field,
    ForSyntax,
    IfSyntax,
    ListenSyntax,
    StatementSyntax,
    StepSyntax,
    Value,
    Values,
    Word,
)
from axon.lang.tokens import advance, span_of
from axon.values import MAX_SAFE_INTEGER

Parsed: TypeAlias = Any  # The grammar, not the type, says what a rule's children are.

_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", '"': '"', "'": "'", "\\": "\\", "$": "$"}
_TEXT = r"(?:[^\\$]|\$(?!\{))++ | \\u(?![dD][89a-fA-F])[0-9a-fA-F]{4} | \\.?"
_PIECE = re.compile(rf"{_TEXT} | \$\{{", re.VERBOSE | re.DOTALL)
_PIECE_OF_TEMPLATE = re.compile(rf"{_TEXT} | \$\{{[^}}]*+\}}?", re.VERBOSE | re.DOTALL)


@dataclass(frozen=True)
class SyntaxBuilder:
    """Builds the nodes of one file. It reports faulty numbers and faulty escapes in strings."""

    path: str
    report: Report
    interpolation: Callable[[str, Span], Expression]
    """Parses the inside of a `${…}`."""
    lines: Sequence[str] = ()
    """The file's text, from which a rule takes its own."""
    fixed_span: Span | None = None
    """The span of every node, for a text that is not a file of its own."""

    def block(self, tree: Parsed) -> Block:
        """Returns the declaration that the tree holds."""
        match tree.data, tree.children:
            case "block", [kind, name, *fields]:
                return Block(kind.value, _name(name), tuple(map(self._field, fields)), span=self._span(name))
            case "flow", [name, *fields, returns, body]:
                shield, *statements = body.children
                return Block(
                    "flow",
                    _name(name),
                    fields=tuple(map(self._field, fields)),
                    returns=self._optional_value(returns),
                    settings=self._settings(shield),
                    body=tuple(map(self._statement, statements)),
                    span=self._span(name),
                )
            case _:
                name, *listens = tree.children
                listeners = tuple(map(self._listen, listens))
                return Block("daemon", _name(name), listeners=listeners, span=self._span(name))

    def expression(self, tree: Parsed) -> Expression:
        """Returns the expression that the tree holds."""
        span = self._span(tree)
        children = tree.children
        match tree.data, children:
            case "variable", [name]:
                return Variable(_name(name), span=span)
            case "member", [owner, name]:
                return Member(self.expression(owner), _name(name), span=span)
            case "unary", [operator, operand]:
                return Unary(operator.value, self.expression(operand), span=span)
            case "binary", [left, operator, right]:
                return Binary(operator.value, self.expression(left), self.expression(right), span=span)
            case "total", [_, operand]:
                return Total(self.expression(operand), self._text(span_of(tree.meta, self.path)), span=span)
            case "items", _:
                return Items(tuple(map(self.expression, children)), span=span)
            case "entries", _:
                pairs = (entry.children for entry in children)
                return Entries(tuple((_name(key), self.expression(value)) for key, value in pairs), span=span)
            case _:
                return self._constant(children[0])

    def _settings(self, shield: Parsed) -> tuple[Field, ...]:
        if shield is None:
            return ()
        key, name = shield.children
        return (Field(_name(key), self._word(name), span=self._span(key)),)

    def _listen(self, tree: Parsed) -> ListenSyntax:
        trigger, variable, body = tree.children
        return ListenSyntax(
            self._string(trigger), self._optional_word(variable), self._body(body), span=self._span(trigger)
        )

    def _body(self, tree: Parsed) -> Body:
        if tree is None:  # An `if` with no `else`.
            return ()
        if tree.data == "branch":  # `else if`
            return (self._statement(tree),)
        return tuple(map(self._statement, tree.children))

    def _statement(self, tree: Parsed) -> StatementSyntax:
        match tree.data, tree.children:
            case "let" | "assign", [name, value]:
                declares = tree.data == "let"
                return BindingSyntax(_name(name), self.expression(value), declares, span=self._span(name))
            case "loop", [name, items, body]:
                return ForSyntax(_name(name), self.expression(items), self._body(body), span=self._span(name))
            case "step", [name, persona, *items]:
                return StepSyntax(
                    _name(name), self._optional_word(persona), tuple(map(self._item, items)), span=self._span(name)
                )
            case "branch", [condition, then, otherwise]:
                rest = self._body(otherwise)
                return IfSyntax(self.expression(condition), self._body(then), rest, span=self._span(tree))
            case "return", [None]:
                return Return(None, span=self._span(tree))
            case _:
                return Return(self.expression(tree.children[0]), span=self._span(tree))

    def _item(self, tree: Parsed) -> Field | ExpressionField | CallSyntax:
        match tree.data, tree.children:
            case "operand", [key, value]:
                return ExpressionField(_name(key), self.expression(value), span=self._span(key))
            case "invocation", [path, *arguments]:
                return CallSyntax(self._word(path), tuple(map(self.expression, arguments)), span=self._span(tree))
            case _:
                return self._field(tree)

    def _field(self, tree: Parsed) -> Field:
        key, value = tree.children
        if tree.data == "rule":
            written = Span.between(
                self.path, (key.end_line, key.end_column), (tree.meta.end_line, tree.meta.end_column)
            )
            text = self._text(written).removeprefix(":").strip()
            return Field(_name(key), Rule(self.expression(value), text, span=self._span(value)), span=self._span(key))
        return Field(_name(key), self._value(value), span=self._span(key))

    def _value(self, tree: Parsed) -> Value:
        match tree.data, tree.children:
            case "values", items:
                return Values(tuple(map(self._value, items)), span=self._span(tree))
            case "word", [path, argument, bounds, optional]:
                return Word(
                    self._word(path).text,
                    bounds=self._optional_bounds(bounds),
                    argument=self._optional_value(argument),
                    optional=bool(optional),
                    span=self._span(tree),
                )
            case _:
                return self._atom(tree)

    def _optional_value(self, tree: Parsed) -> Value | None:
        if tree is None:
            return None
        return self._value(tree)

    def _optional_bounds(self, tree: Parsed) -> tuple[Atom, Atom] | None:
        if tree is None:
            return None
        low, high = tree.children
        return self._atom(low), self._atom(high)

    def _optional_word(self, token: Token | None) -> Word | None:
        if token is None:
            return None
        return self._word(token)

    def _word(self, source: Parsed) -> Word:
        if isinstance(source, Tree):
            return Word(".".join(map(_name, source.children)), span=self._span(source))
        return Word(_name(source), span=self._span(source))

    def _atom(self, tree: Parsed) -> Atom:
        last = tree.children[-1]
        span = self._span(tree)
        if last.type == "STRING":
            return Atom("string", self._string(last), span=span)
        text = "".join(tree.children).replace("_", "")
        if last.type == "NUMBER":
            return Atom("number", text, span=span)
        return Atom("quantity", text, span=span)

    def _constant(self, token: Token) -> Expression:
        span = self._span(token)
        if token.type == "CONSTANT":
            return Constant({"true": True, "false": False, "null": None}[token.value], span=span)
        if token.type == "STRING":
            return self._template(token)
        digits = token.replace("_", "")
        number = float(digits)
        if not math.isfinite(number) or number >= MAX_SAFE_INTEGER:
            hint = "keep it under 2^53, or quote it"
            self.report.error(DiagnosticCode.VALUE, span, "this number is too large to be exact", hint)
            number = 0
        if digits.isdigit():
            return Constant(int(number), span=span)
        return Constant(number, span=span)

    def _template(self, token: Token) -> Constant | TextLiteral:
        """Returns a string in an expression, where `${…}` puts a value into it."""
        parts = self._parts(token, _PIECE_OF_TEMPLATE)
        if all(isinstance(part, str) for part in parts):
            return Constant("".join(map(str, parts)), span=self._span(token))
        expressions = tuple(Constant(part) if isinstance(part, str) else part for part in parts)
        return TextLiteral(expressions, span=self._span(token))

    def _string(self, token: Token) -> str:
        """Returns the content of a string in a field, where `${` is plain text."""
        return "".join(map(str, self._parts(token, _PIECE)))

    def _parts(self, token: Token, pattern: re.Pattern[str]) -> list[str | Expression]:
        parts: list[str | Expression] = []
        whole = self._span(token)
        start = whole.line, whole.column + 1
        for piece in pattern.findall(token[1:-1]):
            end = advance(start, piece)
            span = Span.between(self.path, start, end)
            start = end
            if piece.startswith("\\"):
                parts.append(self._escape(piece[1:], span))
            elif pattern is _PIECE or not piece.startswith("${"):
                parts.append(piece)
            elif piece.endswith("}"):
                parts.append(self.interpolation(piece[2:-1], span))
            else:
                self.report.error(
                    DiagnosticCode.UNCLOSED, span, "this `${` is never closed", "add `}`, or write `\\${` for text"
                )
        return parts

    def _escape(self, code: str, span: Span) -> str:
        if len(code) > 1:
            return chr(int(code[1:], 16))
        if code not in _ESCAPES:
            self.report.error(
                DiagnosticCode.CHARACTER, span, f"`\\{code}` is not an escape", "write `\\\\` for a backslash"
            )
        return _ESCAPES.get(code, code)

    def _text(self, span: Span) -> str:
        """Returns what is written at a span, on one line."""
        lines = list(self.lines[span.line - 1 : span.end_line])
        lines[-1] = lines[-1][: span.end_column - 1]
        lines[0] = lines[0][span.column - 1 :]
        return " ".join(line.strip() for line in lines).strip()

    def _span(self, source: Parsed) -> Span:
        if self.fixed_span:
            return self.fixed_span
        if isinstance(source, Tree):
            return span_of(source.meta, self.path)  # type: ignore[arg-type]
        return span_of(source, self.path)


def _name(token: Any) -> str:
    # macOS may save `é` as two code points; it is the same name.
    return unicodedata.normalize("NFC", token.value)
