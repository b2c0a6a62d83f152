"""The commands that only a cluster has."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from axon.cli import options
from axon.cli.terminal import fail, say, show
from axon.errors import ProjectError

if TYPE_CHECKING:
    from axon.cluster.moving import Moved
    from axon.project.project import Project

app = typer.Typer()


@app.command()
def worker(
    concurrency: Annotated[int, typer.Option(min=1, metavar="N", help="The most runs to work on at once.")] = 100,
) -> None:
    """Work on a cluster's runs. Start as many as you need."""
    options.complete(_work(_clustered("axon worker"), concurrency))


async def _work(project: "Project", concurrency: int) -> None:
    from axon.cluster.worker import work
    from axon.project.runner import Runner
    from axon.service import telemetry
    from axon.service.processes import start_logging

    project.warm()
    runner = Runner(project)
    try:
        declarations = await project.declarations()
        if not declarations.registry.kinds:
            raise ProjectError(f"{project.root} declares nothing to work on. Start the worker in the project's folder.")
        if warnings := declarations.report():
            say(f"{warnings}\n", "yellow")
        start_logging()
        dispatch = await project.dispatch()
        assert dispatch
        flush = telemetry.attach(runner)
        await work(runner, declarations, dispatch, concurrency, lambda: show(f"Working on {dispatch.queue}"))
        flush()
    finally:
        await project.close()


@app.command()
def migrate() -> None:
    """Move the runs and memories in .axon/ to the cluster's PostgreSQL. It is safe to repeat."""
    if not (moved := options.complete(_move(_clustered("axon migrate")))):
        return say("There is nothing left to move.")
    say(f"Moved {moved.runs:,} run(s) and {moved.memories:,} memories. The old file is kept, and takes no more runs.")
    if moved.broken:
        fail(f"The chains of these runs do not verify: {' '.join(moved.broken)}. See `axon audit RUN --verify`.", 1)
    return None


async def _move(project: "Project") -> "Moved | None":
    from axon.cluster.moving import move
    from axon.project.storage import STATE, local_journal

    local = local_journal(project.root)
    try:
        return await move(local, project.journal) if any((project.root / STATE).glob("*.db")) else None
    finally:
        await local.database.close()
        await project.close()


def _clustered(command: str) -> "Project":
    from axon.project.project import Project
    from axon.project.storage import temporal_address

    if not temporal_address():
        raise ProjectError(f"`{command}` needs a cluster. Set AXON_DATABASE_URL and AXON_TEMPORAL.")
    return Project(Path.cwd())
