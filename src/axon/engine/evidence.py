"""Sorts what a run has seen by who vouches for it, for the `hallucination` scan."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from axon.engine.log import EventLog
from axon.events import Answered, Called, Checked, Event, Observed, Returned, Reviewed, Started
from axon.shields.findings import Evidence
from axon.values import Json

if TYPE_CHECKING:
    from axon.shields.grounding import Grounds


class EvidenceCollector:
    """The evidence of the agent at `lane`. It reads each event once, however often it is asked."""

    def __init__(self, record: EventLog, lane: str) -> None:
        self._lane = lane
        self._unread_runs = [] if lane else list(record.earlier)
        self._record, self._read = record, 0
        self._given: list[Json] = []
        self._computed: list[Json] = []
        self._scripts: list[str] = []
        self._after: list[int] = []
        self._children: set[str] = set()
        self._scripted: set[str] = set()

    def evidence(self, pending: Sequence[Json]) -> Evidence:
        while self._unread_runs:
            self._sort(self._unread_runs.pop(0))
            self._children, self._scripted = set(), set()  # Each run has its own positions.
        events = self._record.under(self._lane)
        self._sort(events[self._read :])
        self._read = len(events)
        # Copies, since a scan may read them in another thread.
        return Evidence(self._given[:], self._computed[:], self._scripts[:], self._after[:], pending, self._grounds)

    @cached_property
    def _grounds(self) -> "Grounds":
        from axon.shields.grounding import Grounds  # Its patterns take time to compile.

        return Grounds()

    def _sort(self, events: Sequence[Event]) -> None:
        for event in events:
            match event:
                case Started():
                    # A child's input and its answer are a model's word, and no evidence.
                    self._given += [event.goal, *event.memories, event.input if event.at == self._lane else None]
                case Called(child=True):
                    self._children.add(event.at)
                case Returned(outcome="ok" | "raised" | "declined") if event.at not in self._children:
                    self._given.append(event.error or event.value)
                case Returned(outcome="reused", source=str(source)) if source not in self._children:
                    self._given.append(event.value)  # A keyed call may have been made in another run.
                case Reviewed():
                    self._given.append(event.value)
                case Checked():
                    self._scripts.append(event.source)
                    self._scripted.add(event.at)
                case Observed():
                    self._show(event.text)
                case Answered() if event.at in self._scripted:
                    self._show([event.logs, event.value])

    def _show(self, computed: Json) -> None:
        self._computed.append(computed)
        self._after.append(len(self._scripts))
