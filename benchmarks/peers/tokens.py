"""Jobs with tools: what they cost in tokens, and how they grow with the data."""

import json
import random
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from benchmarks.peers.harness import AGENT_LIBRARIES, AXON, WorkerProcess, print_who_is_ahead
from benchmarks.peers.provider import TOKENIZER
from benchmarks.peers.replies import Answer, Calls, Script, compact
from benchmarks.tables import table, target

FILES, LINES = 20, 30
SIZES = (10, 1_000, 10_000, 100_000)
LARGEST_TO_COPY = 1_000
WITH_TOOLS = (AXON, *AGENT_LIBRARIES)

_COUNT_ERRORS = Script(
    """let total = 0, worst = "", most = -1
for (const name of await list_files()) {
  const count = (await read_file(name)).split("ERROR").length - 1
  total += count
  if (count > most) [worst, most] = [name, count]
}
const result = { total, worst }""",
    """counts = {}
for name in await list_files():
    counts[name] = (await read_file(name=name)).count("ERROR")
answer(total=sum(counts.values()), worst=max(counts, key=lambda name: counts[name]))""",
)
_KEEP_PAID = Script(
    "const result = { orders: (await list_orders()).filter(order => order.paid) }",
    'answer(orders=[order for order in await list_orders() if order["paid"]])',
)


def write_logs(folder):
    """Writes the log files under `folder`, and returns the text of each by its name."""
    chance = random.Random(0)
    events = ("request served", "cache missed", "connection closed by the client", "retrying the upload")

    def line(minute):
        level = chance.choices(("INFO", "WARN", "ERROR"), (7, 2, 1))[0]
        return f"09:{minute:02} {level} {chance.choice(events)} after {chance.randrange(900)} ms\n"

    logs = {f"{number:02}.log": "".join(map(line, range(LINES))) for number in range(FILES)}
    (folder / "logs").mkdir()
    for name, text in logs.items():
        (folder / "logs" / name).write_text(text)
    return logs


def files(provider):
    """Reports the tokens of a job over many files, and returns each contender's total."""
    bills = {}
    for each in WITH_TOOLS:
        with WorkerProcess(each, provider) as worker:
            counts = {name: text.count("ERROR") for name, text in write_logs(worker.folder).items()}
            right = {"total": sum(counts.values()), "worst": max(counts, key=counts.get)}
            reads = Calls([("read_file", {"name": name}) for name in counts])
            steps = [Calls([("list_files", {})]), reads, Answer(compact(right))]
            worker.time_job("logs", [_COUNT_ERRORS] if each.writes_scripts else steps, [right], metered=True)
            bills[each] = provider.bill()
    table(
        f"A job over {FILES} files",
        f"Count the ERROR lines in {FILES} logs of {LINES} lines. The replies are scripted, and each is the best case: "
        "one script, or all the reads in one reply and a sum with no slip. Tokens are those of the messages and "
        f"schemas, by the tokenizer of {TOKENIZER}.",
        ["", "Model calls", "Tokens in", "Tokens out", "Total"],
        [
            [each.name, b.calls, f"{b.input_tokens:,}", f"{b.output_tokens:,}", f"{b.tokens:,}"]
            for each, b in bills.items()
        ],
    )
    totals = {each: bill.tokens for each, bill in bills.items()}
    best = min((each for each in WITH_TOOLS if not each.writes_scripts), key=totals.get)
    target("the number of Axon's model calls", bills[AXON].calls, 1)
    target(f"Axon's tokens over the best tool-calling peer's ({best.name})", totals[AXON] / totals[best], 0.2)
    print_who_is_ahead("tokens", totals)
    print_who_is_ahead("tokens written", {each: bill.output_tokens for each, bill in bills.items()})
    return totals


def _list_paid(worker, provider, size):
    """The tokens that the model wrote, the median time, and the most memory seen."""
    orders = [{"id": number, "customer": f"customer {number % 977}", "paid": number % 2 == 0} for number in range(size)]
    (worker.folder / "orders.json").write_text(json.dumps(orders))
    right = {"orders": orders[::2]}
    steps = [_KEEP_PAID] if worker.contender.writes_scripts else [Calls([("list_orders", {})]), Answer(compact(right))]
    with ThreadPoolExecutor(1) as pool:
        work, peak = pool.submit(worker.time_job, "orders", steps, [right], metered=True), 0
        while not work.done():
            peak = max(peak, worker.megabytes())
            time.sleep(0.01)
        work.result()
    written = provider.bill().output_tokens
    return written, median(worker.time_job("orders", steps, [right] * 3, numbers=range(3))), peak


def growth(provider):
    """Reports how tokens, time and memory grow with the number of items in an answer."""
    results = {}
    for each in WITH_TOOLS:
        with WorkerProcess(each, provider) as worker:
            sizes = [size for size in SIZES if each.writes_scripts or size <= LARGEST_TO_COPY]
            results[each] = {size: _list_paid(worker, provider, size) for size in sizes}

    def cell(written, seconds, megabytes):
        return f"{written:,} tokens, {1000 * seconds:,.0f} ms, {megabytes:.0f} MB"

    table(
        "From 10 to 100,000 items",
        "A tool gives the items, and half of them are the answer. A cell has the tokens that the model writes, the "
        "time, and the peak memory of all processes. With tool calls the model copies the answer out, which no "
        "model's output limit allows for the larger sizes.",
        ["Items", *(f"{size:,}" for size in SIZES)],
        [[each.name, *(cell(*row[s]) if s in row else "" for s in SIZES)] for each, row in results.items()],
    )
    (least, _, base), _, (_, seconds, megabytes), (most, most_seconds, most_megabytes) = results[AXON].values()
    target("Axon's output for 100,000 items over that for 10", most / least, 1)
    target("its time for an item at 100,000 over that at 10,000", most_seconds / seconds / 10, 1.5)
    target("its added memory for an item, likewise,", (most_megabytes - base) / max(megabytes - base, 1) / 10, 1.5)
    largest = {each: row[SIZES[-1]] for each, row in results.items() if SIZES[-1] in row}
    for column, figure in enumerate(("tokens written", "time", "memory")):
        print_who_is_ahead(f"{figure} for 100,000 items", {each: cells[column] for each, cells in largest.items()})
