"""Finds out from their syntax which TypeScript tools use `axon.context()`."""

import os
from collections.abc import Iterator, Mapping
from itertools import takewhile

from axon.typescript.tree import Kind, SyntaxNode, SyntaxTree, from_units

_OTHER_MEMBERS = ("idempotencyKey", "ToolError")
_SUFFIXES = (".d.ts", ".ts", ".mts", ".js", ".mjs", "/index")
_STRAIGHT_STATEMENTS = (Kind.VARIABLE_STATEMENT, Kind.EXPRESSION_STATEMENT, Kind.RETURN)
_EVALUATES_ITS_PARTS = (
    *(Kind.VARIABLE, Kind.VARIABLE_LIST, Kind.PROPERTY_ACCESS, Kind.CALL, Kind.AWAIT, Kind.AS, Kind.PARENTHESES),
    *(Kind.ARRAY_LITERAL, Kind.OBJECT_LITERAL, Kind.PROPERTY_ASSIGNMENT, *_STRAIGHT_STATEMENTS),
)


def may_read_context(file: str, trees: Mapping[str, SyntaxTree]) -> bool:
    """Whether a file, or one of `trees` that it imports at any depth, may get hold of `axon.context`."""
    reached = [file]
    for path in reached:
        if any(_member_read(node) not in _OTHER_MEMBERS for node in _mentions_of_axon(trees[path])):
            return True
        imported = set(_imported_modules(path, trees[path]))
        reached += [other for other in trees if other not in reached and _module_of(other) in imported]
    return False


def always_reads_context(function: SyntaxNode, tree: SyntaxTree) -> bool:
    """Whether a function of `tree` cannot return without calling `axon.context()`. In doubt, it gives False."""
    if function.kind not in (Kind.FUNCTION, Kind.FUNCTION_EXPRESSION, Kind.ARROW_FUNCTION, Kind.METHOD):
        return False
    mentions = _mentions_of_axon(tree)
    if any(_member_read(node) is None for node in mentions):  # The file may have an `axon` of its own.
        return False
    body = function.children[-1]
    returns = [node for node in tree.find(Kind.RETURN) if _contains(body, node)]
    for mention in mentions:
        if _member_read(mention) != "context" or not _contains(body, mention):
            continue
        _access, call, *_ = mention.ancestors()
        is_called = call.kind == Kind.CALL and call.start == mention.start
        may_return_first = any(statement.end <= mention.start for statement in returns)
        if is_called and not may_return_first and _is_unconditional(mention, function):
            return True
    return False


def _is_unconditional(node: SyntaxNode, function: SyntaxNode) -> bool:
    """Whether nothing between a node and its function, such as an `if`, a `try` or a `?.`, can skip or catch it."""
    for around in takewhile(lambda ancestor: ancestor is not function, node.ancestors()):
        if around.kind == Kind.BLOCK and around.parent is function:
            continue
        if around.kind not in _EVALUATES_ITS_PARTS or "?." in around.source[around.start : node.start]:
            return False
    return True


def _contains(outer: SyntaxNode, inner: SyntaxNode) -> bool:
    return outer.pos <= inner.pos and inner.end <= outer.end


def _mentions_of_axon(tree: SyntaxTree) -> list[SyntaxNode]:
    return [node for node in tree.find(Kind.IDENTIFIER) if node.name == "axon"]


def _member_read(mention: SyntaxNode) -> str | None:
    """Returns `context` for the `axon` in `axon.context`, and None for one that is used in any other way."""
    parent = mention.parent
    if parent is None or parent.kind not in (Kind.PROPERTY_ACCESS, Kind.QUALIFIED_NAME):
        return None
    if parent.children[0] is not mention:
        return None
    return parent.children[-1].name


def _imported_modules(path: str, tree: SyntaxTree) -> Iterator[str]:
    """Yields the module that each string with a relative path would name, be it in an `import` or an `import()`."""
    for literal in tree.find(Kind.STRING, Kind.PLAIN_TEMPLATE):
        text = from_units(literal.text)[1:-1]
        if text.startswith((".", "/")):
            yield _module_of(os.path.join(os.path.dirname(path), text))  # noqa: PTH118, PTH120


def _module_of(path: str) -> str:
    """Returns what all the ways to import one file have in common."""
    module = os.path.normpath(path)
    for suffix in _SUFFIXES:
        module = module.removesuffix(suffix)
    return module
