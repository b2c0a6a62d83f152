"""An app whose runs can be taken back to the moment before any row of their journal."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from unittest.mock import patch

import axon
from axon.events import Called, Returned
from axon.journal.lease import Lease
from tests.properties.recording_tools import EffectLog, RecordingTools


@dataclass(frozen=True)
class Crash:
    """All that a process would leave behind if it died now."""

    database: sqlite3.Connection
    log: EffectLog


class Rewindable:
    """An `app` and its `tools`, which can both be put back to the state of a `Crash`."""

    def __init__(self, root, model, fault=None):
        self.tools = RecordingTools(fault)
        self.app = axon.Axon(root, model=model, tools=self.tools.functions)

    def _connect(self):
        return closing(sqlite3.connect(self.app.project.journal.database.path, isolation_level=None))

    async def crashes(self, work):
        """Awaits `work`, with its rows written one by one. Returns its result, and a `Crash` for before each row."""
        crashes = []
        append = Lease.append
        end = Lease.end

        def save_state():
            copy = sqlite3.connect(":memory:")
            with self._connect() as live:
                live.backup(copy)
            crashes.append(Crash(copy, self.tools.log.copy()))

        async def append_singly(lease, entries, seconds):
            for entry in entries:
                save_state()
                await append(lease, [entry], seconds)

        async def save_and_end(lease, ended, questions, seconds, *, last_entries=(), **options):
            await append_singly(lease, last_entries, seconds)
            save_state()
            return await end(lease, ended, questions, seconds, **options)

        with patch.object(Lease, "append", append_singly), patch.object(Lease, "end", save_and_end):
            return await work, crashes

    def rewind(self, crash):
        """Puts the journal and the tools back, and frees the run of its lease. A crash can be used once."""
        with self._connect() as live, closing(crash.database):
            crash.database.backup(live)
            live.execute("DELETE FROM owners")
        self.tools.restore(crash.log)

    async def open_calls(self, id):
        """Returns the positions of a run's calls that began, may have had an effect, and have no result."""
        events = [row.event for row in await self.app.audit(id)]
        ended = {event.at for event in events if isinstance(event, Returned)}
        calls = [event for event in events if isinstance(event, Called)]
        return {call.at for call in calls if not (call.read_only or call.child)} - ended
