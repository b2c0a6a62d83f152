"""The `Journal`, which accepts, finds, leases and deletes runs."""

import hashlib
import json
import secrets
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from axon.background import acquire
from axon.errors import Conflict, DamagedRun, InvalidInput, UnknownRun
from axon.events import Accepted, Attached, Claimed, Ended, Event, Reviewed, Status, wire_name
from axon.images import Image
from axon.journal import bills, chain, images, lane_usage, outbox, pruning, sealing, tables, timing
from axon.journal.chain import Row
from axon.journal.images import held_beside
from axon.journal.lane_usage import LaneUsage
from axon.journal.lease import Given, Lease, RowWatcher
from axon.journal.listing import RunFilter
from axon.journal.outbox import NoticeWatcher
from axon.journal.presence import Presence
from axon.journal.runs import Run, Waiting
from axon.journal.signals import run_changed
from axon.journal.tables import NO_LIMIT, Entry, Tip
from axon.journal.time_keeper import TimeKeeper
from axon.position import CONTEXT, INPUT, ROOT, Position
from axon.storage.database import Database, Sql
from axon.values import Json

T = TypeVar("T")


@dataclass(frozen=True)
class RequestKey:
    """An idempotency key, and a digest of the request that it came with.

    A method that takes one acts once for each key. A repeat changes nothing, and returns the run as it is now.
    """

    key: str
    digest: str


def digest(content: object) -> str:
    """The SHA-256 of some JSON, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


class Journal:
    """The runs of a project, and their audit chains, in a `Database`.

    A run is first accepted. A process then leases it, and writes its events through that `Lease`.

    With a `presence`, a run that a living process on this machine has leased cannot be leased again.
    With none, as in a cluster, something else decides who works on a run, and the newest lease wins.

    With `on_notice`, each run that parks or ends leaves a notice in the outbox, and that function is then called.

    Unless it says otherwise, a method raises `UnknownRun` for an id that the journal does not have.
    """

    def __init__(self, database: Database, presence: Presence | None, on_notice: NoticeWatcher | None = None) -> None:
        self.database = database
        self.time_keeper = TimeKeeper(self.store_time_worked)
        self._presence = presence
        self._on_notice = on_notice
        self._is_migrated = False

    async def prepare(self) -> None:
        """Brings the journal's tables to today's format. Every other method does so when it has to."""
        if not self._is_migrated:
            await self.database.migrate("journal", tables.MIGRATIONS)
            self._is_migrated = True

    async def open_database(self) -> Database:
        """Returns the store, with the journal's tables in today's format."""
        await self.prepare()
        return self.database

    def leave(self) -> None:
        """Ends this process's presence until its next lease. A run that is still leased here is free to be taken."""
        if self._presence:
            self._presence.close()

    # Changing a run

    async def accept(
        self,
        accepted: Accepted,
        attached: Sequence[Attached],
        input: Json,
        sources: Mapping[str, str],
        request_key: RequestKey | None,
        *,
        context: Json = None,
    ) -> Run:
        """Stores a new run, which waits for work, and returns it.

        Its `input` and `context` are held outside the chain. `sources` are its declarations, by file name.
        """

        def work(sql: Sql) -> Run:
            id = _new_id()
            if earlier := _use_key(sql, request_key, id):
                return tables.run(sql, earlier)
            tip = _insert(sql, id, accepted, sources=sources, given=Given(input, context))
            tables.append(sql, id, _first_entries(accepted, attached), tip=tip)
            return tables.run(sql, id)

        return await self._write(work)

    async def accept_leased(
        self,
        accepted: Accepted,
        attached: Sequence[Attached],
        *,
        given: Given,
        sources: Mapping[str, str],
        on_rows: RowWatcher | None = None,
    ) -> tuple[Run, Lease]:
        """Does `accept` and `lease` in one transaction, so that no other process can take the new run first."""

        def work(sql: Sql) -> tuple[Run, Lease]:
            id = _new_id()
            tip = _insert(sql, id, accepted, sources=sources, given=given)
            owner = self._add_owner(sql, id, ROOT)
            rows = tables.append(sql, id, [*_first_entries(accepted, attached), _claim_of(ROOT)], tip=tip)
            lease = Lease(
                self.database,
                run=id,
                lane=ROOT,
                owner=owner,
                rows=rows,
                measured=timing.Timing(seconds=0.0, lane_starts={}),
                given=_read_given(sql, id),
                on_rows=on_rows,
                on_notice=self._on_notice,
            )
            return tables.run(sql, id), lease

        taken = await acquire(self._write(work), lambda taken: taken[1].release())
        assert taken, "the work always gives a lease"
        return taken

    async def lease(self, id: str, lane: Position = ROOT, on_rows: RowWatcher | None = None) -> Lease | None:
        """Takes a run that waits for work, or one member's `lane` of it. None if it has parked or finished meanwhile.

        Raises `Conflict` if a living process on this machine has the run.
        """

        def work(sql: Sql) -> Lease | None:
            tables.lock(sql, _checked_id(id))
            if tables.run(sql, id).status != "running":
                return None
            if self._presence:
                self._refuse_owned(sql, id)
            # Whoever takes the whole run takes it from its members' owners too.
            sql("DELETE FROM owners WHERE run = ? AND (lane IN (?, '') OR ? = '')", id, lane, lane)
            owner = self._add_owner(sql, id, lane)
            tables.append(sql, id, [_claim_of(lane)])
            return Lease(
                self.database,
                run=id,
                lane=lane,
                owner=owner,
                rows=tables.rows(sql, id, with_hidden=True),
                measured=timing.read(sql, id),
                given=_read_given(sql, id),
                on_rows=on_rows,
                on_notice=self._on_notice,
            )

        return await acquire(self._write(work), Lease.release)

    async def reopen(self, seen: Run, events: Sequence[Event], request_key: RequestKey | None = None) -> Run:
        """Records a person's review or resume of a run, and makes the run wait for work again.

        Held content that the reviewer did not approve is deleted.
        Raises `Conflict` if the run has an owner, or has changed since it was `seen`.
        """
        refused = [event.at for event in events if isinstance(event, Reviewed) and event.verdict != "approve"]

        def work(sql: Sql) -> Run:
            tables.lock(sql, seen.id)
            if _use_key(sql, request_key, seen.id):
                return tables.run(sql, seen.id)
            self._refuse_owned(sql, seen.id)
            if tables.run(sql, seen.id).updated != seen.updated:
                raise Conflict(f"Someone else has just acted on run {seen.id}. Look at it again.")
            tables.append(sql, seen.id, [_entry_for_decision(sql, seen.id, event) for event in events])
            tables.reopen(sql, seen.id)
            for at in refused:
                tables.drop(sql, seen.id, at)
                tables.drop(sql, seen.id, held_beside(at))
            return tables.run(sql, seen.id)

        run = await self._write(work)
        if refused:
            await self.database.scrub()
        return run

    async def stop(
        self,
        id: str,
        status: Status,
        error: str | None = None,
        request_key: RequestKey | None = None,
        on_stopped: Callable[[Run, Sequence[Row]], None] | None = None,
        *,
        verdicts: sealing.Verdicts = sealing.NO_VERDICTS,
    ) -> Run:
        """Ends a run from outside, and returns it. Its owner can write no more, so it starts nothing more.

        The run is charged its time at work until now, and the reservation of each model call that has no bill.
        Sealed content that these or earlier `verdicts` call stopped is erased. What has no verdict stays hidden.
        `on_stopped` is given the run and its new rows. Raises `Conflict` if the run has already ended for good.
        """

        def work(sql: Sql) -> tuple[Run, list[Row]]:
            tables.lock(sql, _checked_id(id))
            if _use_key(sql, request_key, id):
                return tables.run(sql, id), []
            run = tables.run(sql, id)
            if not run.resumable:
                raise Conflict(f"Run {id} is already {run.status}.")
            seconds = timing.total_now(sql, id) if self.is_owned(sql, id) else run.usage.seconds
            fault = f"The run ended as {status} before its bill came."
            due = [bills.of_reservation(asked, fault) for asked in bills.read(sql, id).open_calls]
            entries = [Entry.of("run:charged", bill) for bill in due]
            sealing.record(sql, id, verdicts)
            ended = Ended(ROOT, status, error=sealing.with_note_on_unscanned(sql, id, error))
            entries.append(Entry.of(f"run:{status}", ended))
            rows = tables.append(sql, id, entries, seconds)
            sql("DELETE FROM owners WHERE run = ?", id)
            sql("DELETE FROM held WHERE run = ?", id)
            sealing.erase_stopped(sql, id)
            stopped = tables.run(sql, id)
            if self._on_notice:
                outbox.add(sql, stopped, rows[-1])
            self.database.notify(sql, id)
            return stopped, rows

        await self.run(id)  # A write would create the store, even for an id that it cannot hold.
        run, rows = await self._write(work)
        run_changed.send(id)
        if self._on_notice:
            self._on_notice()
        if rows and on_stopped:
            on_stopped(run, rows)
        await self.database.scrub()
        return run

    async def prune(self, ids: Collection[str] = (), tenant: str | None = None, before: str | None = None) -> list[str]:
        """Deletes the finished runs that pass every filter, except those that a kept run continues. Returns their ids.

        `before` is the latest `updated` of a run to delete. Raises `Conflict` if a run in `ids` has to stay.
        """
        for id in ids:
            run = await self.run(id)
            if not run.finished:
                raise Conflict(f"Run {id} has not finished. Cancel it first.")
        pruned = await self._write(lambda sql: pruning.prune(sql, ids, tenant, before))
        await self.database.scrub()
        return pruned

    # Finding runs

    async def run(self, id: str) -> Run:
        """The run with this id."""
        return await self._read(lambda sql: tables.run(sql, _checked_id(id)))

    async def runs(
        self,
        *,
        status: Status | None = None,
        name: str | None = None,
        tenant: str | None = None,
        before: str | None = None,
        limit: int = NO_LIMIT,
    ) -> list[Run]:
        """The runs that pass every filter, newest first. `before` is the id of the last run on the page before."""
        tenants = [] if tenant is None else [tenant]
        conditions, parameters = RunFilter(status=status, name=name, tenants=tenants, before=before).conditions()
        where = f"{conditions} ORDER BY created DESC, id DESC LIMIT ?"
        return await self._read(lambda sql: tables.runs(sql, where, *parameters, limit))

    async def with_expiring_questions(self) -> list[Run]:
        """The escalated runs that may have a question with a time limit."""
        where = "status = 'escalated' AND questions LIKE ?"
        return await self._read(lambda sql: tables.runs(sql, where, '%"expires": "%'))

    async def count(self, status: Status) -> int:
        """The number of runs that have this status."""
        [(count,)] = await self._read(lambda sql: sql("SELECT count(*) FROM runs WHERE status = ?", status))
        return int(count)

    async def answered(self, request_key: RequestKey | None) -> Run | None:
        """The run that an earlier request with this idempotency key acted on, if there was such a request."""
        if request_key is None:
            return None
        earlier = await self._read(lambda sql: _run_of_key(sql, request_key))
        if earlier is None:
            return None
        return await self.run(earlier)

    async def quoting(self, texts: Collection[tuple[str, str]]) -> list[str]:
        """For pairs of a tenant and a text, the ids of that tenant's runs whose chains hold the text."""
        query = """SELECT id FROM runs WHERE tenant = ? AND (
                   EXISTS (SELECT 1 FROM chain WHERE run = id AND replace(data, ?, '') <> data) OR
                   EXISTS (SELECT 1 FROM sealed WHERE run = id AND replace(content, ?, '') <> content))"""

        def work(sql: Sql) -> set[str]:
            ids: set[str] = set()
            for tenant, text in texts:
                as_stored = json.dumps(text)[1:-1]
                ids.update(id for (id,) in sql(query, tenant, as_stored, as_stored))
            return ids

        return sorted(await self._read(work))

    # Reading one run

    async def rows(self, id: str, after: int = 0, limit: int = NO_LIMIT, *, with_hidden: bool = False) -> list[Row]:
        """The rows of a run's chain that follow row number `after`, in order.

        `with_hidden` adds the sealed content that no reader may be shown.
        """

        def work(sql: Sql) -> list[Row]:
            if not sql("SELECT 1 FROM runs WHERE id = ?", _checked_id(id)):
                raise UnknownRun(id)
            return tables.rows(sql, id, after, limit, with_hidden=with_hidden)

        return await self._read(work)

    async def lane_usage(self, id: str) -> list[LaneUsage]:
        """What the run, and each agent, flow and ensemble in it, has used of its budgets."""
        return await self._read(lambda sql: lane_usage.read(sql, _checked_id(id)))

    async def has_sealed_rows(self, id: str) -> bool:
        """Whether the store has sealed content of a run."""
        return bool(await self._read(lambda sql: sql("SELECT 1 FROM sealed WHERE run = ? LIMIT 1", _checked_id(id))))

    async def held(self, id: str, at: Position) -> Json:
        """The content that is held at `at`, such as what waits for a reviewer. None if there is none, or no run."""
        return await self._read(lambda sql: tables.held(sql, id, at))

    async def image(self, id: str, image: str) -> Image | None:
        """The image with the id `image`, of a run or of one that it continues."""
        return await self._read(lambda sql: images.find(sql, id, image))

    async def sources(self, program: str) -> dict[str, str]:
        """The declarations whose digest is `program`. Raises `DamagedRun` if they were changed or removed."""
        found = await self._read(lambda sql: sql("SELECT sources FROM programs WHERE digest = ?", program))
        sources: dict[str, str] = json.loads(found[0][0]) if found else {}
        if digest(sources) != program:
            raise DamagedRun("The declarations that this run started with were changed or removed in the journal.")
        return sources

    async def verify(self, id: str) -> list[str]:
        """Checks a run's chain, and returns a sentence for each fault. An empty list means that the chain is whole."""

        def work(sql: Sql) -> list[str]:
            head, _ = tables.lock(sql, _checked_id(id))
            rows = tables.rows(sql, id, with_hidden=True)
            if faults := list(chain.faults(id, rows, head)):
                return faults
            if faults := list(sealing.faults(rows, may_be_erased=not tables.run(sql, id).resumable)):
                return faults
            last = rows[-1].event
            [(status,)] = sql("SELECT status FROM runs WHERE id = ?", id)
            ends_in_status = isinstance(last, Ended) and last.status == status
            if status != "running" and not ends_in_status:
                return [f"the run is marked {status}, but its chain does not end so"]
            return []

        await self.run(id)  # A write would create the store.
        return await self._write(work)

    # Owners

    async def owners(self) -> set[str]:
        """The `owner` of every lease that still stands."""
        found = await self._read(lambda sql: sql("SELECT owner FROM owners"))
        return {owner for (owner,) in found}

    async def store_time_worked(self, leases: Collection[Lease]) -> None:
        """Stores the time at work of each leased run, which its rows alone would leave behind during a long call."""
        in_lock_order = sorted(leases, key=lambda lease: lease.run)

        def work(sql: Sql) -> None:
            for lease in in_lock_order:
                timing.store_total(sql, lease.run, lease.owner, lease.seconds)

        await self._write(work)

    async def waiting(self) -> list[Waiting]:
        """The runs that are `running` with no living owner on this machine, oldest first."""
        query = """SELECT id, name, owner FROM runs LEFT JOIN owners ON run = id AND lane = ''
                   WHERE status = 'running' ORDER BY created"""
        found = await self._read(lambda sql: sql(query))
        runs = [Waiting(id, name, _process_of(owner) if owner else None) for id, name, owner in found]
        if self._presence is None:
            return runs
        processes = {run.lost for run in runs if run.lost}
        living = set(filter(self._presence.is_alive, processes))
        return [run for run in runs if run.lost not in living]

    def is_owned(self, sql: Sql, id: str) -> bool:
        """Whether a living process has leased the run.

        In a cluster every owner counts as living, since another worker soon takes the place of a dead one.
        """
        owners = sql("SELECT owner FROM owners WHERE run = ?", id)
        if self._presence is None:
            return bool(owners)
        return any(self._presence.is_alive(_process_of(owner)) for (owner,) in owners)

    def _add_owner(self, sql: Sql, id: str, lane: Position) -> str:
        """Stores a new lease of this process, and returns its `owner`."""
        owner = _new_owner(self._presence.name if self._presence else "")
        sql("INSERT INTO owners VALUES (?, ?, ?)", id, lane, owner)
        return owner

    def _refuse_owned(self, sql: Sql, id: str) -> None:
        if self.is_owned(sql, id):
            raise Conflict(f"Run {id} is already running. `axon cancel {id}` stops it.")

    async def _read(self, work: Callable[[Sql], T]) -> T:
        database = await self.open_database()
        return await database.read(work)

    async def _write(self, work: Callable[[Sql], T]) -> T:
        database = await self.open_database()
        return await database.write(work)


def _new_id() -> str:
    return secrets.token_hex(8)


def _insert(sql: Sql, id: str, accepted: Accepted, *, sources: Mapping[str, str], given: Given) -> Tip:
    """Adds a run with an empty chain, holds what it was given, and returns its tip."""
    if accepted.after:
        tables.lock(sql, accepted.after)  # A prune either sees the new run, or has made this fail.
    tip = tables.insert_run(sql, id, accepted, sources)
    tables.hold(sql, id, INPUT, given.input)
    if given.context is not None:
        tables.hold(sql, id, CONTEXT, given.context)
    return tip


def _read_given(sql: Sql, id: str) -> Given:
    return Given(input=tables.held(sql, id, INPUT), context=tables.held(sql, id, CONTEXT))


def _first_entries(accepted: Accepted, attached: Sequence[Attached]) -> list[Entry]:
    return [Entry.of("run:accepted", event) for event in (accepted, *attached)]


def _claim_of(lane: Position) -> Entry:
    return Entry.of("run:claimed", Claimed(lane))


def _entry_for_decision(sql: Sql, run: str, event: Event) -> Entry:
    """A reviewer's words are sealed if the question was."""
    tag = f"run:{wire_name(event)}"
    if sealing.is_sealed_at(sql, run, event.at):
        return Entry.sealing(tag, event)
    return Entry.of(tag, event)


def _new_owner(process: str) -> str:
    """A name for one lease: the name of its process, which is empty in a cluster, and a random part."""
    return f"{process}.{secrets.token_hex(8)}"


def _process_of(owner: str) -> str:
    return owner.partition(".")[0]


def _checked_id(id: str) -> str:
    """Returns `id`, unless it is no run's for certain. A store may refuse a text with a NUL or a lone surrogate."""
    if not isinstance(id, str):
        raise InvalidInput(f"A run is named by its id, such as `run.id`, and not by this {type(id).__name__}.")
    if not id.isprintable():
        raise UnknownRun(id)
    return id


def _use_key(sql: Sql, request_key: RequestKey | None, run: str) -> str | None:
    """Records that the key acted on `run`. If it was used before, returns the run that it acted on then."""
    if request_key is None:
        return None
    insert = "INSERT INTO requests VALUES (?, ?, ?) ON CONFLICT DO NOTHING RETURNING run"
    if sql(insert, request_key.key, run, request_key.digest):
        return None
    return _run_of_key(sql, request_key)


def _run_of_key(sql: Sql, request_key: RequestKey) -> str | None:
    """The run that the key has acted on, if any. Raises `Conflict` if the key came with another request."""
    found = sql("SELECT run, digest FROM requests WHERE request_key = ?", request_key.key)
    if not found:
        return None
    [(run, earlier_digest)] = found
    if earlier_digest != request_key.digest:
        raise Conflict("This idempotency key was used for a different request. Give each request its own.")
    return str(run)
