"""The `axon` command. Values go to standard output, and all else to standard error.
Each command imports what it needs when it runs, so that `axon --help` is quick."""

import os
import signal
import sys

import typer

from axon.cli import cluster, declarations, journal, mcp, memories, requests, runs, service
from axon.cli.terminal import fail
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
