"""The commands that list, inspect and delete runs."""

from typing import Annotated

import typer

from axon.cli import options
from axon.cli.invocation import open_store, run_async
from axon.cli.progress import describe
from axon.cli.terminal import (
    ExitStatus,
    counted,
    exit_with_error,
    format_time,
    print_json,
    print_note,
    print_result,
    print_table,
)
from axon.events import Status
from axon.journal.runs import Run
from axon.usage import Usage

app = typer.Typer()

_HEADINGS = ("RUN", "STARTED (UTC)", "NAME", "TENANT", "STATUS", "STUCK ON", "TOKENS", "COST")


@app.command()
def runs(
    status: Annotated[Status | None, typer.Option(help="Only those with this status.")] = None,
    tenant: options.Tenant = None,
    as_json: options.AsJson = False,
) -> None:
    """List runs, newest first."""
    found = run_async(open_store().runs(status=status, tenant=tenant))
    if as_json:
        print_json([run.as_json() for run in found])
    else:
        print_table(_HEADINGS, [_cells(run) for run in found])


def _cells(run: Run) -> list[str]:
    return [
        run.id,
        format_time(run.created),
        run.name,
        run.tenant,
        run.status,
        run.stuck_on or "",
        _marked(f"{run.usage.tokens:,}", run.usage),
        _cost_cell(run.usage),
    ]


def _cost_cell(usage: Usage) -> str:
    amount = _marked(f"{usage.cost:.4f}", usage)
    if usage.cost_known:
        return amount
    if usage.cost:
        return f"{amount}+unknown"
    return "unknown"


def _marked(figure: str, usage: Usage) -> str:
    """Returns the figure, after a `~` if it holds an estimate."""
    if usage.estimated:
        return f"~{figure}"
    return figure


@app.command()
def audit(
    id: options.RunId,
    verify: Annotated[bool, typer.Option("--verify", help="Check every hash, and print the chain's head.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Show a run's audit chain, or verify it."""
    axon = open_store()
    if verify and (faults := run_async(axon.verify(id))):
        exit_with_error(f"The chain of run {id} is broken: {'; '.join(faults)}.", ExitStatus.FAILED)
    rows = run_async(axon.audit(id))
    if as_json:
        print_json([row.as_json() for row in rows])
    elif verify:
        print_result(f"The chain is whole: {len(rows)} rows, ending in {rows[-1].hash}")
    else:
        for row in rows:
            if line := describe(row.event, axon.project.config.currency):
                print_result(f"{row.seq:>4} {format_time(row.time)} {row.tag}  {line}")


@app.command()
def prune(
    ids: Annotated[list[str] | None, typer.Argument(metavar="[RUN]...", help="Only these runs.")] = None,
    tenant: options.Tenant = None,
    older_than: Annotated[str | None, typer.Option(metavar="AGE", help="Only those that ended 30d ago, say.")] = None,
) -> None:
    """Delete finished runs, by id, tenant or age."""
    deleted = run_async(open_store().prune(*ids or (), tenant=tenant, older_than=older_than))
    print_note(f"Deleted {counted(len(deleted), 'run')}.")
