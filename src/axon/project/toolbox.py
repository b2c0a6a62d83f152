"""Gathers a project's tools: its files, the caller's functions and its MCP servers."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path

from axon.project.config import Server, expand
from axon.project.files import read_text, tool_files
from axon.tools.declarations import merge
from axon.tools.grants import Grants
from axon.tools.tool import Toolbox


async def load_tools(
    root: Path, functions: Sequence[Callable[..., object]], grants: Grants, servers: Mapping[str, Server]
) -> Toolbox:
    files = tool_files(root)
    python, typescript = ([path for path in files if path.suffix == suffix] for suffix in (".py", ".ts"))
    for path in typescript[0].parent.glob("[!.]*.ts") if typescript else ():
        read_text(path)  # The compiler and Deno would quietly replace each byte that is not UTF-8.
    loading: list[Awaitable[Toolbox]] = [_connect(root, name, server) for name, server in servers.items()]
    if typescript:
        from axon.tools.typescript import load_files

        loading.append(load_files(root, typescript, grants))
    if python or functions:
        loading.append(asyncio.to_thread(_load_python, root, python, functions))
    results = await asyncio.gather(*loading, return_exceptions=True)
    boxes = [result for result in results if isinstance(result, Toolbox)]
    try:
        for result in results:
            if isinstance(result, BaseException):
                raise result
        return merge(boxes)
    except BaseException:
        for box in boxes:
            box.close()
        raise


def _load_python(root: Path, paths: Sequence[Path], functions: Sequence[Callable[..., object]]) -> Toolbox:
    from axon.tools.python import from_function, load_file

    return merge([*(load_file(path, root) for path in paths), *map(from_function, functions)])


async def _connect(root: Path, name: str, server: Server) -> Toolbox:
    from axon.tools.mcp import McpServer, connect

    env, headers = ({key: expand(text) for key, text in given.items()} for given in (server.env, server.headers))
    command, url = tuple(map(expand, server.command)), server.url and expand(server.url)
    return await connect(McpServer(name, command, url, env, headers, root / server.cwd))
