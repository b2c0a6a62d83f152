"""Finds the variables and steps of a flow that are used only as what a loop goes over."""

from collections import Counter
from collections.abc import Sequence

from axon.lang.program import For, Statement, Variable, parts_of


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
        waiting += parts_of(part)
    return {name for name, count in loops.items() if count == uses[name]}
