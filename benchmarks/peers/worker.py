"""A contender's process. It reads commands, one line of JSON each, and writes a line with the outcomes of each."""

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
    """Calls `work`, which may be async, and returns its time and value, or its error."""
    start = time.perf_counter()
    try:
        value = work()
        if inspect.isawaitable(value):
            value = await value
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"}
    seconds = time.perf_counter() - start
    if isinstance(value, BaseModel):
        value = value.model_dump()
    return {"seconds": seconds, "value": value}


async def serve(library, answers):
    """Runs each command on stdin with the module `library`, and writes the outcomes to the file `answers`."""
    prepare = cache(library.prepare)
    prepare_durable = cache(lambda job: library.prepare_durable(job))
    # A blocking read would stall whatever a library leaves running on the loop.
    while line := await asyncio.to_thread(sys.stdin.readline):
        command = json.loads(line)
        job = JOBS[command["job"]]
        if "resuming" in command:
            outcomes = [await attempt(partial(library.durably, job, command["resuming"]))]
        else:
            ask = prepare_durable(job) if command.get("durable") else prepare(job, command["limit"])
            outcomes = [await attempt(partial(ask, job.prompt.format(n=n))) for n in command["numbers"]]
        print(json.dumps(outcomes), file=answers, flush=True)


if __name__ == "__main__":
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # What a library prints must not be taken for an answer.
    asyncio.run(serve(import_module(f"benchmarks.peers.contenders.{sys.argv[1]}"), answers))
