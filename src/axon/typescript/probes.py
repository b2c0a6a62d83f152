"""The code that a check adds to a script, so that one pass of the compiler answers every question about it."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass

from axon.typescript.bindings import declared, is_value, uses
from axon.typescript.edits import Edit, Role, apply, insert, without_exports
from axon.typescript.tree import Kind, Node, Tree, outermost

_SCALARS = frozenset({Kind.NUMBER, Kind.STRING, Kind.PLAIN_TEMPLATE, Kind.TRUE, Kind.FALSE, Kind.NULL})
_CONTAINERS = frozenset({Kind.OBJECT_LITERAL, Kind.ARRAY_LITERAL, Kind.LIST})


@dataclass(frozen=True)
class TypedCall:
    """`parse<T>(…)` or `ask<T>(…)`."""

    callee: Node
    type: Node
    arguments: Node


def typed_calls(tree: Tree, builtins: frozenset[str]) -> list[TypedCall]:
    calls = []
    for name in sorted(builtins & tree.identifiers):
        for callee in uses(tree, name, top_level=False):
            call = next(callee.ancestors())
            types, arguments = call.get("type_arguments"), call.get("arguments")
            if call.get("callee") is callee and types and len(types.children) == 1 and arguments:
                calls.append(TypedCall(callee, types.children[0], arguments))
    # A call inside another's T never runs.
    live = set(outermost(node for call in calls for node in (call.callee, call.type)))
    return sorted((call for call in calls if call.callee in live), key=lambda call: call.callee.pos)


def nestable(tree: Tree, calls: list[TypedCall]) -> list[Edit]:
    """Makes the script fit in a block of its own, and puts each typed call's T where it can be read."""
    edits = without_exports(tree)
    for statement in tree.statements:
        if statement.kind == Kind.VARIABLE_STATEMENT and (variables := statement.children[-1]).is_var:
            edits.append(Edit(variables.start, variables.start + len("var"), "let"))
    for call in calls:
        at = call.callee.start
        edits += [Edit(at, at, f"__axonBuiltins(__axonType<{call.type.text}>().", "copy"), Edit(at, at, "is).", "type")]
    return sorted(edits, key=lambda edit: edit.start)


def readings(tree: Tree, template: Node | None, base: list[Edit]) -> Iterator[list[Edit]]:
    """Ways to hold the answer to `Output`. Each is sound, so it is enough that one of them passes.

    The first gives a variable's literals their context and the plainest errors, but fixes `{ issues: [] }`
    as empty for good. The others let the script go on building it.
    """
    answer, name = (_copy(template, base), template.name) if template else ("result", "result")
    end = len(tree.source)
    final = [Edit(end, end, "\n;", "final"), *_no_any(end, f"({answer}\n) satisfies Output", "final")]
    mentions = uses(tree, name, top_level=True) if name else []
    # A probe copies its value, so probes within probes would grow with the square of the script.
    stored = outermost(value for use in mentions for value in _stored(use))
    probes = [edit for value in stored for edit in _probe(value, _in_context(value, base))]
    variable = answer_variable(tree, template)
    value = variable.get("initializer") if variable and variable.kind == Kind.VARIABLE else None
    if not variable or not value:
        yield [*probes, *base, *final]
        return
    in_context = [*probes, insert(value.start, "("), *base, insert(value.end, ") satisfies Output")]
    is_const = next(variable.ancestors()).is_const
    if is_const and len(mentions) == 1 + bool(template) and not variable.get("type") and _is_data(value):
        yield in_context  # Data holds no `any`, so the costly search can be spared.
        return
    probed = [*probes, *_probe(value, f"({_copy(value, base)}) satisfies Output"), *base, *final]
    if variable.get("type"):
        yield probed
        return
    yield [*in_context, *final]
    if not is_const or any(use is not template and use.pos >= variable.end for use in mentions):
        yield [insert(variable.children[0].end, ": Output"), *probed]
        yield [*probes, *base, *final]


def answer_variable(tree: Tree, template: Node | None) -> Node | None:
    """The script's own declaration of the variable that is its answer."""
    name = template.name if template else "result"
    return next((one.parent for one in declared(tree) if one.name == name and is_value(one)), None)


def _is_data(value: Node) -> bool:
    """Whether it is made of literals alone, as most answers with no tools are."""
    for node in (queue := [value]):
        if node.kind == Kind.PROPERTY_ASSIGNMENT:
            queue += node.children[1:] if node.children[0].name else node.children
        elif node.kind in _CONTAINERS:
            queue += node.children
        elif node.kind not in _SCALARS:
            return False
    return True


def _stored(use: Node) -> list[Node]:
    """What is assigned to the variable, or assigned or pushed into it. Its declared type would hide an `any` there."""
    target = use
    while (parent := next(target.ancestors())).kind in (Kind.PROPERTY_ACCESS, Kind.ELEMENT_ACCESS):
        if parent.children[0] is not target:
            return []
        target = parent
    method, arguments = target.get("name"), parent.get("arguments")
    if method and method.name in ("push", "unshift") and arguments and parent.get("callee") is target:
        return [one.children[0] if one.kind == Kind.SPREAD else one for one in arguments.children]
    operator, value = parent.get("operator"), parent.get("right")
    assigns = operator and Kind.EQUALS <= operator.kind <= Kind.LAST_ASSIGNMENT and parent.get("left") is target
    return [value] if assigns and value else []


def _in_context(value: Node, base: list[Edit]) -> str:
    """A copy that has the value's own type. An assignment lends it the target's, as `[]` or `new Map()` need."""
    parent = next(value.ancestors())
    target = parent.get("left")
    if target and target.name:
        return f"({_copy(value, base)}) satisfies Output"
    return _copy(parent if target else value, base)


def _probe(value: Node, copy: str) -> list[Edit]:
    """`(probe, value)`: the value itself keeps its context and its errors."""
    return [
        insert(value.start, "("),
        *_no_any(value.start, copy, "copy"),
        insert(value.start, ","),
        insert(value.end, ")"),
    ]


def _no_any(at: int, expression: str, role: Role) -> list[Edit]:
    return [Edit(at, at, f"__axonSearch({expression}).", role), Edit(at, at, "clean", "no_any")]


def _copy(node: Node, base: list[Edit]) -> str:
    first, last = (bisect_left(base, at, key=lambda edit: edit.start) for at in (node.start, node.end))
    return apply(node.source, base[first:last], node.start, node.end).text
