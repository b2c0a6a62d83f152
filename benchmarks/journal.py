"""What the journal costs for each tool call, and how long a resume takes: `python -m benchmarks.journal [CALLS ...]`.

One script calls an instant tool so many times. The journal's cost is the time of that as a run, on SQLite with every
call synced to disk, less its time as a plain request, which has no journal. The run then parks for an approval, and a
fresh `Axon` verifies its chain, replays it and finishes it: that is the resume.
Up to 1,000 calls, each time is the least of three.
"""

import argparse
import asyncio
import tempfile
import time
from pathlib import Path

import axon
from axon.testing import ScriptedModel, answer, look

DECLARATIONS = """
tool Approved { source: "finish"  risk: destructive }
shield Guard { scan: [prompt_injection, pii_leak, data_exfil]  redact: [email] }
agent Plain { goal: "Count"  tools: [add, Approved]  return: Int }
agent Shielded { goal: "Count"  tools: [add, Approved]  return: Int  shield: Guard }
"""
ONE_BY_ONE = "let total = 0\nfor (let n = 0; n < CALLS; n++) total += await add(n)"
AT_ONCE = "const total = (await Promise.all(Array.from({ length: CALLS }, (_, n) => add(n)))).length"
EQUAL = ONE_BY_ONE.replace("add(n)", "add(0)")
CASES = {
    "one by one": ("Plain", [ONE_BY_ONE]),
    "at once": ("Plain", [AT_ONCE]),
    "with a shield": ("Shielded", [ONE_BY_ONE]),
    "equal, rewritten": ("Plain", [EQUAL, EQUAL]),
}


async def add(number: int) -> int:
    return 1


async def finish() -> int:
    return 0


async def timed(work):
    """Awaits `work`, and returns its result and its seconds."""
    began = time.perf_counter()
    return await work, time.perf_counter() - began


async def measure(root, agent, scripts, calls):
    """The seconds as a request, as a run and as a resume."""
    *failing, last = (script.replace("CALLS", str(calls)) for script in scripts)

    def app(ending):
        replies = [*(look(f"{script}\nthrow new Error()") for script in failing), answer(f"{last}\n{ending}")]
        return axon.Axon(root, model=ScriptedModel(*replies), tools=[add, finish])

    async with app("const result = total") as plain:
        value, request = await timed(plain.request("Count", output="number"))
    async with app("const result = total + await Approved()") as first:
        parked, run = await timed(first.run(agent))
    async with app("") as second:
        done, resume = await timed(second.review(parked.id, approve=True))
    assert value == done.output == calls, done
    return request, run, resume


async def report(root, sizes):
    """Prints a row for each case and each number of calls."""
    (root / "count.axon").write_text(DECLARATIONS)
    await measure(root, "Shielded", [ONE_BY_ONE], 1)
    print(f"{'':17} calls  request s   run s  resume s  journal ms/call  resume ms/call  resume/run")
    for name, (agent, scripts) in CASES.items():
        for calls in sizes:
            tries = [await measure(root, agent, scripts, calls) for _ in range(3 if calls <= 1000 else 1)]
            request, run, resume = map(min, zip(*tries, strict=True))
            each = f"{1000 * (run - request) / calls:16.2f} {1000 * resume / calls:15.2f}"
            print(
                f"{name:16} {calls:6} {request:10.3f} {run:7.3f} {resume:9.3f} {each} {resume / run:11.2f}", flush=True
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[100, 1000, 10_000])
    with tempfile.TemporaryDirectory() as root:
        asyncio.run(report(Path(root), parser.parse_args().sizes))


if __name__ == "__main__":
    main()
