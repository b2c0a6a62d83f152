"""What earlier scripts have done with a variable, as far as that bears on its type in later ones."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from axon.typescript.bindings import declaration, declared, is_in_function, is_value, uses
from axon.typescript.tree import ACCESSES, Kind, SyntaxNode, SyntaxTree, without_parentheses

_TRANSPARENT = (Kind.PARENTHESES, Kind.NON_NULL)
_KEYS = (Kind.STRING, Kind.PLAIN_TEMPLATE, Kind.NUMBER, Kind.IDENTIFIER)
_TESTS = frozenset({"===", "!==", "==", "!=", "instanceof", "in", "&&", "||", "??", ","})
_PREDICATE_METHOD = re.compile(r"every|is[A-Z].*")


@dataclass(frozen=True)
class VariableHistory:
    """A top-level variable of an earlier script, whose type could be written down in place of its history."""

    name: str
    is_const: bool
    open_start: str | None
    """Set if assignments or pushes settle its type: what follows the name, such as ` = []`. It may be empty."""
    is_assigned: bool
    is_assigned_in_function: bool
    holds_a_test: bool
    """Whether it holds what a call gave that may be a type predicate. If that is a boolean, it narrows others."""
    paths: tuple[str, ...]
    """The parts of it that scripts have named, such as `!.items![0]`. Each may have been narrowed."""


def history_of(name: str, trees: Sequence[SyntaxTree]) -> VariableHistory | None:
    """Reads a variable's history from the script that declares it, and from the later ones that name it.

    Returns None if its type is not all that the compiler knows of it, as when a test of it is kept in a constant.
    """
    binding = next(one for one in declared(trees[0]) if one.name == name and is_value(one))
    variable = declaration(binding)
    variables = next(variable.ancestors())
    is_pattern = variable.get("name") is not binding
    if variable.kind != Kind.VARIABLE or variables.is_var or (is_pattern and variables.is_const):
        return None

    mentions = [use for tree in trees for use in uses(tree, name, top_level=True) if not _is_property_name(use)]
    assignments = [use for use in mentions if use.is_assigned]
    if not assignments and any(name in _tied_names(tree) for tree in trees):
        return None
    test = _kept_test(variable)
    if test and test.kind != Kind.CALL:
        return None
    open_start = None if is_pattern else _open_start(variable)
    if open_start is not None and any(_is_empty_array(next(use.ancestors()).get("right")) for use in assignments):
        return None
    return VariableHistory(
        name,
        is_const=variables.is_const,
        open_start=open_start,
        is_assigned=bool(assignments),
        is_assigned_in_function=any(map(is_in_function, assignments)),
        holds_a_test=test is not None,
        paths=tuple(
            sorted({path for use in mentions for path in _paths_from(use)}, key=lambda path: (len(path), path))
        ),
    )


def _is_property_name(name: SyntaxNode) -> bool:
    parent = next(name.ancestors())
    return parent.kind == Kind.PROPERTY_ACCESS and parent.children[0] is not name


def _open_start(variable: SyntaxNode) -> str | None:
    if variable.get("type"):
        return None
    value = variable.get("initializer")
    if _is_empty_array(value):
        return " = []"
    if next(variable.ancestors()).is_const:
        return None
    if value is None or without_parentheses(value).text in ("null", "undefined"):
        return ""
    return None


def _is_empty_array(value: SyntaxNode | None) -> bool:
    return value is not None and value.kind == Kind.ARRAY_LITERAL and not value.children[0].children


def _paths_from(use: SyntaxNode) -> Iterator[str]:
    """Each path of properties and plain keys that starts at a use, except one that is only called."""
    path = ""
    node = use
    while (parent := next(node.ancestors())).kind in (*ACCESSES, *_TRANSPARENT) and parent.children[0] is node:
        node = parent
        key = node.children[-1]
        if node.kind in _TRANSPARENT:
            continue
        if key.kind not in _KEYS or next(node.ancestors()).get("callee") is node:
            return
        path += f"!.{key.text}" if node.kind == Kind.PROPERTY_ACCESS else f"![{key.text}]"
        yield path


def _tied_names(tree: SyntaxTree) -> set[str]:
    """The names by which the compiler recognizes what it has narrowed: in a constant's test, or as a key."""
    names = {access.children[-1].name for access in tree.find(Kind.ELEMENT_ACCESS)}
    for binding in declared(tree):
        if test := _kept_test(declaration(binding)):
            names.update(_tested_names(test))
    return names


def _kept_test(variable: SyntaxNode) -> SyntaxNode | None:
    """The value of a constant such as `const isText = typeof x === "string"`, by which a later `if` narrows `x`."""
    value = variable.get("initializer")
    if not value or variable.get("type") or not next(variable.ancestors()).is_const or not any(_tested_names(value)):
        return None
    return without_parentheses(value)


def _tested_names(value: SyntaxNode) -> Iterator[str]:
    """The variables that an expression could narrow, as a condition or as the tag of a union."""
    queue = [value]
    for node in queue:
        operator = node.get("operator")
        if node.name:
            yield node.name
        elif node.kind in (*_TRANSPARENT, *ACCESSES, Kind.TYPEOF, Kind.PREFIX_UNARY, Kind.SATISFIES):
            queue.append(node.children[0])
        elif operator and operator.text in _TESTS:
            queue += node.children
        elif node.kind == Kind.CALL and _may_be_predicate(node.children[0]):
            queue += [node.children[0], *node.children[-1].children]


def _may_be_predicate(callee: SyntaxNode) -> bool:
    method = callee.get("name")
    return method is None or _PREDICATE_METHOD.fullmatch(method.name) is not None
