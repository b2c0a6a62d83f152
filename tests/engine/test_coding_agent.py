"""A coding agent on a real repository. It edits and tests through one MCP server, and commits through the git one."""

import json
import re
import subprocess
import sys

import pytest

from axon.events import HeldBack, Returned
from axon.testing import answer, look

WORKSHOP = """
import pathlib, subprocess, sys
from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("workshop")
hints = ToolAnnotations(idempotent_hint=True) if "marked" in sys.argv else None

@server.tool(annotations=hints, structured_output=False)
def write_file(path: str, text: str) -> str:
    pathlib.Path(path).write_text(text)
    return "written"

@server.tool(annotations=hints, structured_output=False)
def run_tests() -> str:
    check = [sys.executable, "-B", "-c", "from calc import add; assert add(2, 3) == 5"]
    return "1 failed" if subprocess.run(check, capture_output=True).returncode else "1 passed"

server.run()
"""
RIGHT, WRONG = "def add(a, b): return a + b\n", "def add(a, b): return a - b\n"

TEST = "shop.run_tests()"
ADD = 'git.git_add({ repo_path: ".", files: ["calc.py"] })'
COMMIT = 'git.git_commit({ repo_path: ".", message: "Update calc" })'
STAGED = 'git.git_diff_staged({ repo_path: "." })'


def edit(text):
    return f'shop.write_file({{ path: "calc.py", text: {json.dumps(text)} }})'


# Each call, and what the model must then see.
STEPS = [
    (edit(RIGHT), "written"),
    (TEST, "1 passed"),
    (edit(WRONG), "written"),
    (TEST, "1 failed"),
    (ADD, "taged"),
    (STAGED, "a - b"),
    (COMMIT, "ommitted"),
    (edit(RIGHT), "written"),
    (TEST, "1 passed"),
    (ADD, "taged"),
    (STAGED, "+def add(a, b): return a + b"),
    (COMMIT, "ommitted"),
]


class Coder:
    """Makes one call in each look. When one is held back, it means it anew, and writes what the message says."""

    def __init__(self):
        self.seen = []

    def __call__(self, messages):
        told = messages[-1].text
        if advice := re.search(r"To do it once more, write `(.*)`", told):
            return look(f"console.log(await {advice[1]})")
        if told.startswith("<observation>"):
            self.seen.append(told)
        if len(self.seen) == len(STEPS):
            return answer("const result = 1")
        return look(f"console.log(await {STEPS[len(self.seen)][0]})")


@pytest.mark.parametrize(("marks", "holds"), [("marked", 1), ("unmarked", 4)])
async def test_it_sees_the_truth_at_every_step(sample, marks, holds):
    def git(*arguments):
        return subprocess.check_output(["git", *arguments], cwd=sample.root, text=True)

    git("init", "-q")
    git("config", "user.name", "Ada")
    git("config", "user.email", "ada@example.org")
    git("commit", "--allow-empty", "-qm", "Begin")
    sample.write("workshop.py", WORKSHOP)
    servers = {"shop": [sys.executable, "workshop.py", marks], "git": [sys.executable, "-m", "mcp_server_git"]}
    sample.write("axon.toml", "".join(f"[mcp.{name}]\ncommand = {json.dumps(c)}\n" for name, c in servers.items()))
    sample.declare("agent Coder { tools: [shop, git] return: Int }")
    coder = Coder()

    run = await sample.app(*[coder] * 20, tools=[]).run("Coder", "Break add, and mend it.")

    assert run.status == "done"
    assert [truth for (_, truth), seen in zip(STEPS, coder.seen, strict=True) if truth not in seen] == []
    assert (git("show", "HEAD:calc.py"), git("show", "HEAD~:calc.py")) == (RIGHT, WRONG)
    assert {event.outcome for event in await sample.events(run, Returned)} == {"ok"}
    assert len(await sample.events(run, HeldBack)) == holds
