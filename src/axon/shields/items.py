"""The items of a value, and the search for those that a scan stops.

An item is an element of an outermost list. That list is the value itself, or stands in its records at any depth.
"""

from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from itertools import count

from axon.values import Json


def items_of(value: Json) -> list[Json]:
    """The items, in order."""
    if isinstance(value, list):
        return value
    if isinstance(value, dict):
        return [item for field in value.values() for item in items_of(field)]
    return []


def with_items(value: Json, kept: Collection[int]) -> Json:
    """The value with only the items that have these indexes."""

    def filtered(part: Json, indexes: Iterator[int]) -> Json:
        if isinstance(part, list):
            return [item for item in part if next(indexes) in kept]
        if isinstance(part, dict):
            return {name: filtered(field, indexes) for name, field in part.items()}
        return part

    return filtered(value, count())


async def find_suspects(value: Json, scan: Callable[[Json], Awaitable[Sequence[str]]]) -> dict[int, Sequence[str]]:
    """By index, the findings on each item that `scan` stops. It halves the items, so one suspect costs few scans."""

    async def among(indexes: range) -> dict[int, Sequence[str]]:
        findings = await scan(with_items(value, indexes))
        if not findings:
            return {}
        if len(indexes) == 1:
            return {indexes[0]: findings}
        middle = len(indexes) // 2
        return await among(indexes[:middle]) | await among(indexes[middle:])

    size = len(items_of(value))
    # A finding that stays with no items is not about any of them.
    if not size or await scan(with_items(value, ())):
        return {}
    return await among(range(size))
