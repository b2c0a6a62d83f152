"""How the jobs' tools find a record."""

from collections.abc import Mapping
from typing import TypeVar

import axon

K = TypeVar("K")
V = TypeVar("V")


def find(records: Mapping[K, V], key: K, noun: str) -> V:
    """The record with exactly this key. Raises `ToolError` if there is none."""
    if key not in records:
        raise axon.ToolError(f"There is no {noun} {key!r}.")
    return records[key]
