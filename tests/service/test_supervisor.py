"""Real processes are killed, hung and drained, and no run or effect is lost or repeated."""

import asyncio
import json
import os
import re
import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from axon.journal.runs import Waiting
from axon.project.project import Project
from axon.runs import crashes, reading
from axon.runs.runner import Runner
from axon.runs.submission import RunRequest
from axon.service import processes, supervisor
from tests.provider import Provider
from tests.service.serving import TOKEN, Serving, until, write

TOOLS = """
import atexit, ctypes, os, time
from pathlib import Path
import axon

def _wait_while(name):
    while Path(name).exists():
        time.sleep(0.02)

def _note(file, line):
    with open(file, "a") as lines:
        lines.write(f"{line}\\n")

def act(label: str) -> str:
    _note("effects", label)
    atexit.register(lambda: (time.sleep(0.01), _note("exits", label)))
    _wait_while(f"hold-{label}")
    return label

@axon.read_only
def look(label: str) -> str:
    _note("looks", label)
    _wait_while(f"hold-{label}")
    return label

@axon.read_only
def crash() -> str:
    _note("crashes", os.getpid())
    os._exit(7)

@axon.read_only
def freeze() -> str:
    if not Path("froze").exists():
        Path("froze").touch()
        ctypes.PyDLL(None).sleep(600)  # Keeps the interpreter's lock.
    return "thawed"

@axon.read_only
def environment() -> str:
    return repr(dict(os.environ))
"""
FILES = {"a.axon": 'agent Worker { goal: "Work"  tools: [work]  return: String }', "src/tools/work.py": TOOLS}


def reply(prompt):
    """The input is the script, between two marks."""
    script = re.findall(r"DO (.*?) END", prompt)[-1]
    return f'<script>{script}</script><template lang="json">{{{{ result }}}}</template><done/>'


def job(*calls):
    *first, last = (f"await work.{call}" for call in calls)
    return f"DO {''.join(f'{call}; ' for call in first)}const result = {last} END"


def lines(root, name):
    return (root / name).read_text().split() if (root / name).exists() else []


def hold(root, *labels):
    write(root, {f"hold-{label}": "" for label in labels})


def release(root, pattern="*"):
    for file in root.glob(f"hold-{pattern}"):
        file.unlink()


def descendants(service):
    return psutil.Process(service.process.pid).children(recursive=True)


def gone(processes):
    def lives(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return not any(map(lives, processes))


@pytest.fixture
def provider():
    with Provider([reply], repeat=True) as provider:
        yield provider


@pytest.fixture
def service(tmp_path, provider):
    with Serving(tmp_path, FILES, provider.env) as service:
        yield service


def test_fifty_runs_outlive_their_process_and_then_the_service(service, provider, tmp_path):
    def submit(n):
        calls = f"act('a{n}')", f"look('b{n}')", f"act('c{n}')", f"look('d{n}')", f"act('e{n}')"
        return service.submit("Worker", job(*calls))

    # The first kill finds runs 0 to 4 inside an effect, the second 5 to 9, and the rest between two effects.
    hold(tmp_path, *(f"a{n}" for n in range(5)), *(f"c{n}" for n in range(5, 10)))
    hold(tmp_path, *(f"{step}{n}" for step in "bd" for n in range(50)))
    ids = [submit(n) for n in range(50)]
    until(lambda: len(lines(tmp_path, "effects")) == 50 and len(lines(tmp_path, "looks")) == 45)
    killed = service.health("Worker")["pid"]
    os.kill(killed, signal.SIGKILL)
    until(lambda: service.health("Worker")["pid"] not in (killed, None))
    assert service.health("Worker")["restarts"] == 1
    assert "signal 9" in service.health("Worker")["fault"]

    release(tmp_path, "b*")
    until(lambda: len(lines(tmp_path, "effects")) == 95 and sum(x[0] == "d" for x in lines(tmp_path, "looks")) == 40)
    children = descendants(service)
    assert len(children) >= 3
    service.stop(signal.SIGKILL)
    until(lambda: gone(children))
    release(tmp_path)
    service.start()

    runs = [service.settled(id) for id in ids]
    assert [(run["status"], run["stuck_on"]) for run in runs[:10]] == [("escalated", "doubt")] * 10
    assert [run["output"] for run in runs[10:]] == [f"e{n}" for n in range(10, 50)]
    expected = [f"{step}{n}" for step, first in {"a": 0, "c": 5, "e": 10}.items() for n in range(first, 50)]
    assert Counter(lines(tmp_path, "effects")) == Counter(expected)
    assert len(provider.prompts) == 50
    assert all(service.get(f"/v1/runs/{id}/verify")["whole"] for id in ids)


def test_a_run_that_kills_its_process_fails_alone_even_across_a_restart(service, tmp_path):
    hold(tmp_path, "wait")
    neighbours = [service.submit("Worker", job(f"act('n{n}')", "look('wait')")) for n in range(3)]
    until(lambda: len(lines(tmp_path, "looks")) == 3)
    crashing = service.submit("Worker", job("crash()"))
    until(lambda: len(lines(tmp_path, "crashes")) == 2)
    service.stop(signal.SIGKILL)
    service.start()

    failed = service.settled(crashing)
    assert (failed["status"], "3 times with no other run" in failed["error"]) == ("failed", True)
    assert len(lines(tmp_path, "crashes")) <= 2 + 1 + 3
    assert service.health("Worker")["restarts"] == 0
    release(tmp_path)
    assert [service.settled(id)["output"] for id in neighbours] == ["wait"] * 3
    assert sorted(lines(tmp_path, "effects")) == ["n0", "n1", "n2"]
    until(
        lambda: (
            not any(
                "isolated" in " ".join(child.cmdline())
                for child in psutil.Process(service.process.pid).children()
                if not gone([child])
            )
        )
    )


def test_sigterm_lets_an_effect_finish_and_the_next_start_does_the_rest(service, tmp_path):
    hold(tmp_path, "one")
    id = service.submit("Worker", job("act('one')", "act('two')"))
    until(lambda: lines(tmp_path, "effects"))
    children = descendants(service)
    with service.http.stream("GET", f"/v1/runs/{id}/events") as listener:
        service.process.terminate()
        assert b"event: end" not in listener.read()
    release(tmp_path)
    assert service.process.wait(60) == 0
    assert gone(children)
    assert lines(tmp_path, "effects") == lines(tmp_path, "exits") == ["one"]
    assert not list((tmp_path / ".axon/owners").iterdir())
    assert "Traceback" not in service.log

    service.start()
    assert service.settled(id)["output"] == "two"
    assert lines(tmp_path, "effects") == ["one", "two"]


def test_a_run_that_a_command_owns_is_left_alone(service, tmp_path):
    hold(tmp_path, "mine")
    with ThreadPoolExecutor() as pool:
        command = pool.submit(service.axon, "run", "Worker", job("look('mine')"), "--json")
        until(lambda: lines(tmp_path, "looks"))
        seen = service.settled(service.submit("Worker", job("environment()")))["output"]
        threading.Event().wait(1.5)  # Longer than the service leaves a run that has no owner.
        release(tmp_path)
    run = json.loads(command.result().stdout)
    assert [row["tag"] for row in service.get(f"/v1/runs/{run['id']}/audit")].count("run:claimed") == 1
    assert "AXON_MODEL" in seen
    assert TOKEN not in seen + service.printed + service.log


def test_a_run_outlives_its_agents_declaration_and_waits_for_a_tool_that_is_gone(service, tmp_path):
    hold(tmp_path, "x")
    id = service.submit("Worker", job("look('x')"))
    until(lambda: lines(tmp_path, "looks"))
    service.stop(signal.SIGKILL)
    release(tmp_path)
    write(tmp_path, {"a.axon": "flow One() -> Int { return 1 }"})
    (tmp_path / "src/tools/work.py").unlink()
    service.start()
    parked = service.settled(id)
    assert (parked["status"], "no longer has" in parked["error"]) == ("hibernated", True)

    service.stop()
    write(tmp_path, {"src/tools/work.py": TOOLS})
    service.start()
    assert service.http.post(f"/v1/runs/{id}/resume").status_code == 202
    assert service.settled(id)["output"] == "x"


@pytest.fixture
async def supervised(tmp_path, provider, monkeypatch):
    """A supervisor in this process, whose limits a test can lower."""
    write(tmp_path, FILES)
    for name, value in provider.env.items():
        monkeypatch.setenv(name, value)
    project = Project(tmp_path)
    runner, declarations = Runner(project), await project.declarations()
    executor = supervisor.Supervisor(project, runner, declarations)
    await executor.start()
    yield executor, lambda input: runner.submit(declarations, RunRequest("Worker", input)), runner.journal
    await executor.drain()
    await project.close()


async def test_a_process_that_hangs_is_replaced(supervised, tmp_path, monkeypatch):
    executor, submit, journal = supervised
    run = await submit(job("freeze()"))
    await asyncio.to_thread(until, (tmp_path / "froze").exists)
    with monkeypatch.context() as patch:
        patch.setattr(processes, "MAX_MISSED_HEARTBEATS", 2)
        while not (health := (await executor.health(["Worker"]))["Worker"]).restarts:
            await asyncio.sleep(0.02)
    assert "hung" in health.fault
    while not (run := await journal.run(run.id)).finished:
        await asyncio.sleep(0.05)
    assert run.output == "thawed"


async def test_a_follower_is_woken_when_a_process_leaves_its_run(supervised, monkeypatch):
    _, submit, journal = supervised
    monkeypatch.setattr(reading, "_FIRST_POLL_SECONDS", 3600)
    monkeypatch.setattr(reading, "_LONGEST_POLL_SECONDS", 3600)
    run = await submit(job('look("x")'))
    updates = [update async for update in reading.follow(journal, run.id, after=None)]
    assert updates[-1].run.output == "x"


async def test_runs_past_a_process_s_limit_wait_their_turn(supervised, tmp_path, monkeypatch):
    _, submit, journal = supervised
    monkeypatch.setattr(supervisor, "MAX_RUNS", 2)
    hold(tmp_path, 0, 1)
    for n in range(4):
        await submit(job(f"look('{n}')"))
    await asyncio.to_thread(until, lambda: len(lines(tmp_path, "looks")) >= 2)
    assert [run.lost for run in await journal.waiting()] == [None, None]
    assert sorted(lines(tmp_path, "looks")) == ["0", "1"]
    release(tmp_path)
    while await journal.count("done") < 4:
        await asyncio.sleep(0.05)


@pytest.mark.parametrize("size", [1, 2, 3, 50, 500])
def test_halving_leaves_a_run_alone_in_few_steps(size):
    runs, steps = [Waiting(str(n), "A", "p") for n in range(size)], 0
    while len(runs) > 1:
        groups = list(crashes.halves(runs, {run.id: crashes.CrashRecord("p", 2, 0, len(runs)) for run in runs}))
        assert [run for group in groups for run in group] == runs
        runs, steps = max(groups, key=len), steps + 1
    assert steps == (size - 1).bit_length()
