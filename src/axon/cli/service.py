"""The commands that serve a project: `serve` over HTTP, `emit` to send it an event, and `mcp` for an MCP host."""

import os
import secrets
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from axon.cli import options
from axon.cli.invocation import open_project, print_warnings, run_async
from axon.cli.runs import next_steps
from axon.cli.terminal import print_json, print_note, print_result
from axon.errors import ConfigError, ProjectError

if TYPE_CHECKING:
    import socket

    from axon.journal.runs import Run
    from axon.project.declarations import Declarations
    from axon.project.project import Project
    from axon.runs.runner import Runner
    from axon.service.executor import Executor
    from axon.service.mcp import HostConnection

app = typer.Typer()


@app.command()
def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any that is free.")] = 8420,
    host: Annotated[str, typer.Option(help="Beyond loopback, every agent needs a shield.")] = "127.0.0.1",
) -> None:
    """Run the project as a service: supervised agents, daemons, an HTTP API and a console."""
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise ConfigError("The service needs an extra. Install it: pip install 'axon-runtime[serve]'")
    # The token is taken out before any of the project's code is imported or any process is started.
    given_token = os.environ.pop("AXON_TOKEN", "").strip()
    from axon.service import server

    with server.listen(host, port) as listener:
        project = open_project(production=server.is_public(listener))
        run_async(_serve(project, listener, given_token))


async def _serve(project: "Project", listener: "socket.socket", given_token: str) -> None:
    from axon.runs.runner import Runner
    from axon.service import server, telemetry
    from axon.service.process_setup import start_logging

    def announce() -> None:
        url = server.url_of(listener)
        lines = [f"Serving on {url}"]
        if not given_token:
            lines += [f"Token: {token}", f"Console: {url}/#token={token}"]
        print_result("\n".join(lines))

    token = given_token or secrets.token_urlsafe(32)
    declarations = await project.declarations()
    if not declarations.registry.kinds:
        raise ProjectError(f"{project.root} declares nothing to serve. `axon init` writes an example.")
    print_warnings(declarations)
    _warn_of_no_model(declarations)
    start_logging()
    observer = telemetry.from_environment()
    runner = Runner(project, observer)
    try:
        executor = _choose_executor(project, runner, declarations)
        project.notices.watch()
        await server.serve(runner, declarations, executor, listener=listener, token=token, on_ready=announce)
        observer.flush()
    finally:
        await project.close()


def _warn_of_no_model(declarations: "Declarations") -> None:
    try:
        registry = declarations.registry
        for agent in registry.program.agents.values():
            registry.model(agent.model).check(counts_tokens=False, counts_money=False)
    except ProjectError as error:
        print_note(f"warning: some agents cannot run. {error}\n", "yellow")


def _choose_executor(project: "Project", runner: "Runner", declarations: "Declarations") -> "Executor":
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
    event_json = sys.stdin.buffer.read() if payload == "-" else os.fsencode(payload)
    runs = run_async(_emit(open_project(), topic, event_json, tenant))
    for run in runs:
        print_note(f"Run {run.id} of {run.name} is stored, and waits for `axon serve` or a worker.")
    if as_json:
        print_json([run.as_json() for run in runs])


async def _emit(project: "Project", topic: str, event_json: bytes, tenant: str) -> "list[Run]":
    from axon.runs.runner import Runner
    from axon.service import daemons
    from axon.service.documents import read_json

    event = read_json(event_json, "The event")
    try:
        declarations = await project.declarations()
        # The model may be named only in the service's environment.
        return await daemons.emit(Runner(project), declarations, topic, event, tenant=tenant, needs_model=False)
    finally:
        await project.close()


@app.command()
def mcp(folder: Annotated[Path, typer.Argument(help="The project, since a host may start anywhere.")] = Path()) -> None:
    """Offer the agents, flows, ensembles and saved scripts as MCP tools, over standard input and output."""
    from axon.service.mcp import HostConnection

    if not folder.is_dir():
        raise ConfigError(f"There is no folder {folder}.")
    os.chdir(folder)  # Python code finds its files as it does under `axon run`.
    connection = HostConnection()
    run_async(_serve_mcp(open_project(), connection))


async def _serve_mcp(project: "Project", connection: "HostConnection") -> None:
    from axon.runs.runner import Runner
    from axon.service import telemetry
    from axon.service.mcp import serve

    project.warm()
    observer = telemetry.from_environment()
    runner = Runner(project, observer)
    try:
        print_warnings(await project.declarations())
        project.notices.watch()
        await serve(connection, runner, next_steps)
    finally:
        await project.close()
        observer.flush()
