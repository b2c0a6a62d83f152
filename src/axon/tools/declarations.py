"""Writes the `declare` blocks that the model reads and the compiler checks against, and merges toolboxes."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from textwrap import indent

from axon.errors import ToolDefinitionError
from axon.tools.names import BUILT_INS, KEYWORDS, is_identifier, member_name, needed, rename_types, type_name
from axon.tools.tool import LoadedTool, Toolbox


def declare(tools: Sequence[LoadedTool], types: Mapping[str, str] | None = None) -> str:
    """Returns the TypeScript that declares the tools, the types that they need and any further `types`.

    The order of the tools makes no difference. Raises `ToolDefinitionError` if two different types have one name.
    """
    named = dict(types or {})
    namespaces: dict[str, list[str]] = defaultdict(list)
    functions = []
    for tool in sorted(tools, key=lambda tool: tool.name):
        for name, declaration in tool.types.items():
            if named.setdefault(name, declaration) != declaration:
                raise ToolDefinitionError(f"`{tool.name}` uses a second type named `{name}`. Rename one of the two.")
        namespace, dot, name = tool.name.partition(".")
        if dot:
            namespaces[namespace].append(documented(tool.doc, f"{member_name(name)}{tool.signature};"))
        else:
            functions.append(documented(tool.doc, f"declare function {tool.name}{tool.signature};"))
    blocks = [f"declare const {name}: {block(members)};" for name, members in namespaces.items()]
    return "\n".join([*(named[name] for name in sorted(named)), *blocks, *functions])


def doc_comment(text: str) -> str:
    """Returns `text` as a doc comment, or "" if it is blank.

    The text can neither close the comment nor give the compiler a directive such as `@ts-ignore`.
    """
    text = "\n".join(_visible(line) for line in text.splitlines()).strip()
    if not text:
        return ""
    text = text.replace("*/", "*\\/")
    text = re.sub("@(?=ts-)", "@ ", text, flags=re.IGNORECASE)
    if "\n" not in text:
        return f"/** {text} */"
    lines = [f" * {line}".rstrip() for line in text.split("\n")]
    return "\n".join(["/**", *lines, " */"])


def _visible(line: str) -> str:
    return "".join(letter for letter in line.expandtabs(4) if letter.isprintable() or letter.isspace()).rstrip()


def documented(doc: str, declaration: str) -> str:
    """Returns `declaration`, below `doc` as a comment unless that is blank."""
    if comment := doc_comment(doc):
        return f"{comment}\n{declaration}"
    return declaration


def block(members: Iterable[str]) -> str:
    """Returns the members between braces, indented, each on a line of its own."""
    return "{\n" + indent("\n".join(members), "  ") + "\n}"


def check_namespace(name: str, file: Path | None = None) -> None:
    """Raises `ToolDefinitionError` unless a script can use `name` for a namespace, or for a tool that has none."""
    place = f"{file}: " if file else ""
    if name in BUILT_INS:
        raise ToolDefinitionError(
            f"{place}`{name}` cannot name a tool or a namespace: scripts already use it. Rename it."
        )
    if name in KEYWORDS or not is_identifier(name):
        raise ToolDefinitionError(
            f"{place}`{name}` cannot name a tool or a namespace: it is not a TypeScript identifier."
            " Rename it, with letters, digits and `_`, to something that is not a keyword."
        )


def merge(toolboxes: Iterable[Toolbox]) -> Toolbox:
    """Returns one toolbox with the tools and types of all, whose `close` closes them all.

    Different types with one name get their namespace as a prefix, as in `bank_Invoice`. If just one of them is
    exported it keeps the bare name; if several are, none does, so an output type cannot mean the wrong one.
    """
    boxes = list(toolboxes)
    _check_names([tool.name for box in boxes for tool in box.tools])
    tools: list[LoadedTool] = []
    exported: dict[str, str] = {}
    classes: dict[str, object] = {}
    for box, names in zip(boxes, _new_type_names(boxes), strict=True):
        exported |= _renamed(box.types, names)
        classes |= {names.get(name, name): cls for name, cls in box.computing_classes.items() if name in box.types}
        tools += (
            replace(tool, signature=rename_types(tool.signature, names), types=_renamed(tool.types, names))
            for tool in box.tools
        )

    def close() -> None:
        for box in boxes:
            box.close()

    return Toolbox(tuple(tools), exported, close, classes)


def _check_names(names: Sequence[str]) -> None:
    namespaces = {name.partition(".")[0] for name in names if "." in name}
    seen = set()
    for name in names:
        check_namespace(name.partition(".")[0])
        if name in seen:
            raise ToolDefinitionError(f"Two tools are named `{name}`. Rename one of them.")
        if name in namespaces:
            raise ToolDefinitionError(f"`{name}` is both a tool and a namespace. Rename one of them.")
        seen.add(name)


def _new_type_names(boxes: Sequence[Toolbox]) -> list[dict[str, str]]:
    """Returns, for each toolbox, the new name of each type that cannot keep its own."""
    scopes = [_all_types(box) for box in boxes]
    users: dict[str, list[int]] = defaultdict(list)  # By a type's name, the indexes of the toolboxes that have it.
    for index, scope in enumerate(scopes):
        for name in scope:
            users[name].append(index)

    taken = set(users)
    renames: list[dict[str, str]] = [{} for _ in boxes]
    for name in sorted(name for name in users if len(users[name]) > 1):
        # Equal text is not enough: what the text refers to must be equal too.
        by_meaning: dict[frozenset[tuple[str, str]], list[int]] = defaultdict(list)
        for index in users[name]:
            meaning = frozenset(needed(name, scopes[index]).items())
            by_meaning[meaning].append(index)
        groups = list(by_meaning.values())
        keeper = _group_that_keeps(name, groups, boxes)
        for group in groups:
            if group is keeper:
                continue
            new_name = type_name(f"{_prefix_of(boxes[group[0]])}_{name}", taken)
            taken.add(new_name)
            for index in group:
                renames[index][name] = new_name
    return renames


def _all_types(box: Toolbox) -> dict[str, str]:
    types = dict(box.types)
    for tool in box.tools:
        types.update(tool.types)
    return types


def _group_that_keeps(name: str, groups: list[list[int]], boxes: Sequence[Toolbox]) -> list[int] | None:
    """Returns the group of toolboxes whose type keeps the bare `name`, or None if several groups export theirs."""
    exporters = [group for group in groups if any(name in boxes[index].types for index in group)]
    if len(exporters) > 1:
        return None
    if exporters:
        return exporters[0]
    return groups[0]


def _prefix_of(box: Toolbox) -> str:
    if not box.tools:
        return "other"
    return box.tools[0].name.partition(".")[0]


def _renamed(types: Mapping[str, str], names: Mapping[str, str]) -> dict[str, str]:
    return {names.get(name, name): rename_types(declaration, names) for name, declaration in types.items()}
