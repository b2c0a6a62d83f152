"""The cluster's store: PostgreSQL. It waits out outages, and neither loses a write nor makes one twice."""

import asyncio
import logging
import re
import secrets
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from itertools import count
from typing import Any, Literal, NoReturn, Self, TypeVar

from axon.background import ThreadPool
from axon.errors import ConfigError, StorageError
from axon.forks import ForkAware, abandon
from axon.storage.database import Migration, Sql
from axon.storage.migrations import upgrade

try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict
    from psycopg.pq import TransactionStatus
    from psycopg_pool import ConnectionPool, PoolTimeout

    from axon.storage.postgres_listener import CHANNEL, Listener
except ImportError as error:
    raise ConfigError("PostgreSQL needs an extra. Run `pip install 'axon-runtime[cluster]'`.") from error

T = TypeVar("T")

_CONNECTIONS = 8
_LOCK_SCHEMA = f"SELECT pg_advisory_xact_lock({int.from_bytes(b'axon')})"
# Without these, a server that vanishes without closing its connections would be waited for by the hour.
_DEFAULTS: dict[str, Any] = {
    "application_name": "axon",
    "client_encoding": "UTF8",
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 25_000,
}
# Of the hosts in a URL, or the addresses of a name, only the one that takes writes is of use.
_REQUIRED: dict[str, Any] = {"target_session_attrs": "read-write"}
# libpq gives no SQLSTATE for a failed connection, only text. Text in another language counts as an outage.
_LOGIN_REFUSALS = {
    r"authentication failed|no password supplied": "Check the user and password in AXON_DATABASE_URL or PGPASSFILE.",
    r'role ".*" (does not exist|is not permitted to log in)': "Check the user in AXON_DATABASE_URL.",
    r'database ".*" does not exist': "Check the database in AXON_DATABASE_URL, or create it.",
    r"permission denied for database": "Grant the user CONNECT on the database.",
    r"pg_hba\.conf": "Check that the server's pg_hba.conf admits this machine, user and database, and check sslmode.",
}

_log = logging.getLogger(__name__)
# The pool warns of every connection that an outage costs it. One line from us says the same.
logging.getLogger("psycopg.pool").setLevel(logging.ERROR)


class _RetryTransaction(Exception):
    """The transaction was cut off, met a read-only server or lost a deadlock, and may go through when tried again."""


class Postgres(ForkAware):
    """A `Database` on a PostgreSQL server. Once it has connected for the first time, it waits out any outage.

    A server that has become read-only counts as an outage. A refused login does not: it is a `StorageError`.
    Writes that are in flight together have no order. A `work` runs again if its transaction was undone.
    The server ends a transaction that is idle for `idle_seconds`, so that a frozen process holds no lock.
    """

    def __init__(self, url: str, idle_seconds: float = 10) -> None:
        self._settings = _DEFAULTS | _parse_url(url) | _REQUIRED
        self._place = f"PostgreSQL at {self._settings.get('host', 'localhost')}:{self._settings.get('port', 5432)}"
        self._idle_seconds = idle_seconds
        self._threads = ThreadPool(_CONNECTIONS, "axon-postgres")
        self._listener = Listener(self._settings)
        weakref.finalize(self, self._listener.close_soon).atexit = False  # Its task would keep it alive.
        self._pool_lock = threading.Lock()
        self._pool: ConnectionPool | None = None
        self._free_receipt_slots: list[str] = []
        """The rows of `receipts` that are this process's, and that no write is using."""
        self._receipt_serials = count(1)
        self._is_unreachable = False
        self._connect_failure = ""
        """Why the pool's latest attempt to connect failed. It is empty if that attempt succeeded."""
        self.follow_forks()

    def after_fork_in_child(self) -> None:
        abandon(self._pool)  # Its connections are the parent's.
        self._pool = None
        self._pool_lock = threading.Lock()
        self._free_receipt_slots = []  # In a slot that both used, one's receipt would pass for the other's.

    @property
    def dialect(self) -> Literal["postgres"]:
        return "postgres"

    async def read(self, work: Callable[[Sql], T]) -> T:
        def attempt(connection: psycopg.Connection) -> T:
            with self._transaction(connection, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"):
                if _is_read_only(connection):  # Another server takes the writes, so this one's rows may be old.
                    self._drop_read_only(connection)
                return work(partial(self._run, connection))

        return await self._retry_until_done(attempt)

    async def write(self, work: Callable[[Sql], T]) -> T:
        # Each write stores a receipt in its own transaction, and a second attempt that finds the receipt knows that the
        # first one committed. `pg_xact_status` cannot tell: a server that crashed gives out the same ids again.
        try:
            slot = self._free_receipt_slots.pop()
        except IndexError:
            slot = secrets.token_hex(16)
        serial = next(self._receipt_serials)
        begin = f"""BEGIN ISOLATION LEVEL READ COMMITTED;
            INSERT INTO receipts VALUES ('{slot}', {serial}, now()) ON CONFLICT (slot)
            DO UPDATE SET serial = excluded.serial, time = excluded.time WHERE receipts.serial < excluded.serial"""
        results: list[T] = []

        def attempt(connection: psycopg.Connection) -> T:
            with self._leaving_read_only_server(connection), self._transaction(connection, begin) as is_new_receipt:
                if is_new_receipt:
                    results.append(work(partial(self._run, connection)))
                return results[-1]

        result = await self._retry_until_done(attempt)
        self._free_receipt_slots.append(slot)
        return result

    def notify(self, sql: Sql, text: str) -> None:
        sql("SELECT pg_notify(?, ?)", CHANNEL, text)

    async def listen(self, receive: Callable[[str], None]) -> None:
        await self._listener.start(receive)

    async def migrate(self, part: str, steps: Sequence[Migration]) -> None:
        def lock_and_upgrade(sql: Sql) -> None:
            sql(_LOCK_SCHEMA)
            upgrade(sql, part, steps, self._place)

        await self.write(lock_and_upgrade)

    async def scrub(self) -> None:
        """Does nothing: no statement erases a row from the server's files, log and backups. Vacuum frees the space."""

    async def close(self) -> None:
        await self._listener.close()
        pool, self._pool = self._pool, None
        if pool:
            await asyncio.to_thread(pool.close)
        await self._threads.close()

    async def _retry_until_done(self, attempt: Callable[[psycopg.Connection], T]) -> T:
        pause = 0.01
        while True:
            with suppress(_RetryTransaction):
                return await asyncio.wrap_future(self._threads.submit(self._with_connection, attempt))
            await asyncio.sleep(pause)
            pause = min(2 * pause, 0.5)

    def _with_connection(self, attempt: Callable[[psycopg.Connection], T]) -> T:
        pool = self._open_pool()
        try:
            connection = pool.getconn()
        except PoolTimeout as error:
            failure = self._connect_failure
            self._raise_if_login_refused(failure)
            if not self._is_unreachable:
                reason = failure.partition("\n")[0] or "no answer"
                _log.warning("%s is unreachable. Work waits until it is back. (%s)", self._place, reason)
            self._is_unreachable = True
            raise _RetryTransaction from error
        except psycopg.Error as error:
            raise StorageError(f"The connection to {self._place} was closed while work was waiting.") from error
        self._is_unreachable = False
        try:
            return attempt(connection)
        finally:
            if connection.closed:
                # Its idle neighbours are most likely dead or read-only too.
                pool.drain()
            pool.putconn(connection)

    def _open_pool(self) -> ConnectionPool:
        with self._pool_lock:
            if self._pool is None:
                self._connect_first_time()
                self._pool = ConnectionPool(
                    connection_class=self._connection_class(),
                    kwargs=self._settings | {"autocommit": True, "cursor_factory": psycopg.RawCursor},
                    configure=self._configure,
                    min_size=1,
                    max_size=_CONNECTIONS,
                    # Short, or the pool's own backoff would sleep through the server's return.
                    timeout=1,
                    reconnect_timeout=1,
                    open=True,
                )
            return self._pool

    def _connection_class(self) -> type[psycopg.Connection]:
        """A class of connections that keep `_connect_failure` current. The pool itself reports only a timeout."""
        database = self

        class ReportingConnection(psycopg.Connection):
            @classmethod
            def connect(cls, *arguments: Any, **settings: Any) -> Self:
                try:
                    connection = super().connect(*arguments, **settings)
                except psycopg.Error as error:
                    database._connect_failure = str(error)
                    raise
                database._connect_failure = ""
                return connection

        return ReportingConnection

    def _raise_if_login_refused(self, failure: str) -> None:
        """Raises a `StorageError` if the text of a failed connection says that a server refused the login."""
        for line in failure.splitlines():
            for pattern, fix in _LOGIN_REFUSALS.items():
                if re.search(pattern, line):
                    reason = line.rpartition("FATAL:")[2].strip()
                    raise StorageError(f"{self._place} refused the login: {reason}\n{fix}") from None

    def _connect_first_time(self) -> None:
        """Creates the table of receipts. It does not retry, so that a wrong address or password is told at once."""
        try:
            with psycopg.connect(**self._settings) as connection:
                self._configure(connection)
                connection.execute(f"""{_LOCK_SCHEMA};
                    CREATE TABLE IF NOT EXISTS receipts (slot TEXT PRIMARY KEY, serial BIGINT, time TIMESTAMPTZ);
                    DELETE FROM receipts WHERE time < now() - interval '30 days'""")
        except psycopg.Error as error:
            self._raise_if_login_refused(str(error))
            raise StorageError(
                f"Cannot use {self._place}: {str(error).splitlines()[0]}\n"
                "Check that it is running and takes writes, and check the address in AXON_DATABASE_URL."
            ) from None

    def _configure(self, connection: psycopg.Connection) -> None:
        # A plan that was cached while the tables were empty would go on scanning them as they fill.
        connection.execute(f"""SET idle_in_transaction_session_timeout = {round(self._idle_seconds * 1000)};
            SET jit = off; SET plan_cache_mode = force_custom_plan;
            SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'""")

    @contextmanager
    def _transaction(self, connection: psycopg.Connection, begin: str) -> Iterator[bool]:
        """Sends `begin` in one round trip, and yields whether it changed a row."""
        try:
            with self._translating_errors(connection):
                cursor = connection.execute(begin, prepare=False)
            yield cursor.nextset() is not None and cursor.rowcount > 0
            if connection.info.transaction_status == TransactionStatus.INERROR:
                # COMMIT would roll back and report success.
                raise StorageError(f"Cannot use {self._place}: the work went on after one of its statements failed.")
            with self._translating_errors(connection):
                connection.commit()
        except BaseException:
            with suppress(psycopg.Error):
                connection.rollback()
            raise

    @contextmanager
    def _leaving_read_only_server(self, connection: psycopg.Connection) -> Iterator[None]:
        """Has a write tried again if the server refuses it as read-only, as a former primary does after a failover."""
        try:
            yield
        except StorageError as error:
            if isinstance(error.__cause__, psycopg.errors.ReadOnlySqlTransaction):
                self._drop_read_only(connection)
            raise

    def _drop_read_only(self, connection: psycopg.Connection) -> NoReturn:
        _log.warning("%s has become read-only. Work goes on when a new connection takes writes.", self._place)
        connection.close()
        raise _RetryTransaction

    def _run(self, connection: psycopg.Connection, statement: str, *parameters: object) -> list[tuple[Any, ...]]:
        with self._translating_errors(connection):
            cursor = connection.execute(_number_parameters(statement), parameters)
            if not cursor.description:
                return []
            return cursor.fetchall()

    @contextmanager
    def _translating_errors(self, connection: psycopg.Connection) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            if connection.broken or isinstance(error, psycopg.errors.DeadlockDetected):
                raise _RetryTransaction from error
            # The primary message alone: the details quote the row.
            raise StorageError(f"Cannot use {self._place}: {error.diag.message_primary or error}.") from error


def _is_read_only(connection: psycopg.Connection) -> bool:
    """Whether the server has said that it takes no writes. From version 14 it says so unasked."""
    settings = ("in_hot_standby", "default_transaction_read_only")
    return any(connection.info.parameter_status(setting) == "on" for setting in settings)


def _parse_url(url: str) -> dict[str, Any]:
    """The connection settings in a URL.

    A password that is not percent-encoded spills into the other parts, which errors print. So it is refused here.
    """
    with suppress(psycopg.Error):
        settings = conninfo_to_dict(url.strip())
        place = f"{settings.get('host')}/{settings.get('dbname')}"
        if settings and "@" not in place and re.fullmatch(r"[\d,]*", str(settings.get("port", ""))):
            return dict(settings)
    raise ConfigError(
        "AXON_DATABASE_URL is not like postgresql://user:password@host:5432/database. "
        "In the password, write @ as %40, / as %2F and % as %25."
    )


@lru_cache(256)
def _number_parameters(statement: str) -> str:
    """Turns each `?` outside quotes into `$1`, `$2` and so on."""
    numbers = count(1)

    def number(match: re.Match[str]) -> str:
        if match[0] == "?":
            return f"${next(numbers)}"
        return match[0]

    return re.sub(r"""'[^']*'|"[^"]*"|\?""", number, statement)
