"""A run as callers see it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic

from typing_extensions import TypeVar

from axon.errors import AxonError, BudgetExhausted, ModelError, ShieldBreach
from axon.events import Escalated, Status
from axon.usage import Usage
from axon.values import Json

T_co = TypeVar("T_co", covariant=True, default=Any)

MAX_LABEL = 200
"""The longest name of a tenant, a session or a reviewer."""

PARKED: tuple[Status, ...] = ("escalated", "hibernated")
"""The statuses of a run that waits for a person."""
UNFINISHED: tuple[Status, ...] = ("running", *PARKED)
WITH_OUTPUT: tuple[Status, ...] = ("done", "forged")
"""The statuses of a run that has an answer."""


def is_label(text: str) -> bool:
    """Whether a text can name a tenant, a session or a reviewer."""
    return 0 < len(text) <= MAX_LABEL and text.isprintable()


@dataclass(frozen=True)
class Run(Generic[T_co]):
    """The state of a run at the moment when it was read from the journal. It does not change as the run goes on."""

    id: str
    """The run's identifier, which `resume`, `review`, `cancel` and the commands take."""
    name: str
    """The name of what runs, such as an agent, a flow or an ensemble."""
    status: Status
    """`running`; `done` or `forged`, with an output; `escalated` or `hibernated`, while it is parked;
    or `exhausted`, `blocked`, `cancelled` or `failed`."""
    output: T_co
    """The checked answer, or None if there is none. It is JSON, or an instance of the Python type given as `output`."""
    usage: Usage
    """The iterations, tokens, seconds and cost that the run has used so far."""
    stuck_on: str | None
    """What stopped the run, if anything: a budget's name, `spending`, `no_progress`, `approval`, `doubt`, `breach`,
    `quorum`, `provider` or `sandbox`."""
    error: str | None
    """Why the run stopped without an output, and what a shield set aside or withheld, if either holds."""
    questions: Sequence[Escalated]
    """What a reviewer has to decide, in the order in which to decide it."""
    tenant: str
    """The tenant whose memories and business keys the run uses."""
    session: str | None
    """The session whose memories the run shares, if it was given one."""
    created: str
    """When the run was accepted, in ISO 8601 and UTC."""
    updated: str
    """When the run's last row was stored, in ISO 8601 and UTC."""

    @property
    def finished(self) -> bool:
        """Whether the run has ended, which is to say that it is neither running nor parked."""
        return self.status not in UNFINISHED

    @property
    def resumable(self) -> bool:
        """Whether the run can go on: it has not finished, or it failed by an outage of the provider or the sandbox."""
        failed_by_outage = self.status == "failed" and self.stuck_on in ("provider", "sandbox")
        return failed_by_outage or not self.finished

    def result(self) -> T_co:
        """Returns the output of a run that is `done` or `forged`. For any other run, raises an error that says why.

        The error is `BudgetExhausted` for a run that is `exhausted` or stuck on `spending`, `ShieldBreach` for a
        `blocked` one, `ModelError` for one that is stuck on `provider`, and otherwise `AxonError`.
        """
        if self.status in WITH_OUTPUT:
            return self.output
        if self.status == "exhausted" or (self.stuck_on == "spending" and not self.finished):
            raise BudgetExhausted(self.stuck_on or "", self.error)
        if self.status == "blocked":
            raise ShieldBreach(self.error)
        command = "review" if self.questions else "audit"
        message = self.error or f"Run {self.id} is {self.status}. See `axon {command} {self.id}`."
        if self.stuck_on == "provider":
            raise ModelError(message)
        raise AxonError(message)

    def as_json(self) -> dict[str, Json]:
        """The run's fields as a JSON object. The cost is a string, so that it stays exact."""
        questions: list[Json] = [
            vars(question) | {"arguments": list(question.arguments)} for question in self.questions
        ]
        return dict(vars(self), usage=self.usage.as_json(), questions=questions)


@dataclass(frozen=True)
class Waiting:
    """A run that waits for a process to work on it."""

    id: str
    name: str
    """The name of what runs, such as an agent."""
    lost: str | None
    """The name of the process that died while it had the run, if one did."""
