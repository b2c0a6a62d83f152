"""The loop with no name and no policy: a plain request, a flow's step, or a script's `ask`."""

from collections.abc import Mapping

from axon import typescript
from axon.engine import prompts
from axon.engine.call_history import CallHistory
from axon.engine.catalogue import ASK, Action, Catalogue, child_action
from axon.engine.context import RunContext
from axon.engine.gate import Gate
from axon.engine.history import MAIN
from axon.engine.loop import Loop
from axon.engine.stall_detector import DEFAULT_RETRIES, StallDetector
from axon.engine.stops import Stuck
from axon.engine.task import OutputSpec, Task
from axon.errors import BudgetExhausted, OutputError
from axon.models.model import PromptRefused
from axon.tools.kinds import ReadOnly
from axon.tools.tool import ToolRaised
from axon.usage import Budgets
from axon.values import Json


def open_gate(lane: RunContext, catalogue: Catalogue, *, has_model: bool = True) -> Gate:
    """The gate for scripts that have this catalogue, and `ask`. `lane` is that of one attempt."""
    actions: Mapping[str, Action] = {**catalogue.actions, ASK: _ask(catalogue.bare)}
    return Gate(lane, actions, CallHistory(lane.record, lane.at, lane.path, actions), has_model)


async def request(
    lane: RunContext,
    catalogue: Catalogue,
    task: Task,
    *,
    retries: int = DEFAULT_RETRIES,
    name: str = MAIN,
    identity: str = "",
) -> Json:
    """Solves one task in a lane of its own. Where an agent would stall, this raises an error."""
    patience = StallDetector(lane.at, lane.ledger.budgets.max_iterations, retries)
    gate = open_gate(lane.branch(f"{lane.at}/0"), catalogue)
    try:
        with Loop(gate, catalogue, patience, name=name, identity=identity) as thread:
            async with lane.deadline():
                thread.recall(() if lane.at else lane.record.earlier)
                return await thread.solve(task)
    except Stuck as stuck:
        if stuck.lane != lane.at:
            raise
        raise failure(stuck) from None


def failure(stuck: Stuck) -> OutputError | BudgetExhausted:
    return OutputError(stuck.diagnostics) if stuck.reason == "no_progress" else BudgetExhausted(stuck.reason)


def _ask(bare: Catalogue) -> Action:
    async def ask(lane: RunContext, at: str, arguments: list[Json]) -> Json:
        output, question, data = (*arguments, None, None)[:3]
        wanted = OutputSpec(await typescript.contract(str(output), bare.scope))
        prompt = prompts.join(prompts.text(question), None if data is None else prompts.data("data", data))
        task = Task(prompt, wanted, "ask", is_output=False)
        try:
            return await request(lane.enter(at, lane.label, Budgets()), bare, task, name="ask")
        except PromptRefused as error:
            # One document that is too long need not end a job of hundreds. An outage stops the job, to be resumed.
            raise ToolRaised(str(error)) from None

    return child_action(ASK, ask, ReadOnly())
