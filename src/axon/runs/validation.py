"""What is checked before a run is accepted or a reviewer's word is recorded. A refusal changes nothing."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches

from axon.agents import scripts
from axon.agents.registry import Registry
from axon.engine.task import conformed, spoiled_by_masking
from axon.errors import ProjectError
from axon.events import Accepted, Counted, Escalated, Event, Kind, Reviewed, Started, Verdict
from axon.lang import types
from axon.lang.program import AskStep, CallStep
from axon.shields import Crossing, Evidence
from axon.tools.checks import flaw
from axon.usage import Budgets
from axon.values import Json


def kind_of(registry: Registry, name: str) -> Kind:
    if kind := registry.kinds.get(name):
        return kind
    close = get_close_matches(name, registry.kinds, 1)
    known = (
        f"This project has: {', '.join(sorted(registry.kinds))}."
        if registry.kinds
        else "`axon init` writes an example."
    )
    advice = f"Did you mean `{close[0]}`?" if close else known
    raise ProjectError(f"There is no agent, flow, ensemble or saved script named {name!r}. {advice}")


def require_tools(registry: Registry, name: str) -> None:
    """A run keeps its declarations, but not its tools."""
    targets = [target for agent in registry.agents_of(name) for target in agent.tools]
    targets += (
        step.target
        for found in registry.reachable(name)
        for step in registry.steps(found)
        if isinstance(step, CallStep)
    )
    present = {*registry.kinds, *registry.functions, *(function.partition(".")[0] for function in registry.functions)}
    if missing := sorted({target.name for target in targets} - present):
        raise ProjectError(f"{name} needs {', '.join(missing)}, which the project no longer has. Put that back.")


async def make_ready(registry: Registry, name: str, budgets: Budgets, *, needs_model: bool = True) -> None:
    """Finds now, at no cost, what would otherwise fail the run halfway."""
    require_tools(registry, name)
    agents, supply = registry.agents_of(name), registry.binding
    steps = [step for found in registry.reachable(name) for step in registry.steps(found)]
    if needs_model and (agents or any(isinstance(step, AskStep) for step in steps)):
        supply.model.name  # noqa: B018 (opens it)
        if budgets.max_cost is not None or any(agent.max_cost is not None for agent in agents):
            supply.require_price()
    for type in (*(registry.returns(found) for found in registry.reachable(name)), *(step.output for step in steps)):
        await registry.output_spec(type)
    for agent in agents:
        if agent.shield:
            await registry.scanner(registry.program.shields[agent.shield])
        if agent.psyche:
            registry.strategy(agent)
    if saved := registry.scripts.get(name):
        await scripts.check(registry, saved)


async def checked_review(
    registry: Registry, events: Sequence[Event], question: Escalated, verdict: Verdict, value: Json
) -> Reviewed:
    """An answer is held to the type and the shields of the lane that waits for it."""
    accepted = events[0]
    assert isinstance(accepted, Accepted)
    lanes = {event.at: event for event in events if isinstance(event, Started)}
    names = {"": accepted.name} | {at: started.name for at, started in lanes.items()}
    if question.reason == "quorum":
        count = next(event for event in events if isinstance(event, Counted) and event.at == question.lane)
        if verdict == "guide" or (verdict == "approve" and not count.camps):
            raise ProjectError(
                "The members have voted. Give an answer, approve the strongest one if there is one, or deny."
            )
    if verdict == "guide" and not (isinstance(value, str) and value.strip()):
        raise ProjectError("The guidance is empty.")
    wanted = None
    if verdict == "answer":
        if not (started := lanes.get(question.lane)):
            raise ProjectError("No answer can be taken at this point. Approve or deny.")
        own = registry.returns(started.name)
        type = own if own and types.typescript(own) == started.output else started.output
        if type is None and started.declared in ("agent", "ensemble") and not isinstance(value, str):
            raise ProjectError("This run answers in prose, so the answer must be a JSON string: '\"…\"'.")
        if problem := flaw(value, "answer"):
            raise ProjectError(f"The answer is refused: {problem}.")
        wanted = await registry.output_spec(type)
        value = await conformed(wanted, value, "The answer")
    clean = value
    if verdict in ("answer", "guide"):
        for shield in _shields_over(registry, names, question.lane):
            clean = await _screened(registry, shield, clean, verdict)
    if faults := await spoiled_by_masking(wanted, value, clean):
        raise ProjectError("\n".join(faults))
    return Reviewed(question.at, verdict, clean)


def _shields_over(registry: Registry, names: Mapping[str, str], lane: str) -> list[str]:
    """Those of a lane and of its callers. An ensemble's answer stands for its members', so it meets theirs."""
    speakers = [name for at, name in names.items() if f"{lane}/".startswith(f"{at}/")]
    if ensemble := registry.program.ensembles.get(names.get(lane, "")):
        speakers += ensemble.agents
    agents = (registry.program.agents.get(name) for name in speakers)
    return list(dict.fromkeys(agent.shield for agent in agents if agent and agent.shield))


async def _screened(registry: Registry, shield: str, value: Json, verdict: Verdict) -> Json:
    async def reviewer_is_the_judge(question: str, content: Json) -> float:
        return 0.0

    scanner = await registry.scanner(registry.program.shields[shield])
    value = scanner.redact(value)
    crossing: Crossing = "output" if verdict == "answer" else "input"
    if findings := await scanner.scan(value, crossing, Evidence(given=[value]), reviewer_is_the_judge):
        reasons = "; ".join(f"{finding.scan} ({finding.reason})" for finding in findings)
        raise ProjectError(f"The shield {shield} would stop this: {reasons}. Nothing was recorded.")
    return value
