"""The named tokens of a project's service. The store has only their hashes."""

import hashlib
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from axon.errors import Conflict, InvalidInput
from axon.journal import chain
from axon.journal.runs import MAX_LABEL, is_label
from axon.service.callers import Caller, Role
from axon.storage.database import Database, Sql
from axon.suggestions import did_you_mean

T = TypeVar("T")

_PREFIX = "axon_"
"""The start of every token, by which a person or a scanner for secrets knows one."""

_COLUMNS = "name, role, tenant, created, revoked"


@dataclass(frozen=True)
class TokenRecord:
    """What the store knows of a token."""

    name: str
    role: Role
    tenant: str | None
    created: str
    revoked: str | None
    """When it was revoked, if it was."""

    def caller(self) -> Caller:
        """Returns the token's holder."""
        return Caller(self.name, self.role, self.tenant)


class TokenStore:
    """The tokens in a project's database. At most one token of each name is in force."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._is_migrated = False

    async def prepare(self) -> None:
        """Brings the table to today's format. Every other method does so when it has to."""
        if not self._is_migrated:
            await self._database.migrate("tokens", [_create_table])
            self._is_migrated = True

    async def add(self, name: str, role: Role, tenant: str | None) -> str:
        """Makes a token, and returns it. It cannot be shown again."""
        for label in (name, tenant):
            if label is not None and not (is_label(label) and label == label.strip()):
                raise InvalidInput(
                    f"A token or a tenant is named by 1 to {MAX_LABEL} printable characters, "
                    "with no space at the start or the end."
                )
        token = _PREFIX + secrets.token_urlsafe(32)
        insert = "INSERT INTO tokens VALUES (?, ?, ?, ?, ?, NULL) ON CONFLICT DO NOTHING RETURNING name"
        if not await self._write(lambda sql: sql(insert, _digest(token.encode()), name, role, tenant, chain.now())):
            raise Conflict(f"There is already a token named {name}. To replace it, revoke it first.")
        return token

    async def revoke(self, name: str) -> None:
        """Ends the token of this name, for every service that uses the store."""
        names = [record.name for record in await self.records() if not record.revoked]
        if name not in names:
            advice = did_you_mean(name, names, otherwise="`axon token list` lists them.")
            raise InvalidInput(f"No token named {name} is in force. {advice}")
        update = "UPDATE tokens SET revoked = ? WHERE name = ? AND revoked IS NULL"
        await self._write(lambda sql: sql(update, chain.now(), name))

    async def records(self) -> list[TokenRecord]:
        """Returns every token, also the revoked ones, oldest first."""
        found = await self._read(lambda sql: sql(f"SELECT {_COLUMNS} FROM tokens ORDER BY created"))
        return [TokenRecord(*columns) for columns in found]

    async def find(self, token: bytes) -> TokenRecord | None:
        """Returns the record of a token that a caller has sent, if there is one."""
        found = await self._read(lambda sql: sql(f"SELECT {_COLUMNS} FROM tokens WHERE digest = ?", _digest(token)))
        if not found:
            return None
        return TokenRecord(*found[0])

    async def _read(self, work: Callable[[Sql], list[tuple[Any, ...]]]) -> list[tuple[Any, ...]]:
        await self.prepare()
        return await self._database.read(work)

    async def _write(self, work: Callable[[Sql], T]) -> T:
        await self.prepare()
        return await self._database.write(work)


def _digest(token: bytes) -> str:
    """A token has 256 random bits, so it needs neither a salt nor a slow hash."""
    return hashlib.sha256(token).hexdigest()


def _create_table(sql: Sql) -> None:
    sql("""CREATE TABLE tokens (
        digest TEXT PRIMARY KEY, name TEXT NOT NULL, role TEXT NOT NULL, tenant TEXT, created TEXT NOT NULL,
        revoked TEXT)""")
    sql("CREATE UNIQUE INDEX tokens_in_force ON tokens (name) WHERE revoked IS NULL")
