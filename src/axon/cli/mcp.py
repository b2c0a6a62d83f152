"""The command that offers a project to an MCP host."""

import os
from pathlib import Path
from typing import Annotated

import typer

from axon.cli import options
from axon.cli.runs import next_steps
from axon.cli.terminal import say

app = typer.Typer()


@app.command()
def mcp(folder: Annotated[Path, typer.Argument(help="The project, since a host may start anywhere.")] = Path()) -> None:
    """Offer the agents, flows, ensembles and saved scripts as MCP tools, over standard input and output."""
    from axon.project.project import Project
    from axon.runs.runner import Runner
    from axon.service import telemetry
    from axon.service.mcp import Wire, serve

    project, wire = Project(folder), Wire()
    os.chdir(project.root)  # Python tools find their files as they do under `axon run`.

    async def offer() -> None:
        project.warm()
        observer = telemetry.from_environment()
        runner = Runner(project, observer)
        try:
            declarations = await project.declarations()
            if warnings := declarations.report():
                say(warnings, "yellow")
            await serve(wire, runner, next_steps)
        finally:
            await project.close()
            observer.flush()

    options.complete(offer())
