"""The routes that give an overview of many runs: their summaries, their tenants, the review queue and spending.

A route's name and docstring are published in the OpenAPI document, so they are a part of the API.
"""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request
from pydantic import AwareDatetime, Field

from axon.events import Status
from axon.journal import listing, spending
from axon.journal.listing import RunFilter
from axon.journal.runs import MAX_LABEL
from axon.journal.spending_report import Spent, read_report
from axon.service.access import CurrentService, Reader, tenant_for, visible_run
from axon.service.callers import Caller
from axon.service.overview_schemas import (
    NamedSpentSchema,
    OldestQuestionSchema,
    QueueSchema,
    RunSummarySchema,
    SpendingSchema,
    SpentSchema,
    TenantsSchema,
)
from axon.service.pages import page_response
from axon.service.schemas import AsciiJsonResponse

_MAX_TENANTS_IN_FILTER = 100

_Name = Annotated[str, Field(pattern=r"^\P{Cc}*$", min_length=1)]
_Tenant = Annotated[_Name, Field(max_length=MAX_LABEL)]
_Limit = Annotated[int, Query(ge=1, le=1000)]

router = APIRouter(prefix="/v1")


@router.get("/summaries", response_model=list[RunSummarySchema])
async def list_summaries(
    service: CurrentService,
    caller: Reader,
    request: Request,
    status: Status | None = None,
    name: _Name | None = None,
    tenant: Annotated[
        Sequence[_Tenant], Query(max_length=_MAX_TENANTS_IN_FILTER, description="Repeat it for several tenants.")
    ] = (),
    since: Annotated[AwareDatetime | None, Query(description="Only runs accepted at this time or later.")] = None,
    until: Annotated[AwareDatetime | None, Query(description="Only runs accepted before this time.")] = None,
    before: Annotated[str | None, Query(description="The id of the last run on the page before.")] = None,
    limit: _Limit = 100,
) -> AsciiJsonResponse:
    """Runs in short, newest first: with the start of the input, and no output. A `Link` header names the next page."""
    wanted = RunFilter(
        status=status,
        name=name,
        tenants=_tenants_for(caller, tenant),
        since=_as_stored(since),
        until=_as_stored(until),
        before=before,
    )
    if before is not None:
        await visible_run(service, caller, before)  # If it was pruned, an empty page would pass for the last one.
    database = await service.runner.journal.open_database()
    runs = await database.read(lambda sql: listing.summaries(sql, wanted, limit + 1))
    return page_response(request, runs, limit, cursor=lambda run: {"before": run.id})


@router.get("/tenants")
async def list_tenants(
    service: CurrentService,
    caller: Reader,
    containing: Annotated[str, Query(description="Only names that contain this, in any case.")] = "",
    limit: _Limit = 100,
) -> TenantsSchema:
    """The tenants that have runs, in alphabetical order. A token with a tenant gets only its own."""
    if caller.tenant is None:
        database = await service.runner.journal.open_database()
        names = await database.read(listing.tenants)
    else:
        names = [caller.tenant]
    matching = [name for name in names if containing.casefold() in name.casefold()]
    return TenantsSchema(tenants=matching[:limit], more=len(matching[limit:]))


@router.get("/queue")
async def get_queue(service: CurrentService, caller: Reader, tenant: _Tenant | None = None) -> QueueSchema:
    """How many runs wait for a reviewer, and the age of the oldest open question."""
    tenants = []
    if only := tenant_for(caller, tenant):
        tenants = [only]
    wanted = RunFilter(status="escalated", tenants=tenants)
    database = await service.runner.journal.open_database()
    count, question = await database.read(
        lambda sql: (listing.count(sql, wanted), listing.oldest_question(sql, wanted))
    )
    if question is None:
        return QueueSchema(runs=count, oldest=None)
    age = datetime.now(UTC) - datetime.fromisoformat(question.asked)
    seconds = max(age.total_seconds(), 0)  # The clock of the worker that asked may be ahead.
    return QueueSchema(runs=count, oldest=OldestQuestionSchema(run=question.run, asked=question.asked, seconds=seconds))


@router.get("/spending")
async def get_spending(
    service: CurrentService,
    caller: Reader,
    month: Annotated[
        str | None,
        Query(pattern=r"^[1-9][0-9]{3}-(0[1-9]|1[0-2])$", description="Such as `2027-01`. By default, this month."),
    ] = None,
    tenant: _Tenant | None = None,
    limit: Annotated[int, Query(ge=1, le=1000, description="The most tenants to list.")] = 100,
) -> SpendingSchema:
    """A month's spending by day, agent and tenant, beside the limits. A call counts on the UTC day on which it began.

    For one tenant, it has neither the project's figures nor the project's limits.
    """
    tenant = tenant_for(caller, tenant)
    today = spending.today()
    month = month or today[: len("2027-01")]
    resources = service.declarations.registry.resources
    limits = resources.spending_limits
    if tenant is None:
        daily_limit, monthly_limit = limits.daily, limits.monthly
    else:
        daily_limit, monthly_limit = None, limits.tenant_monthly
    report = await read_report(await service.runner.journal.open_database(), month, tenant)
    tenants = dict(list(report.tenants.items())[:limit])
    return SpendingSchema(
        currency=resources.currency,
        month=month,
        today=today,
        tenant=tenant,
        spent=_describe_spent(report.month, monthly_limit),
        days={day: _describe_spent(spent, daily_limit) for day, spent in report.days.items()},
        agents=_describe_each(report.names, limit=None),
        tenants=_describe_each(tenants, limits.tenant_monthly),
        more_tenants=len(report.tenants) - len(tenants),
    )


def _tenants_for(caller: Caller, asked: Sequence[str]) -> list[str]:
    """Returns the tenants that a request is for. An empty list stands for all."""
    permitted = [tenant_for(caller, tenant) for tenant in asked] or [caller.tenant]
    return [tenant for tenant in permitted if tenant is not None]


def _as_stored(time: datetime | None) -> str | None:
    """Returns a time as the journal writes it."""
    if time is None:
        return None
    try:
        return time.astimezone(UTC).isoformat(timespec="microseconds")
    except OverflowError:
        raise HTTPException(422, "In UTC, `since` and `until` must lie in the years 1 to 9999.") from None


def _describe_each(figures: Mapping[str, Spent], limit: Decimal | None) -> list[NamedSpentSchema]:
    return [NamedSpentSchema(name=name, **dict(_describe_spent(spent, limit))) for name, spent in figures.items()]


def _describe_spent(spent: Spent, limit: Decimal | None) -> SpentSchema:
    limit_text = counted_text = None
    if limit is not None:
        limit_text, counted_text = format(limit, "f"), format(spent.counted, "f")
    return SpentSchema(
        total=format(spent.total, "f"),
        runs=format(spent.runs.amount, "f"),
        other=format(spent.other, "f"),
        unpriced_calls=spent.runs.unpriced_calls,
        limit=limit_text,
        counted=counted_text,
    )
