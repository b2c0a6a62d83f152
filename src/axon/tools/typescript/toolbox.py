"""Declares the exports of TypeScript files as tools, and tells their process what to check."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from axon.background import pipes
from axon.tools.checks import flaw
from axon.tools.declarations import check_namespace, merge
from axon.tools.grants import Grants
from axon.tools.names import needed
from axon.tools.tool import Tool, Toolbox, ToolDeclined, current_key
from axon.tools.typescript.arguments import Source, named, sources_of
from axon.tools.typescript.marks import kind_of, refuse_stray_keys, without_marks
from axon.tools.typescript.process import Host
from axon.tools.typescript.types import Spelling
from axon.typescript import exports
from axon.typescript.shape import dump
from axon.values import Json


async def load_files(root: Path, paths: Sequence[Path], grants: Grants) -> Toolbox:
    """The functions of each file, in a namespace named after it; its objects, each a namespace; and its types.

    No tool's code runs, and no process is started for it, until the first call.
    """
    paths = [path.absolute() for path in paths if not path.name.startswith("_") and not path.name.endswith(".d.ts")]
    if not paths:
        return Toolbox()
    root = root.resolve()
    read = await exports.read([path.resolve() for path in paths])
    files = read.exports
    refuse_stray_keys(read.comments, (function for file in files for function in file.functions))
    # Deno has to read the tools' own code, wherever a link or an import has led.
    outside = [source for source in read.sources if not Path(source).resolve().is_relative_to(root)]
    grants = replace(grants, read=(*grants.read, *outside))
    spellings = [Spelling(file) for file in files]
    host = Host(root, grants, [_manifest(*each) for each in zip(paths, files, spellings, strict=True)])
    return merge(_toolbox(host, number, *each) for number, each in enumerate(zip(paths, files, spellings, strict=True)))


def _toolbox(host: Host, number: int, path: Path, file: exports.Exports, spelling: Spelling) -> Toolbox:
    tools = []
    for position, function in enumerate(file.functions):
        *owner, name = function.route
        namespace = path.stem if owner in ([], ["default"]) else owner[0]
        check_namespace(namespace, path)
        signature = spelling.signature(function)
        sources = sources_of(function, file.wire.shape)
        parameters = tuple(sources)
        address = {"file": number, "tool": position}
        tools.append(
            Tool(
                f"{namespace}.{name}",
                signature,
                without_marks(function.doc, parameters),
                partial(_call, host, address),
                needed(signature, spelling.declarations),
                kind=kind_of(function, parameters),
                origin=function.origin,
                identity=_defined_name(function, path) or f"{namespace}.{name}",
                null_is_undefined=spelling.returns_undefined(function),
                parameters=parameters,
                by_name=partial(_by_name, host, address, sources),
            )
        )
    return Toolbox(tuple(tools), needed(" ".join(spelling.exported), spelling.declarations), host.close)


def _defined_name(function: exports.Function, tool_file: Path) -> str | None:
    if function.definition is None:
        return None
    file, name = function.definition
    return f"{os.path.relpath(Path(file).with_suffix(''), tool_file.resolve().parent)}.{name}"


async def _call(host: Host, address: Mapping[str, Json], arguments: list[Json]) -> Json:
    return await _ask(host, {"action": "call", **address, "key": current_key.get(None)}, arguments)


async def _by_name(
    host: Host, address: Mapping[str, Json], sources: Mapping[str, Source], arguments: list[Json]
) -> dict[str, Json]:
    by_position = await _ask(host, {"action": "compare", **address}, arguments)
    assert isinstance(by_position, dict)
    return named(sources, by_position)


async def _ask(host: Host, request: Mapping[str, Json], arguments: list[Json]) -> Json:
    if problem := flaw(arguments, "arguments"):
        raise ToolDeclined(f"The arguments were refused: {problem}")
    return await pipes.call(host.call({**request, "given": arguments}))


def _manifest(path: Path, file: exports.Exports, spelling: Spelling) -> Json:
    """What the process needs to call the file's tools and to check what goes in and out."""
    return {
        "url": path.resolve().as_uri(),
        "shape": json.loads(dump(file.wire.shape)),
        "standIns": {str(index): kind for index, kind in file.wire.stand_ins.items()},
        "tools": [
            {
                "route": list(function.route),
                "result": function.result,
                "mayReturnUndefined": function.may_return_undefined,
                "parameters": [
                    {
                        "name": one.name,
                        "type": one.type,
                        "mayBeUndefined": one.may_be_undefined,
                        "takesNull": spelling.takes_null(one.type),
                        "isRest": one.is_rest,
                        "defaults": asdict(one.defaults),
                    }
                    for one in function.parameters
                ],
            }
            for function in file.functions
        ],
    }
