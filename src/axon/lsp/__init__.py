"""The language server for `.axon` files.
It shows in an editor what `axon check` and `axon fmt` know."""

from collections.abc import Awaitable, Callable, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import TypeAlias

from axon.errors import ProjectError
from axon.lang import CheckedProgram

CheckProject: TypeAlias = Callable[[Path, Mapping[str, str]], Awaitable[CheckedProgram]]
"""Takes a project's root, and the texts that the editor holds by their paths from that root."""


def serve(check_project: CheckProject) -> None:
    """Speaks the Language Server Protocol on standard input and output until the editor leaves."""
    if find_spec("pygls") is None:
        raise ProjectError("The language server needs an extra. Install it: pip install 'axon-runtime[lsp]'")
    from axon.lsp.server import Server

    Server(check_project).run()
