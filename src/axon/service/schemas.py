"""The bodies that the API takes and gives, from which its OpenAPI document is made."""

import json
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator
from starlette.responses import JSONResponse

from axon.errors import InvalidInput
from axon.events import Kind, Status, Verdict
from axon.runs.decisions import ReviewDecision
from axon.runs.submission import RunRequest
from axon.service.callers import Permission, Role
from axon.usage import Budgets, InvalidLimit
from axon.values import MAX_SAFE_INTEGER, Json

RETRY_SOON = {"Retry-After": "5"}
"""The header of a refusal that waiting may cure."""

_Count = Annotated[int, Field(ge=0, le=MAX_SAFE_INTEGER)]


class ApiSchema(BaseModel):
    """The base class of the bodies. Each subclass states the name and the description that the document gives it.

    Clients are generated from the document, so it must not change when a class is renamed or its docstring is edited.
    """

    def __init_subclass__(cls, *, name: str, description: str | None = None) -> None:
        super().__init_subclass__()
        # Pydantic has no setting for the key of a schema. It reads these attributes.
        cls.__name__ = cls.__qualname__ = name
        cls.__doc__ = description


# What the API takes


class BudgetsSchema(ApiSchema, name="Limits", description="Budgets, each a total for the run."):
    """The four budgets. They are the body that resumes a run, and a part of those that start and review one."""

    model_config = ConfigDict(extra="forbid", strict=True)

    max_iterations: _Count | None = None
    max_tokens: _Count | None = None
    max_time: float | str | None = Field(default=None, description='Seconds, or text such as "5m".')
    max_cost: float | str | None = None

    def budgets(self) -> Budgets:
        """Returns the budgets, or raises `InvalidInput` without quoting the value, which may be a secret."""
        try:
            return Budgets.read(**self.model_dump(include=set(BudgetsSchema.model_fields)))
        except InvalidLimit as error:
            raise InvalidInput(f"{error.requirement}.") from None


class NewRunSchema(BudgetsSchema, name="NewRun"):
    """The body that starts a run."""

    name: str = Field(max_length=1000, description="An agent, flow, ensemble or saved script.")
    input: Any = None
    output: str | None = Field(default=None, description="A TypeScript type for the answer.")
    tenant: str | None = Field(default=None, description="By default the token's tenant, or else `default`.")
    session: str | None = None
    after: str | None = Field(default=None, description="The run whose conversation this one continues.")
    context: Any = Field(default=None, description="What the tools are told of the caller. It is never shown again.")
    stream: bool = Field(default=False, description="Whether the run's events have the answer as it is written.")

    def run_request(self, tenant: str) -> RunRequest:
        """Returns the request that the runner takes, for a tenant that the caller may use."""
        return RunRequest(
            name=self.name,
            input=self.input,
            output=self.output,
            tenant=tenant,
            session=self.session,
            budgets=self.budgets(),
            after=self.after,
            context=self.context,
            streams=self.stream,
        )


class ReviewSchema(BudgetsSchema, name="Review", description="Exactly one of `answer`, `approve`, `deny` and `guide`."):
    """The body that decides a question of an escalated run."""

    answer: Any = None
    approve: bool = False
    deny: bool = False
    guide: str | None = None
    arguments: dict[str, Any] | None = Field(default=None, description="With `approve`: the arguments to change.")
    question: str | None = Field(
        default=None,
        description="The `at` of the question. It is needed once someone else has decided a question of the run.",
    )

    def decision(self, by: str | None) -> ReviewDecision:
        """Returns the decision that the runner takes, in the name of a reviewer."""
        [(verdict, value)] = self._decisions()
        return ReviewDecision(
            verdict, value, question=self.question, by=by, arguments=self.arguments, budgets=self.budgets()
        )

    @model_validator(mode="after")
    def _require_one_decision(self) -> Self:
        if len(self._decisions()) != 1:
            raise ValueError("give exactly one of answer, approve, deny and guide")
        return self

    def _decisions(self) -> list[tuple[Verdict, Json]]:
        decisions: list[tuple[Verdict, Json]] = []
        if "answer" in self.model_fields_set:  # `null` is an answer too.
            decisions.append(("answer", self.answer))
        if self.approve:
            decisions.append(("approve", None))
        if self.deny:
            decisions.append(("deny", None))
        if self.guide is not None:
            decisions.append(("guide", self.guide))
        return decisions


# What the API gives


class CallerSchema(ApiSchema, name="Caller"):
    """The holder of a token, and what its role allows."""

    name: str | None
    role: Role
    tenant: str | None
    may: list[Permission]


class UsageSchema(ApiSchema, name="Usage"):
    """What a run has used of its budgets."""

    iterations: int
    tokens: int
    seconds: float
    cost: str
    cost_known: bool
    estimated: bool


class DoubtfulValueSchema(ApiSchema, name="DoubtfulValue"):
    """A value in a call's arguments that untrusted content may have chosen."""

    argument: str | None
    value: str | float
    origin: str


class QuestionSchema(ApiSchema, name="Question"):
    """A question that waits for a reviewer."""

    at: str
    lane: str
    reason: Literal["approval", "doubt", "breach", "stall", "quorum"]
    message: str
    tool: str | None
    arguments: list[Any]
    named_arguments: dict[str, Any] | None
    signature: str | None
    asked: str | None
    expires: str | None
    doubtful: list[DoubtfulValueSchema]


class RunSchema(ApiSchema, name="Run"):
    """A run. This only documents the body, which `Run.as_json` makes."""

    id: str
    name: str
    status: Status
    output: Any
    usage: UsageSchema
    stuck_on: str | None
    error: str | None
    questions: list[QuestionSchema]
    tenant: str
    session: str | None
    created: str
    updated: str


class RowSchema(ApiSchema, name="Row"):
    """One row of an audit chain. This only documents the body, which `Row.as_json` makes."""

    seq: int
    time: str
    tag: str
    data: dict[str, Any]
    hash: str


class VerificationSchema(ApiSchema, name="Verification"):
    """The result of checking every hash of an audit chain."""

    whole: bool
    faults: list[str]


class HeldContentSchema(ApiSchema, name="Held"):
    """The content that a shield stopped, and holds for a reviewer."""

    content: Any


class HealthSchema(
    ApiSchema,
    name="Health",
    description="`idle`: its process starts with its first run. `down`: nothing can work on its runs just now.",
):
    """The state of what works on the runs of one name. It has the fields of `executor.Health`."""

    state: Literal["idle", "starting", "up", "down"]
    running: int = 0
    restarts: int = 0
    pid: int | None = None
    fault: str | None = None


class RunnableSchema(ApiSchema, name="Declared"):
    """An agent, a flow, an ensemble, a daemon or a saved script, with its health."""

    name: str
    kind: Kind
    health: HealthSchema
    goal: str | None = None
    strategy: str | None = None
    shield: str | None = None
    budgets: BudgetsSchema | None = None
    members: list[str] = Field(default=[], description="An ensemble's agents.")
    listens: list[str] = Field(default=[], description="A daemon's topics and schedules.")


class RunnablesSchema(ApiSchema, name="Agents"):
    """All that a project can run, and the currency of its costs."""

    currency: str
    agents: list[RunnableSchema]


class RefusalSchema(ApiSchema, name="Refusal"):
    """The body of every error response. `detail` says what is wrong and how to fix it."""

    detail: str


class AsciiJsonResponse(JSONResponse):
    """A JSON response in ASCII, since UTF-8 cannot carry the lone surrogate that a model or a tool may write."""

    def render(self, content: object) -> bytes:
        """Returns the bytes of the body."""
        return json.dumps(content, separators=(",", ":")).encode()


def refusal(status: int, detail: str, headers: Mapping[str, str] | None = None) -> AsciiJsonResponse:
    """Returns an error response, with the body that `RefusalSchema` describes."""
    return AsciiJsonResponse({"detail": detail}, status, headers)
