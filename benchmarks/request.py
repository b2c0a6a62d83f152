"""Where a warm request's time goes, and whether 200 at once get their own answers: `python -m benchmarks.request`."""

import asyncio
import os
import tempfile
import time
from collections import defaultdict
from statistics import median

import axon
from axon import events
from benchmarks.peers.harness import AXON
from benchmarks.peers.jobs import JOBS, MODEL
from benchmarks.peers.provider import serving
from benchmarks.peers.replies import Script
from benchmarks.peers.speed import TICKET, ticket
from benchmarks.tables import table, target

WARM_UP, ROUNDS, TURN = 2, 20, 25
AT_ONCE = 200

JOB = JOBS["ticket"]
SCRIPTS = {
    "A literal": TICKET,
    "A computation": Script(
        'const words: string[] = "Printer on fire".split(" ")\n'
        "const tags = words.filter(word => word.length > 2).map(word => word.toLowerCase())\n"
        'const result = { id: {n}, title: words.join(" "), urgent: tags.includes("fire"), tags }',
        python="",
    ),
}
STAGES = {
    events.Asked: "The prompt and the budget",
    events.Billed: "The model call",
    events.Checked: "The script's check",
    events.Answered: "Its run and the value check",
}
REST, WHOLE, BARE = "The return", "The whole request", "The bare SDK's call"


async def _stages(app, number):
    """Makes one request, and returns the seconds of each of its stages."""
    ends = {}

    def watch(event):
        if stage := STAGES.get(type(event)):
            ends[stage] = time.perf_counter()

    start = time.perf_counter()
    value = await app.request(JOB.prompt.format(n=number), output=JOB.output, watch=watch)
    ends[REST] = time.perf_counter()
    assert value.model_dump() == ticket(number)
    spans = {stage: end - begin for (stage, end), begin in zip(ends.items(), [start, *ends.values()], strict=False)}
    return {**spans, WHOLE: ends[REST] - start}


async def _medians(app, provider, script):
    """The median milliseconds of each stage, and of the bare SDK's call."""
    from openai import AsyncOpenAI

    provider.set_replies(AXON.replies("ticket", [script]), metered=False)
    times = defaultdict(list)
    async with AsyncOpenAI() as client:
        for round in range(WARM_UP + ROUNDS):
            for number in range(round * TURN, (round + 1) * TURN):
                for stage, seconds in (await _stages(app, number)).items():
                    times[stage].append(seconds)
            for _ in range(TURN):
                start = time.perf_counter()
                await client.chat.completions.create(model=MODEL, messages=[{"role": "user", "content": JOB.prompt}])
                times[BARE].append(time.perf_counter() - start)
    return {stage: 1000 * median(all[WARM_UP * TURN :]) for stage, all in times.items()}


async def _measure(provider, folder):
    app = axon.Axon(folder, model=f"openai:{MODEL}")
    columns = {name: await _medians(app, provider, script) for name, script in SCRIPTS.items()}
    table(
        "Where a request's time goes",
        f"Median milliseconds of {ROUNDS * TURN} warm requests, each with a new script, timed by their events. "
        "The bare SDK's calls go to the same provider, in alternate turns.",
        ["", *columns],
        [[stage, *(f"{ms[stage]:.2f}" for ms in columns.values())] for stage in (*STAGES.values(), REST, WHOLE, BARE)],
    )
    for name, ms in columns.items():
        share = ms[STAGES[events.Checked]] + ms[STAGES[events.Answered]]
        target(f"for {name.lower()}, the check, run and value check over the bare SDK's call", share / ms[BARE], 2)

    numbers, start = range(10**6, 10**6 + AT_ONCE), time.perf_counter()
    values = await asyncio.gather(*(app.request(JOB.prompt.format(n=n), output=JOB.output) for n in numbers))
    seconds = time.perf_counter() - start
    wrong = sum(value.model_dump() != ticket(number) for number, value in zip(numbers, values, strict=True))
    target(f"of {AT_ONCE} requests at once, done in {seconds:.2f} s, the number without their own answer", wrong, 0)


def measure(provider):
    """Prints the report, with the scripted `provider` as the model."""
    os.environ |= {"OPENAI_BASE_URL": provider.base_url(), "OPENAI_API_KEY": "sk-scripted"}
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(_measure(provider, folder))


if __name__ == "__main__":
    with serving() as provider:
        measure(provider)
