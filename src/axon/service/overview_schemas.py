"""The bodies of the routes in `overview_routes`. An amount of money is a decimal in a string, so that it is exact."""

from typing import Literal

from pydantic import Field

from axon.events import Status
from axon.service.schemas import ApiSchema

_UNPRICED = "The calls of a model with no price. What they cost is unknown, and is in no amount."


class QuestionSummarySchema(ApiSchema, name="QuestionSummary"):
    """What kind of question waits for a reviewer."""

    reason: Literal["approval", "doubt", "breach", "stall", "quorum"]
    tool: str | None


class RunSummarySchema(ApiSchema, name="RunSummary"):
    """One row of a list of runs. This only documents the body, which `RunSummary.as_json` makes."""

    id: str
    name: str
    status: Status
    tenant: str
    created: str
    input_preview: str | None = Field(
        description="Up to 200 characters of the input, as the shields let it through. Null if the run has no input, "
        "if it has not started, or if its input is withheld."
    )
    tokens: int
    cost: str
    unpriced_calls: int = Field(description=_UNPRICED)
    stopped_on: str | None = Field(description="The `stuck_on` of a run that has no output.")
    questions: list[QuestionSummarySchema]


class TenantsSchema(ApiSchema, name="Tenants"):
    """The names of some tenants."""

    tenants: list[str]
    more: int = Field(description="How many more match than `limit` allows.")


class OldestQuestionSchema(ApiSchema, name="OldestQuestion"):
    """The open question that has waited longest."""

    run: str
    asked: str
    seconds: float = Field(description="Its age, by the service's clock.")


class QueueSchema(ApiSchema, name="Queue"):
    """The state of the review queue."""

    runs: int = Field(description="The runs that wait for a reviewer.")
    oldest: OldestQuestionSchema | None


class SpentSchema(ApiSchema, name="Spent"):
    """What was spent in one period, or by one name or tenant."""

    total: str = Field(description="The sum of `runs` and `other`.")
    runs: str = Field(description="What the kept runs spent.")
    other: str = Field(
        description="What no kept run accounts for: plain requests, pruned runs and calls that are under way. "
        "It is recorded only while a spending limit is set."
    )
    unpriced_calls: int = Field(description=_UNPRICED)
    limit: str | None = Field(description="The limit that is set now, if one applies to this figure.")
    counted: str | None = Field(
        description="What `limit` is enforced against. It is `total`, less what was spent while no limit was set."
    )


class NamedSpentSchema(SpentSchema, name="NamedSpent"):
    """What one agent or tenant spent."""

    name: str


class SpendingSchema(ApiSchema, name="Spending"):
    """The spending of one month."""

    currency: str
    month: str
    today: str = Field(description="The day in UTC, by the service's clock.")
    tenant: str | None = Field(description="The tenant that all figures are for, or null for the whole project.")
    spent: SpentSchema = Field(description="The whole month.")
    days: dict[str, SpentSchema] = Field(description="Every day of the month. A tenant's days have no `other`.")
    agents: list[NamedSpentSchema] = Field(description="By the name that a run was started with, largest first.")
    tenants: list[NamedSpentSchema] = Field(description="Largest first.")
    more_tenants: int = Field(description="How many more tenants spent something than `limit` allows.")
