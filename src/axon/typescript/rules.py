"""What a script or an output type may not contain, each with what to write instead."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

from axon.typescript.bindings import bindings, declaration, declared, is_value
from axon.typescript.tree import TEXT_LITERALS, Kind, SyntaxTree
from axon.values import loses_digits

_RESERVED_NAME = re.compile(r"__(answer|ask|parse|keep|scope|step|axon.*)")
_IMPORTS = frozenset(
    {Kind.IMPORT, Kind.IMPORT_DECLARATION, Kind.IMPORT_EQUALS, Kind.IMPORT_TYPE},
)
_ROUNDED = (
    "This integer is past 2^53, so it would be rounded. Write an id as a string, in quotes. "
    "For exact arithmetic, write a bigint such as `123n`, and answer with its `String(…)`."
)


@dataclass(frozen=True)
class Fault:
    """One reason to reject a script or an output type, and where it is in the source."""

    position: int
    text: str


def escapes(tree: SyntaxTree) -> Iterator[Fault]:
    """Yields a fault for each way to switch the check off or to reach past it."""
    for node in tree.nodes:
        if node.kind in _IMPORTS or (node.kind == Kind.EXPORT_DECLARATION and node.get("module")):
            yield Fault(node.start, "Imports are not allowed. Every tool and its types are in scope already.")
        elif node.kind == Kind.META_PROPERTY and node.text.startswith("import"):
            yield Fault(node.start, "`import.meta` is not available: a script is not a file. Use the tools.")
        elif node.name.startswith("__") and _RESERVED_NAME.fullmatch(node.name):
            yield Fault(node.start, f"The name `{node.name}` is reserved. Choose another.")
    yield from _directives(tree)


def _directives(tree: SyntaxTree) -> Iterator[Fault]:
    """Comments such as `@ts-ignore`. The same words in a string do no harm."""
    if "@ts-" not in tree.source:
        return
    literals = sorted((node.start, node.end) for node in tree.find(*TEXT_LITERALS))
    for match in re.finditer(r"@ts-[\w-]*", tree.source):
        begun = bisect_right(literals, (match.start(), 0))
        is_in_literal = begun and literals[begun - 1][1] > match.start()
        if not is_in_literal:
            yield Fault(match.start(), f"`{match[0]}` is not allowed. Remove the comment and fix the error.")


def ambient(tree: SyntaxTree) -> Iterator[Fault]:
    """Yields a fault for each `declare` and each default export."""
    for node in tree.find(Kind.DECLARE, Kind.DEFAULT, Kind.EXPORT_ASSIGNMENT):
        if node.kind == Kind.DECLARE:
            yield Fault(node.start, "`declare` is not allowed. The tools are declared already: just call them.")
        else:
            yield Fault(node.start, "`export default` is not allowed. Write `const result = …`.")


def second_outputs(tree: SyntaxTree) -> Iterator[Fault]:
    """Yields a fault for each type named `Output`, which would take the place of the given one."""
    for one in bindings(tree):
        if one.name == "Output" and declaration(one).kind in (Kind.TYPE_ALIAS, Kind.INTERFACE, Kind.CLASS, Kind.ENUM):
            yield Fault(one.start, "`Output` is declared already. Remove this declaration, and use the given one.")


def rounded_integers(tree: SyntaxTree) -> Iterator[Fault]:
    """Yields a fault for each integer literal that would lose digits. One with a point or an exponent is a float."""
    for node in tree.find(Kind.NUMBER):
        text = node.text.replace("_", "").lower()
        if text.isdigit():
            integer = int(Decimal(text))  # `int` has a limit on the length of its text.
        elif text.startswith(("0x", "0o", "0b")):
            integer = int(text, 0)
        else:
            continue
        if loses_digits(integer):
            yield Fault(node.start, _ROUNDED)


def shadows(tree: SyntaxTree, tools: frozenset[str]) -> Iterator[Fault]:
    """Yields a fault for each variable with a tool's name. A look's variables stay, so it would hide the tool."""
    for name in declared(tree):
        if name.name in tools and is_value(name):
            yield Fault(name.start, hidden_tool(name.name))


def hidden_tool(name: str) -> str:
    """Returns the message for a variable that has the name of a tool."""
    return f"The variable `{name}` hides the tool of that name. Give it another name, such as `{name}Result`."
