"""Real PostgreSQL and Temporal servers on loopback, installed from conda-forge on first use."""

import asyncio
import fcntl
import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TOOLS = Path(__file__).resolve().parent.parent / ".tools"


class Unavailable(Exception):
    """This machine cannot install or run the server. The message says why."""


def install(name, *packages):
    """Installs conda-forge's `packages` into `.tools/NAME`, once, and returns that folder.

    Of several processes, one installs them and the rest wait.
    """
    prefix = TOOLS / name
    TOOLS.mkdir(exist_ok=True)
    with (TOOLS / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "installed").exists():
            try:
                # On a thread, because the caller may be inside an event loop.
                with ThreadPoolExecutor(1) as thread:
                    thread.submit(asyncio.run, _download(prefix, packages)).result()
            except Exception as error:
                raise Unavailable(f"cannot install {' and '.join(packages)} from conda-forge: {error}") from error
            (prefix / "installed").touch()
    return prefix


async def _download(prefix, packages):
    import rattler

    records = await rattler.solve(["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)


def free_port():
    """A port on loopback that nothing listens on at present."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    """The process of a server on loopback. A subclass gives its `_command`, and says when it `_is_ready`.

    It keeps its port and data across `stop` and `start`. `close`, or leaving a `with`, deletes a temporary folder.
    """

    stop_signal = signal.SIGINT

    def __init__(self, folder=None, port=None):
        self._temporary = folder is None
        self.folder = Path(folder or tempfile.mkdtemp(prefix="axon-server-")).resolve()
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        self.port = port or free_port()
        self.process = None
        self._account = {}  # The options of `Popen` that run the server as another user.

    def start(self):
        """Starts the server unless it runs already, waits until it answers, and returns it."""
        if self.process:
            return self
        log = self.folder / "server.log"
        with log.open("a") as output:
            self.process = subprocess.Popen(
                self._command(),
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                # Ctrl-C must reach the server's clients first.
                start_new_session=True,
                **self._account,
            )
        deadline = time.monotonic() + 60
        while not self._is_ready():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.stop()
                raise Unavailable(f"{type(self).__name__} did not start: {log.read_text()[-1000:]}")
            time.sleep(0.05)
        return self

    def stop(self, with_signal=None):
        """Stops the server in good order, or with the given signal."""
        process, self.process = self.process, None
        if process:
            process.send_signal(with_signal or self.stop_signal)
            try:
                process.wait(20)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()

    def restart(self):
        """Stops the server in good order, and starts it again."""
        self.stop()
        self.start()

    def close(self):
        """Stops the server, and deletes its folder unless the caller gave one."""
        self.stop()
        if self._temporary:
            shutil.rmtree(self.folder)

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_):
        self.close()


class PostgresServer(Server):
    """PostgreSQL with pgvector. Under root it runs as `nobody`, who must be able to reach a `folder` that is given."""

    @property
    def url(self):
        """The URL of the server's default database."""
        return self.url_of("postgres")

    def url_of(self, database):
        """The URL of a database on this server, with the password in it."""
        return f"postgresql://axon:{(self.folder / 'password').read_text()}@127.0.0.1:{self.port}/{database}"

    def create_database(self):
        """Creates an empty database, and returns its URL."""
        import psycopg

        name = f"axon_{secrets.token_hex(6)}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url_of(name)

    def standby(self):
        """A server that is not yet started, with a copy of this one's data, which follows this one until promoted."""
        standby = PostgresServer()
        programs = standby._prepare_account(install("postgres", "postgresql", "pgvector")) / "bin"
        shutil.copy(self.folder / "password", standby.folder)
        options = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync", f"--dbname={self.url}"]
        standby._run(programs / "pg_basebackup", *options, "--pgdata=data").check_returncode()
        return standby

    def crash(self):
        """Stops with no checkpoint, so that the next start has to recover."""
        self.stop(signal.SIGQUIT)

    def close(self):
        if self._temporary:
            self.crash()  # A checkpoint of data that is about to be deleted would only take time.
        super().close()

    def _command(self):
        programs = self._prepare_account(install("postgres", "postgresql", "pgvector")) / "bin"
        data = self.folder / "data"
        password = self.folder / "password"
        if not data.exists():
            password.write_text(secrets.token_hex(12))
            password.chmod(0o644)
            options = ["--auth=scram-sha-256", "--encoding=UTF8", "--no-locale", "--no-sync", f"--pwfile={password}"]
            initdb = self._run(programs / "initdb", "--username=axon", *options, data)
            if initdb.returncode:
                raise Unavailable(f"initdb failed: {initdb.stderr}")
        settings = ["listen_addresses=127.0.0.1", f"port={self.port}", "unix_socket_directories="]
        return [programs / "postgres", "-D", data, *(f"--{setting}" for setting in settings)]

    def _prepare_account(self, prefix):
        """Chooses the user that runs the server, and returns `prefix` or a copy of it that this user can read.

        PostgreSQL refuses to run as root, and the user that it runs as instead may not see into the checkout.
        """
        if os.geteuid() != 0:
            return prefix
        nobody = pwd.getpwnam("nobody")
        self._account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
        if self._run("test", "-x", prefix / "bin" / "postgres").returncode == 0:
            return prefix
        copy = self.folder / "programs"
        if not copy.exists():
            shutil.copytree(prefix, copy, symlinks=True, ignore=shutil.ignore_patterns("include", "man", "doc", "*.a"))
            subprocess.run(["chmod", "-R", "a+rX", copy], check=True)
        return copy

    def _run(self, *command):
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, **self._account)

    def _is_ready(self):
        from psycopg import pq

        return pq.PGconn.ping(self.url.encode()) == pq.Ping.OK


class TemporalServer(Server):
    """Temporal's development server, with its history in a file."""

    @property
    def address(self):
        """The server's host and port."""
        return f"127.0.0.1:{self.port}"

    def _command(self):
        self._program = install("temporal", "temporalio-cli") / "bin" / "temporal"
        options = ["--headless", "--ip=127.0.0.1", f"--port={self.port}", "--log-level=error"]
        return [self._program, "server", "start-dev", *options, f"--db-filename={self.folder / 'temporal.db'}"]

    def _is_ready(self):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", self.port)):
                return False
        probe_command = [self._program, "workflow", "count", f"--address={self.address}", "--command-timeout=5s"]
        return subprocess.run(probe_command, capture_output=True).returncode == 0
