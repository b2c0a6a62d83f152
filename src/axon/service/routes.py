"""The routes under /v1. A route that starts or continues a run answers as soon as the run is stored.

A route's name and docstring are published in the OpenAPI document, so they are a part of the API.
"""

import asyncio
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, Header, HTTPException, Query, Request
from fastapi.responses import StreamingResponse

from axon.errors import ProjectError, UnknownName
from axon.events import Status
from axon.journal.journal import RequestKey, digest
from axon.journal.runs import Run
from axon.position import Position
from axon.runs.interfaces import ProgramVersion
from axon.runs.runner import Runner
from axon.runs.submission import DEFAULT_TENANT
from axon.service import daemons
from axon.service.executor import Executor
from axon.service.responses import describe_declarations, event_stream
from axon.service.schemas import (
    AsciiJsonResponse,
    BudgetsSchema,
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

RETRY_SOON = {"Retry-After": "5"}
"""The header of a refusal that waiting may cure."""

_PRINTABLE = r"^\P{Cc}*$"

router = APIRouter(prefix="/v1")


@dataclass(frozen=True)
class Service:
    """The parts of a running service that the routes use."""

    runner: Runner
    declarations: ProgramVersion
    """The declarations as they were at the start. A new run takes those of `_current_declarations`."""
    executor: Executor
    closing: asyncio.Event
    """Set once the service drains, which ends the event streams."""


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _request_key(
    request: Request, idempotency_key: Annotated[str | None, Header(min_length=1, max_length=255)] = None
) -> RequestKey | None:
    """Returns the `Idempotency-Key` header with a digest of the request, to tell a repeat from another request."""
    if idempotency_key is None:
        return None
    content = [request.scope["path"], sorted(request.query_params.items()), request.state.document]
    return RequestKey(f"request {idempotency_key}", digest(content))


CurrentService = Annotated[Service, Depends(_service)]
KeyHeader = Annotated[RequestKey | None, Depends(_request_key)]
TextFilter = Annotated[str | None, Query(pattern=_PRINTABLE)]
AfterSeq = Annotated[int, Query(ge=0, le=MAX_SAFE_INTEGER, description="Only the rows after this `seq`.")]


@router.get("/agents")
async def list_agents(service: CurrentService) -> RunnablesSchema:
    """All that the project declares, with its health."""
    try:
        declarations = await service.runner.project.declarations()
    except ProjectError:  # The console needs this list, also while a file has a fault.
        declarations = service.declarations
    health = await service.executor.health(declarations.registry.kinds)
    return describe_declarations(declarations.registry, health)


@router.post("/runs", status_code=202, response_model=RunSchema)
async def start_run(service: CurrentService, body: NewRunSchema, request_key: KeyHeader) -> AsciiJsonResponse:
    """Answers once the run is safely stored."""
    if repeated := await service.runner.journal.answered(request_key):
        return _accepted(repeated)
    declarations = await _current_declarations(service)
    try:
        declarations.registry.runnable(body.name)
    except UnknownName as error:
        raise HTTPException(404, str(error)) from None
    await _require_room_in_queue(service)
    run = await service.runner.submit(declarations, body.run_request(), request_key)
    return _accepted(run)


@router.get("/runs", response_model=list[RunSchema])
async def list_runs(
    service: CurrentService,
    request: Request,
    status: Status | None = None,
    name: TextFilter = None,
    tenant: TextFilter = None,
    before: Annotated[str | None, Query(description="The id of the last run on the page before.")] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> AsciiJsonResponse:
    """Newest first. A `Link` header names the next page, if there is one."""
    journal = service.runner.journal
    if before is not None:
        await journal.run(before)  # If it was pruned, an empty page would pass for the last one.
    runs = await journal.runs(status=status, name=name, tenant=tenant, before=before, limit=limit + 1)
    page = runs[:limit]
    headers = None
    if len(runs) > limit:
        headers = _next_page_link(request, before=page[-1].id)
    return AsciiJsonResponse([run.as_json() for run in page], headers=headers)


@router.get("/runs/{id}", response_model=RunSchema)
async def get_run(service: CurrentService, id: str) -> AsciiJsonResponse:
    run = await service.runner.journal.run(id)
    return AsciiJsonResponse(run.as_json())


@router.get("/runs/{id}/audit", response_model=list[RowSchema])
async def get_audit(
    service: CurrentService,
    request: Request,
    id: str,
    after: AfterSeq = 0,
    limit: Annotated[int, Query(ge=1, le=MAX_SAFE_INTEGER)] = MAX_SAFE_INTEGER,
) -> AsciiJsonResponse:
    """The run's chain: all of it, or with `limit` a page and a `Link` header for the next."""
    rows = await service.runner.journal.rows(id, after, limit + 1)
    page = rows[:limit]
    headers = None
    if len(rows) > limit:
        headers = _next_page_link(request, after=page[-1].seq)
    return AsciiJsonResponse([row.as_json() for row in page], headers=headers)


@router.get("/runs/{id}/verify")
async def verify_audit(service: CurrentService, id: str) -> VerificationSchema:
    """Checks every hash of the run's chain."""
    faults = await service.runner.journal.verify(id)
    return VerificationSchema(whole=not faults, faults=faults)


@router.get("/runs/{id}/held", response_model=HeldContentSchema)
async def get_held(
    service: CurrentService, id: str, question: Annotated[str, Query(description="Its `at`.")]
) -> AsciiJsonResponse:
    """What a shield stopped, and holds for the reviewer of an open question."""
    journal = service.runner.journal
    run = await journal.run(id)
    if not any(asked.at == question and asked.reason == "breach" for asked in run.questions):
        raise HTTPException(404, f"Run {id} holds nothing for review at that question.")
    return AsciiJsonResponse({"content": await journal.held(id, Position(question))})


@router.get("/runs/{id}/events", response_class=StreamingResponse)
async def follow_run(
    service: CurrentService,
    id: str,
    after: AfterSeq = 0,
    last_event_id: Annotated[int | None, Header(ge=0, le=MAX_SAFE_INTEGER)] = None,
) -> StreamingResponse:
    """Server-sent events: each row of the chain, then `end` with the run once it has finished or parked."""
    journal = service.runner.journal
    await journal.run(id)  # An unknown run gets its 404 before the stream starts.
    if last_event_id is not None:
        after = last_event_id
    events = event_stream(journal, id, after, service.closing)
    return StreamingResponse(events, media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})


@router.post("/runs/{id}/resume", status_code=202, response_model=RunSchema)
async def resume_run(
    service: CurrentService, id: str, request_key: KeyHeader, body: BudgetsSchema | None = None
) -> AsciiJsonResponse:
    """Continues a parked run. A budget given here is its new total."""
    budgets = (body or BudgetsSchema()).budgets()
    run = await service.runner.resume(id, budgets, request_key)
    return _accepted(run)


@router.post("/runs/{id}/review", status_code=202, response_model=RunSchema)
async def review_run(service: CurrentService, id: str, request_key: KeyHeader, body: ReviewSchema) -> AsciiJsonResponse:
    """Decides a question of an escalated run, and continues the run."""
    run = await service.runner.review(id, body.decision(by=None), request_key)
    return _accepted(run)


@router.post("/runs/{id}/cancel", response_model=RunSchema)
async def cancel_run(service: CurrentService, id: str, request_key: KeyHeader) -> AsciiJsonResponse:
    """Stops a run for good."""
    run = await service.runner.cancel(id, request_key)
    return AsciiJsonResponse(run.as_json())


@router.post("/events/{topic}", status_code=202, response_model=list[RunSchema])
async def send_event(
    service: CurrentService,
    topic: str,
    request_key: KeyHeader,
    payload: Annotated[Any, Body()] = None,
    tenant: str = DEFAULT_TENANT,
) -> AsciiJsonResponse:
    """The body is the event. Answers with a run for each listener, once all are safely stored."""
    await _require_room_in_queue(service)
    declarations = await _current_declarations(service)
    runs = await daemons.emit(service.runner, declarations, topic, payload, tenant=tenant, request_key=request_key)
    return AsciiJsonResponse([run.as_json() for run in runs], 202)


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


def _next_page_link(request: Request, **cursor: str | int) -> dict[str, str]:
    url = request.url.include_query_params(**cursor)
    return {"Link": f'<{url.path}?{url.query}>; rel="next"'}
