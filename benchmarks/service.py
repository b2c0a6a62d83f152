"""A real `axon serve` under load: `python -m benchmarks.service [RUNS]`.

The runs are posted at once, to two agents with a shield. Each makes three model calls that take a second each, runs
three scripts and causes one effect. Then waves of as many runs park for an approval. Memory is the sum of the resident
sets of the service and all its descendants, which counts shared pages more than once. The provider and the client
share the machine, and are not counted.
"""

import argparse
import re
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil

from tests.provider import Provider
from tests.service.serving import Serving, until

AGENTS = ("North", "South")
AGENT = 'agent {} {{ goal: "File the ticket"  tools: [desk.file, Close]  return: Int  shield: Guard }}\n'
FILES = {
    "desk.axon": 'tool Close { source: "desk.close"  risk: destructive }\n'
    "shield Guard { scan: [prompt_injection] }\n" + "".join(map(AGENT.format, AGENTS)),
    "src/tools/desk.py": """
def file(ticket: int) -> int:
    with open("filed", "a") as lines:
        lines.write(f"{ticket}\\n")
    return ticket

def close(ticket: int) -> int:
    return ticket
""",
}
CLIENTS = 50
WAVES = 6


def reply(prompt):
    """The model's next reply, chosen by how far the prompt shows the run to be."""
    verb, ticket = re.search(r"(FILE|CLOSE) (\d+)", prompt).groups()
    if verb == "CLOSE":
        text = f"<script>console.log(await Close({ticket}))</script>"
    elif "const filed" not in prompt:
        text = f"<script>const filed = await desk.file({ticket}); console.log(filed)</script>"
    elif "const twice" not in prompt:
        text = "<script>const twice = filed * 2; console.log(twice)</script>"
    else:
        text = '<script>const result = twice</script><template lang="json">{{ result }}</template><done/>'
    return {"text": text, "delay": 1}


def total(service, measure):
    """The sum of `measure` over the service's process and its descendants."""
    amount, root = 0, psutil.Process(service.process.pid)
    for process in (root, *root.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            amount += measure(process)
    return amount


def megabytes(service):
    """The resident memory of the service and its descendants."""
    return total(service, lambda process: process.memory_info().rss / 1e6)


def wave(service, verb, size):
    """Posts the runs and waits for them all. Gives the runs, the seconds, the most at work at once, and peak memory."""
    began, most, peak = time.monotonic(), 0, 0
    with ThreadPoolExecutor(CLIENTS) as pool:
        posts = [pool.submit(service.submit, AGENTS[n % len(AGENTS)], f"{verb} {n}") for n in range(size)]
        while not all(post.done() for post in posts) or service.get("/v1/runs", status="running", limit=1):
            most = max(most, sum(agent["health"]["running"] for agent in service.get("/v1/agents")["agents"]))
            peak = max(peak, megabytes(service))
            time.sleep(0.1)
    seconds = time.monotonic() - began
    return [service.get(f"/v1/runs/{post.result()}") for post in posts], seconds, most, peak


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="?", type=int, default=500)
    size = parser.parse_args().runs
    with (
        tempfile.TemporaryDirectory() as folder,
        Provider([reply], repeat=True) as provider,
        Serving(Path(folder), FILES, provider.env) as service,
    ):
        until(lambda: all(service.health(name)["state"] == "up" for name in AGENTS))
        print(f"idle: {megabytes(service):.0f} MB")
        runs, seconds, most, peak = wave(service, "FILE", size)
        right = sum(run["output"] == 2 * n for n, run in enumerate(runs))
        once = sum(times == 1 for times in Counter(Path(folder, "filed").read_text().split()).values())
        print(f"{size} runs: {right} right, {once} effects made once, {len(provider.prompts)} model calls")
        cpu = total(service, lambda process: process.cpu_times().user + process.cpu_times().system)
        print(
            f"  {seconds:.1f} s, {cpu:.1f} s of CPU since the start, {most} at work at once, {peak:.0f} MB at the peak"
        )
        parked = 0
        for _ in range(WAVES):
            runs, _, _, peak = wave(service, "CLOSE", size)
            parked += sum(run["status"] == "escalated" for run in runs)
            print(f"{parked} parked: {megabytes(service):.0f} MB, after a peak of {peak:.0f}")
        assert (right, once, parked) == (size, size, WAVES * size)


if __name__ == "__main__":
    main()
