"""`Origins`, which knows the values of a run that have a trusted origin."""

import asyncio
from collections.abc import Iterable, Sequence, Set
from typing import NamedTuple

from axon.engine.log import EventLog
from axon.engine.masks.table import MaskTable, ReadHeld, written_masks_held_at
from axon.engine.trust.known_values import Atom, KnownValues
from axon.engine.trust.labels import Labels
from axon.events import Checked, Event, Posed, Returned, Started, Voted
from axon.position import ROOT
from axon.shields.findings import REDACTABLE
from axon.shields.masks import RealValues, Redaction, Secret, kind_of, masks_in
from axon.typescript.literals import literals_in
from axon.values import Json


class _Spellings(NamedTuple):
    """The `Secret.identity` of the personal data in the flows' literals, and in the caller's context."""

    literals: Set[tuple[str, str]]
    context: Set[tuple[str, str]]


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
        self._spellings: _Spellings | None = None
        self._lock = asyncio.Lock()

    async def doubtful(self, atoms: Iterable[Atom], log: EventLog, context: Json, masks: MaskTable) -> list[Atom]:
        """Those of the atoms that have no trusted origin. `context` is the caller's."""
        async with self._lock:
            await self._catch_up(log, context)
        doubtful = [atom for atom in atoms if not self._is_trusted(atom)]
        real = await masks.values_in([atom.value for atom in doubtful], REDACTABLE, log.held)
        if not real.by_mask:
            return doubtful
        return [atom for atom in doubtful if not self._has_trusted_real_value(atom, real, context)]

    def _has_trusted_real_value(self, atom: Atom, real: RealValues, context: Json) -> bool:
        """Whether an atom with masks stands for a literal of a flow or for the context, which no shield has masked."""
        if not masks_in(atom.value):
            return False
        if self._spellings is None:
            self._spellings = _Spellings(_identities_in(self._declared_literals), _identities_in([context]))
        revealed = atom._replace(value=str(real.reveal(atom.value)))
        identity = None
        if isinstance(atom.value, str) and atom.value in real.by_mask:
            identity = Secret(kind_of(atom.value), real.by_mask[atom.value]).identity
        if revealed in self._literals or identity in self._spellings.literals:
            return True
        if atom in self._untrusted_inputs:
            return False
        return self._is_trusted(revealed) or identity in self._spellings.context

    def _is_trusted(self, atom: Atom) -> bool:
        if atom.value == "" or atom in self._literals:
            return True
        return atom in self._data and atom not in self._untrusted_inputs

    async def _catch_up(self, log: EventLog, context: Json) -> None:
        if self._events_read is None:
            self._declared_literals = list(self._declared_literals)
            self._add_literals(self._declared_literals)
            self._data.add_data(context)
            for earlier in log.earlier:
                await self._read_earlier(earlier)
            self._events_read = 0
        events = log.within(ROOT)
        while self._events_read < len(events):
            event = events[self._events_read]
            await self._read(event, log.labels, is_request=log.find(Started, ROOT) is None, held=log.held)
            self._events_read += 1

    async def _read_earlier(self, events: Sequence[Event]) -> None:
        labels = Labels.among(events)
        is_request = not any(isinstance(event, Started) for event in events)
        for event in events:
            await self._read(event, labels, is_request=is_request)

    async def _read(self, event: Event, labels: Labels, *, is_request: bool, held: ReadHeld | None = None) -> None:
        """Takes the trusted values from one event. Its labels were recorded before it."""
        match event:
            case Returned() if not labels.source_within(event.at):
                self._data.add_data(event.value)
            case Checked() if not labels.at(event.at):
                # Only the source has the literals in types, and only the JavaScript has those of the template.
                literals = await literals_in(f"{event.source}\n;{event.js}")
                written = None
                if held and masks_in(literals):
                    written = await held(written_masks_held_at(event.at))
                self._add_literals(literals, written_masks=set(masks_in(written)))
            case Started() if not labels.at(event.at):
                self._data.add_data(event.input)
            case Started(input=value) | Returned(value=value) | Voted(value=value) if labels.has_input(event.at):
                self._untrusted_inputs.add_data(value)
            case Posed() if is_request and event.at.parent.parent.is_root:
                self._data.add_data(event.prompt)

    def _add_literals(self, literals: Iterable[Json], written_masks: Set[str] = frozenset()) -> None:
        """`written_masks` took the place of real values that the script's author wrote."""
        for literal in literals:
            # Anyone can write `[email:2]`, and untrusted content may be what that mask stands for.
            if not isinstance(literal, str) or set(masks_in(literal)) <= written_masks:
                self._literals.add_literal(literal)


def _identities_in(values: Iterable[Json]) -> set[tuple[str, str]]:
    return {secret.identity for secret in Redaction(list(values), REDACTABLE).secrets()}
