"""The bodies that the API takes and gives, from which its OpenAPI document is made."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from axon.errors import ProjectError
from axon.events import Kind, Status, Verdict
from axon.runs.submission import DEFAULT_TENANT
from axon.service.executor import Health
from axon.usage import Budgets
from axon.values import MAX_SAFE_INTEGER, Json

_Count = Annotated[int, Field(ge=0, le=MAX_SAFE_INTEGER)]


class Limits(BaseModel):
    """Budgets, each a total for the run."""

    model_config = ConfigDict(extra="forbid", strict=True)

    max_iterations: _Count | None = None
    max_tokens: _Count | None = None
    max_time: float | str | None = Field(default=None, description='Seconds, or text such as "5m".')
    max_cost: float | str | None = None

    def budgets(self) -> Budgets:
        try:
            return Budgets.read(**self.model_dump(include=set(Limits.model_fields)))
        except ProjectError as error:  # Its last words quote the value.
            raise ProjectError(f"{str(error).partition(', not ')[0]}.") from None


class NewRun(Limits):
    name: str = Field(max_length=1000, description="An agent, flow, ensemble or saved script.")
    input: Any = None
    output: str | None = Field(default=None, description="A TypeScript type for the answer.")
    tenant: str = DEFAULT_TENANT
    session: str | None = None
    after: str | None = Field(default=None, description="The run whose conversation this one continues.")


class Review(Limits):
    """Exactly one of `answer`, `approve`, `deny` and `guide`."""

    answer: Any = None
    approve: bool = False
    deny: bool = False
    guide: str | None = None
    question: str | None = Field(default=None, description="The `at` of the question to decide. By default, the first.")

    @model_validator(mode="after")
    def _decides(self) -> Self:
        if len(self._decisions()) != 1:
            raise ValueError("give exactly one of answer, approve, deny and guide")
        return self

    def _decisions(self) -> list[tuple[Verdict, Json]]:
        given: list[tuple[bool, Verdict, Json]] = [
            ("answer" in self.model_fields_set, "answer", self.answer),
            (self.approve, "approve", None),
            (self.deny, "deny", None),
            (self.guide is not None, "guide", self.guide),
        ]
        return [(verdict, value) for chosen, verdict, value in given if chosen]

    def decision(self) -> tuple[Verdict, Json]:
        return self._decisions()[0]


class Usage(BaseModel):
    iterations: int
    tokens: int
    seconds: float
    cost: str


class Question(BaseModel):
    at: str
    lane: str
    reason: Literal["approval", "doubt", "breach", "stall", "quorum"]
    message: str
    tool: str | None
    arguments: list[Any]


class Run(BaseModel):
    id: str
    name: str
    status: Status
    output: Any
    usage: Usage
    stuck_on: str | None
    error: str | None
    questions: list[Question]
    tenant: str
    session: str | None
    created: str
    updated: str


class Row(BaseModel):
    seq: int
    time: str
    tag: str
    data: dict[str, Any]
    hash: str


class Verification(BaseModel):
    whole: bool
    faults: list[str]


class Held(BaseModel):
    content: Any


class Declared(BaseModel):
    name: str
    kind: Kind
    health: Health
    goal: str | None = None
    strategy: str | None = None
    shield: str | None = None
    budgets: Limits | None = None
    members: list[str] = Field(default=[], description="An ensemble's agents.")
    listens: list[str] = Field(default=[], description="A daemon's topics and schedules.")


class Agents(BaseModel):
    currency: str
    agents: list[Declared]


class Refusal(BaseModel):
    detail: str
