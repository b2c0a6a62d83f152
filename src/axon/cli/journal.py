"""The commands that list, inspect and delete runs."""

from typing import Annotated

import typer

from axon.cli import options
from axon.cli.progress import describe
from axon.cli.terminal import fail, say, show, show_json, show_table
from axon.events import Status
from axon.journal.runs import Run

app = typer.Typer()


@app.command()
def runs(
    status: Annotated[Status | None, typer.Option(help="Only those with this status.")] = None,
    tenant: options.Tenant = None,
    as_json: options.AsJson = False,
) -> None:
    """List runs, newest first."""
    found = options.complete(options.project().runs(status=status, tenant=tenant))
    if as_json:
        return show_json([run.as_json() for run in found])
    return show_table(
        ("RUN", "STARTED (UTC)", "NAME", "TENANT", "STATUS", "STUCK ON", "TOKENS", "COST"), [*map(_row, found)]
    )


def _row(run: Run) -> list[str]:
    used = f"{run.usage.tokens:,}", f"{run.usage.cost:.4f}"
    return [run.id, run.created[:19], run.name, run.tenant, run.status, run.stuck_on or "", *used]


@app.command()
def audit(
    id: options.RunId,
    verify: Annotated[bool, typer.Option("--verify", help="Check every hash, and print the chain's head.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Show a run's audit chain, or verify it."""
    axon = options.project()
    if verify and (faults := options.complete(axon.verify(id))):
        fail(f"The chain of run {id} is broken: {'; '.join(faults)}.", 1)
    rows = options.complete(axon.audit(id))
    if as_json:
        show_json([row.as_json() for row in rows])
    elif verify:
        show(f"The chain is whole: {len(rows)} rows, ending in {rows[-1].hash}")
    else:
        for row in rows:
            if line := describe(row.event, axon.project.config.currency):
                show(f"{row.seq:>4} {row.time[:19]} {row.tag}  {line}")


@app.command()
def prune(
    ids: Annotated[list[str] | None, typer.Argument(metavar="[RUN]...", help="Only these runs.")] = None,
    tenant: options.Tenant = None,
    older_than: Annotated[str | None, typer.Option(metavar="AGE", help="Only those that ended 30d ago, say.")] = None,
) -> None:
    """Delete finished runs, by id, tenant or age."""
    deleted = options.complete(options.project().prune(*ids or (), tenant=tenant, older_than=older_than))
    say(f"Deleted {len(deleted)} run{'s' * (len(deleted) != 1)}.")
