"""The time of a recall from one full namespace: `python -m benchmarks.memory [--postgres] [SIZE ...]`.

Memories are 8 to 20 words drawn by Zipf's law. To fill the namespace quickly their vectors are random, which does
not change the cost of a scan; each query is embedded by the real model. The words are made up, so they take more tokens
than English does, and a long query is slower to embed than a real one.
"""

import argparse
import asyncio
import itertools
import random
import statistics
import tempfile
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy

from axon.memory import Memories, Namespace
from axon.memory.embedding import Embedder
from axon.storage.sqlite import Sqlite

NAMESPACE = Namespace("Notes", "tenant", "", "hybrid")
RANDOM = random.Random(0)
WORDS = ["".join(RANDOM.choices("bcdfgklmnprstvaeiou", k=RANDOM.randint(4, 7))) for _ in range(20_000)]
# The commonest ranks of a language are its stop words, which a query drops.
WEIGHTS = list(itertools.accumulate(1 / rank for rank in range(50, 50 + len(WORDS))))


def sentence(words):
    """A random text of that many words."""
    return " ".join(RANDOM.choices(WORDS, cum_weights=WEIGHTS, k=words))


async def fill(memories, numbers):
    """Adds one memory for each of `numbers`."""
    normal = numpy.random.default_rng(numbers.start).standard_normal
    with patch.object(Embedder, "of_memory", lambda self, text: [normal(384).round(4).tolist()]):
        for start in numbers[::500]:
            batch = range(start, min(start + 500, numbers.stop))
            await asyncio.gather(
                *(memories.remember(NAMESPACE, sentence(RANDOM.randint(8, 20)), str(n)) for n in batch)
            )


async def time_recalls(memories, namespace, words):
    """One cell of the table, from 20 queries of that many words."""
    wall_times = []
    cpu_times = []
    for query in [sentence(words) for _ in range(20)]:
        began = time.perf_counter()
        cpu_began = time.process_time()
        await memories.recall(namespace, query)
        wall_times.append(1000 * (time.perf_counter() - began))
        cpu_times.append(1000 * (time.process_time() - cpu_began))
    return f"{statistics.median(wall_times):6.1f} / {max(wall_times):6.1f} / {statistics.median(cpu_times):6.1f}"


async def measure(database, sizes):
    """Prints the time of a recall at each size, with each kind of retrieval."""
    memories = Memories(database)
    await memories.prepare(NAMESPACE)
    print(f"{database.dialect}: ms for a recall, as median / slowest of 20 / median CPU time of this process")
    print(f"memories  retrieval {'8 words':^24} {'200 words':^24}")
    for filled, size in itertools.pairwise([0, *sorted(sizes)]):
        await fill(memories, range(filled, size))
        for retrieval in ("exact", "semantic", "hybrid"):
            namespace = replace(NAMESPACE, retrieval=retrieval)
            cells = [await time_recalls(memories, namespace, words) for words in (8, 200)]
            print(f"{size:8,}  {retrieval:9}", *cells, flush=True)
    await database.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[10_000, 100_000])
    parser.add_argument("--postgres", action="store_true")
    options = parser.parse_args()
    with ExitStack() as stack:
        if options.postgres:
            from axon.storage.postgres import Postgres
            from tests.servers import PostgresServer

            database = Postgres(stack.enter_context(PostgresServer()).url)
        else:
            database = Sqlite(Path(stack.enter_context(tempfile.TemporaryDirectory())) / "axon.db")
        asyncio.run(measure(database, options.sizes))


if __name__ == "__main__":
    main()
