"""A project whose runs can be taken back to the moment before any row of their journal."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from unittest.mock import patch

import axon
from axon.events import Called, Returned
from axon.journal.lease import Lease
from tests.properties.world import Traces, World


@dataclass(frozen=True)
class Crash:
    """All that a process would leave behind if it died now."""

    database: sqlite3.Connection
    traces: Traces


class Stage:
    def __init__(self, root, model):
        self.world = World()
        self.app = axon.Axon(root, model=model, tools=self.world.tools)

    def _connect(self):
        return closing(sqlite3.connect(self.app.project.journal.database.path, isolation_level=None))

    async def crashes(self, work):
        """Awaits `work`, with its rows written one by one. Gives its result, and the state before each row."""
        found, append, end = [], Lease.append, Lease.end

        def note():
            with self._connect() as live:
                live.backup(copy := sqlite3.connect(":memory:"))
            found.append(Crash(copy, self.world.traces.copy()))

        async def append_singly(lease, entries, seconds):
            for entry in entries:
                note()
                await append(lease, [entry], seconds)

        async def end_later(lease, *arguments, **options):
            note()
            return await end(lease, *arguments, **options)

        with patch.object(Lease, "append", append_singly), patch.object(Lease, "end", end_later):
            return await work, found

    def go_back(self, crash):
        with self._connect() as live, closing(crash.database):
            crash.database.backup(live)
            live.execute("DELETE FROM owners")
        self.world.traces = crash.traces

    async def open_calls(self, id):
        events = [row.event for row in await self.app.audit(id)]
        ended = {event.at for event in events if isinstance(event, Returned)}
        return {e.at for e in events if isinstance(e, Called) and not (e.read_only or e.child or e.at in ended)}
