"""The route that says what each agent of a run has used."""

from fastapi import APIRouter
from pydantic import Field

from axon.events import Kind
from axon.journal.lane_usage import LaneUsage
from axon.service.access import CurrentService, VisibleRun
from axon.service.schemas import ApiSchema, AsciiJsonResponse, BudgetsSchema, UsageSchema
from axon.values import Json

router = APIRouter(prefix="/v1")


class LaneUsageSchema(ApiSchema, name="LaneUsage"):
    """What one agent, flow or ensemble of a run has used. This only documents the body, which `_as_json` makes."""

    at: str = Field(description="Its position in the run. That of the run itself is empty.")
    name: str
    declared: Kind
    usage: UsageSchema = Field(description="With its children, but an agent's iterations are those of its own loop.")
    budgets: BudgetsSchema
    stuck_on: str | None = Field(description="The budget that it has stalled on, or `no_progress`.")


@router.get("/runs/{id}/usage", response_model=list[LaneUsageSchema])
async def get_usage(service: CurrentService, run: VisibleRun) -> AsciiJsonResponse:
    """The usage and the budgets of the run, and then of each agent, flow and ensemble that it has started."""
    lanes = await service.runner.journal.lane_usage(run.id)
    return AsciiJsonResponse([_as_json(lane) for lane in lanes])


def _as_json(lane: LaneUsage) -> dict[str, Json]:
    budgets = dict(vars(lane.budgets))
    if lane.budgets.max_cost is not None:
        budgets["max_cost"] = format(lane.budgets.max_cost, "f")
    return dict(vars(lane), usage=lane.usage.as_json(), budgets=budgets)
