"""The HTTP application: its routes, the console's files, and the status for each kind of fault."""

import logging
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, Request, Security
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from starlette.types import ASGIApp

from axon.errors import AxonError, Conflict, OutputTypeError, ProjectError, UnknownRun
from axon.service.daemons import UnknownTopic
from axon.service.door import Door, Reply, refusal
from axon.service.routes import Service, router
from axon.service.shapes import Refusal

_CONSOLE = Path(__file__).parent / "console"
_MAX_COMPLAINTS = 10

_log = logging.getLogger(__name__)


def application(service: Service, token: str) -> ASGIApp:
    # FastAPI's own pages for the OpenAPI document load their scripts from another site.
    app = FastAPI(title="Axon", version=version("axon-runtime"), docs_url=None, redoc_url=None)
    app.state.service = service
    app.include_router(
        router,
        dependencies=[Security(HTTPBearer(auto_error=False))],  # For the document. The door checks the token.
        responses={"default": {"model": Refusal, "description": "A refusal, and how to fix it"}},
    )
    app.mount("/console", StaticFiles(directory=_CONSOLE, check_dir=False))
    app.exception_handler(AxonError)(_refused)
    app.exception_handler(RequestValidationError)(_malformed)

    @app.get("/", include_in_schema=False)
    async def console() -> FileResponse:
        return FileResponse(_CONSOLE / "index.html")

    @app.get("/healthz")
    async def health() -> Reply:
        """200 while the store can be read. It needs no token, so it says no more."""
        try:
            await service.runner.journal.runs(limit=1)
        except AxonError:
            return Reply({"status": "unavailable"}, 503)
        return Reply({"status": "ok"})

    return Door(app, token)


async def _refused(request: Request, error: AxonError) -> Reply:
    match error:
        case UnknownRun() | UnknownTopic():
            return refusal(404, str(error))
        case Conflict():
            return refusal(409, str(error))
        case ProjectError() | OutputTypeError():
            return refusal(422, str(error))
    _log.error("%s", error)
    return refusal(503, str(error), {"Retry-After": "5"})


async def _malformed(request: Request, error: RequestValidationError) -> Reply:
    """FastAPI's own answer quotes the body, which may hold a secret."""
    faults = [f"{'.'.join(map(str, fault['loc']))[:100]}: {fault['msg']}" for fault in error.errors()[:_MAX_COMPLAINTS]]
    return refusal(422, "; ".join(faults))
