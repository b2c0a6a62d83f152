"""`invoke`, which opens a lane for an agent, flow, ensemble, listener or saved script, and runs it there."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import assert_never

from axon.agents import inputs, scripts
from axon.agents.actions import child_as_action
from axon.agents.agent import Job
from axon.agents.ensembles import Poll
from axon.agents.flows import Interpreter
from axon.agents.memory import AgentMemory
from axon.agents.registry import Registry, Runnable, kind_of
from axon.agents.saved import SavedScript
from axon.agents.set_aside import StepJob, recording_set_aside, screen_or_set_aside
from axon.agents.stalls import run_with_stall_policy
from axon.engine.catalogue import Action, Catalogue, Child
from axon.engine.context import RunContext
from axon.engine.output import OutputSpec, require_type, text_of
from axon.engine.stops import Blocked, Stuck
from axon.errors import BudgetExhausted, ShieldBreach
from axon.events import Stalled, Started
from axon.lang.program import AgentBlock, CallStep, Daemon, Ensemble, Flow, Statement, Target, Type
from axon.position import ENSEMBLE_START, INPUT, ROOT, Position
from axon.usage import Budgets
from axon.values import Json


@dataclass(frozen=True, kw_only=True)
class Invocation:
    """One start of something that can be run: by a run's caller, by a script, or by a step of a flow."""

    runnable: Runnable
    lane: Position
    input: Json
    """For a flow, its arguments by name."""
    output: OutputSpec | None
    budgets: Budgets = field(default_factory=Budgets)
    """These override an agent's own."""
    listener: int = 0
    """For a daemon, which of its listeners runs."""
    is_step: bool = False
    """A flow or a listener works with its answer."""


async def invoke(registry: Registry, caller: RunContext, invocation: Invocation) -> Json:
    """Runs an invocation in a lane inside the caller's, and gives its answer."""
    if answer := caller.reviewers_answer(invocation.lane):
        return answer.value
    _decide_sealing(registry, caller, invocation)
    with recording_set_aside(caller, invocation.lane):
        try:
            match invocation.runnable:
                case AgentBlock() as agent:
                    return await run_with_stall_policy(await _open_job(registry, caller, agent, invocation))
                case Ensemble() as ensemble:
                    return await _run_ensemble(_open_poll(registry, caller, ensemble, invocation))
                case Flow(shield=str()) as flow:
                    return await _run_shielded_flow(registry, caller, flow, invocation)
                case Flow() | Daemon() | SavedScript() as program:
                    ctx = _open_lane(registry, caller, invocation)
                    async with _within_budgets(ctx):
                        value = await _run_program(registry, ctx, program, invocation)
                        return await require_type(invocation.output, value, f"What {program.name} returned")
                case other:
                    assert_never(other)
        except Blocked as blocked:
            return _deflection(blocked, invocation)


async def invoke_member(registry: Registry, caller: RunContext, invocation: Invocation, member: Position) -> None:
    """Records the vote of one member of a run's ensemble, so that the members can run in different processes."""
    assert isinstance(invocation.runnable, Ensemble)
    poll = _open_poll(registry, caller, invocation.runnable, invocation)
    if member != ENSEMBLE_START and not caller.reviewers_answer(ROOT):
        async with _within_budgets(poll.ctx):
            await poll.vote(member.number)


def _decide_sealing(registry: Registry, caller: RunContext, invocation: Invocation) -> None:
    """Tells the log which shields cover a new lane, and which ones a flow there may bring its content to."""
    name = invocation.runnable.name
    reached = []
    if isinstance(invocation.runnable, Flow | Daemon):
        reached = [shield.name for shield in registry.shields_reached(name)]
    in_force = [shield.declaration.name for shield in caller.shields]
    if own := registry.shield_of(name):
        in_force.append(own.name)
    caller.log.sealed_lanes.open(invocation.lane, reached=reached, in_force=in_force)


# Agents


async def _open_job(registry: Registry, caller: RunContext, agent: AgentBlock, invocation: Invocation) -> Job:
    declared = Budgets(
        max_iterations=agent.max_iterations,
        max_tokens=agent.max_tokens,
        max_time=agent.max_time,
        max_cost=agent.max_cost,
    )
    budgets = declared.overridden(invocation.budgets)
    ctx = caller.enter(invocation.lane, f"agent:{agent.name}", budgets)
    ctx = ctx.with_models(registry.model(agent.model), for_ask=registry.model(agent.ask_model or agent.model))
    if agent.shield:
        shield = registry.program.shields[agent.shield]
        ctx = ctx.under_shield(shield, await registry.scanner(shield))

    listed = [action for target in agent.tools for action in _actions_of_agent(registry, target)]
    actions = [action for action in listed if ctx.permits(action.names)]
    memory = await AgentMemory.open(registry, agent, ctx)
    if memory:
        catalogue = Catalogue([*actions, *map(registry.resources.intercept, memory.actions())], registry.types)
    else:
        catalogue = registry.catalogue_of(agent, actions)
    job_type = StepJob if invocation.is_step else Job
    return job_type(
        registry=registry,
        agent=agent,
        ctx=ctx,
        input=invocation.input,
        output=invocation.output,
        budgets=budgets,
        catalogue=catalogue,
        memory=memory,
    )


def _deflection(blocked: Blocked, invocation: Invocation) -> str:
    """The message that an agent's shield gives in place of its answer. Raises `Blocked` where none can stand."""
    if blocked.lane != invocation.lane or blocked.deflection is None:
        raise blocked
    # A message is not the type that was asked for, nor a result for a caller to work with.
    if invocation.output or not invocation.lane.is_root or isinstance(invocation.runnable, Flow):
        raise Blocked(blocked.lane, f"{blocked.message} {blocked.deflection}", blocked.deflection) from None
    return blocked.deflection


# All that has no stall policy


def _open_lane(registry: Registry, caller: RunContext, invocation: Invocation) -> RunContext:
    runnable = invocation.runnable
    ctx = caller.enter(invocation.lane, f"{kind_of(runnable)}:{runnable.name}", invocation.budgets)
    input = invocation.input
    if isinstance(runnable, Ensemble) and registry.shielded(runnable.name):
        input = None  # A member's shield may yet stop it, and each member records what its own let through.
    ctx.record_once(_started(invocation, input))
    return ctx


def _started(invocation: Invocation, input: Json) -> Started:
    return Started(
        invocation.lane,
        name=invocation.runnable.name,
        declared=kind_of(invocation.runnable),
        input=input,
        budgets=invocation.budgets,
        output=text_of(invocation.output),
    )


async def _run_shielded_flow(registry: Registry, caller: RunContext, flow: Flow, invocation: Invocation) -> Json:
    """Runs a flow under its own shield, which also scans the flow's input and its output."""
    shield = registry.shield_of(flow.name)
    assert shield
    ctx = caller.enter(invocation.lane, f"flow:{flow.name}", invocation.budgets)
    ctx = ctx.under_shield(shield, await registry.scanner(shield))

    async def screen_input() -> Started:
        input = await screen_or_set_aside(ctx, ctx.lane, "input", invocation.input)
        assert isinstance(input, dict), "a flow's input is its arguments by name"
        # Masking may put text in the place of a number.
        return _started(invocation, await inputs.bind_arguments(registry, flow, list(input.values())))

    async with _within_budgets(ctx):
        started = await ctx.step(Started, ctx.lane, screen_input)
        if ctx.is_root and invocation.input not in (None, started.input):  # What was masked must not be kept.
            await ctx.log.drop(INPUT)
        value = await _run_program(registry, ctx, flow, replace(invocation, input=started.input))
        value = await screen_or_set_aside(ctx, ctx.lane, "output", value)
        return await require_type(invocation.output, value, f"What {flow.name} returned")


@asynccontextmanager
async def _within_budgets(ctx: RunContext) -> AsyncIterator[None]:
    """Raises `BudgetExhausted` when one of this lane's own budgets runs out."""
    try:
        async with ctx.deadline():
            yield
    except Stuck as stuck:
        if stuck.lane != ctx.lane:
            raise
        ctx.record(Stalled(ctx.lane, stuck.reason, "give_up", stuck.detail))
        raise BudgetExhausted(stuck.reason, stuck.detail) from None


async def _run_program(
    registry: Registry, ctx: RunContext, program: Flow | Daemon | SavedScript, invocation: Invocation
) -> Json:
    """Runs steps that were written beforehand."""

    async def interpret(body: Sequence[Statement], variables: dict[str, Json]) -> Json:
        return await Interpreter(registry, ctx, variables, partial(_action_of_step, registry, ctx)).run(body)

    match program:
        case SavedScript():
            return await scripts.run(ctx, registry, program, invocation.input)
        case Flow():
            assert isinstance(invocation.input, dict)
            value = await interpret(program.body, dict(invocation.input))
            declared = await registry.output_spec(program.returns)
            return await require_type(declared, value, f"What {program.name} returned")
        case Daemon():
            listener = program.listeners[invocation.listener]
            variables = {listener.variable: invocation.input} if listener.variable else {}
            return await interpret(listener.body, variables)


def _open_poll(registry: Registry, caller: RunContext, ensemble: Ensemble, invocation: Invocation) -> Poll:
    ctx = _open_lane(registry, caller, invocation)

    async def run_member(name: str, lane: Position) -> Json:
        for label in ctx.log.labels.at(ctx.lane):
            ctx.label_untrusted(lane, label.source, label.reason)
        member = Invocation(
            runnable=registry.runnables[name],
            lane=lane,
            input=invocation.input,
            output=invocation.output,
            budgets=ctx.budgets_for_children,
            is_step=invocation.is_step,
        )
        return await invoke(registry, ctx, member)

    return Poll(ctx, ensemble, run_member, is_prose=invocation.output is None)


async def _run_ensemble(poll: Poll) -> Json:
    try:
        async with _within_budgets(poll.ctx):
            return await poll.decide()
    except BudgetExhausted:
        # A member that uses up the ensemble's budget cannot undo a quorum.
        if winner := poll.winner_so_far():
            return winner.value
        raise


# Children: what an agent's script or a flow's step calls


def _actions_of_agent(registry: Registry, target: Target) -> list[Action]:
    """The actions for one entry of an agent's `tools:`."""
    if target.kind in ("tool", "function", "namespace"):
        return registry.functions_of(target)
    returns = registry.returns(target.name)
    child = _child(registry, target.name, returns, Budgets(), is_step=False)
    return [_declare_child(registry, target.name, returns, partial(_with_deflection_as_error, child))]


def _action_of_step(registry: Registry, ctx: RunContext, step: CallStep) -> Action:
    name = step.target.name
    if step.target.kind in ("tool", "function"):
        return registry.functions[name]
    child = _child(registry, name, step.output, ctx.budgets_for_children, is_step=True)
    return _declare_child(registry, name, step.output, child)


def _declare_child(registry: Registry, name: str, returns: Type | None, child: Child) -> Action:
    read_only = all(action.tool.read_only for action in registry.tools_reached(name))
    action = child_as_action(registry.runnables[name], returns, child, types=registry.types, read_only=read_only)
    return replace(action, tool=replace(action.tool, untrusted=registry.may_answer_untrusted(name)))


def _child(registry: Registry, name: str, returns: Type | None, budgets: Budgets, *, is_step: bool) -> Child:
    runnable = registry.runnables[name]

    async def child(caller: RunContext, at: Position, arguments: list[Json]) -> Json:
        input = next(iter(arguments), None)
        if isinstance(runnable, Flow):
            input = await inputs.bind_arguments(registry, runnable, arguments)
        output = await registry.output_spec(returns)
        invocation = Invocation(
            runnable=runnable, lane=at, input=input, output=output, budgets=budgets, is_step=is_step
        )
        return await invoke(registry, caller, invocation)

    return child


async def _with_deflection_as_error(child: Child, caller: RunContext, at: Position, arguments: list[Json]) -> Json:
    """An agent can go another way when its child is deflected, so its script sees an error."""
    try:
        return await child(caller, at, arguments)
    except Blocked as blocked:
        if blocked.lane != at or blocked.deflection is None:
            raise
        raise ShieldBreach(blocked.message) from None
