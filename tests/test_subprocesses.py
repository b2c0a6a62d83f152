import asyncio
import subprocess
import sys
import time

import psutil
import pytest

from axon.subprocesses import Subprocess, SubprocessDied, deno_environment, deno_path

PARENT = """
import os, sys, time
from axon.background import pipes
from axon.subprocesses import Subprocess

async def start(*command):
    return Subprocess("The helper", command, env={})

async def echo(child):
    child.send(b"hello\\n")
    return await child.readline()
"""


def python(source):
    """Starts a `Subprocess` that runs Python on `source`."""
    return Subprocess("The helper", [sys.executable, "-c", source], env={})


def ends_soon(pid):
    """Whether the process ends within five seconds."""
    for _ in range(500):
        try:
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.01)
    return False


async def test_more_than_a_pipe_holds_arrives_whole_and_in_order():
    child = Subprocess("The helper", ["/bin/cat"], env={})
    child.send(b"x" * 5_000_000)
    child.send(b"y\nabc")
    assert await child.readline() == b"x" * 5_000_000 + b"y\n"
    assert await child.readexactly(3) == b"abc"
    child.kill()
    with pytest.raises(SubprocessDied, match=r"The helper stopped \(signal 9\)"):
        await child.readline()


async def test_a_death_is_reported_with_the_stderr_tail():
    child = Subprocess("The helper", ["/bin/sh", "-c", "echo no fuel >&2; exit 3"], env={})
    with pytest.raises(SubprocessDied, match=r"The helper stopped \(exit status 3\):\nno fuel"):
        await child.readexactly(1)
    child.send(b"too late")
    assert not child.alive


async def test_a_missing_program_is_named():
    with pytest.raises(SubprocessDied, match=r"The helper could not be started.*no-such-program"):
        Subprocess("The helper", ["/no-such-program"], env={})


async def test_a_child_has_its_own_session_and_none_of_our_environment(monkeypatch):
    monkeypatch.setenv("SECRET", "hunter2")
    child = python("import os; print(os.getsid(0) == os.getpid(), os.environ.get('SECRET'))")
    assert await child.stdout.read() == b"True None\n"


async def test_a_kill_takes_the_childs_own_children():
    child = Subprocess("The helper", ["/bin/sh", "-c", "/bin/sleep 60 & echo $!; wait"], env={})
    grandchild = int(await child.readline())
    child.kill()
    await child.stdout.read()
    assert await asyncio.to_thread(ends_soon, grandchild)


async def test_deno_leaves_nothing_behind(tmp_path):
    (tmp_path / "main.ts").write_text("const n: number = 42; console.log(n)")
    child = Subprocess("Deno", [deno_path(), "run", "main.ts"], env=deno_environment(), cwd=tmp_path)
    assert await child.stdout.read() == b"42\n"
    assert [path.name for path in tmp_path.iterdir()] == ["main.ts"]


def test_a_child_ends_quietly_with_the_program():
    source = PARENT + "print(pipes.submit(start('/bin/sleep', '60')).result().pid)"
    # All warnings are shown. Python's development mode would also report each step that a busy machine slows.
    done = subprocess.run([sys.executable, "-W", "always", "-c", source], capture_output=True, text=True, check=True)
    assert done.stderr == ""
    assert ends_soon(int(done.stdout))


def test_a_child_that_reads_nothing_ends_when_the_program_is_killed():
    source = PARENT + "print(pipes.submit(start('/bin/sleep', '60')).result().pid, flush=True); time.sleep(60)"
    with subprocess.Popen([sys.executable, "-c", source], stdout=subprocess.PIPE) as parent:
        pid = int(parent.stdout.readline())
        parent.kill()
    assert ends_soon(pid)


def test_a_fork_leaves_its_parents_children_alone():
    source = """
child = pipes.submit(start("/bin/cat")).result()
if os.fork() == 0:
    child.kill()
    sys.exit(int(child.alive))
print(os.wait()[1], pipes.submit(echo(child)).result())
"""
    done = subprocess.run([sys.executable, "-c", PARENT + source], capture_output=True, text=True, check=True)
    assert done.stdout == "0 b'hello\\n'\n"
