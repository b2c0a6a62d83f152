"""The real command, really killed, interrupted and raced."""

import asyncio
import json
import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress

import psutil
import pytest

import axon
from axon.events import Claimed
from axon.testing import answer, look
from tests.provider import Provider

ROUNDS, PAIRS = 3, 8
LABELS = {f"{round}.{pair}{side}" for round in range(ROUNDS) for pair in range(PAIRS) for side in "ab"}

BANK = '''
import asyncio
from pathlib import Path

import axon


async def pay(label: str) -> None:
    await asyncio.sleep(0.003)
    with Path("paid").open("a") as paid:
        print(label, file=paid)
    await asyncio.sleep(0.003)


@axon.read_only
async def wait() -> None:
    """Until the bank is open."""
    await asyncio.sleep(0.005)
    while Path("closed").exists():
        Path("waiting").touch()
        await asyncio.sleep(0.01)
'''


def reply(prompt):
    """Each round is written twice, since its first script throws halfway."""
    round, rewritten = divmod(prompt.count("// A round."), 2)
    if round == ROUNDS:
        return answer("const result = 1")
    return look(f"""// A round.
        for (let pair = 0; pair < {PAIRS if rewritten else PAIRS // 2}; pair++) {{
            await Promise.allSettled(["a", "b"].map((side) => bank.pay(`{round}.${{pair}}${{side}}`)))
            await bank.wait()
        }}
        {f"console.log({round})" if rewritten else 'throw new Error("Halfway.")'}""")


class Bank:
    """A project with an agent that makes payments, and the `axon` commands that were started in it."""

    def __init__(self, root, provider):
        self.root = root
        self.app = axon.Axon(root)
        self.processes = []
        self._env = {**os.environ, **provider.env}

    def start(self, *arguments):
        command = [sys.executable, "-m", "axon", *arguments, "--json"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self.processes.append(subprocess.Popen(command, cwd=self.root, env=self._env, text=True, **pipes))
        return self.processes[-1]

    @property
    def paid(self):
        return Counter((self.root / "paid").read_text().split())

    async def run(self):
        return next(iter(await self.app.runs()), None)


@pytest.fixture
async def bank(tmp_path):
    (tmp_path / "src/tools").mkdir(parents=True)
    (tmp_path / "src/tools/bank.py").write_text(BANK)
    (tmp_path / "clerk.axon").write_text('agent Clerk { goal: "Pay"  tools: [bank]  return: Int }')
    (tmp_path / "paid").touch()
    with Provider([reply], repeat=True) as provider:
        bank = Bank(tmp_path, provider)
        async with bank.app:
            yield bank
        for process in bank.processes:
            process.kill()
            process.communicate()


async def until(happened):
    deadline = time.monotonic() + 90
    while not happened():
        assert time.monotonic() < deadline
        await asyncio.sleep(0.002)


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


async def kill_after(bank, process, payments, seconds):
    """Kills a command some seconds after that many payments, and waits until its subprocesses have ended too."""
    await until(lambda: bank.paid.total() >= payments or process.poll() is not None)
    children = psutil.Process(process.pid).children() if process.poll() is None else []
    await asyncio.sleep(seconds)
    process.kill()
    process.communicate()
    await until(lambda: all(map(has_ended, children)))


@pytest.mark.timeout(300)
async def test_no_effect_is_repeated_however_often_the_command_is_killed(bank):
    rng, denied = random.Random(1), set()
    while not ((run := await bank.run()) and run.finished):
        if run and run.questions:
            denied.add(run.questions[0].arguments[0])
            process = bank.start("review", run.id, "--deny")
        else:
            process = bank.start(*(("resume", run.id) if run else ("run", "Clerk")))
        await kill_after(bank, process, bank.paid.total() + rng.randint(1, 20), rng.uniform(0, 0.05))
        assert process.returncode in (0, 3, -signal.SIGKILL)
        assert set(bank.paid.values()) <= {1}
    assert (run.status, run.output) == ("done", 1)
    assert LABELS - denied <= bank.paid.keys()
    assert sum(process.returncode == -signal.SIGKILL for process in bank.processes) >= 2
    assert await bank.app.verify(run.id) == []


async def test_ctrl_c_leaves_a_run_that_exactly_one_of_two_processes_resumes(bank):
    (bank.root / "closed").touch()
    first = bank.start("run", "Clerk")
    await until((bank.root / "waiting").exists)
    first.send_signal(signal.SIGINT)
    stderr = first.communicate()[1]
    run = await bank.run()
    assert (first.returncode, run.status) == (130, "running")
    assert "axon resume" in stderr
    assert "Traceback" not in stderr

    (bank.root / "waiting").unlink()
    rivals = [bank.start("resume", run.id) for _ in range(2)]
    await until((bank.root / "waiting").exists)
    (bank.root / "closed").unlink()
    printed = [rival.communicate()[0] for rival in rivals]
    # The loser is refused or, if it lost only the last step, waits and prints the winner's result.
    assert sorted(rival.returncode for rival in rivals) in ([0, 2], [0, 0])
    assert {json.loads(text)["status"] for text in printed if text} == {"done"}
    assert sum(isinstance(row.event, Claimed) for row in await bank.app.audit(run.id)) == 2
    assert bank.paid == Counter(LABELS)
