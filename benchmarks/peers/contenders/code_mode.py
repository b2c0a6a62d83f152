"""pydantic-ai in its code mode. The script may submit the answer itself, which saves a model call."""

from pydantic_ai_harness import CodeMode

from benchmarks.peers.contenders import pydantic_ai


def prepare(job, limit):
    return pydantic_ai.prepare(job, limit, [CodeMode(allow_final_output=True)])


def durably(job, resuming):
    return pydantic_ai.durably(job, resuming, [CodeMode(allow_final_output=True)])
