"""The events that record a person's decision on a parked run: to resume it, or to decide one of its questions."""

from collections.abc import Sequence

from axon.agents.registry import Registry
from axon.errors import Conflict
from axon.events import Ended, Escalated, Event, Resumed, Reviewed, Verdict
from axon.journal.runs import Run
from axon.position import ROOT, Position
from axon.runs import validation
from axon.runs.interfaces import ProjectParts
from axon.runs.reading import read_accepted, read_events, require_whole_chain
from axon.usage import Budgets
from axon.values import Json


async def resume_events(project: ProjectParts, run: Run, budgets: Budgets) -> list[Event]:
    """Checks that the run can be resumed, and returns the events that resume it.

    New budgets also decide each question about a stall.
    """
    if not run.resumable:
        raise Conflict(f"Run {run.id} is {run.status}, and cannot be resumed.")
    await _check_can_continue(project, run, budgets, needs_model=True)
    events = _grant(budgets, await read_events(project.journal, run.id))
    if budgets != Budgets():
        events += [Reviewed(question.at, "resume") for question in run.questions if question.reason == "stall"]
    return events


async def review_events(
    project: ProjectParts, run: Run, verdict: Verdict, value: Json, *, question: str | None, budgets: Budgets
) -> list[Event]:
    """Checks a reviewer's verdict on one of the run's questions, and returns the events that record it."""
    asked = _open_question(run, question)
    registry = await _check_can_continue(project, run, budgets, needs_model=False)
    history = await read_events(project.journal, run.id)
    reviewed = await validation.checked_review(registry, history, question=asked, verdict=verdict, value=value)
    if budgets == Budgets():
        return [reviewed]
    return [reviewed, *_grant(budgets, history)]


def _open_question(run: Run, at: str | None) -> Escalated:
    """Returns the question at this position or, with None, the first."""
    if run.status != "escalated":
        message = f"Run {run.id} is {run.status}, and waits for no review."
        if run.resumable:
            message += f" `axon resume {run.id}` continues it."
        raise Conflict(message)
    for question in run.questions:
        if at is None or question.at == at:
            return question
    raise Conflict(f"Run {run.id} has no open question {at}. It may have been decided already.")


async def _check_can_continue(project: ProjectParts, run: Run, budgets: Budgets, *, needs_model: bool) -> Registry:
    """Checks the run's chain and what the run needs. Returns the registry of the declarations that it started with."""
    await require_whole_chain(project.journal, run.id)
    accepted = await read_accepted(project.journal, run.id)
    registry = (await project.stored_declarations(accepted.program)).registry
    await validation.make_ready(registry, run.name, budgets, needs_model=needs_model)
    return registry


def _grant(budgets: Budgets, history: Sequence[Event]) -> list[Event]:
    """Returns the events that give new budgets to the lanes that stalled or, if none did, to the run itself."""
    return [Resumed(lane, budgets) for lane in _stalled_lanes(history) or [ROOT]]


def _stalled_lanes(history: Sequence[Event]) -> list[Position]:
    for event in reversed(history):
        if isinstance(event, Ended):
            return [Position(lane) for lane in event.stalled]
    return []
