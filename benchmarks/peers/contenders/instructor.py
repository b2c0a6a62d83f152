"""instructor. It runs no tools, so its budget bounds the retries of one answer."""

import instructor

from benchmarks.peers.jobs import MODEL


def prepare(job, limit):
    client = instructor.from_provider(f"openai/{MODEL}")
    budget = {"token_budget": limit, "max_retries": 25} if limit else {}
    return lambda prompt: client.create(
        response_model=job.output, messages=[{"role": "user", "content": prompt}], **budget
    )
