"""A run as callers see it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from axon.errors import AxonError, BudgetExhausted, ModelError, ShieldBreach
from axon.events import Escalated, Status
from axon.usage import Usage
from axon.values import Json

PARKED: tuple[Status, ...] = ("escalated", "hibernated")
UNFINISHED: tuple[Status, ...] = ("running", *PARKED)


@dataclass(frozen=True)
class Run:
    id: str
    name: str
    status: Status
    output: Any
    """JSON, or an instance of the Python type that was given as `output`."""
    usage: Usage
    stuck_on: str | None
    """A budget's name, `no_progress`, `approval`, `doubt`, `breach`, `quorum`, `provider` or `sandbox`."""
    error: str | None
    questions: Sequence[Escalated]
    """What a reviewer has to decide, first things first."""
    tenant: str
    session: str | None
    created: str
    updated: str

    @property
    def finished(self) -> bool:
        return self.status not in UNFINISHED

    @property
    def resumable(self) -> bool:
        """An outage fails a run, but need not cost the work that it has done."""
        return not self.finished or (self.status == "failed" and self.stuck_on in ("provider", "sandbox"))

    def result(self) -> Any:
        """The output or, for a run that has none, an error that says why."""
        if self.status in ("done", "forged"):
            return self.output
        if self.status == "exhausted":
            raise BudgetExhausted(self.stuck_on or "")
        if self.status == "blocked":
            raise ShieldBreach(self.error)
        advice = f" See `axon {'review' if self.questions else 'audit'} {self.id}`."
        kind: type[AxonError] = ModelError if self.stuck_on == "provider" else AxonError
        raise kind(self.error or f"Run {self.id} is {self.status}.{advice}")

    def as_json(self) -> dict[str, Json]:
        usage = dict(vars(self.usage), seconds=round(self.usage.seconds, 3), cost=format(self.usage.cost, "f"))
        questions: list[Json] = [vars(one) | {"arguments": list(one.arguments)} for one in self.questions]
        return dict(vars(self), usage=usage, questions=questions)


@dataclass(frozen=True)
class Waiting:
    """A run that waits for work. `lost` names the process that died while it had the run."""

    id: str
    name: str
    lost: str | None
