"""The `declare` blocks that the model reads and the compiler checks against, and the joining of toolboxes."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from textwrap import indent

from axon.errors import ProjectError
from axon.tools.names import BUILT_INS, KEYWORDS, is_identifier, member, needed, rename, type_name
from axon.tools.tool import Tool, Toolbox


def declare(tools: Sequence[Tool], types: Mapping[str, str] | None = None) -> str:
    """Declares the tools, the types that they need and any further `types`. Their order makes no difference."""
    named = dict(types or {})
    namespaces: dict[str, list[str]] = defaultdict(list)
    functions = []
    for tool in sorted(tools, key=lambda tool: tool.name):
        for name, declaration in tool.types.items():
            if named.setdefault(name, declaration) != declaration:
                raise ProjectError(f"`{tool.name}` uses a second type named `{name}`. Rename one of the two.")
        namespace, dot, name = tool.name.partition(".")
        if dot:
            namespaces[namespace].append(documented(tool.doc, f"{member(name)}{tool.signature};"))
        else:
            functions.append(documented(tool.doc, f"declare function {tool.name}{tool.signature};"))
    blocks = [f"declare const {name}: {block(members)};" for name, members in namespaces.items()]
    return "\n".join([*(named[name] for name in sorted(named)), *blocks, *functions])


def doc_comment(text: str) -> str:
    """`text` as a comment that it cannot leave, or nothing if it is blank."""
    visible = ("".join(c for c in line.expandtabs(4) if c.isprintable() or c.isspace()) for line in text.splitlines())
    text = "\n".join(line.rstrip() for line in visible).strip().replace("*/", "*\\/")
    text = re.sub("@(?=ts-)", "@ ", text, flags=re.IGNORECASE)
    if "\n" not in text:
        return f"/** {text} */" if text else ""
    return "\n".join(["/**", *(f" * {line}".rstrip() for line in text.split("\n")), " */"])


def documented(doc: str, declaration: str) -> str:
    comment = doc_comment(doc)
    return f"{comment}\n{declaration}" if comment else declaration


def block(members: Iterable[str]) -> str:
    return "{\n" + indent("\n".join(members), "  ") + "\n}"


def check_namespace(name: str, file: Path | None = None) -> None:
    """Raises unless a script could call a namespace, or a tool with none, by this name."""
    place = f"{file}: " if file else ""
    if name in BUILT_INS:
        raise ProjectError(f"{place}`{name}` cannot name a tool or a namespace: scripts already use it. Rename it.")
    if name in KEYWORDS or not is_identifier(name):
        raise ProjectError(
            f"{place}`{name}` cannot name a tool or a namespace: it is not a TypeScript identifier."
            " Rename it, with letters, digits and `_`, to something that is not a keyword."
        )


def merge(toolboxes: Iterable[Toolbox]) -> Toolbox:
    """One toolbox, whose `close` closes them all.

    Different types with one name get their namespace as a prefix, as in `bank_Invoice`. If just one of them is
    exported it keeps the bare name; if several are, none does, so an output type cannot mean the wrong one.
    """
    boxes = list(toolboxes)
    _check_names([tool.name for box in boxes for tool in box.tools])
    tools: list[Tool] = []
    exported: dict[str, str] = {}
    for box, names in zip(boxes, _new_type_names(boxes), strict=True):
        exported |= _renamed(box.types, names)
        tools += (
            replace(tool, signature=rename(tool.signature, names), types=_renamed(tool.types, names))
            for tool in box.tools
        )

    def close() -> None:
        for box in boxes:
            box.close()

    return Toolbox(tuple(tools), exported, close)


def _check_names(names: Sequence[str]) -> None:
    namespaces = {name.partition(".")[0] for name in names if "." in name}
    seen = set()
    for name in names:
        check_namespace(name.partition(".")[0])
        if name in seen:
            raise ProjectError(f"Two tools are named `{name}`. Rename one of them.")
        if name in namespaces:
            raise ProjectError(f"`{name}` is both a tool and a namespace. Rename one of them.")
        seen.add(name)


def _new_type_names(boxes: Sequence[Toolbox]) -> list[dict[str, str]]:
    """For each box, the new name of each type that cannot keep its own."""
    scopes = [{**box.types, **{n: t for tool in box.tools for n, t in tool.types.items()}} for box in boxes]
    users: dict[str, list[int]] = defaultdict(list)
    for index, scope in enumerate(scopes):
        for name in scope:
            users[name].append(index)

    taken = set(users)
    renames: list[dict[str, str]] = [{} for _ in boxes]
    for name in sorted(name for name in users if len(users[name]) > 1):
        # Equal text is not enough: what the text refers to must be equal too.
        by_meaning: dict[frozenset[tuple[str, str]], list[int]] = defaultdict(list)
        for index in users[name]:
            by_meaning[frozenset(needed(name, scopes[index]).items())].append(index)
        groups = list(by_meaning.values())
        exporters = [group for group in groups if any(name in boxes[index].types for index in group)]
        keeper = None if len(exporters) > 1 else (exporters or groups)[0]
        for group in groups:
            if group is not keeper:
                owner = next((tool.name.partition(".")[0] for tool in boxes[group[0]].tools), "other")
                taken.add(new := type_name(f"{owner}_{name}", taken))
                for index in group:
                    renames[index][name] = new
    return renames


def _renamed(types: Mapping[str, str], names: Mapping[str, str]) -> dict[str, str]:
    return {names.get(name, name): rename(declaration, names) for name, declaration in types.items()}
