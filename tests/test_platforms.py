"""What a user is told on a system that Axon does not run on. Each system is imitated in a process of its own."""

import os
import subprocess
import sys

import pytest

WINDOWS = """
import asyncio, os, signal, sys, typer
sys.platform = "win32"
sys.modules.update(fcntl=None, resource=None, pwd=None, termios=None)
del os.confstr, os.fork, os.register_at_fork, os.killpg, signal.SIGKILL, signal.SIGHUP
"""
MUSL = """
import os
def confstr(name): raise OSError(22, "Invalid argument")
os.confstr = confstr
"""
OLD_GLIBC = "import os; os.confstr = lambda name: 'glibc 2.26'"
OLD_SQLITE = "import sqlite3; sqlite3.sqlite_version, sqlite3.sqlite_version_info = '3.34.1', (3, 34, 1)"

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a choice of C library")
each_system = pytest.mark.parametrize(
    ("system", "sentence"),
    [
        pytest.param(WINDOWS, "Axon does not run on Windows", id="windows"),
        pytest.param(MUSL, "such as Alpine with musl", id="musl", marks=on_linux),
        pytest.param(OLD_GLIBC, "glibc 2.27 or later for Deno, and this system has 2.26", id="glibc", marks=on_linux),
        pytest.param(OLD_SQLITE, "SQLite 3.35 or later, and this Python has 3.34.1", id="sqlite"),
    ],
)


def run(system, code, folder):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("AXON_")}
    command = [sys.executable, "-c", f"{system}\n{code}"]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


@each_system
def test_the_command_prints_one_line(system, sentence, tmp_path):
    done = run(system, "import sys; sys.argv[1:] = ['runs']; from axon.cli import main; main()", tmp_path)

    (line,) = done.stderr.splitlines()
    assert sentence in line
    assert done.returncode == 2


@each_system
def test_the_import_is_harmless_and_the_first_use_raises_a_config_error(system, sentence, tmp_path):
    code = """
import asyncio, axon
try:
    asyncio.run(axon.Axon().runs())
except axon.ConfigError as error:
    print(error)
"""
    done = run(system, code, tmp_path)

    assert done.stderr == ""
    assert sentence in done.stdout
