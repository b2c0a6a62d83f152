"""Accepts, finds, hands out and deletes runs."""

import hashlib
import json
import secrets
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from axon.background import acquire
from axon.errors import Conflict, ProjectError, UnknownRun
from axon.events import Accepted, Attached, Claimed, Ended, Event, Reviewed, Status
from axon.journal import chain, keys, pruning, tables, timing
from axon.journal.chain import Head, Row
from axon.journal.lease import Lease, RowWatcher
from axon.journal.presence import Presence
from axon.journal.runs import Run, Waiting
from axon.journal.tables import Entry
from axon.position import INPUT, ROOT, Position
from axon.storage.database import Database, Sql
from axon.values import Json

T = TypeVar("T")


@dataclass(frozen=True)
class Once:
    """An idempotency key, and a digest of the request that it came with."""

    key: str
    digest: str


def digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


class Journal:
    """With no `presence`, something else decides who works on a run, and the newest claim wins."""

    def __init__(self, database: Database, presence: Presence | None) -> None:
        self.database, self._presence = database, presence
        self._ready = False

    async def prepare(self) -> None:
        if not self._ready:
            await self.database.migrate("journal", tables.MIGRATIONS)
            self._ready = True

    def leave(self) -> None:
        """Ends this process's presence until its next claim. A run that is still claimed here is free to be taken."""
        if self._presence:
            self._presence.close()

    async def open_database(self) -> Database:
        """The store, with the journal's tables in today's format."""
        await self.prepare()
        return self.database

    async def _read(self, work: Callable[[Sql], T]) -> T:
        return await (await self.open_database()).read(work)

    async def _write(self, work: Callable[[Sql], T]) -> T:
        return await (await self.open_database()).write(work)

    async def accept(
        self,
        accepted: Accepted,
        attached: Sequence[Attached],
        input: Json,
        sources: Mapping[str, str],
        once: Once | None,
    ) -> Run:
        def work(sql: Sql) -> Run:
            id, now = secrets.token_hex(8), chain.now()
            if earlier := _repeated(sql, once, id):
                return tables.run(sql, earlier)
            if accepted.after:
                tables.lock(sql, accepted.after)  # A prune either sees the new run, or has made this fail.
            # The update locks the row against a prune that would find it unused.
            keep = "INSERT INTO programs VALUES (?, ?) ON CONFLICT (digest) DO UPDATE SET digest = excluded.digest"
            sql(keep, accepted.program, json.dumps(sources))
            sql(
                """INSERT INTO runs (id, name, tenant, session, program, follows, created, updated, status, head_seq,
                   head_hash) VALUES (?, ?, ?, ?, ?, ?, ?, ?, 'running', 0, ?)""",
                *(id, accepted.name, accepted.tenant, accepted.session, accepted.program, accepted.after, now, now),
                Head.empty(id).hash,
            )
            sql("INSERT INTO held VALUES (?, ?, ?)", id, INPUT, json.dumps(input))
            tables.append(sql, id, [Entry.of("run:accepted", event) for event in (accepted, *attached)])
            return tables.run(sql, id)

        return await self._write(work)

    async def lease(self, id: str, lane: Position = ROOT, on_rows: RowWatcher | None = None) -> Lease | None:
        """Takes a run that waits for work. None if it has parked or finished meanwhile."""

        def work(sql: Sql) -> Lease | None:
            tables.lock(sql, _printable(id))
            if tables.run(sql, id).status != "running":
                return None
            if self._presence:
                self._refuse_owned(sql, id)
            owner = f"{self._presence.name if self._presence else ''}.{secrets.token_hex(8)}"
            # Whoever takes the whole run takes it from its members' owners too.
            sql("DELETE FROM owners WHERE run = ? AND (lane IN (?, '') OR ? = '')", id, lane, lane)
            sql("INSERT INTO owners VALUES (?, ?, ?)", id, lane, owner)
            tables.append(sql, id, [Entry.of("run:claimed", Claimed(lane))])
            return Lease(self.database, id, lane, owner, tables.rows(sql, id), timing.read(sql, id), on_rows)

        return await acquire(self._write(work), Lease.release)

    async def reopen(self, seen: Run, events: Sequence[Event], once: Once | None = None) -> Run:
        """Records a person's word on a run and makes it wait for work, unless it has changed since it was `seen`."""

        def work(sql: Sql) -> Run:
            tables.lock(sql, seen.id)
            if not _repeated(sql, once, seen.id):
                self._refuse_owned(sql, seen.id)
                if tables.run(sql, seen.id).updated != seen.updated:
                    raise Conflict(f"Someone else has just acted on run {seen.id}. Look at it again.")
                tables.append(sql, seen.id, [Entry.of(f"run:{type(e).__name__.lower()}", e) for e in events])
                tables.reopen(sql, seen.id)
                for at in refused:
                    sql("DELETE FROM held WHERE run = ? AND at = ?", seen.id, at)
            return tables.run(sql, seen.id)

        refused = [event.at for event in events if isinstance(event, Reviewed) and event.verdict != "approve"]
        run = await self._write(work)
        if refused:
            await self.database.scrub()
        return run

    async def stop(self, id: str, status: Status, error: str | None = None, once: Once | None = None) -> Run:
        """Ends a run from outside. Its owner can write no more, so it starts nothing more."""

        def work(sql: Sql) -> Run:
            tables.lock(sql, _printable(id))
            if not _repeated(sql, once, id):
                if not (run := tables.run(sql, id)).resumable:
                    raise Conflict(f"Run {id} is already {run.status}.")
                tables.append(sql, id, [Entry.of(f"run:{status}", Ended(ROOT, status, error=error))])
                sql("DELETE FROM owners WHERE run = ?", id)
                sql("DELETE FROM held WHERE run = ?", id)
            return tables.run(sql, id)

        await self.run(id)  # A write would create the store, even for an id that it cannot hold.
        run = await self._write(work)
        await self.database.scrub()
        return run

    def _refuse_owned(self, sql: Sql, id: str) -> None:
        if self.is_owned(sql, id):
            raise Conflict(f"Run {id} is already running. `axon cancel {id}` stops it.")

    def is_owned(self, sql: Sql, id: str) -> bool:
        """In a cluster every owner counts as living, since another worker soon takes the place of a dead one."""
        owners = sql("SELECT owner FROM owners WHERE run = ?", id)
        return any(not self._presence or self._presence.lives(owner.partition(".")[0]) for (owner,) in owners)

    async def answered(self, once: Once | None) -> Run | None:
        """The run that an earlier request with this key acted on."""
        earlier = await self._read(lambda sql: _earlier(sql, once)) if once else None
        return await self.run(earlier) if earlier else None

    async def owners(self) -> set[str]:
        return {owner for (owner,) in await self._read(lambda sql: sql("SELECT owner FROM owners"))}

    async def waiting(self) -> list[Waiting]:
        """The runs that are `running` with no living owner on this machine, oldest first."""
        query = """SELECT id, name, owner FROM runs LEFT JOIN owners ON run = id AND lane = ''
                   WHERE status = 'running' ORDER BY created"""
        found = await self._read(lambda sql: sql(query))
        runs = [Waiting(id, name, owner and owner.partition(".")[0]) for id, name, owner in found]
        living = {name for name in {run.lost for run in runs} if name and self._presence and self._presence.lives(name)}
        return [run for run in runs if run.lost not in living]

    async def run(self, id: str) -> Run:
        return await self._read(lambda sql: tables.run(sql, _printable(id)))

    async def runs(
        self,
        *,
        status: Status | None = None,
        name: str | None = None,
        tenant: str | None = None,
        before: str | None = None,
        limit: int = 2**62,
    ) -> list[Run]:
        """Newest first. `before` is the id of the last run on the page before."""
        tests = {
            "status = ?": status,
            "name = ?": name,
            "tenant = ?": tenant,
            "(created, id) < (SELECT created, id FROM runs WHERE id = ?)": before,
        }
        given = {test: value for test, value in tests.items() if value is not None}
        where = f"{' AND '.join(given) or 'TRUE'} ORDER BY created DESC, id DESC LIMIT ?"
        return await self._read(lambda sql: tables.runs(sql, where, *given.values(), limit))

    async def count(self, status: Status) -> int:
        found = await self._read(lambda sql: sql("SELECT count(*) FROM runs WHERE status = ?", status))
        return int(found[0][0])

    async def rows(self, id: str, after: int = 0, limit: int = 2**62) -> list[Row]:
        def work(sql: Sql) -> list[Row]:
            if not sql("SELECT 1 FROM runs WHERE id = ?", _printable(id)):
                raise UnknownRun(id)
            return tables.rows(sql, id, after, limit)

        return await self._read(work)

    async def held(self, id: str, at: str) -> Json:
        """What waits for a reviewer at the question `at`."""
        return await self._read(lambda sql: tables.held(sql, id, at))

    async def sources(self, program: str) -> dict[str, str]:
        found = await self._read(lambda sql: sql("SELECT sources FROM programs WHERE digest = ?", program))
        sources: dict[str, str] = json.loads(found[0][0]) if found else {}
        if digest(sources) != program:
            raise ProjectError("The declarations that this run started with were changed or removed in the journal.")
        return sources

    async def verify(self, id: str) -> list[str]:
        """Every fault in the run's chain; none if it is whole."""

        def work(sql: Sql) -> list[str]:
            head, _ = tables.lock(sql, _printable(id))
            rows = tables.rows(sql, id)
            if found := list(chain.faults(id, rows, head)):
                return found
            last, [(status,)] = rows[-1].event, sql("SELECT status FROM runs WHERE id = ?", id)
            if status != "running" and not (isinstance(last, Ended) and last.status == status):
                return [f"the run is marked {status}, but its chain does not end so"]
            return []

        await self.run(id)
        return await self._write(work)

    async def quoting(self, texts: Collection[tuple[str, str]]) -> list[str]:
        """For pairs of a tenant and a text, that tenant's runs whose chains hold the text."""
        query = """SELECT id FROM runs WHERE tenant = ? AND
                   EXISTS (SELECT 1 FROM chain WHERE run = id AND replace(data, ?, '') <> data)"""

        def work(sql: Sql) -> set[str]:
            return {id for tenant, text in texts for (id,) in sql(query, tenant, json.dumps(text)[1:-1])}

        return sorted(await self._read(work))

    async def prune(self, ids: Collection[str] = (), tenant: str | None = None, before: str | None = None) -> list[str]:
        """Deletes the finished runs that pass every filter, except those that a kept run continues."""
        for id in ids:
            if not (await self.run(id)).finished:
                raise Conflict(f"Run {id} has not finished. Cancel it first.")

        def work(sql: Sql) -> list[str]:
            matching = pruning.lock_matching(sql, ids, tenant, before)
            needed = pruning.needed_by_kept_runs(sql, matching)
            for id in ids:
                if id in needed:
                    raise Conflict(f"Run {id} is continued by run {needed[id]}. Prune both, once they have finished.")
            doomed = [id for id in matching if id not in needed]
            pruning.delete(sql, doomed)
            keys.erase_content_of_runs(sql, doomed)
            if not ids:
                keys.erase_content_of_requests(sql, tenant, before)
            return doomed

        doomed = await self._write(work)
        await self.database.scrub()
        return doomed


def _printable(id: str) -> str:
    if not id.isprintable():
        raise UnknownRun(id)
    return id


def _earlier(sql: Sql, once: Once) -> str | None:
    for run, earlier in sql("SELECT run, digest FROM requests WHERE request_key = ?", once.key):
        if earlier != once.digest:
            raise Conflict("This idempotency key was used for a different request. Give each request its own.")
        return str(run)
    return None


def _repeated(sql: Sql, once: Once | None, run: str) -> str | None:
    """Spends the key, or names the run of the request that has spent it."""
    spend = "INSERT INTO requests VALUES (?, ?, ?) ON CONFLICT DO NOTHING RETURNING run"
    return None if once is None or sql(spend, once.key, run, once.digest) else _earlier(sql, once)
