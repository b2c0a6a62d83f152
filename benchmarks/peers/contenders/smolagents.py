"""smolagents' `CodeAgent`, on its local interpreter. A check holds the answer to its type; a callback is the budget."""

import json

from smolagents import CodeAgent, LogLevel, OpenAIModel, tool

from benchmarks.peers.jobs import MODEL


def prepare(job, limit):
    def has_its_type(answer, memory, agent):
        return bool(job.output.model_validate(answer))

    def budget(step, agent):
        before = agent.monitor.get_total_token_counts().total_tokens  # The monitor sees this step after we do.
        if before + step.token_usage.total_tokens >= limit:
            agent.interrupt()

    agent = CodeAgent(
        [tool(function) for function in job.tools],
        OpenAIModel(MODEL),
        final_answer_checks=[has_its_type],
        step_callbacks=[budget] if limit else None,
        verbosity_level=LogLevel.OFF,
    )
    schema = json.dumps(job.output.model_json_schema())
    return lambda prompt: agent.run(f"{prompt}\nAnswer with a dict of this schema: {schema}")


def durably(job, resuming):
    """It keeps no checkpoints, so it starts again."""
    return prepare(job, None)(job.prompt)
