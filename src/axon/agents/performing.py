"""Opens the lane for an agent, flow, ensemble, listener or saved script, and sets it to work."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial

from axon.agents import ensembles, flows, inputs, remembering, scripts
from axon.agents.agent import Job
from axon.agents.children import as_action
from axon.agents.registry import Registry
from axon.agents.stalls import see_through
from axon.engine.catalogue import Action, Catalogue, Child
from axon.engine.context import ActiveShield, RunContext
from axon.engine.evidence import EvidenceCollector
from axon.engine.shielding import screen_or_note
from axon.engine.stops import Blocked, Stuck
from axon.engine.task import OutputSpec, conformed, text_of
from axon.errors import BudgetExhausted, ShieldBreach
from axon.events import Escalated, Reviewed, Stalled, Started
from axon.lang import program as declared
from axon.lang.rules import permits
from axon.position import ENSEMBLE_START, INPUT
from axon.usage import Budgets
from axon.values import Json

_UNLIMITED = Budgets()


async def perform(
    registry: Registry,
    outer: RunContext,
    at: str,
    name: str,
    input: Json,
    wanted: OutputSpec | None,
    budgets: Budgets,
    listener: int = 0,
) -> Json:
    """A flow's `input` is its arguments by name. `budgets` override an agent's own."""
    if answer := reviewers_answer(outer, at):
        return answer.value
    if agent := registry.program.agents.get(name):
        return await _agent(registry, agent, outer, at, input, wanted, budgets)
    lane = _plain_lane(registry, outer, at, name, input, wanted, budgets)
    if ensemble := registry.program.ensembles.get(name):
        return await _ensemble(registry, ensemble, lane, input, wanted)
    async with _until_spent(lane):
        if saved := registry.scripts.get(name):
            value = await scripts.perform(lane, registry, saved, input)
        elif flow := registry.program.flows.get(name):
            assert isinstance(input, dict)
            value = await flows.Interpreter(registry, lane, dict(input), partial(_step_action, registry, lane)).run(
                flow.body
            )
            value = await conformed(await registry.output_spec(flow.returns), value, f"What {name} returned")
        else:
            heard = registry.program.daemons[name].listeners[listener]
            variables = {heard.variable: input} if heard.variable else {}
            value = await flows.Interpreter(registry, lane, variables, partial(_step_action, registry, lane)).run(
                heard.body
            )
        return await conformed(wanted, value, f"What {name} returned")


async def perform_member(
    registry: Registry, outer: RunContext, name: str, at: str, input: Json, wanted: OutputSpec | None
) -> None:
    """Gets one vote of a run's ensemble on record, so that a cluster can spread the members over its workers."""
    lane = _plain_lane(registry, outer, "", name, input, wanted, _UNLIMITED)
    if at != ENSEMBLE_START and not reviewers_answer(outer, ""):
        async with _until_spent(lane):
            await ensembles.vote(
                lane, registry.program.ensembles[name], int(at[1:]), _member(registry, lane, input, wanted)
            )


async def _ensemble(
    registry: Registry, ensemble: declared.Ensemble, lane: RunContext, input: Json, wanted: OutputSpec | None
) -> Json:
    try:
        async with _until_spent(lane):
            return await ensembles.decide(lane, ensemble, _member(registry, lane, input, wanted), prose=wanted is None)
    except BudgetExhausted:
        if winner := ensembles.agreed_so_far(lane, ensemble, prose=wanted is None):
            return winner.value
        raise


def _member(registry: Registry, lane: RunContext, input: Json, wanted: OutputSpec | None) -> ensembles.Member:
    return lambda name, at: perform(registry, lane, at, name, input, wanted, lane.handed_down)


def reviewers_answer(lane: RunContext, at: str) -> Reviewed | None:
    for event in lane.record.under(at):
        if isinstance(event, Reviewed) and event.verdict == "answer":
            question = lane.record.find(Escalated, event.at)
            if question and question.lane == at:
                return event
    return None


def _plain_lane(
    registry: Registry, outer: RunContext, at: str, name: str, input: Json, wanted: OutputSpec | None, budgets: Budgets
) -> RunContext:
    """For what has neither a shield nor a stall policy."""
    kind = registry.kinds[name]
    lane = outer.enter(at, f"{kind}:{name}", budgets)
    # An input that some agent's shield may yet stop must stay out of the chain.
    lane.once(Started(at, name, kind, None if registry.shielded(name) else input, budgets, text_of(wanted)))
    return lane


@asynccontextmanager
async def _until_spent(lane: RunContext) -> AsyncIterator[None]:
    """With no stall policy, a budget that runs out ends the work."""
    try:
        async with lane.deadline():
            yield
    except Stuck as stuck:
        if stuck.lane != lane.at:
            raise
        lane.note(Stalled(lane.at, stuck.reason, "give_up"))
        raise BudgetExhausted(stuck.reason) from None


async def _agent(
    registry: Registry,
    agent: declared.Agent,
    outer: RunContext,
    at: str,
    input: Json,
    wanted: OutputSpec | None,
    budgets: Budgets,
) -> Json:
    budgets = Budgets(agent.max_iterations, agent.max_tokens, agent.max_time, agent.max_cost).overridden(budgets)
    lane = outer.enter(at, f"agent:{agent.name}", budgets)
    if shield := registry.program.shields.get(agent.shield or ""):
        layer = ActiveShield(shield, await registry.scanner(shield), at, lane.latch, EvidenceCollector(lane.record, at))
        lane = replace(lane, layers=(*lane.layers, layer))
    actions = [action for target in agent.tools for action in _actions(registry, target)]
    actions = [action for action in actions if all(permits(layer.shield, action.names) for layer in lane.layers)]
    if shelf := remembering.shelf_of(registry, agent, lane):
        await remembering.prepare(lane, registry.resources.memories(), shelf)
        actions += remembering.actions(registry.resources.memories(), shelf)

    async def begin() -> Started:
        if recorded := lane.record.find(Started, at):
            return recorded
        clean = await screen_or_note(lane, at, "input", input)
        memories = await remembering.recall_for(lane, registry.resources.memories(), shelf, clean) if shelf else []
        output = text_of(wanted)
        started = lane.note(
            Started(at, agent.name, "agent", clean, budgets, output, agent.goal, agent.strategy, memories)
        )
        if clean != input and not at:
            await lane.record.drop(INPUT)
        return started

    try:
        return await see_through(Job(registry, agent, lane, begin, Catalogue(actions, registry.types), wanted))
    except Blocked as blocked:
        if blocked.lane != at or blocked.deflection is None:
            raise
        if wanted or at:  # A message is not the type that was asked for, nor a result for a caller to work with.
            raise Blocked(at, f"{blocked.message} {blocked.deflection}", blocked.deflection) from None
        return blocked.deflection


def _actions(registry: Registry, target: declared.Target) -> list[Action]:
    if target.kind in ("tool", "function", "namespace"):
        return registry.functions_of(target)
    returns = registry.returns(target.name)
    child = _child(registry, target.name, returns, _UNLIMITED)
    return [as_action(registry, target.name, returns, partial(_deflection_as_error, child))]


def _step_action(registry: Registry, lane: RunContext, step: declared.CallStep) -> Action:
    name = step.target.name
    if step.target.kind in ("tool", "function"):
        return registry.functions[name]
    return as_action(registry, name, step.output, _child(registry, name, step.output, lane.handed_down))


def _child(registry: Registry, name: str, returns: declared.Type | None, budgets: Budgets) -> Child:
    flow = registry.program.flows.get(name)

    async def child(lane: RunContext, at: str, arguments: list[Json]) -> Json:
        input = await inputs.bind(registry, flow, arguments) if flow else next(iter(arguments), None)
        return await perform(registry, lane, at, name, input, await registry.output_spec(returns), budgets)

    return child


async def _deflection_as_error(child: Child, lane: RunContext, at: str, arguments: list[Json]) -> Json:
    """An agent can go another way when its child is deflected, so its script sees an error."""
    try:
        return await child(lane, at, arguments)
    except Blocked as blocked:
        if blocked.lane != at or blocked.deflection is None:
            raise
        raise ShieldBreach(blocked.message) from None
