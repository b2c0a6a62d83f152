"""`Origins`, which knows the values of a run that have a trusted origin."""

import asyncio
from collections.abc import Iterable, Sequence

from axon.engine.log import EventLog
from axon.engine.trust.known_values import Atom, KnownValues
from axon.engine.trust.labels import Labels
from axon.events import Checked, Event, Posed, Returned, Started, Voted
from axon.position import ROOT
from axon.shields.findings import MASK
from axon.typescript.literals import literals_in
from axon.values import Json


class Origins:
    """The trusted values of one request or run, and of those that it continues.

    They are read from the log when a call is first guarded, so work with no untrusted content pays nothing for them.
    """

    def __init__(self, declared_literals: Iterable[Json] = ()) -> None:
        """`declared_literals` are those of the run's flows, which no event holds."""
        self._declared_literals = declared_literals
        self._literals = KnownValues()
        self._data = KnownValues()
        self._untrusted_inputs = KnownValues()
        """What an agent with `trust: untrusted` was given, and what it answered. Trusted data does not vouch for it."""
        self._events_read: int | None = None
        self._lock = asyncio.Lock()

    async def doubtful(self, atoms: Iterable[Atom], log: EventLog, context: Json) -> list[Atom]:
        """Those of the atoms that have no trusted origin. `context` is the caller's."""
        async with self._lock:
            await self._catch_up(log, context)
        return [atom for atom in atoms if not self._is_trusted(atom)]

    def _is_trusted(self, atom: Atom) -> bool:
        if atom.value == "" or atom in self._literals:
            return True
        return atom in self._data and atom not in self._untrusted_inputs

    async def _catch_up(self, log: EventLog, context: Json) -> None:
        if self._events_read is None:
            self._add_literals(self._declared_literals)
            self._data.add_data(context)
            for earlier in log.earlier:
                await self._read_earlier(earlier)
            self._events_read = 0
        events = log.within(ROOT)
        while self._events_read < len(events):
            await self._read(events[self._events_read], log.labels, is_request=log.find(Started, ROOT) is None)
            self._events_read += 1

    async def _read_earlier(self, events: Sequence[Event]) -> None:
        labels = Labels.among(events)
        is_request = not any(isinstance(event, Started) for event in events)
        for event in events:
            await self._read(event, labels, is_request=is_request)

    async def _read(self, event: Event, labels: Labels, *, is_request: bool) -> None:
        """Takes the trusted values from one event. Its labels were recorded before it."""
        match event:
            case Returned() if not labels.source_within(event.at):
                self._data.add_data(event.value)
            case Checked() if not labels.at(event.at):
                # Only the source has the literals in types, and only the JavaScript has those of the template.
                self._add_literals(await literals_in(f"{event.source}\n;{event.js}"))
            case Started() if not labels.at(event.at):
                self._data.add_data(event.input)
            case Started(input=value) | Returned(value=value) | Voted(value=value) if labels.has_input(event.at):
                self._untrusted_inputs.add_data(value)
            case Posed() if is_request and event.at.parent.parent.is_root:
                self._data.add_data(event.prompt)

    def _add_literals(self, literals: Iterable[Json]) -> None:
        for literal in literals:
            # Anyone can write `[email:2]`, and untrusted content may be what that mask stands for.
            if not (isinstance(literal, str) and MASK.search(literal)):
                self._literals.add_literal(literal)
