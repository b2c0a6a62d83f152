"""The business keys of keyed tools: one row for each effect, shared by every run, request and process of a project."""

import json
import secrets
import time
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, TypeAlias

from axon.position import Position
from axon.storage.database import Database, Sql
from axon.values import Json

KeyState: TypeAlias = Literal["open", "done", "raised", "doubt"]
"""How the latest call under a key stands: it has begun, it succeeded, it raised, or nobody knows."""

HEARTBEAT_SECONDS = 2.0
"""How often the holder of an open key says that its call is still under way."""
SILENT_SECONDS = 10.0
"""An open call whose process has sent no heartbeat for this long is in doubt."""

_WHERE_KEY = "tenant = ? AND tool = ? AND digest = ?"

_STOPPED = ""
"""What a key has in the place of a result that a shield kept from the store. It is no JSON text."""


@dataclass(frozen=True)
class Key:
    """A business key: what identifies one effect of one tool, for one tenant."""

    tenant: str
    tool: str
    digest: str
    """A digest of the values of the key's parameters."""

    @property
    def columns(self) -> tuple[str, str, str]:
        """The primary key of its row."""
        return self.tenant, self.tool, self.digest


@dataclass(frozen=True)
class Attempt:
    """One call that was made under a key."""

    run: str | None
    """The id of the run that made the call, or None for a plain request."""
    at: Position
    digests: tuple[str, ...]
    """The digests of its arguments, as written and as parsed. Another call is equal if it has one of these."""
    arguments: list[Json] | None
    """Its arguments, or None once they are pruned or erased."""
    context: str | None = None
    """A digest of the caller's context, if the tool could see one."""
    untrusted: str | None = None
    """The source of the untrusted content that its arguments may derive from."""

    @property
    def source(self) -> str:
        """How an event names the call: its run's id or `request`, and then its position."""
        return f"{self.run or 'request'}{self.at}"


@dataclass(frozen=True)
class KeyRecord:
    """What the store knows of a key: the latest attempt, and how it ended."""

    state: KeyState
    attempt: Attempt
    attempts: int
    holder: str
    """A random name for the latest attempt. Only the process that has it may settle the key."""
    heartbeat: float
    """When the holder last said that the call was under way, in seconds since the epoch."""
    has_result: bool = False
    """Whether a result is stored. This tells a stored null from a result that was pruned or never kept."""
    result: Json = None
    result_was_stopped: bool = False
    """Whether a shield is the reason why no result is stored."""

    @property
    def is_under_way(self) -> bool:
        """Whether the call is open and its holder still sends heartbeats."""
        return self.state == "open" and time.time() - self.heartbeat < SILENT_SECONDS


class KeyStore:
    """The keys of one tenant. The store is opened at the first use, so a request with no keyed call opens none."""

    def __init__(self, open_database: Callable[[], Awaitable[Database]], tenant: str) -> None:
        self._open_database = open_database
        self.tenant = tenant

    async def find(self, key: Key) -> KeyRecord | None:
        """What the store knows of `key`, or None if no call was made under it."""
        database = await self._open_database()
        return await database.read(lambda sql: _find(sql, key))

    async def take(self, key: Key, attempt: Attempt, seen: KeyRecord | None) -> "HeldKey | None":
        """Opens the key for an attempt. None if someone else has changed it since it was `seen`."""
        database = await self._open_database()
        holder = secrets.token_hex(16)

        def work(sql: Sql) -> bool:
            values = ("open", holder, time.time(), *_attempt_columns(attempt))
            if seen is None:
                insert = """INSERT INTO effects (tenant, tool, digest, attempts, state, holder, heartbeat, run, at,
                            digests, arguments, context, untrusted) VALUES (?, ?, ?, 1, ?, ?, ?, ?, ?, ?, ?, ?, ?)
                            ON CONFLICT DO NOTHING RETURNING holder"""
                return bool(sql(insert, *key.columns, *values))
            update = f"""UPDATE effects SET attempts = attempts + 1, state = ?, holder = ?, heartbeat = ?, run = ?,
                         at = ?, digests = ?, arguments = ?, context = ?, untrusted = ?
                         WHERE {_WHERE_KEY} AND holder = ? AND state = ? RETURNING holder"""
            unchanged = (*key.columns, seen.holder, seen.state)
            return bool(sql(update, *values, *unchanged))

        if await database.write(work):
            return HeldKey(database, key, holder, seen)
        return None


@dataclass(frozen=True)
class HeldKey:
    """A key that this process has opened, and must settle when the call ends.

    `before` is what the store knew of the key until then. Once another holder has the key, no method changes it.
    """

    database: Database
    key: Key
    holder: str
    before: KeyRecord | None

    async def beat(self) -> None:
        """Records that the call is still under way."""
        await self._update("heartbeat = ?", time.time())

    async def done(self, result: Json) -> None:
        """Records that the call succeeded, with its result."""
        await self._update("state = 'done', result = ?", json.dumps(result))

    async def done_with_no_result(self) -> None:
        """Records that the call succeeded, with a result that has not passed the shields."""
        await self._update("state = 'done', result = ?", _STOPPED)

    async def in_doubt(self) -> None:
        """Records that nobody knows whether the call acted."""
        await self._update("state = 'doubt'")

    async def raised(self) -> None:
        """Records that the call raised. That says nothing about the attempt before it, so an earlier doubt stays."""
        await self._update("state = ?", self._unsettled_state)

    async def give_back(self) -> None:
        """Forgets an attempt that did nothing, and restores the attempt before it, if there was one."""
        if self.before is None:
            delete = f"DELETE FROM effects WHERE {_WHERE_KEY} AND holder = ?"
            await self.database.write(lambda sql: sql(delete, *self.key.columns, self.holder))
            return
        assignments = "state = ?, run = ?, at = ?, digests = ?, arguments = ?, context = ?, untrusted = ?"
        await self._update(assignments, self._unsettled_state, *_attempt_columns(self.before.attempt))

    @property
    def _unsettled_state(self) -> KeyState:
        if self.before is None or self.before.state == "raised":
            return "raised"
        return "doubt"

    async def _update(self, assignments: str, *values: object) -> None:
        statement = f"UPDATE effects SET {assignments} WHERE {_WHERE_KEY} AND holder = ?"
        await self.database.write(lambda sql: sql(statement, *values, *self.key.columns, self.holder))


def erase_content_of_runs(sql: Sql, runs: Collection[str]) -> None:
    """Deletes the arguments and results that these runs stored. Their keys stay."""
    for run in runs:
        sql("UPDATE effects SET arguments = NULL, result = NULL WHERE run = ?", run)


def erase_arguments(sql: Sql, run: str, at: str) -> None:
    """Deletes the arguments of a run's call. Their digests stay, so an equal call still gets its result."""
    sql("UPDATE effects SET arguments = NULL WHERE run = ? AND at = ?", run, at)


def erase_stopped_result(sql: Sql, run: str, at: str) -> None:
    """Deletes the result of a run's call, since it holds what a shield has stopped or masked."""
    sql("UPDATE effects SET result = ? WHERE run = ? AND at = ? AND state = 'done'", _STOPPED, run, at)


def erase_content_of_requests(sql: Sql, tenant: str | None, before: str | None) -> None:
    """Deletes the arguments and results of plain requests, which have no id to be pruned by. Their keys stay."""
    statement = """UPDATE effects SET arguments = NULL, result = NULL WHERE run IS NULL AND arguments IS NOT NULL
                   AND tenant = coalesce(?, tenant) AND heartbeat <= coalesce(?, heartbeat)"""
    latest_heartbeat = datetime.fromisoformat(before).timestamp() if before else None
    sql(statement, tenant, latest_heartbeat)


def _attempt_columns(attempt: Attempt) -> tuple[str | None, ...]:
    arguments = None if attempt.arguments is None else json.dumps(attempt.arguments)
    return attempt.run, attempt.at, " ".join(attempt.digests), arguments, attempt.context, attempt.untrusted


def _find(sql: Sql, key: Key) -> KeyRecord | None:
    query = f"""SELECT state, attempts, holder, heartbeat, run, at, digests, arguments, context, untrusted, result
                FROM effects WHERE {_WHERE_KEY}"""
    found = sql(query, *key.columns)
    if not found:
        return None
    [(state, attempts, holder, heartbeat, run, at, digests, arguments, context, untrusted, result)] = found
    return KeyRecord(
        state=state,
        attempt=Attempt(run, Position(at), tuple(digests.split()), json.loads(arguments or "null"), context, untrusted),
        attempts=attempts,
        holder=holder,
        heartbeat=heartbeat,
        has_result=result not in (None, _STOPPED),
        result=json.loads(result or "null"),
        result_was_stopped=result == _STOPPED,
    )
