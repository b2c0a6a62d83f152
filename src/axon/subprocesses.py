"""Helper processes, such as the compiler and the capsule, that talk over stdin and stdout and never outlive Axon."""

import asyncio
import atexit
import os
import signal
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from axon.errors import AxonError
from axon.values import MAX_VALUE_BYTES

MAX_LINE_BYTES = 4 * MAX_VALUE_BYTES
_STDERR_TAIL_BYTES = 4000
_CHUNK_BYTES = 2**16

# A busy child never notices that its stdin has closed, and macOS has no signal for a parent's death.
# So a shell waits on a pipe that only we hold, and kills the child's group when that closes.
_WATCHER_SCRIPT = 'read line; kill -s KILL -- "-$0"'


class SubprocessDied(AxonError):
    """A helper process did not start, or ended. This is the machine's fault. The message ends with its stderr."""

    def __init__(self, summary: str, stderr_tail: str = "") -> None:
        super().__init__(summary, stderr_tail)
        self.summary = summary
        """What happened, in one line."""
        self.stderr_tail = stderr_tail

    def __str__(self) -> str:
        if self.stderr_tail:
            return f"{self.summary.removesuffix('.')}:\n{self.stderr_tail}"
        return self.summary


class Subprocess:
    """A helper process, which starts at once and is killed when this process ends, however it ends.

    Make and use it on `axon.background.pipes`; only `kill` is for any thread.
    `name` opens its error messages, as in "The compiler". With `echo`, its stderr is copied to ours.
    """

    def __init__(
        self, name: str, command: Sequence[str], *, env: Mapping[str, str], cwd: Path | str = "/", echo: bool = False
    ) -> None:
        self._name = name
        self._echo = echo
        self._loop = asyncio.get_running_loop()
        self._unsent = bytearray()
        self._stderr_tail = b""
        self._killed = False
        self.stdout = asyncio.StreamReader(MAX_LINE_BYTES)

        with _start_lock:
            self._start(command, env, cwd)
        for pipe in self._pipes:
            os.set_blocking(pipe, False)
        self._loop.add_reader(self._stdout, self._read_stdout)
        self._loop.add_reader(self._stderr, self._read_stderr)

    def _start(self, command: Sequence[str], env: Mapping[str, str], cwd: Path | str) -> None:
        stdin, self._stdin = os.pipe()
        self._stdout, stdout = os.pipe()
        self._stderr, stderr = os.pipe()
        watched, self._watcher_pipe = os.pipe()
        try:
            # In a session of its own, it is out of Ctrl-C's reach: we decide how a run ends.
            self._process = subprocess.Popen(
                command, stdin=stdin, stdout=stdout, stderr=stderr, env=env, cwd=cwd, start_new_session=True
            )
            self._watcher = subprocess.Popen(
                ["/bin/sh", "-c", _WATCHER_SCRIPT, str(self.pid)],
                stdin=watched,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={},
                start_new_session=True,
            )
        except OSError as error:
            _close(*self._pipes)
            raise SubprocessDied(f"{self._name} could not be started: {error}") from error
        finally:
            _close(stdin, stdout, stderr, watched)
        _running.add(self)

    @property
    def pid(self) -> int:
        """The id of the process, which is also that of its group."""
        return self._process.pid

    @property
    def alive(self) -> bool:
        """Whether it still runs. False once it is killed or seen to end, and in a fork of the process that made it."""
        return self in _running and not self._killed

    def send(self, data: bytes) -> None:
        """Writes `data` to its stdin. This never blocks or fails: the next read reports a death."""
        if not self.alive:
            return
        is_writing = bool(self._unsent)
        self._unsent += data
        if is_writing:
            return
        self._write()
        if self._unsent:
            self._loop.add_writer(self._stdin, self._write_rest)

    async def readline(self) -> bytes:
        """Returns the next line of its stdout, with the line ending, or raises `SubprocessDied`."""
        try:
            return await self.stdout.readuntil(b"\n")
        except asyncio.IncompleteReadError:
            raise self.died() from None
        except asyncio.LimitOverrunError:
            self.kill()
            raise SubprocessDied(f"{self._name} was stopped: it sent over {MAX_LINE_BYTES >> 20} MB at once.") from None

    async def readexactly(self, size: int) -> bytes:
        """Returns the next `size` bytes of its stdout, or raises `SubprocessDied`."""
        try:
            return await self.stdout.readexactly(size)
        except asyncio.IncompleteReadError:
            raise self.died() from None

    def died(self) -> SubprocessDied:
        """The error to raise once `stdout` has ended."""
        status = self._process.returncode or 0
        how = f"signal {-status}" if status < 0 else f"exit status {status}"
        return SubprocessDied(f"{self._name} stopped ({how}).", self._stderr_tail.decode(errors="replace").strip())

    def kill(self) -> None:
        """Kills the process and every process that it started."""
        if self.alive:
            self._killed = True
            with suppress(ProcessLookupError, PermissionError):  # macOS gives the second for a zombie.
                os.killpg(self.pid, signal.SIGKILL)

    @property
    def _pipes(self) -> tuple[int, ...]:
        return self._stdin, self._stdout, self._stderr, self._watcher_pipe

    def _write(self) -> None:
        try:
            written = os.write(self._stdin, self._unsent)
            del self._unsent[:written]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            self._unsent.clear()

    def _write_rest(self) -> None:
        self._write()
        if not self._unsent:
            self._loop.remove_writer(self._stdin)

    def _read_stdout(self) -> None:
        if data := os.read(self._stdout, _CHUNK_BYTES):
            self.stdout.feed_data(data)
            return
        self._reap()
        self._read_stderr()
        self._loop.remove_writer(self._stdin)
        self._loop.remove_reader(self._stdout)
        self._loop.remove_reader(self._stderr)
        _running.discard(self)
        _close(*self._pipes)
        self.stdout.feed_eof()

    def _read_stderr(self) -> None:
        with suppress(BlockingIOError):
            if data := os.read(self._stderr, _CHUNK_BYTES):
                self._stderr_tail = (self._stderr_tail + data)[-_STDERR_TAIL_BYTES:]
                if self._echo:
                    os.write(2, data)
            else:
                self._loop.remove_reader(self._stderr)

    def _reap(self) -> None:
        self.kill()
        self._watcher.kill()
        self._watcher.wait()
        self._process.wait()

    def _forget(self) -> None:
        _close(*self._pipes)
        # With a return code, `Popen` neither waits for the process nor warns that it still runs.
        self._process.returncode = 0
        self._watcher.returncode = 0


def deno_path() -> str:
    """The path of the Deno program that the `deno` package installed."""
    from deno import find_deno_bin  # type: ignore[import-untyped]

    try:
        return str(find_deno_bin())
    except FileNotFoundError:
        raise SubprocessDied("Deno's program is missing. Run: pip install --force-reinstall deno") from None


def deno_environment() -> dict[str, str]:
    """The whole environment for a Deno process. It holds no secret of the user's, and turns off updates and caches."""
    # With no folder to write to, Deno keeps its caches in memory.
    return {"DENO_DIR": os.devnull, "DENO_NO_UPDATE_CHECK": "1", "DENO_NO_PROMPT": "1", "NO_COLOR": "1"}


_running: set[Subprocess] = set()
_start_lock = threading.Lock()
"""Makes a fork wait while a child starts. The fork would hold its pipes open, and `Popen` waits for one to close."""


def _close(*pipes: int) -> None:
    for pipe in pipes:
        os.close(pipe)


@atexit.register
def _end_all() -> None:
    for child in list(_running):
        child._reap()


def _forget_all_in_child() -> None:
    """Drops a fork's copies of the helpers. It must not kill them, read their replies or keep them alive."""
    while _running:
        child = _running.pop()
        child._forget()


os.register_at_fork(before=_start_lock.acquire, after_in_parent=_start_lock.release, after_in_child=_start_lock.release)
os.register_at_fork(after_in_child=_forget_all_in_child)
