"""A reviewer's decision, and which of a run's questions it may be about."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from axon.errors import Conflict, InvalidInput
from axon.events import Escalated, Event, Reviewed, Verdict
from axon.journal import chain
from axon.journal.runs import MAX_LABEL, Run, is_label
from axon.usage import Budgets
from axon.values import Json

_PAST_TENSE: Mapping[Verdict, str] = {
    "answer": "answered",
    "approve": "approved",
    "deny": "denied",
    "guide": "answered with guidance",
    "resume": "given a new budget",
}


@dataclass(frozen=True)
class ReviewDecision:
    """What a reviewer says about one question of a run."""

    verdict: Verdict
    value: Json = None
    """The answer, or the guidance."""
    question: str | None = None
    """The `at` of the question."""
    by: str | None = None
    """The reviewer's name."""
    arguments: Json = None
    """With an approval: the arguments to change, by name."""
    budgets: Budgets = field(default_factory=Budgets)


def check_reviewer(by: str | None) -> None:
    """Raises `InvalidInput` for a name that cannot stand in the audit chain."""
    if by is not None and not (isinstance(by, str) and by.strip() and is_label(by)):
        raise InvalidInput(f"A reviewer is named by 1 to {MAX_LABEL} printable characters.")


def question_meant(run: Run, history: Sequence[Event], decision: ReviewDecision) -> Escalated:
    """The open question that a decision is about. Raises `Conflict` unless its reviewer can have seen that question."""
    decided = [event for event in history if isinstance(event, Reviewed)]
    for earlier in decided:
        if earlier.at == decision.question:
            raise Conflict(f"The question {earlier.at} of run {run.id} {describe_decision(earlier)}.")
    if run.status != "escalated":
        message = f"Run {run.id} is {run.status}, and waits for no review."
        if decided:
            message += f" Its last question {describe_decision(decided[-1])}."
        if run.resumable:
            message += f" `axon resume {run.id}` continues it."
        raise Conflict(message)
    if decision.question is None and decided and (decision.by is None or decision.by != decided[-1].by):
        raise Conflict(
            f"The last question of run {run.id} {describe_decision(decided[-1])}, so this decision must name its "
            f"question. `axon review {run.id}` shows what is open now, for --question or `question=`."
        )
    for question in run.questions:
        if decision.question in (None, question.at):
            if has_expired(question) and decision.verdict != "deny":
                raise Conflict(
                    f"The question {question.at} expired at {question.expires}, and counts as denied. "
                    f"`axon resume {run.id}` continues the run."
                )
            return question
    raise Conflict(f"Run {run.id} has no open question {decision.question}.")


def describe_decision(decision: Reviewed) -> str:
    """How a question was decided, as the end of a sentence: "was approved by ann"."""
    if decision.expired:
        return "expired, and counts as denied"
    if decision.by:
        return f"was {_PAST_TENSE[decision.verdict]} by {decision.by}"
    return f"was {_PAST_TENSE[decision.verdict]}"


def has_expired(question: Escalated) -> bool:
    """Whether the time for an approval is over."""
    return question.expires is not None and question.expires <= chain.now()


def denials_by_expiry(run: Run) -> list[Reviewed]:
    """The events that deny each open question whose time is over."""
    return [Reviewed(question.at, "deny", expired=True) for question in run.questions if has_expired(question)]
