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
from axon.service import overview_routes, routes, usage_routes
from axon.service.access import Service
from axon.service.auth import Authenticator, AuthMiddleware
from axon.service.daemons import UnknownTopic
from axon.service.schemas import RETRY_SOON, AsciiJsonResponse, RefusalSchema, refusal
from axon.service.tokens import TokenStore

_ROUTERS = (routes.router, usage_routes.router, overview_routes.router)
_CONSOLE = Path(__file__).parent / "console"
_MAX_FAULTS_SHOWN = 10
_MAX_FIELD_CHARACTERS = 100

_log = logging.getLogger(__name__)


def application(service: Service, token: str) -> ASGIApp:
    """Returns the ASGI application of a service, which takes `token` and the project's named tokens."""
    # FastAPI's own pages for the OpenAPI document load their scripts from another site.
    app = FastAPI(title="Axon", version=version("axon-runtime"), docs_url=None, redoc_url=None)
    authenticator = Authenticator(token, TokenStore(service.runner.journal.database))
    app.state.service = service
    app.state.authenticator = authenticator
    for router in _ROUTERS:
        app.include_router(
            router,
            dependencies=[Security(HTTPBearer(auto_error=False))],  # For the document. `AuthMiddleware` enforces it.
            responses={"default": {"model": RefusalSchema, "description": "A refusal, and how to fix it"}},
        )
    app.mount("/console", StaticFiles(directory=_CONSOLE, check_dir=False))
    app.exception_handler(AxonError)(_on_axon_error)
    app.exception_handler(RequestValidationError)(_on_invalid_request)

    @app.get("/", include_in_schema=False)
    async def console() -> FileResponse:
        return FileResponse(_CONSOLE / "index.html")

    @app.get("/healthz")
    async def health() -> AsciiJsonResponse:
        """200 while the store can be read. It needs no token, so it says no more."""
        try:
            await service.runner.journal.runs(limit=1)
        except AxonError:
            return AsciiJsonResponse({"status": "unavailable"}, 503)
        return AsciiJsonResponse({"status": "ok"})

    return AuthMiddleware(app, authenticator)


async def _on_axon_error(request: Request, error: AxonError) -> AsciiJsonResponse:
    match error:
        case UnknownRun() | UnknownTopic():
            return refusal(404, str(error))
        case Conflict():
            return refusal(409, str(error))
        case ProjectError() | OutputTypeError():
            return refusal(422, str(error))
    _log.error("%s", error)
    return refusal(503, str(error), RETRY_SOON)


async def _on_invalid_request(request: Request, error: RequestValidationError) -> AsciiJsonResponse:
    """Names the fields at fault. FastAPI's own answer would quote the body, which may hold a secret."""
    faults = []
    for fault in error.errors()[:_MAX_FAULTS_SHOWN]:
        field = ".".join(str(part) for part in fault["loc"])
        faults.append(f"{field[:_MAX_FIELD_CHARACTERS]}: {fault['msg']}")
    return refusal(422, "; ".join(faults))
