"""`LabelledContent`, which knows in which untrusted input or result a value first stood."""

from collections.abc import Iterable

from axon.engine.log import EventLog
from axon.engine.trust.known_values import Atom, KnownValues
from axon.engine.trust.labels import Labels
from axon.events import Event, Returned, Started, Untrusted
from axon.position import ROOT


class LabelledContent:
    """The labelled inputs and results of one request or run, and of those that it continues.

    They are read from the log when a question first needs them. They decide nothing, and only word the question.
    """

    def __init__(self) -> None:
        self._sources = KnownValues()
        self._derived = KnownValues()
        self._events_read: int | None = None

    def origin_of(self, atom: Atom, log: EventLog) -> str | None:
        """Where a value came from, in words. None if it stands nowhere as whole words."""
        self._catch_up(log)
        return self._sources.origin_of(atom) or self._derived.origin_of(atom)

    def _catch_up(self, log: EventLog) -> None:
        if self._events_read is None:
            for earlier in log.earlier:
                self._read(earlier, Labels.among(earlier))
        events = log.within(ROOT)
        self._read(events[self._events_read :], log.labels)
        self._events_read = len(events)

    def _read(self, events: Iterable[Event], labels: Labels) -> None:
        for event in events:
            if isinstance(event, Returned) and (source := labels.source_within(event.at)):
                self._add_result(event, source, labels)
            elif isinstance(event, Started):
                for label in labels.at(event.at):
                    if label.reason == "input":
                        self._sources.add_data(event.input, _came_from(label))
                for label in labels.at(event.at / "memories"):
                    self._sources.add_data(list(event.memories), _came_from(label))

    def _add_result(self, result: Returned, source: str, labels: Labels) -> None:
        content = [result.value, result.error]
        for label in labels.at(result.at):
            if label.reason == "tool":
                self._sources.add_data(content, _came_from(label))
                return
        self._derived.add_data(content, f"came from {result.tool}, after untrusted content from {source}")


def _came_from(label: Untrusted) -> str:
    return f"came from {label.source}, which is untrusted"
