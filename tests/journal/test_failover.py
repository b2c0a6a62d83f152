"""What `Postgres` does when its server stops taking writes, or refuses the login."""

import asyncio
import select
import socket
import threading
from contextlib import suppress

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from axon.errors import StorageError
from tests.databases import running
from tests.servers import PostgresServer

PASSWORD = "hunter2"


def execute(url, *statements):
    """Runs statements on a connection of their own, and returns the first row of the last."""
    with psycopg.connect(url, autocommit=True) as connection:
        for statement in statements:
            cursor = connection.execute(statement)
        return cursor.description and cursor.fetchone()


async def until(condition):
    while not condition():
        await asyncio.sleep(0.02)


def add(id):
    return lambda sql: sql("INSERT INTO notes VALUES (?)", id)


def ids(sql):
    return [id for (id,) in sql("SELECT id FROM notes ORDER BY id")]


@pytest.fixture
def primary():
    with running(PostgresServer()) as server:
        execute(server.url, "CREATE TABLE notes (id BIGINT)")
        yield server


@pytest.fixture
def standby(primary):
    with running(primary.standby()) as server:
        yield server


async def catch_up(standby, primary):
    (position,) = execute(primary.url, "SELECT pg_current_wal_lsn()")
    await until(lambda: execute(standby.url, f"SELECT pg_last_wal_replay_lsn() >= '{position}'")[0])


async def make_read_only(server):
    """Makes the server refuse writes and keep its connections, as a managed service does with a former primary."""
    execute(server.url, "ALTER SYSTEM SET default_transaction_read_only = on", "SELECT pg_reload_conf()")
    await until(lambda: execute(server.url, "SHOW default_transaction_read_only") == ("on",))


def url_of_both(first, second):
    return make_conninfo(first.url, host="127.0.0.1,127.0.0.1", port=f"{first.port},{second.port}")


class MovingAddress:
    """An address that leads to `self.server`. As with a name in DNS, open connections stay when it moves."""

    def __init__(self, server):
        self.server = server
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = make_conninfo(server.url, port=self.listener.getsockname()[1])
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        with suppress(OSError):
            self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._relay, args=[self.listener.accept()[0]], daemon=True).start()

    def _relay(self, client):
        with suppress(OSError), client, socket.create_connection(("127.0.0.1", self.server.port)) as server:
            peers = {client: server, server: client}
            while True:
                for source in select.select(list(peers), [], [])[0]:
                    if not (data := source.recv(65536)):
                        return
                    peers[source].sendall(data)


async def test_a_standby_is_passed_over_until_it_is_promoted(connect, primary, standby, caplog):
    database = connect(url_of_both(standby, primary))
    await database.write(add(1))
    await catch_up(standby, primary)
    primary.crash()

    write = asyncio.create_task(database.write(add(2)))
    await until(lambda: "unreachable" in caplog.text or write.done())
    execute(standby.url, "SELECT pg_promote()")
    await write

    assert await database.read(ids) == [1, 2]


async def test_a_write_follows_a_name_that_moves_to_the_new_primary(connect, primary, standby, caplog, request):
    address = MovingAddress(primary)
    request.addfinalizer(address.close)
    database = connect(address.url)
    await asyncio.gather(*(database.write(add(id)) for id in range(8)))
    await make_read_only(primary)
    await catch_up(standby, primary)

    write = asyncio.create_task(database.write(add(8)))
    await until(lambda: "unreachable" in caplog.text or write.done())
    execute(standby.url, "SELECT pg_promote()")
    address.server = standby
    await write

    assert await database.read(ids) == list(range(9))
    assert execute(primary.url, "SELECT count(*) FROM notes") == (8,)
    assert "has become read-only" in caplog.text


async def test_a_read_leaves_a_former_primary(connect, primary, standby):
    database = connect(url_of_both(primary, standby))
    await database.write(add(1))
    await make_read_only(primary)
    await catch_up(standby, primary)
    execute(standby.url, "SELECT pg_promote()", "INSERT INTO notes VALUES (2)")

    assert await database.read(ids) == [1, 2]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("ALTER ROLE {name} PASSWORD 'other'", "authentication failed.*\nCheck the user and password"),
        ("ALTER ROLE {name} RENAME TO {name}_old", "authentication failed.*\nCheck the user and password"),
        ("ALTER ROLE {name} NOLOGIN", "not permitted to log in\nCheck the user"),
        ("DROP DATABASE {name} WITH (FORCE)", "does not exist\nCheck the database"),
        ("REVOKE CONNECT ON DATABASE {name} FROM PUBLIC, {name}", "permission denied.*\nGrant the user CONNECT"),
    ],
)
async def test_a_refused_login_is_said_to_be_that(connect, postgres, postgres_url, change, expected, caplog):
    name = conninfo_to_dict(postgres_url)["dbname"]
    execute(postgres.url, f"CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}'", f"ALTER DATABASE {name} OWNER TO {name}")
    url = make_conninfo(postgres_url, user=name, password=PASSWORD)
    connected = connect(url)
    await connected.read(lambda sql: sql("SELECT 1"))
    disconnect = f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'"
    execute(postgres.url, change.format(name=name), disconnect)

    for database in (connected, connect(url)):
        with pytest.raises(StorageError, match=f"refused the login: .*{expected}") as raised:
            await database.read(lambda sql: sql("SELECT 1"))
        assert PASSWORD not in str(raised.value)
    assert "unreachable" not in caplog.text


async def test_work_goes_on_once_pg_hba_admits_it_again(connect, primary):
    database = connect(primary.url)
    await database.write(add(1))
    rules = primary.folder / "data" / "pg_hba.conf"
    admitting = rules.read_text()

    rules.write_text("host all all all reject\n")
    primary.restart()
    with pytest.raises(StorageError, match=r"refused the login: pg_hba.conf rejects.*\nCheck that the server's"):
        await database.write(add(2))

    rules.write_text(admitting)
    primary.restart()
    await database.write(add(3))
    assert await database.read(ids) == [1, 3]
