"""What a `Database` promises, on both stores and on each of them."""

import asyncio
import os
import shutil
import sqlite3
import stat
import subprocess
import sys
import tempfile
import textwrap
import threading
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path

import pytest

from axon.errors import ProjectError, StorageError
from tests import servers


def create(sql):
    """The first migration of the part `notes`."""
    sql("CREATE TABLE notes (id BIGINT PRIMARY KEY, text TEXT, weight DOUBLE PRECISION)")


def add_column(sql):
    """Its second migration."""
    sql("ALTER TABLE notes ADD COLUMN colour TEXT")


def add(id, text=""):
    """Returns the work that adds a note."""
    return lambda sql: sql("INSERT INTO notes (id, text) VALUES (?, ?) RETURNING id", id, text)


def ids(sql):
    """The work that lists the ids of the notes."""
    return [id for (id,) in sql("SELECT id FROM notes ORDER BY id")]


def add_next(sql):
    """The work that adds a note with the next id. That shows a repeat, where a fixed id would hide it."""
    return sql("INSERT INTO notes (id) SELECT count(*) FROM notes RETURNING id")


def python(source, *arguments, **options):
    """Starts a Python process on `source`, with its stdout on a pipe."""
    command = [sys.executable, "-c", textwrap.dedent(source), *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)


@pytest.fixture
async def notes(database):
    """A `Database` with an empty table `notes`, once on each store."""
    await database.migrate("notes", [create])
    return database


@pytest.fixture
def path(tmp_path):
    """Where a project keeps its SQLite file."""
    return tmp_path / ".axon" / "axon.db"


@pytest.fixture
async def sqlite(connect, path):
    """The same as `notes`, on SQLite alone."""
    database = connect(path)
    await database.migrate("notes", [create])
    return database


class TestBothStores:
    async def test_values_come_back_as_they_went_in(self, notes):
        row = (2**62, "50% of 'é' ? $1 東京", 0.1)
        await notes.write(lambda sql: sql("INSERT INTO notes VALUES (?, ?, ?)", *row))
        assert await notes.read(lambda sql: sql("SELECT * FROM notes")) == [row]

    async def test_marks_inside_quotes_are_text(self, notes):
        assert await notes.read(lambda sql: sql("SELECT 'it''s 5%?', ?", "x")) == [("it's 5%?", "x")]

    async def test_a_write_that_raises_is_undone_alone_and_its_error_arrives_as_it_is(self, notes):
        error = KeyError("mine")

        def failing(sql):
            add(2)(sql)
            raise error

        outcomes = await asyncio.gather(*map(notes.write, [add(1), failing, add(3)]), return_exceptions=True)
        assert outcomes == [[(1,)], error, [(3,)]]
        assert await notes.read(ids) == [1, 3]

    async def test_a_refused_statement_is_a_storage_error(self, notes):
        await notes.write(add(1))
        with pytest.raises(StorageError, match=r"(?i)unique"):
            await notes.write(add(1))
        assert await notes.write(add(2)) == [(2,)]

    async def test_a_read_cannot_write(self, notes):
        await notes.write(add(1))
        with pytest.raises(StorageError, match=r"read-?only"):
            await notes.read(add(2))

    async def test_a_read_sees_one_moment(self, notes):
        await notes.write(add(1))

        def twice(sql):
            before = ids(sql)
            asyncio.run(notes.write(add(2)))
            return before, ids(sql)

        assert await notes.read(twice) == ([1], [1])

    async def test_several_event_loops_share_a_store(self, notes):
        await asyncio.gather(*(asyncio.to_thread(asyncio.run, notes.write(add(id))) for id in range(6)))
        assert await notes.read(ids) == list(range(6))

    async def test_a_cancelled_write_is_whole_or_absent(self, notes):
        started, cancelled = threading.Event(), threading.Event()

        def pair(sql):
            add(1)(sql)
            started.set()
            cancelled.wait()
            add(2)(sql)

        task = asyncio.create_task(notes.write(pair))
        await asyncio.to_thread(started.wait)
        task.cancel()
        await asyncio.wait([task])
        cancelled.set()
        await notes.write(lambda sql: sql("INSERT INTO notes (id) VALUES (1) ON CONFLICT DO NOTHING"))
        assert await notes.read(ids) == [1, 2]

    async def test_a_migration_runs_only_the_missing_steps(self, notes, connect, location):
        await notes.write(add(1))
        later = connect(location)
        await later.migrate("notes", [create, add_column])
        assert await later.read(lambda sql: sql("SELECT id, colour FROM notes")) == [(1, None)]

    async def test_a_migration_that_fails_changes_nothing(self, notes):
        await notes.write(add(1))
        with pytest.raises(StorageError):
            await notes.migrate("notes", [create, add_column, add_column])
        await notes.migrate("notes", [create])
        assert await notes.read(lambda sql: sql("SELECT * FROM notes")) == [(1, "", None)]

    async def test_a_newer_format_is_refused_and_kept(self, database, connect, location):
        await database.migrate("notes", [create, add_column])
        await database.write(add(1))
        with pytest.raises(StorageError, match=r"newer version of Axon .* Upgrade Axon"):
            await connect(location).migrate("notes", [create])
        assert await database.read(lambda sql: sql("SELECT * FROM formats")) == [("notes", 2)]

    async def test_processes_that_start_together_migrate_once_and_lose_no_update(self, database, location):
        source = """
            import asyncio, pathlib, sys
            if "://" in sys.argv[1]:
                from axon.storage.postgres import Postgres
                database = Postgres(sys.argv[1])
            else:
                from axon.storage.sqlite import Sqlite
                database = Sqlite(pathlib.Path(sys.argv[1]))
            def create(sql):
                sql("CREATE TABLE counter (n BIGINT)")
                sql("INSERT INTO counter VALUES (0)")
            def bump(sql):
                [(n,)] = sql("UPDATE counter SET n = n RETURNING n")
                sql("UPDATE counter SET n = ?", n + 1)
            async def main():
                await database.migrate("counter", [create])
                for _ in range(25):
                    await database.write(bump)
                await database.close()
            print(flush=True)
            sys.stdin.read()
            asyncio.run(main())
        """
        processes = [python(source, location, stdin=subprocess.PIPE) for _ in range(4)]
        for process in processes:
            process.stdout.readline()
        for process in processes:
            process.stdin.close()
        assert [process.wait() for process in processes] == [0] * 4
        assert await database.read(lambda sql: sql("SELECT n FROM counter")) == [(100,)]


class TestSqlite:
    async def test_reading_creates_nothing(self, sqlite, path):
        assert await sqlite.read(ids) == []
        await sqlite.scrub()
        assert not path.parent.exists()

    async def test_a_file_that_another_process_made_meanwhile_gets_our_tables(self, sqlite, connect, path):
        await connect(path).write(lambda sql: sql("CREATE TABLE other (x TEXT)"))
        assert await sqlite.read(ids) == []

    async def test_the_files_are_private_and_ignored_by_git(self, sqlite, path):
        path.parent.mkdir(0o755)
        await sqlite.write(add(1))
        modes = {each.name: stat.S_IMODE(each.stat().st_mode) for each in [path.parent, *path.parent.iterdir()]}
        files = [".gitignore", "axon.db", "axon.db-shm", "axon.db-wal"]
        assert modes == {".axon": 0o700} | dict.fromkeys(files, 0o600)
        assert (path.parent / ".gitignore").read_text() == "*\n"

    async def test_any_folder_name_will_do(self, connect, tmp_path):
        path = tmp_path / "50% é?#x" / "axon.db"
        await connect(path).write(create)
        assert path.stat().st_size > 0

    async def test_every_commit_is_synced(self, sqlite):
        assert await sqlite.write(lambda sql: sql("PRAGMA journal_mode") + sql("PRAGMA synchronous")) == [
            ("wal",),
            (2,),
        ]

    async def test_writes_apply_in_order_and_share_commits(self, sqlite, path):
        assert await asyncio.gather(*(sqlite.write(add_next) for _ in range(500))) == [[(n,)] for n in range(500)]
        # Each commit adds at least a page to the log.
        assert Path(f"{path}-wal").stat().st_size < 250 * 4096

    async def test_scrubbing_leaves_no_trace_of_a_deleted_row(self, sqlite, path):
        await sqlite.write(add(1, "swordfish" * 2000))
        await sqlite.write(lambda sql: sql("DELETE FROM notes"))
        await sqlite.scrub()
        assert not any(b"swordfish" in each.read_bytes() for each in path.parent.iterdir())

    async def test_a_full_disk_changes_nothing_and_passes(self, sqlite):
        await sqlite.write(add(1))
        await sqlite.write(lambda sql: sql("PRAGMA max_page_count = 10"))

        def ignores_the_error(sql):
            with suppress(StorageError):
                sql("INSERT INTO notes VALUES (2, ?, 0)", "x" * 100_000)
            add(3)(sql)

        for work in (add(2, "x" * 100_000), ignores_the_error):
            with pytest.raises(StorageError, match="full"):
                await sqlite.write(work)
        await sqlite.write(add(4))
        assert await sqlite.read(ids) == [1, 4]

    async def test_a_commit_that_the_system_refuses_changes_nothing(self, sqlite, path):
        await sqlite.write(add(1))
        source = """
            import asyncio, pathlib, resource, sys
            from axon.errors import StorageError
            from axon.storage.sqlite import Sqlite
            resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
            big = lambda sql: sql("INSERT INTO notes VALUES (2, ?, 0)", "x" * 500_000)
            try:
                asyncio.run(Sqlite(pathlib.Path(sys.argv[1])).write(big))
            except StorageError as error:
                print(error)
        """
        assert "not full" in python(source, path).communicate()[0]
        assert await sqlite.read(ids) == [1]

    def test_a_read_only_folder_is_named(self):
        source = """
            import asyncio, os, pathlib, sys
            from axon.errors import StorageError
            from axon.storage.sqlite import Sqlite
            if os.geteuid() == 0:
                os.seteuid(65534)
            try:
                asyncio.run(Sqlite(pathlib.Path(sys.argv[1])).write(lambda sql: None))
            except StorageError as error:
                print(error)
        """
        with tempfile.TemporaryDirectory() as folder:
            Path(folder).chmod(0o555)
            printed = python(source, f"{folder}/axon.db").communicate()[0]
            assert f"{folder}/axon.db: Permission denied" in printed
            assert not list(Path(folder).iterdir())

    async def test_a_damaged_file_is_named_and_left_alone(self, connect, path):
        path.parent.mkdir()
        path.write_bytes(junk := b"not a database, " * 500)
        database = connect(path)
        for attempt in (database.migrate("notes", [create]), database.write(create), database.read(ids)):
            with pytest.raises(StorageError, match=r"axon\.db: file is not a database\. Restore"):
                await attempt
        assert path.read_bytes() == junk

    async def test_a_file_that_is_removed_in_use_takes_no_more_writes(self, sqlite, path):
        await sqlite.write(add(1))
        path.unlink()
        with pytest.raises(StorageError, match="removed"):
            await sqlite.write(add(2))

    async def test_a_write_waits_for_another_writer(self, sqlite, path):
        await sqlite.write(add(1))
        with closing(sqlite3.connect(path)) as other:
            other.execute("BEGIN IMMEDIATE")
            task = asyncio.create_task(sqlite.write(add(2)))
            assert not (await asyncio.wait([task], timeout=0.2))[0]
        assert await task == [(2,)]


@asynccontextmanager
async def relay(url, port, intercept):
    """A proxy in front of the server. It yields its URL and an event, `armed`.

    At the first COMMIT after `armed` is set, it hangs up on the client, and hands `intercept` a function that
    delivers the COMMIT.
    """
    armed = asyncio.Event()

    async def copy(reader, writer, back):
        with closing(writer), suppress(ConnectionError):
            while data := await reader.read(65536):
                if armed.is_set() and b"COMMIT\0" in data:
                    armed.clear()
                    back.close()
                    await intercept(lambda data=data: writer.write(data))
                    return
                writer.write(data)

    async def serve(reader, writer):
        with closing(writer), suppress(ConnectionError):
            from_server, to_server = await asyncio.open_connection("127.0.0.1", port)
            await asyncio.gather(copy(reader, to_server, writer), copy(from_server, writer, to_server))

    with closing(await asyncio.start_server(serve, "127.0.0.1", 0)) as server:
        yield url.replace(f":{port}/", f":{server.sockets[0].getsockname()[1]}/"), armed


class TestPostgres:
    @pytest.fixture
    def location(self, postgres_url):
        return postgres_url

    @pytest.mark.parametrize("delivered", [True, False])
    async def test_a_commit_in_doubt_happens_once(self, notes, connect, postgres, location, delivered):
        async def intercept(deliver):
            if delivered:
                deliver()

        async with relay(location, postgres.port, intercept) as (url, armed):
            database = connect(url)
            await database.write(add_next)
            armed.set()
            assert await database.write(add_next) == [(1,)]
            assert not armed.is_set()
            await database.close()
        assert await notes.read(ids) == [0, 1]

    async def test_no_write_is_lost_or_repeated_through_a_restart_and_a_crash(self, notes, postgres):
        await notes.write(lambda sql: sql("CREATE TABLE log (writer BIGINT, n BIGINT)"))
        written, finished = [], asyncio.Event()

        async def keep_writing(writer):
            while not finished.is_set():
                row = (writer, len(written))
                await notes.write(lambda sql, row=row: sql("INSERT INTO log VALUES (?, ?)", *row))
                written.append(row)

        writers = asyncio.gather(*map(keep_writing, range(6)))
        for stop in (postgres.stop, postgres.crash):
            await asyncio.to_thread(stop)
            await asyncio.to_thread(postgres.start)
            enough = len(written) + 20
            while len(written) < enough and not writers.done():
                await asyncio.sleep(0.01)
        finished.set()
        await writers
        assert sorted(await notes.read(lambda sql: sql("SELECT * FROM log"))) == sorted(written)

    async def test_work_waits_out_an_outage_and_may_be_cancelled(self, notes, postgres, caplog):
        postgres.stop()
        try:
            kept, dropped = (asyncio.create_task(notes.write(add(id))) for id in (1, 2))
            while "is unreachable" not in caplog.text:
                assert not (await asyncio.wait([kept, dropped], timeout=0.1))[0]
            dropped.cancel()
        finally:
            postgres.start()
        assert await kept == [(1,)]
        assert dropped.cancelled()

    async def test_a_frozen_writer_loses_its_locks_and_starts_again(self, notes, connect, location):
        await notes.write(add(1))
        locked, may_go_on = threading.Event(), threading.Event()

        def frozen(sql):
            sql("UPDATE notes SET text = text || 'frozen'")
            locked.set()
            may_go_on.wait()

        task = asyncio.create_task(connect(location, idle_seconds=0.3).write(frozen))
        await asyncio.to_thread(locked.wait)
        await notes.write(lambda sql: sql("UPDATE notes SET text = text || 'other '"))
        may_go_on.set()
        await task
        assert await notes.read(lambda sql: sql("SELECT text FROM notes")) == [("other frozen",)]

    async def test_work_that_ignores_a_failed_statement_is_not_called_committed(self, notes):
        def ignores_the_error(sql):
            add(1)(sql)
            with suppress(StorageError):
                add(1)(sql)

        with pytest.raises(StorageError, match="went on"):
            await notes.write(ignores_the_error)

    @pytest.mark.parametrize(("wrong", "cause"), [("password", "authentication failed"), ("port", "refused")])
    async def test_a_wrong_address_or_password_is_said_at_once(self, connect, postgres, wrong, cause):
        port = servers.free_port() if wrong == "port" else postgres.port
        with pytest.raises(StorageError, match=cause) as raised:
            await connect(f"postgresql://axon:hunter2@127.0.0.1:{port}/postgres").read(ids)
        assert "hunter2" not in str(raised.value)

    @pytest.mark.parametrize(
        "url",
        [
            "postgresql://axon:x@hunter2@127.0.0.1/axon",
            "postgresql://axon:hunter2/x@127.0.0.1/axon",
            "postgresql://axon:hunter2%zz@127.0.0.1/axon",
            "postgresql://axon:hunter2",
            "mysql://axon:hunter2@127.0.0.1/axon",
            "",
        ],
    )
    def test_a_malformed_url_is_refused_without_its_password(self, connect, url):
        with pytest.raises(ProjectError, match="AXON_DATABASE_URL") as raised:
            connect(url)
        assert "hunter2" not in str(raised.value)
        assert raised.value.__context__ is None

    @pytest.mark.skipif(os.geteuid() != 0, reason="only root runs the server as another user")
    def test_the_server_runs_from_a_checkout_that_only_root_can_read(self, postgres, tmp_path, monkeypatch):
        shutil.copytree(servers.TOOLS / "postgres", tmp_path / "postgres", symlinks=True)
        tmp_path.chmod(0o700)
        monkeypatch.setattr(servers, "TOOLS", tmp_path)
        with servers.PostgresServer() as server:
            assert server.process.args[0].is_relative_to(server.folder)
            assert server.create_database() != server.url
        shutil.rmtree(tmp_path / "postgres")
