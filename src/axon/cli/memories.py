"""`axon memory`: list, export and delete what agents have remembered."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from axon.cli import options
from axon.cli.progress import brief
from axon.cli.terminal import say, show_json, show_table
from axon.errors import ProjectError

if TYPE_CHECKING:
    from axon.memory import Memory

app = typer.Typer(help="List, export and delete memories.", no_args_is_help=True)

Name = Annotated[str | None, typer.Option("--name", help="Only those of this declared memory.")]


def _when(memory: "Memory") -> str:
    return datetime.fromtimestamp(memory.time, UTC).isoformat(timespec="seconds")


@app.command("list")
def list_(name: Name = None, tenant: options.Tenant = None) -> None:
    """List memories, oldest first."""
    found = options.complete(options.project().project.memories.list(name, tenant))
    rows = [(each.id, _when(each)[:19], each.name, each.tenant, each.scope, brief(each.text)) for each in found]
    show_table(("ID", "KEPT (UTC)", "MEMORY", "TENANT", "SCOPE", "TEXT"), rows)


@app.command()
def export(name: Name = None, tenant: options.Tenant = None) -> None:
    """Print memories in full, as JSON."""
    found = options.complete(options.project().project.memories.list(name, tenant))
    show_json([vars(memory) | {"time": _when(memory)} for memory in found])


@app.command()
def delete(
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Only these memories.")] = None,
    name: Name = None,
    tenant: options.Tenant = None,
) -> None:
    """Delete memories, and say which runs still quote them."""
    if not ids and name is None and tenant is None:
        raise ProjectError("Say which memories to delete: by id, --name or --tenant.")
    project = options.project().project
    deleted = options.complete(project.memories.delete(ids or None, name, tenant))
    say(f"Deleted {len(deleted)} {'memory' if len(deleted) == 1 else 'memories'}.")
    if quoting := options.complete(project.journal.quoting({(memory.tenant, memory.text) for memory in deleted})):
        say(f"The journals of some runs still quote them. To delete those too:\n  axon prune {' '.join(quoting)}")
    if missing := sorted({*(ids or ())} - {memory.id for memory in deleted}):
        raise ProjectError(f"There is no memory {', '.join(missing)}. `axon memory list` lists them.")
