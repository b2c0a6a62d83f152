"""The code that a check adds to a script, so that one pass of the compiler answers every question about it.

The helpers that this code calls, such as `__axonSearch`, are declared in `builtins.d.ts`.
"""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass

from axon.typescript.bindings import declared, is_value, uses
from axon.typescript.delays import typed_delays
from axon.typescript.edits import Edit, Role, apply, insert, without_exports
from axon.typescript.tree import Kind, SyntaxNode, SyntaxTree, outermost

_SCALARS = frozenset({Kind.NUMBER, Kind.STRING, Kind.PLAIN_TEMPLATE, Kind.TRUE, Kind.FALSE, Kind.NULL})
_CONTAINERS = frozenset({Kind.OBJECT_LITERAL, Kind.ARRAY_LITERAL, Kind.LIST})


@dataclass(frozen=True)
class TypedCall:
    """A call of `parse<T>(…)` or `ask<T>(…)`, whose T is needed at run time."""

    callee: SyntaxNode
    type: SyntaxNode
    arguments: SyntaxNode


def typed_calls(tree: SyntaxTree, builtins: frozenset[str]) -> list[TypedCall]:
    """Returns the calls of these `builtins` that have one type argument, in the order of the text."""
    calls = []
    for name in sorted(builtins & tree.identifiers):
        for callee in uses(tree, name, top_level=False):
            call = next(callee.ancestors())
            types = call.get("type_arguments")
            arguments = call.get("arguments")
            if call.get("callee") is callee and types and len(types.children) == 1 and arguments:
                calls.append(TypedCall(callee, types.children[0], arguments))
    # A call inside another's T never runs.
    live = set(outermost(node for call in calls for node in (call.callee, call.type)))
    return sorted((call for call in calls if call.callee in live), key=lambda call: call.callee.pos)


def base_edits(tree: SyntaxTree, calls: list[TypedCall]) -> list[Edit]:
    """Returns the edits that every check makes, sorted by position.

    They make the script fit in a block of its own, and put each typed call's T where it can be read.
    """
    edits = [*without_exports(tree), *typed_delays(tree)]
    for statement in tree.statements:
        if statement.kind == Kind.VARIABLE_STATEMENT and (variables := statement.children[-1]).is_var:
            edits.append(Edit(variables.start, variables.start + len("var"), "let"))
    for call in calls:
        edits.append(insert(call.callee.start, f"__axonBuiltins(__axonType<{call.type.text}>().", "copy"))
        edits.append(insert(call.callee.start, "is).", "type"))
    return sorted(edits, key=lambda edit: edit.start)


def answer_checks(tree: SyntaxTree, template: SyntaxNode | None, base: list[Edit]) -> Iterator[list[Edit]]:
    """Yields the edits for each way to hold the answer to `Output`. Each is sound, so one that passes is enough.

    The first gives a variable's literals their context and the plainest errors, but fixes `{ issues: [] }`
    as empty for good. The others let the script go on building it.
    """
    mentions = []
    if name := _answer_name(template):
        mentions = uses(tree, name, top_level=True)
    # A probe copies its value, so probes within probes would grow with the square of the script.
    stored = outermost(value for use in mentions for value in _stored(use))
    probes = [edit for value in stored for edit in _probe(value, _in_context(value, base))]
    final = _final_check(tree, template, base)
    as_written = [*probes, *base, *final]

    variable = answer_variable(tree, template)
    if not variable or variable.kind != Kind.VARIABLE or not (value := variable.get("initializer")):
        yield as_written
        return

    in_context = [*probes, insert(value.start, "("), *base, insert(value.end, ") satisfies Output")]
    is_const = next(variable.ancestors()).is_const
    is_annotated = variable.get("type") is not None
    is_otherwise_unused = len(mentions) == 1 + bool(template)  # Its declaration, and the template.
    if is_const and is_otherwise_unused and not is_annotated and is_data(value):
        yield in_context  # Data holds no `any`, so the costly search can be spared.
        return

    probed = [*probes, *_probe(value, f"({_copy(value, base)}) satisfies Output"), *base, *final]
    if is_annotated:
        yield probed
        return

    yield [*in_context, *final]
    is_used_later = any(use is not template and use.pos >= variable.end for use in mentions)
    if not is_const or is_used_later:
        yield [insert(variable.children[0].end, ": Output"), *probed]
        yield as_written


def answer_variable(tree: SyntaxTree, template: SyntaxNode | None) -> SyntaxNode | None:
    """Returns the script's own declaration of the variable that is its answer, if it has one."""
    name = _answer_name(template)
    return next((one.parent for one in declared(tree) if one.name == name and is_value(one)), None)


def _answer_name(template: SyntaxNode | None) -> str:
    """The variable that is the answer. It is empty if the template holds more than a name."""
    if template:
        return template.name
    return "result"


def _final_check(tree: SyntaxTree, template: SyntaxNode | None, base: list[Edit]) -> list[Edit]:
    """A last statement, which compiles only if the answer is an `Output` with no `any` in it."""
    answer = _copy(template, base) if template else "result"
    end = len(tree.source)
    return [insert(end, "\n;", "final"), *_no_any(end, f"({answer}\n) satisfies Output", "final")]


def is_data(value: SyntaxNode) -> bool:
    """Whether it is made of literals alone, as most answers with no tools are."""
    queue = [value]
    for node in queue:
        if node.kind == Kind.PROPERTY_ASSIGNMENT:
            key, *rest = node.children
            if not key.name:
                queue.append(key)
            queue += rest
        elif node.kind in _CONTAINERS:
            queue += node.children
        elif node.kind not in _SCALARS:
            return False
    return True


def _stored(use: SyntaxNode) -> list[SyntaxNode]:
    """What is assigned to the variable, or assigned or pushed into it. Its declared type would hide an `any` there."""
    target = use
    while (parent := next(target.ancestors())).kind in (Kind.PROPERTY_ACCESS, Kind.ELEMENT_ACCESS):
        if parent.children[0] is not target:
            return []
        target = parent

    method = target.get("name")
    arguments = parent.get("arguments")
    if method and method.name in ("push", "unshift") and arguments and parent.get("callee") is target:
        return [_without_spread(argument) for argument in arguments.children]

    operator = parent.get("operator")
    value = parent.get("right")
    is_assignment = operator and Kind.EQUALS <= operator.kind <= Kind.LAST_ASSIGNMENT
    if is_assignment and value and parent.get("left") is target:
        return [value]
    return []


def _without_spread(argument: SyntaxNode) -> SyntaxNode:
    if argument.kind == Kind.SPREAD:
        return argument.children[0]
    return argument


def _in_context(value: SyntaxNode, base: list[Edit]) -> str:
    """A copy that has the value's own type. An assignment lends it the target's, as `[]` or `new Map()` need."""
    parent = next(value.ancestors())
    target = parent.get("left")
    if not target:
        return _copy(value, base)
    if target.name:
        return f"({_copy(value, base)}) satisfies Output"
    return _copy(parent, base)


def _probe(value: SyntaxNode, copy: str) -> list[Edit]:
    """Rewrites `value` as `(search of the copy, value)`, so that the value itself keeps its context and its errors."""
    return [
        insert(value.start, "("),
        *_no_any(value.start, copy, "copy"),
        insert(value.start, ","),
        insert(value.end, ")"),
    ]


def _no_any(at: int, expression: str, role: Role) -> list[Edit]:
    """Code that compiles only if the type of `expression` has no `any` in it."""
    return [insert(at, f"__axonSearch({expression}).", role), insert(at, "clean", "no_any")]


def _copy(node: SyntaxNode, base: list[Edit]) -> str:
    """The node's text, with those of the `base` edits that lie in it."""
    first = bisect_left(base, node.start, key=lambda edit: edit.start)
    last = bisect_left(base, node.end, key=lambda edit: edit.start)
    return apply(node.source, base[first:last], node.start, node.end).text
