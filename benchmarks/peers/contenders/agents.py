"""The OpenAI Agents SDK, with tracing off. It has no limit on tokens, so a hook stops it before the next call."""

from uuid import uuid4

from agents import Agent, RunHooks, Runner, SQLiteSession, function_tool, set_default_openai_api, set_tracing_disabled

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

    async def ask(prompt, **options):
        return (await runner.run(agent, prompt, hooks=hooks, max_turns=25, **options)).final_output

    return ask


def prepare_durable(job):
    ask = prepare(job, None)
    latest = []

    async def ask_in_new_session(prompt):
        latest.append(SQLiteSession(uuid4().hex, "sessions.sqlite"))
        answer = await ask(prompt, session=latest[-1])
        if len(latest) > 1:  # One stays open, since closing a file's last connection costs a checkpoint.
            latest.pop(0).close()
        return answer

    return ask_in_new_session


async def durably(job, resuming):
    from dbos_openai_agents import DBOSRunner

    from benchmarks.peers.contenders.workflows import as_step, as_workflow

    return await as_workflow(prepare(job, None, DBOSRunner, as_step), job.prompt, resuming)
