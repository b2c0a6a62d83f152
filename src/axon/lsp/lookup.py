"""What can be written at the cursor, and what is written there."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import fields

from lsprotocol.types import CompletionItem
from lsprotocol.types import CompletionItemKind as Kind

from axon.lang import CheckedProgram
from axon.lang import program as p
from axon.lang.fields import FIELDS, STEP_FIELDS
from axon.lang.flows import signature
from axon.lang.names import BUILT_IN_TYPES, Reference
from axon.lang.syntax import KINDS
from axon.lang.types import show
from axon.lsp.cursor import Cursor

_STATEMENTS = ("step", "let", "if", "else", "for", "return")
_CALLED = ("agent", "ensemble", "flow", "tool", "function")


def find_reference(cursor: Cursor, checked: CheckedProgram) -> Reference | None:
    declared = (Reference(node.span, node.span) for node in _declarations(checked.program))
    touched = [reference for reference in (*checked.references, *declared) if cursor.touches(reference.span)]
    # `a.b` and `a` start together; the one that ends first is the nearer.
    return min(touched, key=lambda reference: (reference.span.end_line, reference.span.end_column), default=None)


def describe(cursor: Cursor, checked: CheckedProgram) -> str | None:
    """Markdown for a hover."""
    if reference := find_reference(cursor, checked):
        if reference.type:
            return _code(f"{cursor.word}: {reference.type}")
        return next(
            (_code(_summary(n)) for n in _declarations(checked.program) if n.span == reference.definition), None
        )
    return None if cursor.in_text or cursor.key else _field_docs(cursor).get(cursor.word)


def complete(cursor: Cursor, checked: CheckedProgram) -> list[CompletionItem]:
    block = cursor.blocks[-1] if cursor.blocks else None
    setting = FIELDS.get(block or "", {}).get(cursor.key or "")
    if cursor.in_text:
        return list(_named(("function",), cursor, checked)) if setting and "function" in setting.kinds[:1] else []
    if "." in cursor.typed:
        return [*_members(cursor, checked), *_named(("function",), cursor, checked)]
    if setting:
        words = (CompletionItem(word, kind=Kind.EnumMember) for word in setting.words)
        return [*words, *_named(setting.kinds, cursor, checked)]
    if cursor.key == "use":
        return list(_named(("persona",), cursor, checked))
    if cursor.key == "output" or (cursor.key and block in (None, "type")):
        return list(_named(("type",), cursor, checked))
    if block is None or block == "daemon":
        return [CompletionItem(word, kind=Kind.Keyword) for word in (("listen",) if block else KINDS)]
    if cursor.blocks[0] not in ("flow", "daemon"):
        return [] if cursor.key else _fields(cursor)
    variables = [CompletionItem(n, kind=Kind.Variable, detail=r.type) for n, r in _variables(cursor, checked).items()]
    if cursor.key or cursor.in_expression:
        return variables
    if block == "step":
        return [*_fields(cursor), *_named(_CALLED, cursor, checked)]
    return [*(CompletionItem(word, kind=Kind.Keyword) for word in _STATEMENTS), *variables]


def _field_docs(cursor: Cursor) -> Mapping[str, str]:
    block = cursor.blocks[-1] if cursor.blocks else ""
    return STEP_FIELDS if block == "step" else {key: setting.doc for key, setting in FIELDS.get(block, {}).items()}


def _fields(cursor: Cursor) -> list[CompletionItem]:
    unused = ((key, doc) for key, doc in _field_docs(cursor).items() if key not in cursor.keys)
    return [CompletionItem(key, kind=Kind.Field, insert_text=f"{key}: ", documentation=doc) for key, doc in unused]


def _named(kinds: tuple[str, ...], cursor: Cursor, checked: CheckedProgram) -> Iterator[CompletionItem]:
    world, names = checked.world, {n.name: _kind(n) for n in _declarations(checked.program)}
    names |= dict.fromkeys((*BUILT_IN_TYPES, *sorted(world.types)), "type")
    names |= dict.fromkeys(
        sorted({tool.partition(".")[0] for tool in world.tools} | world.open_namespaces), "namespace"
    )
    names |= dict.fromkeys(sorted(world.tools), "function")
    written = "".join(cursor.typed.rpartition(".")[:2])  # Editors replace only the word after the last dot.
    for name, kind in names.items():
        if kind in kinds and name.startswith(written):
            yield CompletionItem(
                name[len(written) :], kind=Kind.Class if kind == "type" else Kind.Reference, detail=kind
            )


def _variables(cursor: Cursor, checked: CheckedProgram) -> dict[str, Reference]:
    """What this declaration has defined before the cursor."""
    return {
        cursor.text_of(reference.span): reference
        for reference in checked.references
        if reference.span == reference.definition
        and reference.span.path == cursor.path
        and (cursor.start_line, 0) < (reference.span.line, reference.span.end_column) < (cursor.line, cursor.column)
    }


def _members(cursor: Cursor, checked: CheckedProgram) -> list[CompletionItem]:
    name, *path, _ = cursor.typed.split(".")
    if not (variable := _variables(cursor, checked).get(name)):
        return []

    def members(type: str) -> Mapping[str, str]:
        if record := checked.program.types.get(type.removesuffix("?")):
            return {key: show(field) for key, field in record.fields.items()}
        return {"length": "Int"} if type.startswith(("List<", "String")) else {}

    is_step = cursor.lines[variable.span.line - 1][: variable.span.column - 1].split()[-1:] == ["step"]
    found = {"output": variable.type or ""} if is_step else members(variable.type or "")
    for key in path:
        found = members(found.get(key, ""))
    return [CompletionItem(key, kind=Kind.Field, detail=type) for key, type in found.items()]


def _declarations(program: p.Program) -> Iterator[p.Declaration]:
    for group in fields(program):
        yield from getattr(program, group.name).values()


def _kind(node: p.Declaration) -> str:
    return "type" if isinstance(node, p.Record) else type(node).__name__.lower()


def _summary(node: p.Declaration) -> str:
    """The declaration as it takes effect, defaults included."""
    if isinstance(node, p.Flow):
        return f"flow {signature(node)}"
    if isinstance(node, p.Record):
        lines = [f"{key}: {show(type)}" for key, type in node.fields.items()]
    else:
        values = (
            (key, getattr(node, "returns" if key == "return" else key, None)) for key in FIELDS.get(_kind(node), ())
        )
        lines = [f"{key}: {_value(key, value)}" for key, value in values if value not in (None, ())]
        if isinstance(node, p.ToolBlock):
            lines += ["risk: destructive"] * node.destructive + ["effects: <read>"] * node.read_only
            lines += ["effects: <repeat>"] * node.repeatable
    body = "".join(f"\n    {line}" for line in lines) + "\n" * bool(lines)
    return f"{_kind(node)} {node.name} {{{body}}}"


def _value(key: str, value: object) -> str:
    match value:
        case tuple():
            return f"[{', '.join(_value(key, item) for item in value)}]"
        case p.Target(name):
            return name
        case p.Scalar() | p.ListOf() | p.Maybe() | p.Named() | p.TypeScript():
            return show(value)
        case float() if key != "confidence_threshold":
            return f"{value:.12g}s"
        case str() if not value.isidentifier():
            return show(p.TypeScript(value))
        case _:
            return str(value)


def _code(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}axon\n{text}\n{fence}"
