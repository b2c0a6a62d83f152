"""A temporary project with real `axon worker` processes, and a scripted model for its agents."""

import asyncio
import os
import re
import signal
import subprocess
import sys
import time
from collections import Counter
from unittest.mock import patch

from axon.project.project import Project
from axon.runs.runner import Runner
from axon.runs.submission import RunRequest
from tests.service.serving import write

FILES = {
    "bank.axon": """
        tool Refund { source: "bank.refund"  risk: destructive }
        agent Payer { tools: [bank.pay, bank.peek]  return: String  max_tokens: 60000 }
        agent Refunder { tools: [Refund]  return: String }
        agent Talker { goal: "Talk" }
        agent Spender { tools: [bank.peek]  max_tokens: 12000  on_stuck: hibernate }
        """,
    "src/tools/bank.py": """
import os, pathlib, time
import axon

def _act(what: str) -> str:
    with open("effects.log", "a") as log:
        log.write(f"{what} {os.getpid()}\\n")
    while pathlib.Path(f"hold-{what}").exists():
        time.sleep(0.05)
    return what

def pay(what: str) -> str:
    return _act(what)

def refund(what: str) -> str:
    return _act(what)

@axon.read_only
def peek(what: str) -> str:
    if what == "poison":
        os.kill(os.getpid(), 9)
    return what
""",
}


def scripted_reply(prompt):
    """Returns a reply that does what the input says: `<<bank.pay a>>` is that call.

    `<<spend>>` looks for ever.
    """
    if "<<spend>>" in prompt:
        return {"text": '<script>console.log(await bank.peek("{n}"))</script>', "greedy": True}
    if asked := re.search(r"<<([\w.]+) ([\w-]+)>>", prompt):
        script = f'<script>const result = await {asked[1]}("{asked[2]}")</script>'
        return f'{script}<template lang="json">{{{{ result }}}}</template>'
    return "Hello."


async def until(condition, seconds=120):
    """Waits until `condition`, which may be async, gives something true, and returns that."""
    deadline = time.monotonic() + seconds
    while True:
        found = condition()
        if asyncio.iscoroutine(found):
            found = await found
        if found:
            return found
        assert time.monotonic() < deadline, "waited in vain"
        await asyncio.sleep(0.1)


class Cluster:
    """A project and its workers. While it is entered, this process is a client of the cluster too."""

    def __init__(self, root, database_url, temporal_address, provider):
        self.root, self.provider, self.workers = root, provider, []
        self.env = provider.env | {"AXON_DATABASE_URL": database_url, "AXON_TEMPORAL": temporal_address}
        write(root, FILES)

    async def __aenter__(self):
        self._environment = patch.dict(os.environ, self.env)
        self._environment.start()
        self.project = Project(self.root)
        self.runner, self.journal = Runner(self.project), self.project.journal
        return self

    async def __aexit__(self, *_):
        for worker in self.workers:
            worker.kill()
            worker.wait()
            print(worker.log.read_text(), file=sys.stderr)  # pytest shows it if the test has failed.
        self._environment.stop()
        await self.project.close()

    def spawn(self, concurrency=20):
        log = self.root / f"worker-{len(self.workers)}.log"
        with log.open("w") as output:
            command = [sys.executable, "-m", "axon", "worker", "--concurrency", str(concurrency)]
            worker = subprocess.Popen(command, cwd=self.root, env=os.environ | self.env, stdout=output, stderr=output)
        worker.log = log
        self.workers.append(worker)
        return worker

    async def start(self, count=1, concurrency=20):
        """Starts workers, and returns them once they take work."""
        workers = [self.spawn(concurrency) for _ in range(count)]
        for worker in workers:
            await until(lambda w=worker: "Working on" in w.log.read_text() or w.poll() is not None)
            assert "Working on" in worker.log.read_text()
        return workers

    async def stop(self, worker, how=signal.SIGTERM):
        worker.send_signal(how)
        return await asyncio.to_thread(worker.wait, 90)

    async def axon(self, *arguments, **variables):
        command, env = [sys.executable, "-m", "axon", *arguments], os.environ | self.env | variables
        return await asyncio.to_thread(subprocess.run, command, cwd=self.root, env=env, capture_output=True, text=True)

    async def submit(self, name, input="Hi", **fields):
        return (await self.runner.submit(await self.project.declarations(), RunRequest(name, input, **fields))).id

    async def settled(self, id):
        """Returns the run, once it has finished or parked."""

        async def if_settled():
            return (run := await self.journal.run(id)).status != "running" and run

        return await until(if_settled)

    async def events(self, id, kind=object):
        return [row.event for row in await self.journal.rows(id) if isinstance(row.event, kind)]

    async def workflow(self, id):
        queue = await self.project.queue()
        return queue.client.get_workflow_handle(queue.workflow_id(id))

    def effects(self):
        """Returns what the tools have done, each with the id of the process that did it."""
        log = self.root / "effects.log"
        if not log.exists():
            return []
        return [(what, int(pid)) for what, pid in map(str.split, log.read_text().splitlines())]

    def counts(self):
        return Counter(what for what, _ in self.effects())

    def hold(self, what):
        """Returns the path of a new file. The effect `what` does not return until that file is removed."""
        (path := self.root / f"hold-{what}").touch()
        return path
