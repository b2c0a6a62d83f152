"""The loop with no name and no stall policy: for a plain request, a flow's `ask:` step, or a script's `ask`."""

from collections.abc import Sequence
from functools import partial

from axon import typescript
from axon.engine import prompts
from axon.engine.call_stages import Author
from axon.engine.catalogue import ASK, Catalogue, child_action
from axon.engine.context import RunContext
from axon.engine.conversation import MAIN_THREAD
from axon.engine.gate import Gate
from axon.engine.loop import ASK_THREAD, Loop
from axon.engine.output import OutputSpec, Task
from axon.engine.script_session import ScriptSession
from axon.engine.stall_detector import DEFAULT_RETRIES, StallDetector
from axon.engine.stops import Stuck
from axon.errors import BudgetExhausted, OutputError
from axon.images import handles_in
from axon.models.model import Message, PromptRefused
from axon.position import Position
from axon.tools.kinds import ReadOnly
from axon.tools.tool import ToolRaised
from axon.usage import Budgets
from axon.values import Json


def open_gate(attempt: RunContext, catalogue: Catalogue, author: Author = "model") -> Gate:
    """The gate for the scripts of one attempt. They may call what the catalogue has, and `ask`."""
    ask = child_action(ASK, partial(_ask, catalogue.without_tools), ReadOnly())
    return Gate(attempt, {**catalogue.actions, ASK: ask}, author)


async def request(
    ctx: RunContext,
    catalogue: Catalogue,
    task: Task,
    *,
    retries: int = DEFAULT_RETRIES,
    thread: str = MAIN_THREAD,
    identity: str = "",
    history: Sequence[Message] = (),
) -> Json:
    """Solves one task in the lane of `ctx`. Where an agent would stall, this raises an error."""
    gate = open_gate(ctx.attempt(0), catalogue)
    stalls = StallDetector(ctx.lane, ctx.ledger.budgets.max_iterations, "request", retries=retries)
    try:
        with ScriptSession(gate, catalogue) as scripts:
            loop = Loop(gate, scripts, stalls, thread=thread, identity=identity, history=history)
            async with ctx.deadline():
                loop.continue_conversation()
                return await loop.solve(task)
    except Stuck as stuck:
        if stuck.lane != ctx.lane:
            raise
        if stuck.reason == "no_progress":
            raise OutputError(stuck.diagnostics) from None
        raise BudgetExhausted(stuck.reason, stuck.detail) from None


async def _ask(catalogue: Catalogue, caller: RunContext, at: Position, arguments: list[Json]) -> Json:
    """A script's `ask<T>(question, data)`. The compiler puts the text of `T` before the other arguments."""
    type, question, data = (*arguments, None, None)[:3]
    for id in handles_in(data):
        if id not in caller.log.returned_images:
            raise ToolRaised(prompts.fill("images_left_out", images=id, reason=prompts.fill("image_unknown")))
    output = OutputSpec(await typescript.contract(str(type), catalogue.scope))
    prompt = prompts.text(question)
    if data is not None:
        prompt = prompts.join(prompt, prompts.data("data", data))
    ctx = caller.enter(at, caller.label, Budgets()).with_models(caller.ask_binding)
    try:
        return await request(ctx, catalogue, Task(prompt, output, "ask", is_output=False), thread=ASK_THREAD)
    except PromptRefused as error:
        # One document that is too long need not end a job of hundreds. An outage stops the job, to be resumed.
        raise ToolRaised(str(error)) from None
