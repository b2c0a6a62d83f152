"""Turns lark's parse tree into typed nodes."""

import math
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from lark import Token, Tree

from axon.lang import program as p
from axon.lang import syntax as s
from axon.lang.diagnostics import DiagnosticCode, Report
from axon.lang.tokens import advance, span_of
from axon.values import MAX_SAFE_INTEGER

Parsed: TypeAlias = Any  # The grammar, not the type, says what a rule's children are.

_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", '"': '"', "'": "'", "\\": "\\", "$": "$"}
_TEXT = r"(?:[^\\$]|\$(?!\{))++ | \\u(?![dD][89a-fA-F])[0-9a-fA-F]{4} | \\.?"
_PIECE = re.compile(rf"{_TEXT} | \$\{{", re.VERBOSE | re.DOTALL)
_PIECE_OF_TEMPLATE = re.compile(rf"{_TEXT} | \$\{{[^}}]*+\}}?", re.VERBOSE | re.DOTALL)


@dataclass(frozen=True)
class Builder:
    path: str
    report: Report
    interpolation: Callable[[str, p.Span], p.Expression]

    def block(self, tree: Parsed) -> s.Block:
        match tree.data, tree.children:
            case "block", [kind, name, *fields]:
                return s.Block(kind.value, _name(name), tuple(map(self._field, fields)), span=self._span(name))
            case "flow", [name, *fields, returns, body]:
                block = s.Block("flow", _name(name), tuple(map(self._field, fields)), span=self._span(name))
                return replace(block, returns=returns and self._value(returns), body=self._body(body))
            case _:
                name, *listeners = tree.children
                return s.Block(
                    "daemon", _name(name), listeners=tuple(map(self._listen, listeners)), span=self._span(name)
                )

    def expression(self, tree: Parsed) -> p.Expression:
        span = self._span(tree)
        children = tree.children
        match tree.data, children:
            case "variable", [name]:
                return p.Variable(_name(name), span=span)
            case "member", [owner, name]:
                return p.Member(self.expression(owner), _name(name), span=span)
            case "unary", [operator, operand]:
                return p.Unary(operator.value, self.expression(operand), span=span)
            case "binary", [left, operator, right]:
                return p.Binary(operator.value, self.expression(left), self.expression(right), span=span)
            case "items", _:
                return p.Items(tuple(map(self.expression, children)), span=span)
            case "entries", _:
                pairs = (entry.children for entry in children)
                return p.Entries(tuple((_name(key), self.expression(value)) for key, value in pairs), span=span)
            case _:
                return self._constant(children[0])

    def _listen(self, tree: Parsed) -> s.Listen:
        trigger, variable, body = tree.children
        return s.Listen(
            self._string(trigger), variable and self._word(variable), self._body(body), span=self._span(trigger)
        )

    def _body(self, tree: Parsed) -> s.Body:
        return tuple(map(self._line, tree.children)) if tree.data == "body" else (self._line(tree),)

    def _line(self, tree: Parsed) -> s.Line:
        match tree.data, tree.children:
            case "let" | "assign", [name, value]:
                return s.Binding(_name(name), self.expression(value), tree.data == "let", span=self._span(name))
            case "loop", [name, items, body]:
                return s.Loop(_name(name), self.expression(items), self._body(body), span=self._span(name))
            case "step", [name, persona, *items]:
                return s.Step(
                    _name(name), persona and self._word(persona), tuple(map(self._item, items)), span=self._span(name)
                )
            case "branch", [condition, then, otherwise]:
                rest = self._body(otherwise) if otherwise else ()
                return s.Branch(self.expression(condition), self._body(then), rest, span=self._span(tree))
            case _:
                return p.Return(tree.children[0] and self.expression(tree.children[0]), span=self._span(tree))

    def _item(self, tree: Parsed) -> s.Field | s.Operand | s.Invocation:
        match tree.data, tree.children:
            case "operand", [key, value]:
                return s.Operand(_name(key), self.expression(value), span=self._span(key))
            case "invocation", [path, *arguments]:
                return s.Invocation(self._word(path), tuple(map(self.expression, arguments)), span=self._span(tree))
            case _:
                return self._field(tree)

    def _field(self, tree: Parsed) -> s.Field:
        key, value = tree.children
        return s.Field(_name(key), self._value(value), span=self._span(key))

    def _value(self, tree: Parsed) -> s.Value:
        match tree.data, tree.children:
            case "values", items:
                return s.Values(tuple(map(self._value, items)), span=self._span(tree))
            case "word", [path, argument, bounds, optional]:
                ends = bounds and (self._atom(bounds.children[0]), self._atom(bounds.children[1]))
                text = self._word(path).text
                return s.Word(text, argument and self._value(argument), ends, bool(optional), span=self._span(tree))
            case _:
                return self._atom(tree)

    def _word(self, source: Parsed) -> s.Word:
        names = source.children if isinstance(source, Tree) else [source]
        return s.Word(".".join(map(_name, names)), span=self._span(source))

    def _atom(self, tree: Parsed) -> s.Atom:
        last, span = tree.children[-1], self._span(tree)
        if last.type == "STRING":
            return s.Atom("string", self._string(last), span=span)
        text = "".join(tree.children).replace("_", "")
        return s.Atom("number" if last.type == "NUMBER" else "quantity", text, span=span)

    def _constant(self, token: Token) -> p.Expression:
        span = self._span(token)
        if token.type == "CONSTANT":
            return p.Constant({"true": True, "false": False, "null": None}[token.value], span=span)
        if token.type == "STRING":
            parts = self._parts(token, _PIECE_OF_TEMPLATE)
            if all(isinstance(part, str) for part in parts):
                return p.Constant("".join(map(str, parts)), span=span)
            return p.TextLiteral(
                tuple(p.Constant(part) if isinstance(part, str) else part for part in parts), span=span
            )
        digits = token.replace("_", "")
        number = float(digits)
        if not math.isfinite(number) or number >= MAX_SAFE_INTEGER:
            self.report.error(
                DiagnosticCode.VALUE, span, "this number is too large to be exact", "keep it under 2^53, or quote it"
            )
            number = 0
        return p.Constant(int(number) if digits.isdigit() else number, span=span)

    def _string(self, token: Token) -> str:
        return "".join(map(str, self._parts(token, _PIECE)))

    def _parts(self, token: Token, pattern: re.Pattern[str]) -> list[str | p.Expression]:
        parts: list[str | p.Expression] = []
        start = self._span(token)
        end = start.line, start.column + 1
        for piece in pattern.findall(token[1:-1]):
            span = p.Span(self.path, *end, *(end := advance(*end, piece)))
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

    def _escape(self, code: str, span: p.Span) -> str:
        if len(code) > 1:
            return chr(int(code[1:], 16))
        if code not in _ESCAPES:
            self.report.error(
                DiagnosticCode.CHARACTER, span, f"`\\{code}` is not an escape", "write `\\\\` for a backslash"
            )
        return _ESCAPES.get(code, code)

    def _span(self, source: Parsed) -> p.Span:
        return span_of(source.meta if isinstance(source, Tree) else source, self.path)  # type: ignore[arg-type]


def _name(token: Any) -> str:
    # macOS may save `é` as two code points; it is the same name.
    return unicodedata.normalize("NFC", token.value)
