"""`axon token`: add, list and revoke the named tokens of the service."""

from typing import TYPE_CHECKING, Annotated

import typer

from axon.cli import options
from axon.cli.invocation import open_store, run_async
from axon.cli.terminal import format_time, print_json, print_note, print_result, print_table
from axon.service.callers import Role

if TYPE_CHECKING:
    from axon.service.tokens import TokenRecord, TokenStore

app = typer.Typer(help="Add, list and revoke tokens for the service.", no_args_is_help=True)

TokenName = Annotated[str, typer.Argument(metavar="NAME", help="The holder, as the audit chain will name them.")]

_HEADINGS = ("NAME", "ROLE", "TENANT", "ADDED (UTC)", "REVOKED (UTC)")


@app.command()
def add(
    name: TokenName,
    role: Annotated[Role, typer.Option(help="run starts and cancels, review decides, admin does both. All read.")],
    tenant: Annotated[str | None, typer.Option(help="The only tenant that the token may learn of.")] = None,
) -> None:
    """Make a token, and print it. A running service takes it at once."""
    print_result(run_async(_open_store().add(name, role, tenant)))
    print_note("Only its hash is stored, so the token cannot be shown again.")


@app.command("list")
def list_(as_json: options.AsJson = False) -> None:
    """List tokens, oldest first."""
    records = run_async(_open_store().records())
    if as_json:
        print_json([vars(record) for record in records])
    else:
        print_table(_HEADINGS, [_cells(record) for record in records])


def _cells(record: "TokenRecord") -> list[str]:
    revoked = format_time(record.revoked) if record.revoked else ""
    return [record.name, record.role, record.tenant or "(all)", format_time(record.created), revoked]


@app.command()
def revoke(name: TokenName) -> None:
    """End a token. A running service refuses it at once."""
    run_async(_open_store().revoke(name))
    print_note(f"Revoked the token {name}.")


def _open_store() -> "TokenStore":
    from axon.service.tokens import TokenStore

    return TokenStore(open_store().project.journal.database)
