"""The `axon` command. Results go to standard output, and all else to standard error.

Each command imports what it needs when it runs, so that `axon --help` is quick. A command's docstring is its help text.
"""

import os
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from axon.cli import cluster, declarations, journal, login, memories, requests, runs, service, tokens
from axon.cli.terminal import ExitStatus, exit_with_error, print_note, print_result
from axon.errors import AxonError, CheckFailed, OutputTypeError, ProjectError
from axon.platforms import platform_problem

_COMMANDS_FOR_ANY_FOLDER = ("init", "fmt", "lsp", "mcp")

app = typer.Typer(
    help="Typed requests and declared agents.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in (requests, declarations, runs, journal, service, cluster, login):
    app.add_typer(commands.app)
app.add_typer(memories.app, name="memory")
app.add_typer(tokens.app, name="token")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print_result(f"axon {version('axon-runtime')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    if context.invoked_subcommand not in _COMMANDS_FOR_ANY_FOLDER:
        _warn_if_in_a_subfolder()


def _warn_if_in_a_subfolder() -> None:
    """Warns of a command in a project's subfolder, where it would quietly find no tools, agents or runs."""
    from axon.project.files import is_project

    if is_project(Path()):
        return
    for folder in Path.cwd().parents:
        if os.access(folder / "axon.toml", os.R_OK):
            warning = f"warning: this folder is inside the project {folder}. To use that project, run this there."
            print_note(warning, "yellow")
            return


def main() -> None:
    """Runs the command that `sys.argv` names, and turns any error into a message and an exit status."""
    if problem := platform_problem():
        exit_with_error(problem, ExitStatus.USAGE)
    try:
        os.fsencode(" ".join(sys.argv[1:])).decode()
    except UnicodeDecodeError:
        exit_with_error("An argument is not UTF-8 text.", ExitStatus.USAGE)
    try:
        app()
    except CheckFailed as error:  # Each of its diagnostics has a label of its own.
        print_note(str(error), "red")
        sys.exit(ExitStatus.USAGE)
    except (ProjectError, OutputTypeError) as error:
        exit_with_error(str(error), ExitStatus.USAGE)
    except AxonError as error:
        exit_with_error(str(error), ExitStatus.FAILED)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except Exception as error:
        if os.environ.get("AXON_DEBUG"):
            raise
        exit_with_error(_describe_unexpected(error), ExitStatus.FAILED)


def _describe_unexpected(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:  # Such as a full disk under standard output.
        if error.filename:
            return f"{error.filename}: {error.strerror}."
        return f"{error.strerror}."
    return f"{type(error).__name__}: {error}\nThis is a fault in Axon. Set AXON_DEBUG=1 for the traceback."
