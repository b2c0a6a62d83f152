"""The effects of one run of a job. The tools' data never changes, so these effects are the world's only state."""

from collections.abc import Iterator
from contextlib import contextmanager

Effect = tuple[object, ...]
"""A tool's name, and then the arguments that are graded. Free text is left out."""

_worlds: list[list[Effect]] = []


@contextmanager
def fresh_world() -> Iterator[list[Effect]]:
    """Gives an empty list, to which the tools add their effects until the block ends."""
    _worlds.append([])
    try:
        yield _worlds[-1]
    finally:
        _worlds.pop()


def record(*effect: object) -> None:
    """Adds an effect to the present world."""
    _worlds[-1].append(effect)
