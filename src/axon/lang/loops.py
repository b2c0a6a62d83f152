"""Finds the variables and steps of a flow that are used only as what a loop goes over."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import fields

from axon.lang.program import For, Node, Statement, Variable


def only_looped_over(body: Sequence[Statement]) -> set[str]:
    """The names that stand after the `in` of a `for`, and nowhere else. Nothing can count or index such a list."""
    uses = Counter[str]()
    loops = Counter[str]()
    waiting: list[object] = list(body)
    while waiting:
        part = waiting.pop()
        match part:
            case Variable(name):
                uses[name] += 1
            case For(items=Variable(name)):
                loops[name] += 1
        if isinstance(part, Node):
            waiting += (getattr(part, field.name) for field in fields(part))
        elif isinstance(part, tuple):
            waiting += part
    return {name for name, count in loops.items() if count == uses[name]}
