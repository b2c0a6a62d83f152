"""Indexes of evidence that is still growing, so that a run's many scans read each piece of it once."""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Any, TypeVar

from axon.shields.figures import NumberSet
from axon.values import Json

IndexType = TypeVar("IndexType", set[object], NumberSet)


@dataclass(frozen=True)
class Batch:
    """Pieces of evidence that came together."""

    pieces: list[Json]
    scripts_written: int
    """How many scripts the model had written when they came."""
    to_text: Callable[[list[Json]], str]

    @cached_property
    def text(self) -> str:
        """The pieces as the text in which claims are looked up."""
        return self.to_text(self.pieces)


class IndexedEvidence:
    """One kind of evidence, with indexes of what it holds, such as its links or its numbers.

    An index is built or brought up to date only when an answer makes its kind of claim.
    """

    def __init__(self, to_text: Callable[[list[Json]], str]) -> None:
        self.piece_count = 0
        self._to_text = to_text
        self._batches: list[Batch] = []
        # For each `extract` function: its index, and how many batches are in it.
        self._indexes: dict[object, tuple[Any, int]] = {}

    def add(self, pieces: Iterable[Json], *, scripts_written: int = 0) -> None:
        """Adds pieces as one batch, without reading them."""
        if new := list(pieces):
            self._batches.append(Batch(new, scripts_written, self._to_text))
            self.piece_count += len(new)

    def index(
        self, extract: Callable[[Batch], Iterable[Any]], index_type: type[IndexType], *, until: Batch | None = None
    ) -> IndexType:
        """All that `extract` finds in the evidence. It reads no further than `until`, and forgets nothing."""
        index: IndexType
        index, done = self._indexes.get(extract) or (index_type(), 0)
        end = len(self._batches)
        if until:
            end = bisect_right(self._batches, until.scripts_written, key=attrgetter("scripts_written"))
        if done < end:
            index.update(found for batch in self._batches[done:end] for found in extract(batch))
            self._indexes[extract] = index, end
        return index
