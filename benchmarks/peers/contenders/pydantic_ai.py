"""pydantic-ai with tool calls. Its budget is `UsageLimits`, and it survives a kill through DBOS."""

from pydantic_ai import Agent, UsageLimits

from benchmarks.peers.jobs import MODEL


def prepare(job, limit, capabilities=(), wrap=lambda tool: tool):
    tools = [wrap(tool) for tool in job.tools]
    agent = Agent(f"openai-chat:{MODEL}", name="job", output_type=job.output, tools=tools, capabilities=capabilities)
    limits = UsageLimits(total_tokens_limit=limit)

    async def ask(prompt):
        return (await agent.run(prompt, usage_limits=limits)).output

    return ask


def prepare_durable(job):
    from pydantic_ai.durable_exec.dbos import DBOSDurability

    from benchmarks.peers.contenders.workflows import as_step, launch

    return launch(prepare(job, None, [DBOSDurability()], as_step))


async def durably(job, resuming, capabilities=()):
    from pydantic_ai.durable_exec.dbos import DBOSDurability

    from benchmarks.peers.contenders.workflows import as_step, as_workflow

    return await as_workflow(prepare(job, None, [*capabilities, DBOSDurability()], as_step), job.prompt, resuming)
