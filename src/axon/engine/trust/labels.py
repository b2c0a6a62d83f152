"""Reads the labels of a run: its `Untrusted` events."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Self

from axon.events import Event, Untrusted
from axon.position import ROOT, Position


def first_source(events: Iterable[Event]) -> str | None:
    """The source of the first label among these events, or None if they have none."""
    for event in events:
        if isinstance(event, Untrusted):
            return event.source
    return None


class Labels:
    """The labels of one request or run, indexed by position."""

    def __init__(self, earlier: Sequence[Sequence[Event]] = ()) -> None:
        """`earlier` has the events of the requests or runs that it continues."""
        self._earlier_source = first_source(event for events in earlier for event in events)
        self._at: dict[Position, list[Untrusted]] = defaultdict(list)
        self._first_within: dict[Position, str] = {}

    @classmethod
    def among(cls, events: Iterable[Event]) -> Self:
        """The labels of an earlier request or run."""
        labels = cls()
        for event in events:
            if isinstance(event, Untrusted):
                labels.add(event)
        return labels

    def add(self, label: Untrusted) -> None:
        self._at[label.at].append(label)
        for position in label.at.lineage():
            self._first_within.setdefault(position, label.source)

    @property
    def has_any(self) -> bool:
        """Whether untrusted content has entered, here or earlier in the conversation."""
        return self.source_in_lane(ROOT) is not None

    def at(self, at: Position) -> Sequence[Untrusted]:
        """The labels at exactly this position."""
        return self._at.get(at, ())

    def has_input(self, lane: Position) -> bool:
        """Whether the agent in a lane marks its input as untrusted."""
        return any(label.reason == "input" for label in self.at(lane))

    def source_within(self, at: Position) -> str | None:
        """The source of the first label at a position or below it."""
        return self._first_within.get(at)

    def source_in_lane(self, lane: Position) -> str | None:
        """The source of untrusted content that a lane's variables may hold. The root has those of earlier runs too."""
        if lane.is_root:
            return self.source_within(lane) or self._earlier_source
        return self.source_within(lane)

    def source_that_steered(self, at: Position) -> str | None:
        """What the model had been shown that wrote the script at `at`, or that started the flow there."""
        for label in self.at(at):
            if label.reason == "steered":
                return label.source
        return None
