"""Opens the parts of a project that its settings and the environment name: its journal and its tools."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

from axon.errors import ConfigError, ToolDefinitionError
from axon.journal.journal import Journal
from axon.journal.outbox import NoticeWatcher
from axon.journal.presence import Presence
from axon.project.config import McpSettings
from axon.project.files import read_text, tool_files
from axon.storage.sqlite import Sqlite
from axon.tools.declarations import merge
from axon.tools.grants import Grants
from axon.tools.tool import Toolbox

STATE_FOLDER = ".axon"
"""The folder in which a project on one machine keeps its store."""


def temporal_address() -> str | None:
    """Returns Temporal's address if the environment names a cluster, and otherwise None."""
    url = os.environ.get("AXON_DATABASE_URL")
    address = os.environ.get("AXON_TEMPORAL")
    if url and not address:
        raise ConfigError("AXON_DATABASE_URL is set, but AXON_TEMPORAL is not. Set both for a cluster, or neither.")
    if address and not url:
        raise ConfigError("AXON_TEMPORAL is set, but AXON_DATABASE_URL is not. Set both for a cluster, or neither.")
    if not address:
        return None
    if not (find_spec("psycopg") and find_spec("temporalio")):
        raise ConfigError("A cluster needs an extra. Install it: pip install 'axon-runtime[cluster]'")
    return address


def local_journal(root: Path, on_notice: NoticeWatcher | None = None) -> Journal:
    """Returns the journal in the project's own SQLite file."""
    folder = root / STATE_FOLDER
    return Journal(Sqlite(folder / "axon.db"), Presence(folder / "owners"), on_notice)


def open_journal(root: Path, on_notice: NoticeWatcher | None = None) -> Journal:
    """Returns the project's journal: in a cluster's PostgreSQL if the environment names one, or else in SQLite."""
    if not temporal_address():
        return local_journal(root, on_notice)
    from axon.storage.postgres import Postgres

    return Journal(Postgres(os.environ["AXON_DATABASE_URL"]), None, on_notice)


async def load_tools(
    root: Path, functions: Sequence[Callable[..., object]], grants: Grants, servers: Mapping[str, McpSettings]
) -> Toolbox:
    """Loads the project's tool files, the caller's functions and the MCP servers' tools, all at once.

    If one of them fails, the others are closed again.
    """
    files = tool_files(root)
    python_files = [path for path in files if path.suffix == ".py"]
    typescript_files = [path for path in files if path.suffix == ".ts"]
    if typescript_files:
        for path in typescript_files[0].parent.glob("[!.]*.ts"):
            # The compiler and Deno would quietly replace each byte that is not UTF-8.
            read_text(path, ToolDefinitionError)
    loading: list[Awaitable[Toolbox]] = [_connect(root, name, server) for name, server in servers.items()]
    if typescript_files:
        from axon.tools.typescript import load_files

        loading.append(load_files(root, typescript_files, grants))
    if python_files or functions:
        loading.append(asyncio.to_thread(_load_python, root, python_files, functions))
    results = await asyncio.gather(*loading, return_exceptions=True)
    toolboxes = [result for result in results if isinstance(result, Toolbox)]
    try:
        for result in results:
            if isinstance(result, BaseException):
                raise result
        return merge(toolboxes)
    except BaseException:
        for toolbox in toolboxes:
            toolbox.close()
        raise


def _load_python(root: Path, paths: Sequence[Path], functions: Sequence[Callable[..., object]]) -> Toolbox:
    from axon.tools.python import from_function, load_file

    toolboxes = [load_file(path, root) for path in paths]
    toolboxes += [from_function(function) for function in functions]
    return merge(toolboxes)


async def _connect(root: Path, name: str, settings: McpSettings) -> Toolbox:
    from axon.project.mcp_servers import resolve_server
    from axon.tools.mcp import connect

    return await connect(resolve_server(root, name, settings))
