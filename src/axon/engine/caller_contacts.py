"""The caller's own e-mail addresses and phone numbers, which are no leak in the caller's run."""

from collections.abc import Iterable, Iterator
from itertools import chain

from axon.engine.log import EventLog
from axon.events import Event, Started
from axon.position import INPUT, ROOT
from axon.shields.exemptions import Contacts
from axon.values import Json


class CallerContacts:
    """The contact details in one run's input, and in the inputs of the runs that it continues.

    A child's input does not count, since a tool may have fetched it.
    """

    def __init__(self) -> None:
        self._contacts: Contacts | None = None

    async def read(self, log: EventLog) -> Contacts:
        """The contact details. They are looked for once in each process."""
        if self._contacts is None:
            # A held input is dropped once a shield has changed it. What was let in is then on record.
            recorded = inputs_among(chain(*log.earlier, log.all(Started, ROOT)))
            self._contacts = Contacts.within([await log.held(INPUT), *recorded])
        return self._contacts


def inputs_among(events: Iterable[Event]) -> Iterator[Json]:
    """What the callers of some runs gave them, as far as the runs' events hold that."""
    return (event.input for event in events if isinstance(event, Started) and event.at.is_root)
