"""The commands that run a project as a service, and send it events."""

import os
import secrets
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from axon.cli import options
from axon.cli.terminal import say, show, show_json
from axon.errors import ProjectError

if TYPE_CHECKING:
    from axon.journal.runs import Run
    from axon.project.declarations import Declarations
    from axon.project.project import Project
    from axon.runs.runner import Runner
    from axon.service.executor import Executor

app = typer.Typer()


@app.command()
def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any that is free.")] = 8420,
    host: Annotated[str, typer.Option(help="Beyond loopback, every agent needs a shield.")] = "127.0.0.1",
) -> None:
    """Run the project as a service: supervised agents, daemons, an HTTP API and a console."""
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise ProjectError("The service needs an extra. Install it: pip install 'axon-runtime[serve]'")
    # Taken out before any tool is loaded or any process is started, so that none inherits it.
    options.complete(_serve(host, port, os.environ.pop("AXON_TOKEN", "").strip()))


async def _serve(host: str, port: int, given: str) -> None:
    from axon.project.project import Project
    from axon.runs.runner import Runner
    from axon.service import server, telemetry
    from axon.service.process_setup import start_logging

    def announce() -> None:
        url = server.url_of(listener)
        show(f"Serving on {url}" if given else f"Serving on {url}\nToken: {token}\nConsole: {url}/#token={token}")

    token = given or secrets.token_urlsafe(32)
    with server.listen(host, port) as listener:
        project = Project(Path.cwd(), production=server.is_public(listener))
        declarations = await project.declarations()
        if not declarations.registry.kinds:
            raise ProjectError(f"{project.root} declares nothing to serve. `axon init` writes an example.")
        if warnings := declarations.report():
            say(f"{warnings}\n", "yellow")
        _warn_of_no_model(declarations)
        start_logging()
        observer = telemetry.from_environment()
        runner = Runner(project, observer)
        try:
            await server.serve(
                runner, declarations, _executor(project, runner, declarations), listener, token, announce
            )
            observer.flush()
        finally:
            await project.close()


def _warn_of_no_model(declarations: "Declarations") -> None:
    try:
        if declarations.registry.program.agents:
            declarations.registry.binding.open()
    except ProjectError as error:
        say(f"warning: no agent can run. {error}\n", "yellow")


def _executor(project: "Project", runner: "Runner", declarations: "Declarations") -> "Executor":
    from axon.project.parts import temporal_address
    from axon.service.supervisor import Supervisor

    if address := temporal_address():
        from axon.cluster.executor import ClusterExecutor

        return ClusterExecutor(project, address)
    return Supervisor(project, runner, declarations)


@app.command()
def emit(
    topic: Annotated[str, typer.Argument(metavar="TOPIC", help="What a daemon listens to.")],
    payload: Annotated[str, typer.Argument(metavar="[JSON]", help="The event. `-` reads stdin.")] = "null",
    tenant: Annotated[str, typer.Option(help="Whose runs they are.")] = "default",
    as_json: options.AsJson = False,
) -> None:
    """Store an event for the daemons that listen to it. `axon serve` handles it, now or when it next starts."""
    runs = options.complete(_emit(topic, sys.stdin.buffer.read() if payload == "-" else os.fsencode(payload), tenant))
    for run in runs:
        say(f"Run {run.id} of {run.name} is stored, and waits for `axon serve` or a worker.")
    if as_json:
        show_json([run.as_json() for run in runs])


async def _emit(topic: str, payload: bytes, tenant: str) -> "list[Run]":
    from axon.project.project import Project
    from axon.runs.runner import Runner
    from axon.service import daemons
    from axon.service.documents import read_json

    event, project = read_json(payload, "The event"), Project(Path.cwd())
    try:
        # The model may be named only in the service's environment.
        return await daemons.emit(
            Runner(project), await project.declarations(), topic, event, tenant=tenant, needs_model=False
        )
    finally:
        await project.close()
