"""The language server for `.axon` files. It shows in an editor what `axon check` and `axon fmt` know."""

from collections.abc import Awaitable, Callable, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import TypeAlias

from axon.errors import ConfigError
from axon.lang import CheckedProgram

CheckProject: TypeAlias = Callable[[Path, Mapping[str, str]], Awaitable[CheckedProgram]]
"""Checks a project. It takes the project's root, and the texts that the editor holds by their paths from that root."""


def serve(check_project: CheckProject) -> None:
    """Speaks the Language Server Protocol on standard input and output until the editor leaves."""
    if find_spec("pygls") is None:
        raise ConfigError("The language server needs an extra. Install it: pip install 'axon-runtime[lsp]'")
    from axon.lsp.server import AxonLanguageServer

    AxonLanguageServer(check_project).run()
