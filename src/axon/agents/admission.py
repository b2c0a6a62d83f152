"""What is checked before a run is accepted or a reviewer's word is recorded. A refusal changes nothing."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches

from axon.agents import scripts
from axon.agents.cast import Cast
from axon.engine.task import conformed, spoiled_by_masking
from axon.errors import ProjectError
from axon.events import Accepted, Counted, Escalated, Event, Kind, Reviewed, Started, Verdict
from axon.lang import types
from axon.lang.program import Ask, Call
from axon.shields import Crossing, Evidence
from axon.tools.checks import flaw
from axon.usage import Budgets
from axon.values import Json


def kind_of(cast: Cast, name: str) -> Kind:
    if kind := cast.kinds.get(name):
        return kind
    close = get_close_matches(name, cast.kinds, 1)
    known = f"This project has: {', '.join(sorted(cast.kinds))}." if cast.kinds else "`axon init` writes an example."
    advice = f"Did you mean `{close[0]}`?" if close else known
    raise ProjectError(f"There is no agent, flow, ensemble or saved script named {name!r}. {advice}")


def require_tools(cast: Cast, name: str) -> None:
    """A run keeps its declarations, but not its tools."""
    targets = [target for agent in cast.agents_of(name) for target in agent.tools]
    targets += (step.target for found in cast.reachable(name) for step in cast.steps(found) if isinstance(step, Call))
    present = {*cast.kinds, *cast.functions, *(function.partition(".")[0] for function in cast.functions)}
    if missing := sorted({target.name for target in targets} - present):
        raise ProjectError(f"{name} needs {', '.join(missing)}, which the project no longer has. Put that back.")


async def make_ready(cast: Cast, name: str, budgets: Budgets, *, needs_model: bool = True) -> None:
    """Finds now, at no cost, what would otherwise fail the run halfway."""
    require_tools(cast, name)
    agents, supply = cast.agents_of(name), cast.kit.supply
    steps = [step for found in cast.reachable(name) for step in cast.steps(found)]
    if needs_model and (agents or any(isinstance(step, Ask) for step in steps)):
        supply.model.name  # noqa: B018 (opens it)
        if budgets.max_cost is not None or any(agent.max_cost is not None for agent in agents):
            supply.require_price()
    for type in (*(cast.returns(found) for found in cast.reachable(name)), *(step.output for step in steps)):
        await cast.wanted(type)
    for agent in agents:
        if agent.shield:
            await cast.scanner(cast.program.shields[agent.shield])
        if agent.psyche:
            cast.strategy(agent)
    if saved := cast.scripts.get(name):
        await scripts.check(cast, saved)


async def checked_review(
    cast: Cast, events: Sequence[Event], question: Escalated, verdict: Verdict, value: Json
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
        own = cast.returns(started.name)
        type = own if own and types.typescript(own) == started.output else started.output
        if type is None and started.declared in ("agent", "ensemble") and not isinstance(value, str):
            raise ProjectError("This run answers in prose, so the answer must be a JSON string: '\"…\"'.")
        if problem := flaw(value, "answer"):
            raise ProjectError(f"The answer is refused: {problem}.")
        wanted = await cast.wanted(type)
        value = await conformed(wanted, value, "The answer")
    clean = value
    if verdict in ("answer", "guide"):
        for shield in _shields_over(cast, names, question.lane):
            clean = await _screened(cast, shield, clean, verdict)
    if faults := await spoiled_by_masking(wanted, value, clean):
        raise ProjectError("\n".join(faults))
    return Reviewed(question.at, verdict, clean)


def _shields_over(cast: Cast, names: Mapping[str, str], lane: str) -> list[str]:
    """Those of a lane and of its callers. An ensemble's answer stands for its members', so it meets theirs."""
    speakers = [name for at, name in names.items() if f"{lane}/".startswith(f"{at}/")]
    if ensemble := cast.program.ensembles.get(names.get(lane, "")):
        speakers += ensemble.agents
    agents = (cast.program.agents.get(name) for name in speakers)
    return list(dict.fromkeys(agent.shield for agent in agents if agent and agent.shield))


async def _screened(cast: Cast, shield: str, value: Json, verdict: Verdict) -> Json:
    async def reviewer_is_the_judge(question: str, content: Json) -> float:
        return 0.0

    scanner = await cast.scanner(cast.program.shields[shield])
    value = scanner.redact(value)
    crossing: Crossing = "output" if verdict == "answer" else "input"
    if findings := await scanner.scan(value, crossing, Evidence(given=[value]), reviewer_is_the_judge):
        reasons = "; ".join(f"{finding.scan} ({finding.reason})" for finding in findings)
        raise ProjectError(f"The shield {shield} would stop this: {reasons}. Nothing was recorded.")
    return value
