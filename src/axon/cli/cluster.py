"""The commands that only a cluster has: `worker` and `migrate`."""

import os
from typing import TYPE_CHECKING, Annotated

import typer

from axon.cli.invocation import open_project, open_store, print_warnings, run_async
from axon.cli.terminal import ExitStatus, exit_with_error, print_note, print_result
from axon.errors import ConfigError, ProjectError

if TYPE_CHECKING:
    from axon.cluster.migrate import Migrated
    from axon.project.project import Project

app = typer.Typer()


@app.command()
def worker(
    concurrency: Annotated[int, typer.Option(min=1, metavar="N", help="The most runs to work on at once.")] = 100,
) -> None:
    """Work on a cluster's runs. Start as many as you need."""
    _require_cluster("axon worker")
    os.environ.pop("AXON_TOKEN", None)  # A worker often has the service's environment, and its tools would inherit it.
    run_async(_work(open_project(), concurrency))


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
        print_warnings(declarations)
        start_logging()
        queue = await TemporalQueue.of(project)
        observer = telemetry.from_environment()
        runner = Runner(project, observer)
        project.notices.watch()
        await run_worker(
            runner,
            declarations,
            queue,
            concurrency=concurrency,
            on_ready=lambda: print_result(f"Working on {queue.name}"),
        )
        observer.flush()
    finally:
        await project.close()


@app.command()
def migrate() -> None:
    """Move the runs, memories and tokens in .axon/ to the cluster's PostgreSQL. It is safe to repeat."""
    _require_cluster("axon migrate")
    moved = run_async(_migrate(open_store().project))
    if not moved:
        print_note("There is nothing left to move.")
        return
    counts = f"{moved.runs:,} run(s) and {moved.memories:,} memories"
    print_note(f"Moved {counts}. The old file is kept, and takes no more runs.")
    if moved.broken:
        message = f"The chains of these runs do not verify: {' '.join(moved.broken)}. See `axon audit RUN --verify`."
        exit_with_error(message, ExitStatus.FAILED)


async def _migrate(project: "Project") -> "Migrated | None":
    from axon.cluster.migrate import migrate_store
    from axon.project.parts import STATE_FOLDER, local_journal

    local = local_journal(project.root)
    try:
        if not any((project.root / STATE_FOLDER).glob("*.db")):
            return None
        return await migrate_store(local, project.journal)
    finally:
        await local.database.close()
        await project.close()


def _require_cluster(command: str) -> None:
    """Refuses `command` if the environment names no cluster."""
    from axon.project.parts import temporal_address

    if not temporal_address():
        raise ConfigError(f"`{command}` needs a cluster. Set AXON_DATABASE_URL and AXON_TEMPORAL.")
