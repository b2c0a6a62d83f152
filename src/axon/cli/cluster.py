"""The commands that only a cluster has."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from axon.cli import options
from axon.cli.terminal import fail, say, show
from axon.errors import ProjectError

if TYPE_CHECKING:
    from axon.cluster.migrate import Migrated
    from axon.project.project import Project

app = typer.Typer()


@app.command()
def worker(
    concurrency: Annotated[int, typer.Option(min=1, metavar="N", help="The most runs to work on at once.")] = 100,
) -> None:
    """Work on a cluster's runs. Start as many as you need."""
    options.complete(_work(_clustered("axon worker"), concurrency))


async def _work(project: "Project", concurrency: int) -> None:
    from axon.cluster.queue import TemporalQueue
    from axon.cluster.worker import run_worker
    from axon.runs.runner import Runner
    from axon.service import telemetry
    from axon.service.process_setup import start_logging

    project.warm()
    try:
        declarations = await project.declarations()
        if not declarations.registry.kinds:
            raise ProjectError(f"{project.root} declares nothing to work on. Start the worker in the project's folder.")
        if warnings := declarations.report():
            say(f"{warnings}\n", "yellow")
        start_logging()
        queue = await TemporalQueue.of(project)
        observer = telemetry.from_environment()
        runner = Runner(project, observer)
        await run_worker(
            runner, declarations, queue, concurrency=concurrency, on_ready=lambda: show(f"Working on {queue.name}")
        )
        observer.flush()
    finally:
        await project.close()


@app.command()
def migrate() -> None:
    """Move the runs and memories in .axon/ to the cluster's PostgreSQL. It is safe to repeat."""
    if not (moved := options.complete(_migrate(_clustered("axon migrate")))):
        return say("There is nothing left to move.")
    say(f"Moved {moved.runs:,} run(s) and {moved.memories:,} memories. The old file is kept, and takes no more runs.")
    if moved.broken:
        fail(f"The chains of these runs do not verify: {' '.join(moved.broken)}. See `axon audit RUN --verify`.", 1)
    return None


async def _migrate(project: "Project") -> "Migrated | None":
    from axon.cluster.migrate import migrate_store
    from axon.project.parts import STATE_FOLDER, local_journal

    local = local_journal(project.root)
    try:
        return await migrate_store(local, project.journal) if any((project.root / STATE_FOLDER).glob("*.db")) else None
    finally:
        await local.database.close()
        await project.close()


def _clustered(command: str) -> "Project":
    from axon.project.parts import temporal_address
    from axon.project.project import Project

    if not temporal_address():
        raise ProjectError(f"`{command}` needs a cluster. Set AXON_DATABASE_URL and AXON_TEMPORAL.")
    return Project(Path.cwd())
