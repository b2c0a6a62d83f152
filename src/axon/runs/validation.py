"""What is checked before a run is accepted or a reviewer's decision is recorded. A refusal changes nothing."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from axon.agents import scripts
from axon.agents.registry import Registry, models_of, steps_of, targets_of
from axon.engine.caller_contacts import contacts_of_caller
from axon.engine.catalogue import require_context
from axon.engine.gate import Gate
from axon.engine.masks.reveal import ToolMasks
from axon.engine.masks.table import MaskTable, ReadHeld
from axon.engine.output import GoodAnswer, OutputSpec, SpoiledByMasking, Validator, WrongType, accept_answer, wrong_type
from axon.errors import InvalidInput, UnknownName
from axon.events import Accepted, Counted, Escalated, Event, Reviewed, Started, Verdict
from axon.lang import types
from axon.lang.program import ShieldBlock
from axon.position import ROOT, Position
from axon.runs.decisions import ReviewDecision
from axon.shields.exemptions import NO_CONTACTS
from axon.shields.findings import Crossing
from axon.suggestions import did_you_mean
from axon.tools.checks import flaw
from axon.tools.tool import OutcomeUnknown, ToolRaised
from axon.usage import Budgets
from axon.values import Json

# Before a run starts or goes on


def require_tools(registry: Registry, name: str) -> None:
    """Raises `UnknownName` if a tool that `name` can reach is gone. A run keeps its declarations, but not its tools."""
    needed = {target.name for runnable in registry.reachable(name) for target in targets_of(runnable)}
    namespaces = {function.partition(".")[0] for function in registry.functions}
    if missing := sorted(needed - {*registry.runnables, *registry.functions, *namespaces}):
        raise UnknownName(f"{name} needs {', '.join(missing)}, which the project no longer has. Put that back.")


async def require_types(registry: Registry, name: str) -> None:
    """Compiles each output type that `name` can reach. Raises `ConfigError` if this process lacks a Python type."""
    for runnable in registry.reachable(name):
        await registry.output_spec(registry.returns(runnable.name))
        for step in steps_of(runnable):
            await registry.output_spec(step.output)


async def make_ready(registry: Registry, name: str, budgets: Budgets, *, needs_model: bool = True) -> None:
    """Loads and checks all that a run of `name` needs, so that a fault shows now and not halfway through."""
    await require_types(registry, name)
    require_tools(registry, name)
    reachable = registry.reachable(name)
    agents = registry.agents_reached(name)
    if needs_model:
        _check_models(registry, name, budgets)
        for choice in {choice for runnable in reachable for choice in models_of(runnable)}:
            await registry.model(choice).prepare_fallbacks()
    for shield in registry.shields_reached(name):
        await registry.scanner(shield)
    for agent in agents:
        if agent.psyche:
            registry.psyche_of(agent)
    if saved := registry.scripts.get(name):
        await scripts.check(registry, saved)


def check_context(registry: Registry, name: str, context: Json) -> None:
    """Raises `InvalidInput` unless every tool that a run of `name` may call can take this context."""
    if problem := flaw(context, "context"):
        raise InvalidInput(f"The context is refused: {problem}.")
    actions = registry.tools_reached(name)
    if saved := registry.scripts.get(name):
        words = set(re.findall(r"[\w$]+", saved.source))
        actions = [action for action in registry.functions_by_own_name if words.issuperset(action.tool.name.split("."))]
    require_context(actions, context)


def _check_models(registry: Registry, name: str, budgets: Budgets) -> None:
    """Opens each model that a run of `name` may call, and checks that it can keep the budgets above it."""
    _check_models_under(
        registry,
        name,
        counts_tokens=budgets.max_tokens is not None,
        counts_money=budgets.max_cost is not None or bool(registry.resources.spending_limits),
    )
    for agent in registry.agents_reached(name):
        if agent.max_tokens is not None or agent.max_cost is not None:
            _check_models_under(
                registry,
                agent.name,
                counts_tokens=agent.max_tokens is not None,
                counts_money=agent.max_cost is not None,
            )


def _check_models_under(registry: Registry, name: str, *, counts_tokens: bool, counts_money: bool) -> None:
    for runnable in registry.reachable(name):
        for choice in models_of(runnable):
            registry.model(choice).check(counts_tokens=counts_tokens, counts_money=counts_money)


# Before a decision is recorded


async def checked_review(
    registry: Registry,
    events: Sequence[Event],
    question: Escalated,
    decision: ReviewDecision,
    *,
    validator: Validator | None,
    held: ReadHeld,
) -> Reviewed:
    """The event for a reviewer's decision on a question. Raises `InvalidInput` if the run cannot take that decision.

    An answer is held to the type and the shields of the lane that waits for it, and guidance to those shields.
    Changed arguments are held to their tool's checks, and to those shields. `validator` is that of the run's own type.
    `held` reads what the run holds outside its chain.
    """
    verdict, value = decision.verdict, decision.value
    changes = None
    if decision.arguments is not None:
        if verdict != "approve" or question.reason != "approval":
            raise InvalidInput("Arguments can be changed only when you approve a call that waits for its approval.")
        changes = await _accepted_changes(registry, events, question, decision.arguments, held=held)
    if question.reason == "quorum":
        _check_verdict_on_votes(events, question, verdict)
    if verdict == "guide":
        if not isinstance(value, str) or not value.strip():
            raise InvalidInput("The guidance is empty.")
        value = await _screen(registry, events, question.lane, value, crossing="input", held=held)
    elif verdict == "answer":
        value = await _accepted_answer(registry, events, question.lane, value, validator=validator, held=held)
    return Reviewed(question.at, verdict, value, by=decision.by, arguments=changes or None)


async def _accepted_changes(
    registry: Registry, events: Sequence[Event], question: Escalated, changes: Json, *, held: ReadHeld
) -> dict[str, Json]:
    shields = _shields_over(registry, events, question.lane)
    masks = ToolMasks(registry.functions[question.tool or ""], shields, MaskTable(), held)
    tool = masks.revealing_action().tool
    if not isinstance(changes, dict):
        raise InvalidInput('The changed arguments are a JSON object, by name, such as {"amount": 50}.')
    if not tool.has_signature(question.signature):
        raise InvalidInput(f"{tool.name} may have changed since this was asked. Approve or deny the call as it is.")
    for name in changes.keys() - set(tool.parameters):
        advice = did_you_mean(name, tool.parameters, otherwise=f"It has: {', '.join(tool.parameters) or 'none'}.")
        raise InvalidInput(f"{tool.name} has no parameter {name!r}. {advice}")
    if problem := flaw(changes, "arguments"):
        raise InvalidInput(f"The arguments are refused: {problem}.")
    screened = await _screen(registry, events, question.lane, changes, crossing="input", held=held)
    if screened != changes:
        raise InvalidInput("A shield would mask a part of these arguments. Nothing was recorded.")
    if refusal := await masks.refusal(list(changes.values())):
        raise InvalidInput(f"{refusal} Nothing was recorded.")
    try:
        await tool.validated(tool.with_changes(list(question.arguments), changes))
    except (ToolRaised, OutcomeUnknown) as error:
        revealed = await masks.revealed_in([*question.arguments, changes])
        raise InvalidInput(f"{str(revealed.conceal_all(str(error))).rstrip('.')}. Nothing was recorded.") from None
    return changes


def _check_verdict_on_votes(events: Sequence[Event], question: Escalated, verdict: Verdict) -> None:
    count = next(event for event in events if isinstance(event, Counted) and event.at == question.lane)
    if verdict == "guide" or (verdict == "approve" and not count.camps):
        raise InvalidInput(
            "The members have voted. Give an answer, approve the strongest one if there is one, or deny."
        )


async def _accepted_answer(
    registry: Registry,
    events: Sequence[Event],
    lane: Position,
    value: Json,
    *,
    validator: Validator | None,
    held: ReadHeld,
) -> Json:
    started = next((event for event in events if isinstance(event, Started) and event.at == lane), None)
    if started is None:
        raise InvalidInput("No answer can be taken at this point. Approve or deny.")
    if started.output is None and started.declared in ("agent", "ensemble") and not isinstance(value, str):
        raise InvalidInput("This run answers in prose, so the answer must be a JSON string: '\"…\"'.")
    if problem := flaw(value, "answer"):
        raise InvalidInput(f"The answer is refused: {problem}.")
    screen = partial(_screen, registry, events, lane, crossing="output", held=held)
    output = await _output_of(registry, started)
    if output and validator and lane.is_root:
        output = replace(output, validate=validator)
    match await accept_answer(value, output, screen):
        case GoodAnswer(accepted):
            return accepted
        case WrongType(faults):
            raise wrong_type("The answer", faults)
        case SpoiledByMasking(faults):
            raise InvalidInput("\n".join(faults))


async def _output_of(registry: Registry, started: Started) -> OutputSpec | None:
    """A lane's output type. Where that is the declared one, it brings the ranges that TypeScript cannot express."""
    declared = registry.returns(started.name)
    if declared and types.typescript(declared) == started.output:
        return await registry.output_spec(declared)
    return await registry.output_spec(started.output)


async def _screen(
    registry: Registry, events: Sequence[Event], lane: Position, value: Json, *, crossing: Crossing, held: ReadHeld
) -> Json:
    """A reviewer's words, as the shields over a lane let them in. Raises `InvalidInput` if they do not."""
    shields = _shields_over(registry, events, lane)
    scanners = {shield.name: await registry.scanner(shield) for shield in shields}
    own = NO_CONTACTS
    if any("pii_leak" in shield.scan for shield in shields):
        own = await contacts_of_caller(events, held)
    return await Gate.screen_review(scanners, own, crossing, value)


def _shields_over(registry: Registry, events: Sequence[Event], lane: Position) -> list[ShieldBlock]:
    """The shields of a lane and of its callers.

    An ensemble's answer stands for those of its members, so it meets their shields too.
    """
    accepted = events[0]
    assert isinstance(accepted, Accepted)
    name_at = {ROOT: accepted.name} | {event.at: event.name for event in events if isinstance(event, Started)}
    names = [name for at, name in name_at.items() if lane.is_within(at)]
    if ensemble := registry.program.ensembles.get(name_at.get(lane, "")):
        names += ensemble.agents
    return [shield for shield in map(registry.shield_of, names) if shield]
