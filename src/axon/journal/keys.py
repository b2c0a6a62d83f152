"""The business keys of keyed tools: one row for each effect, shared by every run, request and process of a project."""

import json
import secrets
import time
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, TypeAlias

from axon.storage.database import Database, Sql
from axon.values import Json

KeyState: TypeAlias = Literal["open", "done", "raised", "doubt"]

HEARTBEAT_SECONDS = 2.0
SILENT_SECONDS = 10.0
"""An open call whose process has sent no heartbeat for this long is in doubt."""

_WHERE = "tenant = ? AND tool = ? AND digest = ?"


@dataclass(frozen=True)
class Key:
    """`digest` is that of the values of the key's parameters."""

    tenant: str
    tool: str
    digest: str

    @property
    def columns(self) -> tuple[str, str, str]:
        return self.tenant, self.tool, self.digest


@dataclass(frozen=True)
class Attempt:
    """One call that was made under a key. `run` is None for a plain request's."""

    run: str | None
    at: str
    digests: tuple[str, ...]
    """Of its arguments, as written and as parsed. Another call is equal if it has one of these."""
    arguments: list[Json] | None
    """None once they are pruned."""


@dataclass(frozen=True)
class KeyRecord:
    """What the store knows of a key: the latest attempt, and how it ended."""

    state: KeyState
    attempt: Attempt
    attempts: int
    holder: str
    """A random name for the latest attempt. Only who has it may settle the key."""
    heartbeat: float
    has_result: bool = False
    result: Json = None

    @property
    def is_under_way(self) -> bool:
        return self.state == "open" and time.time() - self.heartbeat < SILENT_SECONDS


class KeyStore:
    """The keys of one tenant. The store is opened at the first use, so a request with no keyed call opens none."""

    def __init__(self, open_database: Callable[[], Awaitable[Database]], tenant: str) -> None:
        self._database, self.tenant = open_database, tenant

    async def find(self, key: Key) -> KeyRecord | None:
        return await (await self._database()).read(lambda sql: _find(sql, key))

    async def take(self, key: Key, attempt: Attempt, seen: KeyRecord | None) -> "HeldKey | None":
        """Opens the key for an attempt. None if someone else has changed it since it was `seen`."""
        database, holder = await self._database(), secrets.token_hex(16)

        def work(sql: Sql) -> bool:
            values = ("open", holder, time.time(), *_columns(attempt))
            if seen is None:
                insert = """INSERT INTO effects (tenant, tool, digest, attempts, state, holder, heartbeat, run, at,
                            digests, arguments) VALUES (?, ?, ?, 1, ?, ?, ?, ?, ?, ?, ?)
                            ON CONFLICT DO NOTHING RETURNING holder"""
                return bool(sql(insert, *key.columns, *values))
            update = f"""UPDATE effects SET attempts = attempts + 1, state = ?, holder = ?, heartbeat = ?, run = ?,
                         at = ?, digests = ?, arguments = ? WHERE {_WHERE} AND holder = ? AND state = ?
                         RETURNING holder"""
            return bool(sql(update, *values, *key.columns, seen.holder, seen.state))

        if await database.write(work):
            return HeldKey(database, key, holder, seen)
        return None


@dataclass(frozen=True)
class HeldKey:
    """A key that this process has opened. `before` is what the store knew of it until then."""

    database: Database
    key: Key
    holder: str
    before: KeyRecord | None

    async def beat(self) -> None:
        await self._update("heartbeat = ?", time.time())

    async def done(self, result: Json) -> None:
        await self._update("state = 'done', result = ?", json.dumps(result))

    async def done_with_no_result(self) -> None:
        await self._update("state = 'done'")

    async def in_doubt(self) -> None:
        await self._update("state = 'doubt'")

    async def raised(self) -> None:
        """A failed repeat says nothing about the attempt before it, so a doubt stays one."""
        await self._update("state = ?", self._unsettled_state)

    async def give_back(self) -> None:
        """For an attempt that did nothing."""
        if self.before is None:
            delete = f"DELETE FROM effects WHERE {_WHERE} AND holder = ?"
            await self.database.write(lambda sql: sql(delete, *self.key.columns, self.holder))
            return
        assignments = "state = ?, run = ?, at = ?, digests = ?, arguments = ?"
        await self._update(assignments, self._unsettled_state, *_columns(self.before.attempt))

    @property
    def _unsettled_state(self) -> KeyState:
        if self.before is None or self.before.state == "raised":
            return "raised"
        return "doubt"

    async def _update(self, assignments: str, *values: object) -> None:
        statement = f"UPDATE effects SET {assignments} WHERE {_WHERE} AND holder = ?"
        await self.database.write(lambda sql: sql(statement, *values, *self.key.columns, self.holder))


def erase_content_of_runs(sql: Sql, runs: Collection[str]) -> None:
    """Deletes the arguments and results that these runs stored. Their keys stay."""
    for run in runs:
        sql("UPDATE effects SET arguments = NULL, result = NULL WHERE run = ?", run)


def erase_content_of_requests(sql: Sql, tenant: str | None, before: str | None) -> None:
    """The same for plain requests, which have no id to be pruned by."""
    statement = """UPDATE effects SET arguments = NULL, result = NULL WHERE run IS NULL AND arguments IS NOT NULL
                   AND tenant = coalesce(?, tenant) AND heartbeat <= coalesce(?, heartbeat)"""
    sql(statement, tenant, before and datetime.fromisoformat(before).timestamp())


def _columns(attempt: Attempt) -> tuple[str | None, ...]:
    arguments = None if attempt.arguments is None else json.dumps(attempt.arguments)
    return attempt.run, attempt.at, " ".join(attempt.digests), arguments


def _find(sql: Sql, key: Key) -> KeyRecord | None:
    query = (
        f"SELECT state, attempts, holder, heartbeat, run, at, digests, arguments, result FROM effects WHERE {_WHERE}"
    )
    for state, attempts, holder, heartbeat, run, at, digests, arguments, result in sql(query, *key.columns):
        return KeyRecord(
            state=state,
            attempt=Attempt(run, at, tuple(digests.split()), json.loads(arguments or "null")),
            attempts=attempts,
            holder=holder,
            heartbeat=heartbeat,
            has_result=result is not None,
            result=json.loads(result or "null"),
        )
    return None
