"""Runs a test's program in a process of its own, where it may fork, and count what the process holds."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

from tests.service.serving import write

PRELUDE = """
import asyncio, gc, json, multiprocessing, os, pathlib, signal, sys, threading, time
import psutil
import axon
from axon.testing import ScriptedModel, answer

def report(value):
    print(json.dumps(value), flush=True)

def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)

def in_fork(work):
    '''Runs `work` in a child that exits as a program does, with its clean-up. Gives a function that waits for it.'''
    if not (child := os.fork()):
        signal.alarm(60)
        work()
        gc.collect()
        sys.exit()

    def wait():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status == 0, f"the child's exit status is {status}"

    return wait
"""
_SERVER = Path(__file__).parents[1] / "tools" / "odd_server.py"
MCP_SERVER = {
    "axon.toml": f"[mcp.odd]\ncommand = {json.dumps([sys.executable, str(_SERVER), 'odd.json'])}",
    "odd.json": json.dumps({"pages": {"first": {"tools": [{"name": "echo", "inputSchema": {"type": "object"}}]}}}),
}


def reports(root, files, program, **variables):
    """Runs the program, and returns each value that it gave to `report`. It must succeed, with no traceback."""
    write(root, {**files, "program.py": PRELUDE + textwrap.dedent(program)})
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "program.py"]
    done = subprocess.run(command, cwd=root, env=os.environ | variables, capture_output=True, text=True, timeout=100)
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]
