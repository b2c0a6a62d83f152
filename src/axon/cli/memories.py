"""`axon memory`: list, export and delete what agents have remembered."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from axon.cli import options
from axon.cli.invocation import open_store, run_async
from axon.cli.progress import format_value
from axon.cli.terminal import counted, format_time, print_json, print_note, print_table
from axon.errors import InvalidInput

if TYPE_CHECKING:
    from axon.memory import Memory

app = typer.Typer(help="List, export and delete memories.", no_args_is_help=True)

MemoryName = Annotated[str | None, typer.Option("--name", help="Only those of this declared memory.")]

_HEADINGS = ("ID", "KEPT (UTC)", "MEMORY", "TENANT", "SCOPE", "UNTRUSTED", "TEXT")


@app.command("list")
def list_(name: MemoryName = None, tenant: options.Tenant = None) -> None:
    """List memories, oldest first."""
    found = run_async(open_store().project.memories.list(name, tenant))
    print_table(_HEADINGS, [_cells(memory) for memory in found])


def _cells(memory: "Memory") -> list[str]:
    kept = format_time(_timestamp(memory))
    return [
        memory.id,
        kept,
        memory.name,
        memory.tenant,
        memory.scope,
        memory.untrusted or "",
        format_value(memory.text),
    ]


def _timestamp(memory: "Memory") -> str:
    return datetime.fromtimestamp(memory.time, UTC).isoformat(timespec="seconds")


@app.command()
def export(name: MemoryName = None, tenant: options.Tenant = None) -> None:
    """Print memories in full, as JSON."""
    found = run_async(open_store().project.memories.list(name, tenant))
    print_json([vars(memory) | {"time": _timestamp(memory)} for memory in found])


@app.command()
def delete(
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Only these memories.")] = None,
    name: MemoryName = None,
    tenant: options.Tenant = None,
) -> None:
    """Delete memories, and say which runs still quote them."""
    if not ids and name is None and tenant is None:
        raise InvalidInput("Say which memories to delete: by id, --name or --tenant.")
    project = open_store().project
    deleted = run_async(project.memories.delete(ids or None, name, tenant))
    print_note(f"Deleted {counted(len(deleted), 'memory', 'memories')}.")

    texts = {(memory.tenant, memory.text) for memory in deleted}
    if quoting := run_async(project.journal.quoting(texts)):
        print_note("The journals of some runs still quote them. To delete those too:")
        print_note(f"  axon prune {' '.join(quoting)}")
    if missing := sorted(set(ids or ()) - {memory.id for memory in deleted}):
        raise InvalidInput(f"There is no memory {', '.join(missing)}. `axon memory list` lists them.")
