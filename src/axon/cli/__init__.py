"""The `axon` command. Values go to standard output, and all else to standard error.
Each command imports what it needs when it runs, so that `axon --help` is quick."""

import os
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from axon.cli import cluster, declarations, journal, mcp, memories, requests, runs, service
from axon.cli.terminal import fail, say, show
from axon.errors import AxonError, OutputTypeError, ProjectError

app = typer.Typer(
    help="Typed requests and declared agents.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in (requests, declarations, runs, journal, service, cluster, mcp):
    app.add_typer(commands.app)
app.add_typer(memories.app, name="memory")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        show(f"axon {version('axon-runtime')}")
        raise typer.Exit


@app.callback()
def _start(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """Warns of a command in a project's subfolder, where it would quietly find no tools, agents or runs."""
    from axon.project.files import is_project

    if context.invoked_subcommand in ("init", "fmt", "lsp", "mcp") or is_project(Path()):
        return
    if outer := next((folder for folder in Path.cwd().parents if os.access(folder / "axon.toml", os.R_OK)), None):
        say(f"warning: this folder is inside the project {outer}. To use that project, run this there.", "yellow")


def main() -> None:
    try:
        os.fsencode(" ".join(sys.argv[1:])).decode()
    except UnicodeDecodeError:
        fail("An argument is not UTF-8 text.", 2)
    try:
        app()
    except AxonError as error:
        fail(str(error), 2 if isinstance(error, ProjectError | OutputTypeError) else 1)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except Exception as error:
        if os.environ.get("AXON_DEBUG"):
            raise
        if isinstance(error, OSError) and error.strerror:  # Such as a full disk under standard output.
            fail(f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}.", 1)
        fail(f"{type(error).__name__}: {error}\nThis is a fault in Axon. Set AXON_DEBUG=1 for the traceback.", 1)
