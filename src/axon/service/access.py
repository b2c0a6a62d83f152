"""The dependencies by which a route gets the service, and states what its caller must be allowed.

    async def list_runs(service: CurrentService, caller: Reader) -> ...
    async def cancel_run(service: CurrentService, caller: Canceller, run: VisibleRun) -> ...

A route that reads more than one run passes the tenant that it was asked for through `tenant_for`.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, HTTPException, Request

from axon.errors import UnknownRun
from axon.journal.runs import Run
from axon.runs.interfaces import ProgramVersion
from axon.runs.runner import Runner
from axon.service.callers import PERMISSIONS, Caller, Permission
from axon.service.executor import Executor


@dataclass(frozen=True)
class Service:
    """The parts of a running service that the routes use."""

    runner: Runner
    declarations: ProgramVersion
    """The declarations as they were at the start. A new run takes the current ones."""
    executor: Executor
    closing: asyncio.Event
    """Set once the service drains, which ends the event streams."""


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def _caller_with(permission: Permission) -> Callable[[Request], Awaitable[Caller]]:
    """Returns the dependency that gives the caller, or refuses one who lacks the permission."""

    async def permitted_caller(request: Request) -> Caller:
        caller: Caller = request.state.caller
        if not caller.may(permission):
            roles = " or ".join(role for role, permissions in PERMISSIONS.items() if permission in permissions)
            raise HTTPException(403, f"This token has the role {caller.role}. To {permission}, use the role {roles}.")
        return caller

    return permitted_caller


CurrentService = Annotated[Service, Depends(_service)]
Reader = Annotated[Caller, Depends(_caller_with("read"))]
Starter = Annotated[Caller, Depends(_caller_with("start"))]
Canceller = Annotated[Caller, Depends(_caller_with("cancel"))]
Reviewer = Annotated[Caller, Depends(_caller_with("decide"))]


async def visible_run(service: CurrentService, caller: Reader, id: str) -> Run:
    """Returns the run with this id. To the caller, another tenant's run is one that does not exist."""
    run = await service.runner.journal.run(id)
    if not caller.sees(run.tenant):
        raise UnknownRun(id)
    return run


VisibleRun = Annotated[Run, Depends(visible_run)]
"""The run that the path's `id` names."""


def tenant_for(caller: Caller, asked: str | None) -> str | None:
    """Returns the tenant that a request is for: the one that it names, or else the caller's, if the caller has one."""
    if asked is None:
        return caller.tenant
    if not caller.sees(asked):
        raise HTTPException(403, f"This token is only for the tenant {caller.tenant}.")
    return asked
