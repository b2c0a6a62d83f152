"""What every command does around its work: it opens the project, and runs an event loop that signals end cleanly."""

import asyncio
import os
import signal
from collections.abc import Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from axon.cli.terminal import print_note, reserve_stdout

if TYPE_CHECKING:
    from axon.app import Axon
    from axon.project.declarations import Declarations
    from axon.project.project import Project

T = TypeVar("T")


def open_project(*, model: str | None = None, servers: bool = True, production: bool = False) -> "Project":
    """Returns the project in the current folder, with what `app` in `axon.toml` names.

    Call it outside an event loop, since the module of that `app` may run one as it is imported.
    """
    from axon.project.project import Project

    reserve_stdout()  # That module may print, too.
    return Project.open(Path.cwd(), model=model, servers=servers, production=production, withholds_secret=True)


def open_axon(model: str | None = None) -> "Axon":
    """Returns the Python API for the project in the current folder."""
    from axon.cli.command_axon import CommandAxon

    return CommandAxon(open_project(model=model))


def open_store() -> "Axon":
    """Returns the Python API for a command that executes nothing. It imports no `app`, so a broken one is no bar."""
    from axon.cli.command_axon import CommandAxon
    from axon.project.project import Project

    return CommandAxon(Project(Path()))


def print_warnings(declarations: "Declarations") -> None:
    """Prints the checker's warnings, if it has any."""
    if warnings := declarations.report():
        print_note(f"{warnings}\n", "yellow")


def run_async(work: Coroutine[Any, Any, T]) -> T:
    """Runs a command's work as `asyncio.run` does, with standard output kept for the command's results.

    SIGTERM interrupts it as cleanly as Ctrl-C does: the first cancels the work, the second does not wait for that,
    and both end in `KeyboardInterrupt`. SIGINT is left alone, since a command that a shell script has started with `&`
    must go on ignoring it.
    """
    reserve_stdout()
    own_pid = os.getpid()
    terminated = False

    async def main() -> T:
        loop = asyncio.get_running_loop()
        task = asyncio.current_task()
        assert task

        def on_sigterm(*_: object) -> None:
            nonlocal terminated
            if os.getpid() != own_pid:  # A worker that a tool has forked inherits this handler, and should just end.
                signal.signal(signal.SIGTERM, signal.SIG_DFL)
                signal.raise_signal(signal.SIGTERM)
            if terminated or task.done():
                raise KeyboardInterrupt
            terminated = True
            loop.call_soon_threadsafe(task.cancel)

        signal.signal(signal.SIGTERM, on_sigterm)
        return await work

    try:
        return asyncio.run(main())
    except asyncio.CancelledError:
        if terminated:
            raise KeyboardInterrupt from None
        raise
