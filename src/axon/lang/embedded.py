"""Declarations that were made in Python, as plain data. They join those of the files, and pass the same checks."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

from axon.lang.diagnostics import DiagnosticCode, Report
from axon.lang.program import Constant, Node, Rule, Span
from axon.lang.syntax import Atom, Block, Field, PythonOutput, Value, Values, Word

ValueKind: TypeAlias = Literal["string", "number", "quantity", "word", "list", "rule", "rule function", "python type"]


@dataclass(frozen=True)
class EmbeddedValue:
    """The value of one field. What only Python can hold, a function or a type, stands here by its `key`."""

    kind: ValueKind
    text: str = ""
    items: tuple["EmbeddedValue", ...] = ()
    """Those of a list. A Python type has one: the name of the first agent that returns it."""
    key: str = ""


@dataclass(frozen=True)
class EmbeddedBlock(Node):
    """One declaration. Its span is the line of Python that made it."""

    kind: str
    name: str
    fields: Mapping[str, EmbeddedValue] = field(default_factory=dict)


def dumps(blocks: Sequence[EmbeddedBlock]) -> str:
    """Returns the text that a run stores. It has no spans, so a line that only moves is no new version."""

    def plain(value: EmbeddedValue) -> list[object]:
        return [value.kind, value.text, [plain(item) for item in value.items], value.key]

    return json.dumps(
        [[block.kind, block.name, {key: plain(value) for key, value in block.fields.items()}] for block in blocks]
    )


def loads(text: str) -> list[EmbeddedBlock]:
    """Returns the blocks that `dumps` gave as `text`."""

    def value_of(plain: list[Any]) -> EmbeddedValue:
        kind, text, items, key = plain
        return EmbeddedValue(kind, text, tuple(map(value_of, items)), key)

    return [
        EmbeddedBlock(kind, name, {key: value_of(plain) for key, plain in fields.items()})
        for kind, name, fields in json.loads(text)
    ]


def as_syntax(block: EmbeddedBlock, report: Report) -> Block:
    """Returns the block as the parser would have read it from a file, and reports what the parser would have."""
    span = block.span
    source = block.fields.get("source")
    is_named_after_its_function = source is not None and source.text == block.name
    if not (re.fullmatch(r"[^\W\d]\w*", block.name) or is_named_after_its_function):
        hint = "use letters, digits and `_`"
        report.error(DiagnosticCode.SYNTAX, span, f"`{block.name[:40]}` cannot be a name", hint)
    values = {key: _value(value, span, report) for key, value in block.fields.items()}
    fields = tuple(Field(key, value, span=span) for key, value in values.items() if value is not None)
    return Block(block.kind, block.name, fields, span=span)


def _value(value: EmbeddedValue, span: Span, report: Report) -> Value | None:
    match value.kind:
        case "string" | "number" | "quantity":
            return Atom(value.kind, value.text, span=span)
        case "word":
            return Word(value.text, span=span)
        case "list":
            items = (_value(item, span, report) for item in value.items)
            return Values(tuple(item for item in items if item is not None), span=span)
        case "rule":
            return _rule(value.text, span, report)
        case "rule function":  # Where the function is gone, every call asks.
            return Rule(Constant(True, span=span), value.text, function=value.key, span=span)
        case "python type":
            return PythonOutput(value.text, value.key, first_agent=value.items[0].text, span=span)


def _rule(text: str, span: Span, report: Report) -> Rule | None:
    from axon.lang.parser import parse_rule

    own_report = Report()
    rule = parse_rule(text, span, own_report)
    report.extend(replace(diagnostic, span=span) for diagnostic in own_report.diagnostics)
    return rule
