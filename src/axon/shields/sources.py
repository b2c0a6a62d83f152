"""Indexes of evidence that is still growing, so that a run's many scans read each piece of it once."""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Any, TypeVar

from axon.shields.figures import Known
from axon.values import Json

Index = TypeVar("Index", set[object], Known)


@dataclass(frozen=True)
class Batch:
    """Pieces that came together, when the model had written `scripts` scripts."""

    pieces: list[Json]
    scripts: int
    spell: Callable[[list[Json]], str]

    @cached_property
    def text(self) -> str:
        return self.spell(self.pieces)


class Source:
    """One kind of evidence. An index is brought up to date only when an answer makes its kind of claim."""

    def __init__(self, spell: Callable[[list[Json]], str]) -> None:
        self.size = 0
        self._spell = spell
        self._batches: list[Batch] = []
        self._indexes: dict[object, tuple[Any, int]] = {}

    def add(self, pieces: Iterable[Json], scripts: int = 0) -> None:
        if new := list(pieces):
            self._batches.append(Batch(new, scripts, self._spell))
            self.size += len(new)

    def index(self, read: Callable[[Batch], Iterable[Any]], kind: type[Index], until: Batch | None = None) -> Index:
        """All that `read` finds in the evidence. It reads no further than `until`, and forgets nothing."""
        index: Index
        index, done = self._indexes.get(read) or (kind(), 0)
        end = bisect_right(self._batches, until.scripts, key=attrgetter("scripts")) if until else len(self._batches)
        if done < end:
            index.update(found for batch in self._batches[done:end] for found in read(batch))
            self._indexes[read] = index, end
        return index
