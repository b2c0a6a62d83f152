"""Axon, with its default settings. A declared agent survives a kill."""

from functools import partial
from pathlib import Path

import axon
from benchmarks.peers.jobs import MODEL, READ_ONLY


def _marked(tool, job):
    if tool in READ_ONLY:
        return axon.read_only(tool)
    if job.key:
        return axon.once(job.key)(partial(tool))  # A copy, since the other jobs have the function unmarked.
    return tool


def _app(job):
    return axon.Axon(model=f"openai:{MODEL}", tools=[_marked(tool, job) for tool in job.tools])


def prepare(job, limit):
    app = _app(job)
    return lambda prompt: app.request(prompt, output=job.output, max_tokens=limit)


def _app_with_agent(job):
    names = ", ".join(tool.__name__ for tool in job.tools)
    Path("job.axon").write_text(f'agent Worker {{ goal: "Do the job." tools: [{names}] }}')
    return _app(job)


def prepare_durable(job):
    app = _app_with_agent(job)

    async def ask(prompt):
        return (await app.run("Worker", prompt, output=job.output)).result()

    return ask


async def durably(job, resuming):
    app = _app_with_agent(job)
    if resuming:
        run = await app.resume((await app.runs())[0].id, output=job.output)
    else:
        run = await app.run("Worker", job.prompt, output=job.output)
    if run.status != "done":
        raise RuntimeError(run.status)
    return run.output
