"""Fixtures for the real stores and servers."""

import os
from contextlib import ExitStack, contextmanager

import pytest

from axon.storage.sqlite import Sqlite
from tests.servers import PostgresServer, TemporalServer, Unavailable


@contextmanager
def running(server):
    """Runs `server` for the length of the block.

    Where the server is unavailable, the test is skipped. In CI, which must skip nothing, it fails.
    """
    with ExitStack() as stack:
        try:
            stack.enter_context(server)
        except Unavailable as reason:
            if os.environ.get("CI") == "true":
                pytest.fail(str(reason))
            pytest.skip(str(reason))
        yield server


@pytest.fixture(scope="session")
def postgres():
    """A running `PostgresServer`, shared by the tests of one process. A test that stops it starts it again."""
    with running(PostgresServer()) as server:
        yield server


@pytest.fixture(scope="session")
def temporal():
    """A running `TemporalServer`, shared by the tests of one process."""
    with running(TemporalServer()) as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    """The URL of an empty database."""
    return postgres.start().create_database()


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, tmp_path):
    """The path or URL of an empty store, for `connect`."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    return tmp_path / ".axon" / "axon.db"


@pytest.fixture
async def connect():
    """A function that opens a `Database` on a path or URL, as another process would. Each is closed after the test."""
    opened = []

    def connect(location, **options):
        if isinstance(location, str):
            from axon.storage.postgres import Postgres

            opened.append(Postgres(location, **options))
        else:
            opened.append(Sqlite(location))
        return opened[-1]

    yield connect
    for database in opened:
        await database.close()


@pytest.fixture
def database(connect, location):
    """An empty `Database`, once on each store."""
    return connect(location)
