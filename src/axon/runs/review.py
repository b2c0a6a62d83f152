"""The events that record a person's decision on a parked run: to resume it, or to decide one of its questions."""

from collections.abc import Sequence
from functools import partial

from axon.agents.registry import Registry
from axon.engine.output import Validator
from axon.errors import Conflict
from axon.events import Ended, Event, Resumed, Reviewed
from axon.journal.runs import Run
from axon.position import CONTEXT, ROOT, Position
from axon.runs import validation
from axon.runs.decisions import ReviewDecision, check_reviewer, denials_by_expiry, question_meant
from axon.runs.interfaces import ProjectParts
from axon.runs.reading import read_accepted, read_events, require_whole_chain
from axon.tools.images import images_from
from axon.usage import Budgets


async def resume_events(project: ProjectParts, run: Run, budgets: Budgets, by: str | None) -> list[Event]:
    """Checks that the run can be resumed, and returns the events that resume it.

    New budgets also decide each question about a stall, in the name of `by`.
    """
    check_reviewer(by)
    if not run.resumable:
        raise Conflict(f"Run {run.id} is {run.status}, and cannot be resumed.")
    await _check_can_continue(project, run, budgets, needs_model=True)
    events = [*_grant(budgets, await read_events(project.journal, run.id), by), *denials_by_expiry(run)]
    if budgets != Budgets():
        events += [Reviewed(question.at, "resume", by=by) for question in run.questions if question.reason == "stall"]
    return events


async def review_events(project: ProjectParts, run: Run, decision: ReviewDecision) -> list[Event]:
    """Checks a reviewer's decision on one of the run's questions, and returns the events that record it."""
    check_reviewer(decision.by)
    history = await read_events(project.journal, run.id)
    question = question_meant(run, history, decision)
    registry, validator = await _check_can_continue(project, run, decision.budgets, needs_model=False)
    events: list[Event] = [denial for denial in denials_by_expiry(run) if denial.at != question.at]
    with images_from(partial(project.journal.image, run.id)):  # Checking changed arguments reads their images.
        held = partial(project.journal.held, run.id)
        events.append(
            await validation.checked_review(registry, history, question, decision, validator=validator, held=held)
        )
    if decision.budgets != Budgets():
        events += _grant(decision.budgets, history, decision.by)
    return events


async def _check_can_continue(
    project: ProjectParts, run: Run, budgets: Budgets, *, needs_model: bool
) -> tuple[Registry, Validator | None]:
    """Checks the run's chain and what the run needs.

    Returns the registry of the declarations that it started with, and the validator of any Python type it was given.
    """
    await require_whole_chain(project.journal, run.id)
    accepted = await read_accepted(project.journal, run.id)
    registry = (await project.stored_declarations(accepted.program)).registry
    await validation.make_ready(registry, run.name, budgets, needs_model=needs_model)
    validation.check_context(registry, run.name, await project.journal.held(run.id, CONTEXT))
    return registry, project.validator_for(run.id, accepted)


def _grant(budgets: Budgets, history: Sequence[Event], by: str | None) -> list[Event]:
    """Returns the events that give new budgets to the lanes that stalled or, if none did, to the run itself."""
    return [Resumed(lane, budgets, by) for lane in _stalled_lanes(history) or [ROOT]]


def _stalled_lanes(history: Sequence[Event]) -> list[Position]:
    for event in reversed(history):
        if isinstance(event, Ended):
            return [Position(lane) for lane in event.stalled]
    return []
