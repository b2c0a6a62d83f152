"""The routes under /v1. A route that starts or continues a run answers as soon as the run is stored."""

import asyncio
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, Header, HTTPException, Query, Request
from fastapi.responses import StreamingResponse

from axon.errors import ProjectError
from axon.events import Status
from axon.journal.journal import Once, digest
from axon.journal.runs import Run
from axon.position import Position
from axon.runs import validation
from axon.runs.interfaces import ProgramVersion
from axon.runs.runner import Runner
from axon.runs.submission import DEFAULT_TENANT, RunRequest
from axon.service import daemons, shapes
from axon.service.door import Reply
from axon.service.executor import Executor
from axon.service.responses import describe_declarations, event_stream
from axon.values import MAX_SAFE_INTEGER

MAX_QUEUE = 10_000
"""The most runs that may be `running`, at work or waiting for it."""

_RETRY_SECONDS = 5
_PRINTABLE = r"^\P{Cc}*$"

router = APIRouter(prefix="/v1")


@dataclass(frozen=True)
class Service:
    runner: Runner
    declarations: ProgramVersion
    """As they were at the start. A new run takes those of `_current_declarations`."""
    executor: Executor
    closing: asyncio.Event


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _once(
    request: Request, idempotency_key: Annotated[str | None, Header(min_length=1, max_length=255)] = None
) -> Once | None:
    if idempotency_key is None:
        return None
    asked = [request.scope["path"], sorted(request.query_params.items()), request.state.document]
    return Once(f"request {idempotency_key}", digest(asked))


Served = Annotated[Service, Depends(_service)]
Key = Annotated[Once | None, Depends(_once)]
Filter = Annotated[str | None, Query(pattern=_PRINTABLE)]
After = Annotated[int, Query(ge=0, le=MAX_SAFE_INTEGER, description="Only the rows after this `seq`.")]


@router.get("/agents")
async def list_agents(service: Served) -> shapes.Agents:
    """All that the project declares, with its health."""
    try:
        declarations = await service.runner.project.declarations()
    except ProjectError:  # The console needs this list, also while a file has a fault.
        declarations = service.declarations
    return describe_declarations(declarations.registry, await service.executor.health(declarations.registry.kinds))


@router.post("/runs", status_code=202, response_model=shapes.Run)
async def start_run(service: Served, body: shapes.NewRun, once: Key) -> Reply:
    """Answers once the run is safely stored."""
    if not (run := await service.runner.journal.answered(once)):
        declarations = await _current_declarations(service)
        try:
            validation.kind_of(declarations.registry, body.name)
        except ProjectError as error:
            raise HTTPException(404, str(error)) from None
        await _require_room(service)
        order = RunRequest(body.name, body.input, body.output, body.tenant, body.session, body.budgets(), body.after)
        run = await service.runner.submit(declarations, order, once)
    return _accepted(run)


@router.get("/runs", response_model=list[shapes.Run])
async def list_runs(
    service: Served,
    request: Request,
    status: Status | None = None,
    name: Filter = None,
    tenant: Filter = None,
    before: Annotated[str | None, Query(description="The id of the last run on the page before.")] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Reply:
    """Newest first. A `Link` header names the next page, if there is one."""
    journal = service.runner.journal
    if before is not None:
        await journal.run(before)  # If it was pruned, an empty page would pass for the last one.
    runs = await journal.runs(status=status, name=name, tenant=tenant, before=before, limit=limit + 1)
    link = _link(request, before=runs[limit - 1].id) if len(runs) > limit else None
    return Reply([run.as_json() for run in runs[:limit]], headers=link)


@router.get("/runs/{id}", response_model=shapes.Run)
async def get_run(service: Served, id: str) -> Reply:
    return Reply((await service.runner.journal.run(id)).as_json())


@router.get("/runs/{id}/audit", response_model=list[shapes.Row])
async def get_audit(
    service: Served,
    request: Request,
    id: str,
    after: After = 0,
    limit: Annotated[int, Query(ge=1, le=MAX_SAFE_INTEGER)] = MAX_SAFE_INTEGER,
) -> Reply:
    """The run's chain: all of it, or with `limit` a page and a `Link` header for the next."""
    rows = await service.runner.journal.rows(id, after, limit + 1)
    link = _link(request, after=rows[limit - 1].seq) if len(rows) > limit else None
    return Reply([row.as_json() for row in rows[:limit]], headers=link)


@router.get("/runs/{id}/verify")
async def verify_audit(service: Served, id: str) -> shapes.Verification:
    """Checks every hash of the run's chain."""
    faults = await service.runner.journal.verify(id)
    return shapes.Verification(whole=not faults, faults=faults)


@router.get("/runs/{id}/held", response_model=shapes.Held)
async def get_held(service: Served, id: str, question: Annotated[str, Query(description="Its `at`.")]) -> Reply:
    """What a shield stopped, and holds for the reviewer of an open question."""
    journal = service.runner.journal
    if not any(each.at == question and each.reason == "breach" for each in (await journal.run(id)).questions):
        raise HTTPException(404, f"Run {id} holds nothing for review at that question.")
    return Reply({"content": await journal.held(id, Position(question))})


@router.get("/runs/{id}/events", response_class=StreamingResponse)
async def follow_run(
    service: Served,
    id: str,
    after: After = 0,
    last_event_id: Annotated[int | None, Header(ge=0, le=MAX_SAFE_INTEGER)] = None,
) -> StreamingResponse:
    """Server-sent events: each row of the chain, then `end` with the run once it has finished or parked."""
    await service.runner.journal.run(id)
    events = event_stream(
        service.runner.journal, id, after if last_event_id is None else last_event_id, service.closing
    )
    return StreamingResponse(events, media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})


@router.post("/runs/{id}/resume", status_code=202, response_model=shapes.Run)
async def resume_run(service: Served, id: str, once: Key, body: shapes.Limits | None = None) -> Reply:
    """Continues a parked run. A budget given here is its new total."""
    return _accepted(await service.runner.resume(id, (body or shapes.Limits()).budgets(), once))


@router.post("/runs/{id}/review", status_code=202, response_model=shapes.Run)
async def review_run(service: Served, id: str, once: Key, body: shapes.Review) -> Reply:
    """Decides a question of an escalated run, and continues the run."""
    run = await service.runner.review(id, *body.decision(), question=body.question, budgets=body.budgets(), once=once)
    return _accepted(run)


@router.post("/runs/{id}/cancel", response_model=shapes.Run)
async def cancel_run(service: Served, id: str, once: Key) -> Reply:
    """Stops a run for good."""
    return Reply((await service.runner.cancel(id, once)).as_json())


@router.post("/events/{topic}", status_code=202, response_model=list[shapes.Run])
async def send_event(
    service: Served, topic: str, once: Key, payload: Annotated[Any, Body()] = None, tenant: str = DEFAULT_TENANT
) -> Reply:
    """The body is the event. Answers with a run for each listener, once all are safely stored."""
    await _require_room(service)
    runs = await daemons.emit(
        service.runner, await _current_declarations(service), topic, payload, tenant=tenant, once=once
    )
    return Reply([run.as_json() for run in runs], 202)


async def _current_declarations(service: Service) -> ProgramVersion:
    """A file with a fault may hold a new rule, so no run starts on the declarations from before it."""
    try:
        return await service.runner.project.declarations()
    except ProjectError as error:
        advice = f"No run starts until this is mended. After a change to the tools, restart the service.\n{error}"
        raise HTTPException(503, advice, {"Retry-After": str(_RETRY_SECONDS)}) from None


async def _require_room(service: Service) -> None:
    if await service.runner.journal.count("running") >= MAX_QUEUE:
        advice = f"The queue is full, with {MAX_QUEUE:,} runs. Try again shortly."
        raise HTTPException(429, advice, {"Retry-After": str(_RETRY_SECONDS)})


def _accepted(run: Run) -> Reply:
    return Reply(run.as_json(), 202, {"Location": f"/v1/runs/{run.id}"})


def _link(request: Request, **place: str | int) -> dict[str, str]:
    url = request.url.include_query_params(**place)
    return {"Link": f'<{url.path}?{url.query}>; rel="next"'}
