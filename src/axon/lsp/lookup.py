"""Answers the editor's questions about the cursor: what is written there, and what can be written there."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields

from lsprotocol.types import CompletionItem, CompletionItemKind

from axon.lang import CheckedProgram
from axon.lang.fields import FIELDS, STEP_FIELDS
from axon.lang.flows import signature
from axon.lang.inference import INT, type_name, without_null
from axon.lang.names import BUILT_IN_TYPES, Reference
from axon.lang.program import (
    Declaration,
    Flow,
    ListOf,
    Maybe,
    ModelName,
    Named,
    Program,
    Record,
    Rule,
    Scalar,
    Target,
    ToolBlock,
    Type,
    TypeScript,
)
from axon.lang.readers import UNKNOWN
from axon.lang.syntax import KINDS
from axon.lang.types import show
from axon.lsp.cursor import Cursor

_STATEMENTS = ("step", "let", "if", "else", "for", "return")
_CALLABLE = ("agent", "ensemble", "flow", "tool", "function")


def find_reference(cursor: Cursor, checked: CheckedProgram) -> Reference | None:
    """Returns the use or the declaration of a name that the cursor touches."""
    declared = (Reference(node.span, node.span) for node in _declarations(checked.program))
    touched = [reference for reference in (*checked.references, *declared) if cursor.touches(reference.span)]
    # `a.b` and `a` start together; the one that ends first is the nearer.
    return min(touched, key=lambda reference: (reference.span.end_line, reference.span.end_column), default=None)


def describe(cursor: Cursor, checked: CheckedProgram) -> str | None:
    """Returns the Markdown for a hover: a variable's type, a declaration's summary, or what a field is for."""
    reference = find_reference(cursor, checked)
    if reference is None:
        if cursor.in_text or cursor.key:
            return None
        return _field_docs(cursor).get(cursor.word)
    if reference.type:
        return _code_block(f"{cursor.word}: {type_name(reference.type)}")
    for node in _declarations(checked.program):
        if node.span == reference.definition:
            return _code_block(_summary(node))
    return None


def complete(cursor: Cursor, checked: CheckedProgram) -> list[CompletionItem]:
    """Returns what can be written at the cursor."""
    spec = FIELDS.get(cursor.block or "", {}).get(cursor.key or "")
    if cursor.in_text:
        if spec and spec.kinds == ("function",):  # A tool's `source` is written in quotes.
            return _name_items(spec.kinds, cursor, checked)
        return []
    if "." in cursor.typed:
        return _member_items(cursor, checked) + _name_items(("function",), cursor, checked)
    if spec:
        words = [CompletionItem(word, kind=CompletionItemKind.EnumMember) for word in spec.words]
        return words + _name_items(spec.kinds, cursor, checked)
    if cursor.key == "use":
        return _name_items(("persona",), cursor, checked)
    if cursor.key == "output" or (cursor.key and cursor.block in (None, "type")):
        return _name_items(("type",), cursor, checked)
    if cursor.block is None:
        return _keyword_items(KINDS)
    if cursor.block == "daemon":
        return _keyword_items(["listen"])
    if cursor.blocks[0] in ("flow", "daemon"):
        return _complete_in_body(cursor, checked)
    if cursor.key:
        return []
    return _field_items(cursor)


def _complete_in_body(cursor: Cursor, checked: CheckedProgram) -> list[CompletionItem]:
    variables = [
        CompletionItem(name, kind=CompletionItemKind.Variable, detail=type_name(reference.type or UNKNOWN))
        for name, reference in _variables(cursor, checked).items()
    ]
    if cursor.key or cursor.in_expression:
        return variables
    if cursor.block == "step":
        return _field_items(cursor) + _name_items(_CALLABLE, cursor, checked)
    statements = _keyword_items(_STATEMENTS) + variables
    if cursor.block == "flow" and cursor.opens_block:
        return _field_items(cursor) + statements
    return statements


def _keyword_items(words: Iterable[str]) -> list[CompletionItem]:
    return [CompletionItem(word, kind=CompletionItemKind.Keyword) for word in words]


def _field_docs(cursor: Cursor) -> Mapping[str, str]:
    if cursor.block == "step":
        return STEP_FIELDS
    return {key: spec.doc for key, spec in FIELDS.get(cursor.block or "", {}).items()}


def _field_items(cursor: Cursor) -> list[CompletionItem]:
    """Returns the fields that the block has not given yet."""
    return [
        CompletionItem(key, kind=CompletionItemKind.Field, insert_text=f"{key}: ", documentation=doc)
        for key, doc in _field_docs(cursor).items()
        if key not in cursor.keys
    ]


def _name_items(kinds: tuple[str, ...], cursor: Cursor, checked: CheckedProgram) -> list[CompletionItem]:
    """Returns the project's names of these kinds."""
    namespace, dot, _ = cursor.typed.rpartition(".")
    prefix = namespace + dot  # Editors replace only the word after the last dot.
    items = []
    for name, kind in _kinds_by_name(checked).items():
        if kind in kinds and name.startswith(prefix):
            icon = CompletionItemKind.Class if kind == "type" else CompletionItemKind.Reference
            items.append(CompletionItem(name.removeprefix(prefix), kind=icon, detail=kind))
    return items


def _kinds_by_name(checked: CheckedProgram) -> dict[str, str]:
    world = checked.world
    namespaces = {tool.partition(".")[0] for tool in world.tools} | world.open_namespaces
    kinds = {node.name: _kind(node) for node in _declarations(checked.program)}
    kinds |= dict.fromkeys((*BUILT_IN_TYPES, *sorted(world.types)), "type")
    kinds |= dict.fromkeys(sorted(namespaces), "namespace")
    kinds |= dict.fromkeys(sorted(world.tools), "function")
    return kinds


def _variables(cursor: Cursor, checked: CheckedProgram) -> dict[str, Reference]:
    """Returns what the declaration around the cursor has defined before it, by name."""
    variables = {}
    for reference in checked.references:
        span = reference.span
        is_definition = span == reference.definition and span.path == cursor.path
        if is_definition and (cursor.start_line, 0) < (span.line, span.end_column) < (cursor.line, cursor.column):
            variables[cursor.text_of(span)] = reference
    return variables


def _member_items(cursor: Cursor, checked: CheckedProgram) -> list[CompletionItem]:
    """Returns the fields that can follow a typed `variable.field.`."""
    name, *path, _ = cursor.typed.split(".")
    variable = _variables(cursor, checked).get(name)
    if variable is None or variable.type is None:
        return []
    if variable.is_step and not path:
        return [CompletionItem("output", kind=CompletionItemKind.Field, detail=type_name(variable.type))]
    members = _members(variable.type, checked.program)
    if variable.is_step:
        members = {"output": variable.type}
    for key in path:
        members = _members(members.get(key, UNKNOWN), checked.program)
    return [CompletionItem(key, kind=CompletionItemKind.Field, detail=show(type)) for key, type in members.items()]


def _members(type: Type, program: Program) -> Mapping[str, Type]:
    match without_null(type):
        case Named(name) if name in program.types:
            return program.types[name].fields
        case ListOf() | Scalar("String"):
            return {"length": INT}
        case _:
            return {}


def _declarations(program: Program) -> Iterator[Declaration]:
    for group in fields(program):
        yield from getattr(program, group.name).values()


def _kind(node: Declaration) -> str:
    if isinstance(node, Record):
        return "type"
    return type(node).__name__.removesuffix("Block").lower()


def _summary(node: Declaration) -> str:
    """Returns the declaration as it takes effect, defaults included."""
    if isinstance(node, Flow) and node.shield:
        return f"flow {signature(node)} {{\n    shield: {node.shield}\n}}"
    if isinstance(node, Flow):
        return f"flow {signature(node)}"
    body = "".join(f"    {line}\n" for line in _field_lines(node))
    if not body:
        return f"{_kind(node)} {node.name} {{}}"
    return f"{_kind(node)} {node.name} {{\n{body}}}"


def _field_lines(node: Declaration) -> Iterator[str]:
    if isinstance(node, Record):
        yield from (f"{key}: {show(type)}" for key, type in node.fields.items())
        return
    for key in FIELDS.get(_kind(node), ()):
        attribute = "returns" if key == "return" else key
        value = getattr(node, attribute, None)
        if value not in (None, ()):
            yield f"{key}: {_as_written(key, value)}"
    if isinstance(node, ToolBlock):
        if node.destructive:
            yield "risk: destructive"
        if node.read_only:
            yield "effects: <read>"
        if node.repeatable:
            yield "effects: <repeat>"


def _as_written(key: str, value: object) -> str:
    match value:
        case tuple():
            return f"[{', '.join(_as_written(key, item) for item in value)}]"
        case Target(name) | ModelName(name) | Rule(text=name):
            return name
        case Scalar() | ListOf() | Maybe() | Named() | TypeScript():
            return show(value)
        case float() if key != "confidence_threshold":  # Every other float is a duration.
            return f"{value:.12g}s"
        case str() if not value.isidentifier():
            return json.dumps(value, ensure_ascii=False)
        case _:
            return str(value)


def _code_block(text: str) -> str:
    longest_run = max((len(run) for run in re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest_run + 1)
    return f"{fence}axon\n{text}\n{fence}"
