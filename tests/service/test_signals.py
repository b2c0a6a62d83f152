"""SIGTERM stops the process that it is sent to, and no other."""

import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.service.serving import Serving, until, write

FILES = {
    "a.axon": """
        flow Hang() { step S { work.hang() } }
        flow StopWorker() -> Int { step S { work.stop_worker() }  return S.output }
        flow Crash() -> Int { step S { work.crash_once() }  return S.output }""",
    "src/tools/work.py": """
import asyncio, multiprocessing, os, pathlib, time
import axon

def _worker():
    worker = multiprocessing.get_context("fork").Process(target=time.sleep, args=[100])
    worker.start()
    return worker

async def hang() -> None:
    pathlib.Path("hanging").touch()
    await asyncio.sleep(100)

def stop_worker() -> int:
    worker = _worker()
    worker.terminate()
    worker.join(20)
    return worker.exitcode or 0

@axon.read_only
def crash_once() -> int:
    if not pathlib.Path("crashed").exists():
        pathlib.Path("crashed").touch()
        _worker()
        os.kill(os.getpid(), 9)
    return 7
""",
}


@contextmanager
def ignoring_sigint():
    """A process that starts meanwhile ignores it too, as after `&` in a shell script."""
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


@pytest.fixture
def start(tmp_path):
    write(tmp_path, FILES)
    started = []

    def start(*arguments):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        with ignoring_sigint():
            command = [sys.executable, "-m", "axon", *arguments]
            started.append(subprocess.Popen(command, cwd=tmp_path, text=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        assert "Traceback" not in process.communicate()[1]


def test_sigterm_stops_the_mcp_server_that_ignores_sigint(start):
    server = start("mcp")
    print('{"jsonrpc": "2.0", "id": 1, "method": "ping"}', file=server.stdin, flush=True)
    assert '"id":1' in server.stdout.readline()
    server.terminate()
    assert server.wait(30) == 130


def test_sigterm_stops_a_run_that_ignores_sigint(start, tmp_path):
    command = start("run", "Hang")
    until((tmp_path / "hanging").exists)
    command.terminate()
    assert command.wait(30) == 130


def test_sigterm_stops_a_service_that_ignores_sigint_while_it_starts(start, tmp_path):
    never_ready = f'["{sys.executable}", "-c", "open(\'starting\', \'w\'); import sys; sys.stdin.read()"]'
    write(tmp_path, {"axon.toml": f"[mcp.slow]\ncommand = {never_ready}"})
    service = start("serve", "--port", "0")
    until((tmp_path / "starting").exists)
    service.terminate()
    assert service.wait(25) == 130


def test_sigterm_drains_a_service_that_ignores_sigint(tmp_path):
    with ignoring_sigint():
        service = Serving(tmp_path, FILES, {})
    with service:
        assert service.stop() == 0


def test_sigterm_to_a_tools_worker_stops_only_that_worker(tmp_path):
    with Serving(tmp_path, FILES, {}) as service:
        assert service.settled(service.submit("StopWorker"))["output"] == -signal.SIGTERM
        assert service.health("StopWorker")["restarts"] == 0


def test_the_service_sees_a_process_die_though_a_tools_worker_lives_on(tmp_path):
    with Serving(tmp_path, FILES, {}) as service:
        assert service.settled(service.submit("Crash"))["output"] == 7
        assert service.health("Crash")["fault"].endswith("stopped (signal 9)")
