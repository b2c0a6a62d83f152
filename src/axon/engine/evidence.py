"""The evidence for the `hallucination` scan: what a run has seen, sorted by who vouches for it."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from axon.engine.log import EventLog
from axon.events import Answered, Called, Checked, Event, Observed, Returned, Reviewed, Started
from axon.position import Position
from axon.shields.findings import Evidence
from axon.values import Json

if TYPE_CHECKING:
    from axon.shields.grounding import Grounds


class EvidenceCollector:
    """Collects the evidence of the agent at `lane`. It reads each event once, however often it is asked."""

    def __init__(self, log: EventLog, lane: Position) -> None:
        self._log = log
        self._lane = lane
        self._unread_runs = list(log.earlier) if lane.is_root else []
        self._events_read = 0
        self._given: list[Json] = []
        self._computed: list[Json] = []
        self._scripts: list[str] = []
        self._scripts_before: list[int] = []
        """For each computed value, how many scripts had been written by then."""
        self._child_calls: set[str] = set()
        self._script_positions: set[Position] = set()

    def collect(self, pending: Sequence[Json]) -> Evidence:
        """The evidence so far. `pending` is what a script has computed, and is not yet on record."""
        while self._unread_runs:
            self._read(self._unread_runs.pop(0))
            # Each run has its own positions.
            self._child_calls.clear()
            self._script_positions.clear()
        events = self._log.within(self._lane)
        self._read(events[self._events_read :])
        self._events_read = len(events)
        # The lists are copied, since a scan may read them in another thread.
        return Evidence(
            given=list(self._given),
            computed=list(self._computed),
            scripts=list(self._scripts),
            after=list(self._scripts_before),
            pending=pending,
            grounds=self._grounds,
        )

    @cached_property
    def _grounds(self) -> "Grounds":
        from axon.shields.grounding import Grounds  # Its patterns take time to compile.

        return Grounds()

    def _read(self, events: Sequence[Event]) -> None:
        for event in events:
            match event:
                case Started():
                    # A child's input and its answer are a model's word, and no evidence.
                    input = event.input if event.at == self._lane else None
                    self._given += [event.goal, *event.memories, input]
                case Called(child=True):
                    self._child_calls.add(event.at)
                case Returned(outcome="ok" | "raised" | "declined") if event.at not in self._child_calls:
                    self._given.append(event.error or event.value)
                case Returned(outcome="reused", source=str(source)) if source not in self._child_calls:
                    self._given.append(event.value)  # A keyed call may have been made in another run.
                case Reviewed():
                    self._given += [event.value, dict(event.arguments or {})]
                case Checked():
                    self._scripts.append(event.source)
                    self._script_positions.add(event.at)
                case Observed():
                    self._add_computed(event.text)
                case Answered() if event.at in self._script_positions:
                    self._add_computed([event.logs, event.value])

    def _add_computed(self, value: Json) -> None:
        self._computed.append(value)
        self._scripts_before.append(len(self._scripts))
