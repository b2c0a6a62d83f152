"""A catalogue of 1,000 tools, and a job of 200 iterations in a small window: `python -m benchmarks.catalogue`."""

import asyncio
import itertools
import tempfile
import time
from statistics import median

import axon
from axon import events
from axon.testing import ScriptedModel, answer, look
from benchmarks.peers.provider import TOKENIZER, count_tokens
from benchmarks.tables import table, target

SIZES = (10, 1_000)
WARM_UP, REQUESTS = 20, 200
ITERATIONS, WINDOW = 200, 8_000
MARKS_PER_MESSAGE = 8
"""Tokens for what a chat template puts around a message."""

_VERBS = "get list create update delete archive export approve merge audit"
_THINGS = "order invoice customer ticket shipment refund contract product supplier payment"
_PLACES = "shop warehouse billing support legal payroll travel fleet clinic school"


def _tool(place, thing, verb):
    def tool(id: int, note: str = "", fields: list[str] | None = None) -> dict[str, int]:
        return {"id": id}

    tool.__name__ = tool.__qualname__ = f"{place}_{verb}_{thing}"
    tool.__doc__ = f"Asks the {place} system to {verb} the {thing} with this id, and gives the fields that were named."
    return tool


class CountingModel(ScriptedModel):
    """A scripted model that reports a real tokenizer's counts, as a provider does. `sizes` has those of its prompts."""

    window = WINDOW

    def __init__(self, *replies):
        super().__init__(*replies)
        self.sizes = []

    def input_bound(self, messages):
        return sum(count_tokens(message.text) + MARKS_PER_MESSAGE for message in messages)

    async def complete(self, messages, **options):
        self.sizes.append(self.input_bound(messages))
        return await super().complete(messages, **options)


async def _timed(app, number):
    """Milliseconds for the check alone, and for the whole request."""
    times, start = {}, time.perf_counter()
    value = await app.request(
        f"Get order {number} from the shop.",
        output="{ id: number }",
        watch=lambda event: times.setdefault(type(event), time.perf_counter()),
    )
    assert value == {"id": number}
    return 1000 * (times[events.Checked] - times[events.Replied]), 1000 * (time.perf_counter() - start)


async def large_catalogue(folder):
    """Reports the size of the prompt and the time of a request, with few tools and with many."""
    tools = list(itertools.starmap(_tool, itertools.product(_PLACES.split(), _THINGS.split(), _VERBS.split())))
    numbers = range(WARM_UP + REQUESTS)
    replies = [answer(f"const order = await shop_get_order({n})\nconst result = {{ id: order.id }}") for n in numbers]
    models = {size: ScriptedModel(*replies) for size in SIZES}
    apps = {size: axon.Axon(folder, model=models[size], tools=tools[:size]) for size in SIZES}
    times = {size: [] for size in SIZES}
    for number in numbers:
        for size in SIZES:
            times[size].append(await _timed(apps[size], number))
    prompts = {size: count_tokens(models[size].prompts[0]) for size in SIZES}
    medians = {size: [median(column) for column in zip(*times[size][WARM_UP:], strict=True)] for size in SIZES}
    table(
        "A large catalogue",
        f"Python tools with three parameters and a line of description. Medians of {REQUESTS} interleaved requests, "
        f"each with a new script that calls one tool. Tokens by the tokenizer of {TOKENIZER}.",
        ["Tools", "First prompt, tokens", "Warm check, ms", "Whole request, ms"],
        [[f"{size:,}", f"{prompts[size]:,}", *(f"{ms:.2f}" for ms in medians[size])] for size in SIZES],
    )
    few, many = SIZES
    target(f"the first prompt's tokens with {many:,} tools", prompts[many], 4_000)
    target(f"a warm check with {many:,} tools over one with {few}", medians[many][0] / medians[few][0], 2)


async def long_job(folder):
    """Reports the sizes of the prompts in a job that logs far more than the window holds."""

    @axon.read_only
    def read_page(number: int) -> str:
        """Gives one page of the ledger."""
        return "\n".join(f"Entry {number}.{line}: paid {number * line % 997} for supplies" for line in range(25))

    looks = [look(f"const page{n} = await read_page({n})\nconsole.log(page{n})") for n in range(ITERATIONS - 1)]
    model = CountingModel(*looks, answer("const result = page0"))
    app, start = axon.Axon(folder, model=model, tools=[read_page]), time.perf_counter()
    value = await app.request("Read every page, then quote the first.", output="string", max_iterations=ITERATIONS)
    seconds = time.perf_counter() - start
    assert value == read_page(0)
    sizes = model.sizes
    table(
        "A long job",
        f"Each iteration logs a page of {count_tokens(read_page(1))} tokens, and the last uses the first's variable.",
        ["Iterations", "Median prompt, tokens", "Largest prompt, tokens", "Time, s"],
        [[len(sizes), f"{median(sizes):,.0f}", f"{max(sizes):,}", f"{seconds:.1f}"]],
    )
    target("the largest prompt's tokens", max(sizes), WINDOW)


def measure():
    """Prints both reports."""
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(large_catalogue(folder))
        asyncio.run(long_job(folder))


if __name__ == "__main__":
    measure()
