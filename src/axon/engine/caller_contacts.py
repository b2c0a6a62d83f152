"""The caller's own e-mail addresses and phone numbers, which are no leak in the caller's run."""

from collections.abc import Iterable
from itertools import chain

from axon.engine.log import EventLog
from axon.engine.masks.table import ReadHeld
from axon.events import Event, Started
from axon.position import INPUT, ROOT
from axon.shields.exemptions import Contacts


class CallerContacts:
    """The contact details in one run's input, and in the inputs of the runs that it continues.

    A child's input does not count, since a tool may have fetched it.
    """

    def __init__(self) -> None:
        self._contacts: Contacts | None = None

    async def read(self, log: EventLog) -> Contacts:
        """The contact details. They are looked for once in each process."""
        if self._contacts is None:
            self._contacts = await contacts_of_caller(chain(*log.earlier, log.all(Started, ROOT)), log.held)
        return self._contacts


async def contacts_of_caller(events: Iterable[Event], held: ReadHeld) -> Contacts:
    """The contact details in a run's held input, and in what the callers gave the runs among these events."""
    # A held input is dropped once a shield has changed it. What was let in is then on record.
    recorded = [event.input for event in events if isinstance(event, Started) and event.at.is_root]
    return Contacts.within([await held(INPUT), *recorded])
