"""A contender's process. It reads orders, one line of JSON each, and writes a line with the outcomes of each."""

import asyncio
import inspect
import json
import os
import sys
import time
from functools import cache, partial
from importlib import import_module

from pydantic import BaseModel

from benchmarks.peers.jobs import JOBS


async def attempt(work):
    start = time.perf_counter()
    try:
        value = work()
        value = await value if inspect.isawaitable(value) else value
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"}
    seconds = time.perf_counter() - start
    return {"seconds": seconds, "value": value.model_dump() if isinstance(value, BaseModel) else value}


async def serve(library, answers):
    prepare = cache(library.prepare)
    # A blocking read would stall whatever a library leaves running on the loop.
    while line := await asyncio.to_thread(sys.stdin.readline):
        order = json.loads(line)
        job = JOBS[order["job"]]
        if "resuming" in order:
            outcomes = [await attempt(partial(library.durably, job, order["resuming"]))]
        else:
            ask = prepare(job, order["limit"])
            outcomes = [await attempt(partial(ask, job.prompt.format(n=n))) for n in order["numbers"]]
        print(json.dumps(outcomes), file=answers, flush=True)


if __name__ == "__main__":
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # What a library prints must not be taken for an answer.
    asyncio.run(serve(import_module(f"benchmarks.peers.contenders.{sys.argv[1]}"), answers))
