"""Indexes of evidence that is still growing, so that a run's many scans read each piece of it once."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from axon.shields.figures import Figures, Known
from axon.values import Json

Index = TypeVar("Index", set[object], Known, Figures)


@dataclass(frozen=True)
class Batch:
    """The pieces that came between two scans."""

    pieces: list[Json]
    spell: Callable[[list[Json]], str]

    @cached_property
    def text(self) -> str:
        return self.spell(self.pieces)


class Source:
    """One kind of evidence. An index is brought up to date only when an answer makes its kind of claim."""

    def __init__(self, spell: Callable[[list[Json]], str]) -> None:
        self._spell = spell
        self._batches: list[Batch] = []
        self._taken = 0
        self._indexes: dict[object, tuple[Any, int]] = {}

    def grow_to(self, pieces: Sequence[Json]) -> None:
        """`pieces` begins with all that it had before."""
        if new := list(pieces[self._taken :]):
            self._batches.append(Batch(new, self._spell))
            self._taken = len(pieces)

    def index(self, read: Callable[[Batch], Iterable[Any]], kind: type[Index]) -> Index:
        """All that `read` finds in the evidence."""
        index: Index
        index, done = self._indexes.get(read) or (kind(), 0)
        if done < len(self._batches):
            index.update(found for batch in self._batches[done:] for found in read(batch))
            self._indexes[read] = index, len(self._batches)
        return index
