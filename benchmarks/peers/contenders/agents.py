"""The OpenAI Agents SDK, with tracing off. It has no limit on tokens, so a hook stops it before the next call."""

from agents import Agent, RunHooks, Runner, function_tool, set_default_openai_api, set_tracing_disabled

from benchmarks.peers.jobs import MODEL

set_tracing_disabled(True)
set_default_openai_api("chat_completions")


class TokenLimitHooks(RunHooks):
    """Hooks that stop a run before its next model call, once it has used `limit` tokens."""

    def __init__(self, limit):
        self.limit = limit

    async def on_llm_start(self, context, *_):
        if context.usage.total_tokens >= self.limit:
            raise RuntimeError("The budget is spent.")


def prepare(job, limit, runner=Runner, wrap=lambda tool: tool):
    tools = [function_tool(wrap(tool)) for tool in job.tools]
    agent = Agent(name="job", model=MODEL, output_type=job.output, tools=tools)
    hooks = TokenLimitHooks(limit) if limit else None

    async def ask(prompt):
        return (await runner.run(agent, prompt, hooks=hooks, max_turns=25)).final_output

    return ask


async def durably(job, resuming):
    from dbos_openai_agents import DBOSRunner

    from benchmarks.peers.contenders.workflows import as_step, as_workflow

    return await as_workflow(prepare(job, None, DBOSRunner, as_step), job.prompt, resuming)
