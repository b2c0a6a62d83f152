"""The routes under /v1. A route that starts or continues a run answers as soon as the run is stored.

A route's name and docstring are published in the OpenAPI document, so they are a part of the API.
"""

from collections.abc import Mapping
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, Header, HTTPException, Query, Request
from fastapi.responses import StreamingResponse

from axon.errors import ProjectError, UnknownName
from axon.events import Status
from axon.journal import listing
from axon.journal.journal import RequestKey, digest
from axon.journal.listing import RunFilter
from axon.journal.runs import Run
from axon.position import Position
from axon.runs.interfaces import ProgramVersion
from axon.runs.submission import DEFAULT_TENANT
from axon.service import daemons
from axon.service.access import (
    Canceller,
    CurrentService,
    Reader,
    Reviewer,
    Service,
    Starter,
    VisibleRun,
    tenant_for,
    visible_run,
)
from axon.service.auth import Authenticator
from axon.service.callers import PERMISSIONS, Caller
from axon.service.executor import Health
from axon.service.pages import page_response
from axon.service.responses import describe_declarations, event_stream
from axon.service.schemas import (
    RETRY_SOON,
    AsciiJsonResponse,
    BudgetsSchema,
    CallerSchema,
    HeldContentSchema,
    NewRunSchema,
    ReviewSchema,
    RowSchema,
    RunnablesSchema,
    RunSchema,
    VerificationSchema,
)
from axon.values import MAX_SAFE_INTEGER

MAX_QUEUE = 10_000
"""The most runs that may be `running`, at work or waiting for it."""

_PRINTABLE = r"^\P{Cc}*$"

router = APIRouter(prefix="/v1")


async def _request_key(
    request: Request,
    caller: Reader,
    idempotency_key: Annotated[str | None, Header(min_length=1, max_length=255)] = None,
) -> RequestKey | None:
    """Returns the `Idempotency-Key` header with a digest of the request, to tell a repeat from another request."""
    if idempotency_key is None:
        return None
    content = [request.scope["path"], sorted(request.query_params.items()), request.state.document]
    key = f"request {idempotency_key}"
    if caller.tenant is not None:  # A key that another tenant has used must neither find its run nor be refused.
        key = f"tenant {digest(caller.tenant)} {key}"
    return RequestKey(key, digest(content))


KeyHeader = Annotated[RequestKey | None, Depends(_request_key)]
TextFilter = Annotated[str | None, Query(pattern=_PRINTABLE)]
AfterSeq = Annotated[int, Query(ge=0, le=MAX_SAFE_INTEGER, description="Only the rows after this `seq`.")]


@router.get("/me")
async def get_caller(caller: Reader) -> CallerSchema:
    """The name, the role and the tenant of the request's token."""
    return CallerSchema(name=caller.name, role=caller.role, tenant=caller.tenant, may=list(PERMISSIONS[caller.role]))


@router.get("/agents")
async def list_agents(service: CurrentService, caller: Reader) -> RunnablesSchema:
    """All that the project declares, with its health."""
    try:
        declarations = await service.runner.project.declarations()
    except ProjectError:  # The console needs this list, also while a file has a fault.
        declarations = service.declarations
    health = await service.executor.health(declarations.registry.kinds)
    if caller.tenant is not None:
        health = await _health_for_tenant(service, health, caller.tenant)
    return describe_declarations(declarations.registry, health)


@router.post("/runs", status_code=202, response_model=RunSchema)
async def start_run(
    service: CurrentService, caller: Starter, body: NewRunSchema, request_key: KeyHeader
) -> AsciiJsonResponse:
    """Answers once the run is safely stored."""
    tenant = _tenant_of_new_run(caller, body.tenant)
    if repeated := await service.runner.journal.answered(request_key):
        return _accepted(repeated)
    if body.after:
        await visible_run(service, caller, body.after)
    declarations = await _current_declarations(service)
    try:
        declarations.registry.runnable(body.name)
    except UnknownName as error:
        raise HTTPException(404, str(error)) from None
    await _require_room_in_queue(service)
    run = await service.runner.submit(declarations, body.run_request(tenant), request_key)
    return _accepted(run)


@router.get("/runs", response_model=list[RunSchema])
async def list_runs(
    service: CurrentService,
    caller: Reader,
    request: Request,
    status: Status | None = None,
    name: TextFilter = None,
    tenant: TextFilter = None,
    before: Annotated[str | None, Query(description="The id of the last run on the page before.")] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> AsciiJsonResponse:
    """Newest first. A `Link` header names the next page, if there is one."""
    journal = service.runner.journal
    tenant = tenant_for(caller, tenant)
    if before is not None:
        await visible_run(service, caller, before)  # If it was pruned, an empty page would pass for the last one.
    runs = await journal.runs(status=status, name=name, tenant=tenant, before=before, limit=limit + 1)
    return page_response(request, runs, limit, cursor=lambda run: {"before": run.id})


@router.get("/runs/{id}", response_model=RunSchema)
async def get_run(run: VisibleRun) -> AsciiJsonResponse:
    return AsciiJsonResponse(run.as_json())


@router.get("/runs/{id}/audit", response_model=list[RowSchema])
async def get_audit(
    service: CurrentService,
    request: Request,
    run: VisibleRun,
    after: AfterSeq = 0,
    limit: Annotated[int, Query(ge=1, le=MAX_SAFE_INTEGER)] = MAX_SAFE_INTEGER,
) -> AsciiJsonResponse:
    """The run's chain: all of it, or with `limit` a page and a `Link` header for the next."""
    rows = await service.runner.journal.rows(run.id, after, limit + 1)
    return page_response(request, rows, limit, cursor=lambda row: {"after": row.seq})


@router.get("/runs/{id}/verify")
async def verify_audit(service: CurrentService, run: VisibleRun) -> VerificationSchema:
    """Checks every hash of the run's chain."""
    faults = await service.runner.journal.verify(run.id)
    return VerificationSchema(whole=not faults, faults=faults)


@router.get("/runs/{id}/held", response_model=HeldContentSchema)
async def get_held(
    service: CurrentService, caller: Reviewer, run: VisibleRun, question: Annotated[str, Query(description="Its `at`.")]
) -> AsciiJsonResponse:
    """What a shield stopped, and holds for the reviewer of an open question."""
    if not any(asked.at == question and asked.reason == "breach" for asked in run.questions):
        raise HTTPException(404, f"Run {run.id} holds nothing for review at that question.")
    return AsciiJsonResponse({"content": await service.runner.journal.held(run.id, Position(question))})


@router.get("/runs/{id}/events", response_class=StreamingResponse)
async def follow_run(
    service: CurrentService,
    request: Request,
    run: VisibleRun,
    after: AfterSeq = 0,
    last_event_id: Annotated[int | None, Header(ge=0, le=MAX_SAFE_INTEGER)] = None,
) -> StreamingResponse:
    """Server-sent events: each row of the chain, then `end` with the run once it has finished or parked.

    A run that was started with `stream` also has `text` with each piece of its answer, and `withdrawn`.
    """
    if last_event_id is not None:
        after = last_event_id
    authenticator: Authenticator = request.app.state.authenticator
    events = authenticator.while_accepted(request, event_stream(service.runner.journal, run.id, after, service.closing))
    return StreamingResponse(events, media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})


@router.post("/runs/{id}/resume", status_code=202, response_model=RunSchema)
async def resume_run(
    service: CurrentService,
    caller: Reviewer,
    run: VisibleRun,
    request_key: KeyHeader,
    body: BudgetsSchema | None = None,
) -> AsciiJsonResponse:
    """Continues a parked run. A budget given here is its new total."""
    budgets = (body or BudgetsSchema()).budgets()
    return _accepted(await service.runner.resume(run.id, budgets, request_key, by=caller.name))


@router.post("/runs/{id}/review", status_code=202, response_model=RunSchema)
async def review_run(
    service: CurrentService, caller: Reviewer, run: VisibleRun, request_key: KeyHeader, body: ReviewSchema
) -> AsciiJsonResponse:
    """Decides a question of an escalated run, and continues the run."""
    return _accepted(await service.runner.review(run.id, body.decision(by=caller.name), request_key))


@router.post("/runs/{id}/cancel", response_model=RunSchema)
async def cancel_run(
    service: CurrentService, caller: Canceller, run: VisibleRun, request_key: KeyHeader
) -> AsciiJsonResponse:
    """Stops a run for good."""
    cancelled = await service.runner.cancel(run.id, request_key)
    return AsciiJsonResponse(cancelled.as_json())


@router.post("/events/{topic}", status_code=202, response_model=list[RunSchema])
async def send_event(
    service: CurrentService,
    caller: Starter,
    topic: str,
    request_key: KeyHeader,
    payload: Annotated[Any, Body()] = None,
    tenant: str | None = None,
) -> AsciiJsonResponse:
    """The body is the event. Answers with a run for each listener, once all are safely stored."""
    tenant = _tenant_of_new_run(caller, tenant)
    await _require_room_in_queue(service)
    declarations = await _current_declarations(service)
    runs = await daemons.emit(service.runner, declarations, topic, payload, tenant=tenant, request_key=request_key)
    return AsciiJsonResponse([run.as_json() for run in runs], 202)


def _tenant_of_new_run(caller: Caller, asked: str | None) -> str:
    tenant = tenant_for(caller, asked)
    if tenant is None:
        return DEFAULT_TENANT
    return tenant


async def _health_for_tenant(service: Service, health: Mapping[str, Health], tenant: str) -> dict[str, Health]:
    """Returns each state with a count of the tenant's own runs. The other fields would tell of other tenants' runs."""
    database = await service.runner.journal.open_database()
    wanted = RunFilter(status="running", tenants=[tenant])
    running = await database.read(lambda sql: listing.count_by_name(sql, wanted))
    return {name: Health(each.state, running=running.get(name, 0)) for name, each in health.items()}


async def _current_declarations(service: Service) -> ProgramVersion:
    """Returns the declarations for a new run, or refuses the request while a file has a fault.

    That file may hold a new rule, so no run starts on the declarations from before it.
    """
    try:
        return await service.runner.project.declarations()
    except ProjectError as error:
        advice = f"No run starts until this is mended. After a change to the tools, restart the service.\n{error}"
        raise HTTPException(503, advice, RETRY_SOON) from None


async def _require_room_in_queue(service: Service) -> None:
    if await service.runner.journal.count("running") >= MAX_QUEUE:
        advice = f"The queue is full, with {MAX_QUEUE:,} runs. Try again shortly."
        raise HTTPException(429, advice, RETRY_SOON)


def _accepted(run: Run) -> AsciiJsonResponse:
    return AsciiJsonResponse(run.as_json(), 202, {"Location": f"/v1/runs/{run.id}"})
