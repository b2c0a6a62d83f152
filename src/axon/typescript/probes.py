"""The code that a check adds to a script, so that one pass of the compiler answers every question about it."""

from collections.abc import Iterator
from dataclasses import dataclass

from axon.typescript.bindings import declared, is_value, uses
from axon.typescript.edits import Edit, Role, apply, insert, without_exports
from axon.typescript.tree import Kind, Node, Tree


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
    return sorted(calls, key=lambda call: call.callee.pos)


def nestable(tree: Tree, calls: list[TypedCall]) -> list[Edit]:
    """Makes the script fit in a block of its own, and puts each typed call's T where it can be read."""
    edits = without_exports(tree)
    for statement in tree.statements:
        if statement.kind == Kind.VARIABLE_STATEMENT and (variables := statement.children[-1]).is_var:
            edits.append(Edit(variables.start, variables.start + len("var"), "let"))
    for call in calls:
        at = call.callee.start
        edits += [Edit(at, at, f"__axonBuiltins(__axonType<{call.type.text}>().", "copy"), Edit(at, at, "is).", "type")]
    return edits


def readings(tree: Tree, template: Node | None, base: list[Edit]) -> Iterator[list[Edit]]:
    """Ways to hold the answer to `Output`. Each is sound, so it is enough that one of them passes.

    The first gives a variable's literals their context and the plainest errors, but fixes `{ issues: [] }`
    as empty for good. The others let the script go on building it.
    """
    answer, name = (_copy(template, base), template.name) if template else ("result", "result")
    end = len(tree.source)
    final = [Edit(end, end, "\n;", "final"), *_no_any(end, f"({answer}\n) satisfies Output", "final")]
    mentions = uses(tree, name, top_level=True) if name else []
    probes = [edit for use in mentions for edit in _assignment_probe(use, base)]
    variable = answer_variable(tree, template)
    value = variable.get("initializer") if variable and variable.kind == Kind.VARIABLE else None
    if not variable or not value:
        yield [*probes, *base, *final]
        return
    probed = [*probes, *_probe(value, f"({_copy(value, base)}) satisfies Output"), *base, *final]
    if variable.get("type"):
        yield probed
        return
    yield [*probes, insert(value.start, "("), *base, insert(value.end, ") satisfies Output"), *final]
    if any(use is not template and use.pos >= variable.end for use in mentions):
        yield [insert(variable.children[0].end, ": Output"), *probed]
        yield [*probes, *base, *final]


def answer_variable(tree: Tree, template: Node | None) -> Node | None:
    """The script's own declaration of the variable that is its answer."""
    name = template.name if template else "result"
    return next((one.parent for one in declared(tree) if one.name == name and is_value(one)), None)


def _assignment_probe(use: Node, base: list[Edit]) -> list[Edit]:
    """Looks for `any` in what is assigned to the variable or into it, which its declared type would hide."""
    target = use
    while (parent := next(target.ancestors())).kind in (Kind.PROPERTY_ACCESS, Kind.ELEMENT_ACCESS):
        if parent.children[0] is not target:
            return []
        target = parent
    operator, value = parent.get("operator"), parent.get("right")
    if not (operator and value and operator.kind == Kind.EQUALS and parent.get("left") is target):
        return []
    return _probe(value, f"({_copy(value, base)}) satisfies Output" if target is use else _copy(parent, base))


def _probe(value: Node, copy: str) -> list[Edit]:
    """`(probe, value)`: the value itself keeps its context and its errors."""
    return [
        insert(value.start, "("),
        *_no_any(value.start, copy, "copy"),
        insert(value.start, ","),
        insert(value.end, ")"),
    ]


def _no_any(at: int, expression: str, role: Role) -> list[Edit]:
    return [Edit(at, at, "__axonNoAny", "no_any"), Edit(at, at, f"({expression})", role)]


def _copy(node: Node, base: list[Edit]) -> str:
    return apply(node.source, base, node.start, node.end).text
