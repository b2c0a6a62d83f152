"""The type of `ms` in `const sleep = (ms) => new Promise((go) => setTimeout(go, ms))`, which models leave out."""

from collections.abc import Iterator

from axon.typescript.edits import Edit, insert
from axon.typescript.tree import Kind, SyntaxNode, SyntaxTree


def typed_delays(tree: SyntaxTree) -> Iterator[Edit]:
    """Yields the edits that give the type `number` to each untyped parameter that is a delay of `setTimeout`.

    The compiler then checks the annotation like any other.
    """
    if "setTimeout" not in tree.identifiers:
        return
    parameters = (_parameter_named_by(delay) for delay in _delays(tree))
    for parameter in dict.fromkeys(filter(None, parameters)):
        function = next(parameter.ancestors())
        if len(parameter.children) > 1 or _has_type_from_context(function):
            continue
        if "(" in tree.source[function.start : parameter.start]:
            yield insert(parameter.end, ": number")
        else:
            yield insert(parameter.start, "(")
            yield insert(parameter.end, ": number)")


def _delays(tree: SyntaxTree) -> Iterator[SyntaxNode]:
    """The names in the second argument of each `setTimeout`, as in `ms` or `seconds * 1000`."""
    for call in tree.find(Kind.CALL):
        callee, arguments = call.get("callee"), call.get("arguments")
        if callee and callee.name == "setTimeout" and arguments and len(arguments.children) > 1:
            delay = arguments.children[1]
            operands = delay.children if delay.kind == Kind.BINARY else [delay]
            yield from (operand for operand in operands if operand.name)


def _parameter_named_by(use: SyntaxNode) -> SyntaxNode | None:
    """The nearest parameter of that name among the functions around `use`."""
    for around in use.ancestors():
        if around.kind not in (Kind.ARROW_FUNCTION, Kind.FUNCTION, Kind.FUNCTION_EXPRESSION):
            continue
        for part in around.children:
            for node in part.children:
                if node.kind == Kind.PARAMETER and (name := node.get("name")) and name.name == use.name:
                    return node
    return None


def _has_type_from_context(function: SyntaxNode) -> bool:
    if function.kind == Kind.FUNCTION:
        return False
    owner = next(function.ancestors())
    return owner.kind != Kind.VARIABLE or owner.get("type") is not None
