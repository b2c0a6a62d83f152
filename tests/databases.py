"""Fixtures for the real stores and servers."""

import os
from contextlib import ExitStack, contextmanager

import pytest

from axon.storage.sqlite import Sqlite
from tests.servers import PostgresServer, TemporalServer, Unavailable


@contextmanager
def running(server):
    """Skips where the server cannot be had, except in CI, which must skip nothing."""
    with ExitStack() as stack:
        try:
            stack.enter_context(server)
        except Unavailable as reason:
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(reason))
        yield server


@pytest.fixture(scope="session")
def postgres():
    """Shared by the tests of one process. A test that stops it starts it again."""
    with running(PostgresServer()) as server:
        yield server


@pytest.fixture(scope="session")
def temporal():
    with running(TemporalServer()) as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    """The URL of an empty database."""
    return postgres.start().create_database()


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, tmp_path):
    """The path or URL of an empty store, for `connect`."""
    return tmp_path / ".axon" / "axon.db" if request.param == "sqlite" else request.getfixturevalue("postgres_url")


@pytest.fixture
async def connect():
    """Opens a `Database` on a path or URL, as another process would, and closes it after the test."""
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
