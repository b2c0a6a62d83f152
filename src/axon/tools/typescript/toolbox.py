"""Declares the exports of TypeScript files as tools, and tells their process what to check."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

from axon.background import pipes
from axon.tools.checks import flaw
from axon.tools.declarations import check_namespace, merge
from axon.tools.grants import Grants
from axon.tools.names import needed
from axon.tools.tool import Tool, Toolbox, ToolDeclined, current_key
from axon.tools.typescript.arguments import (
    ArgumentLocation,
    argument_locations,
    arguments_by_name,
    computed_arguments,
    parameter_types,
    with_changes,
)
from axon.tools.typescript.marks import kind_of, refuse_stray_keys, without_marks
from axon.tools.typescript.process import ToolHost
from axon.tools.typescript.types import SignatureWriter
from axon.typescript import exports
from axon.typescript.shape import dump
from axon.values import Json


@dataclass(frozen=True)
class _ToolFile:
    """A file of tools, as the compiler has read it."""

    number: int
    """Its index among the manifests that the process gets."""
    path: Path
    exports: exports.Exports
    writer: SignatureWriter


async def load_files(root: Path, paths: Sequence[Path], grants: Grants) -> Toolbox:
    """Returns the tools and the types of TypeScript files, in the project at `root`.

    A file's functions are in a namespace named after it, and each of its objects is a namespace of its own.
    No tool's code runs, and no process is started for it, until the first call.
    """
    paths = [path.absolute() for path in paths if not path.name.startswith("_") and not path.name.endswith(".d.ts")]
    if not paths:
        return Toolbox()
    root = root.resolve()
    read = await exports.read([path.resolve() for path in paths])
    refuse_stray_keys(read.comments, chain.from_iterable(file.functions for file in read.exports))
    # Deno has to read the tools' own code, wherever a link or an import has led.
    outside = [source for source in read.sources if not Path(source).resolve().is_relative_to(root)]
    grants = replace(grants, read=(*grants.read, *outside))
    files = [
        _ToolFile(number, path, exported, SignatureWriter(exported))
        for number, (path, exported) in enumerate(zip(paths, read.exports, strict=True))
    ]
    host = ToolHost(root, grants, manifests=[_manifest(file) for file in files])
    return merge(_toolbox(host, file) for file in files)


def _toolbox(host: ToolHost, file: _ToolFile) -> Toolbox:
    tools = tuple(_tool(host, file, index) for index in range(len(file.exports.functions)))
    types = needed(" ".join(file.writer.exported), file.writer.declarations)
    return Toolbox(tools, types, close=host.close)


def _tool(host: ToolHost, file: _ToolFile, index: int) -> Tool:
    function = file.exports.functions[index]
    *owner, member = function.route
    namespace = file.path.stem if owner in ([], ["default"]) else owner[0]
    check_namespace(namespace, file.path)
    name = f"{namespace}.{member}"
    signature = file.writer.signature(function)
    locations = argument_locations(function, file.exports.wire.shape)
    parameters = tuple(locations)
    address = {"file": file.number, "tool": index}
    return Tool(
        name=name,
        signature=signature,
        doc=without_marks(function.doc, parameters),
        call=partial(_call, host, address),
        types=needed(signature, file.writer.declarations),
        kind=kind_of(function, parameters),
        origin=function.origin,
        identity=_defined_name(function, file.path) or name,
        null_is_undefined=file.writer.returns_undefined(function),
        parameters=parameters,
        by_name=partial(_by_name, host, address, locations),
        parameter_types=parameter_types(function, file.exports.wire.shape, locations),
        computed_arguments=partial(computed_arguments, function, locations),
        with_changes=partial(with_changes, locations),
    )


def _defined_name(function: exports.Function, tool_file: Path) -> str | None:
    """Returns `file.function` for where a function is defined, with the file relative to the tools' folder."""
    if function.definition is None:
        return None
    file, name = function.definition
    return f"{os.path.relpath(Path(file).with_suffix(''), tool_file.resolve().parent)}.{name}"


async def _call(host: ToolHost, address: Mapping[str, Json], arguments: list[Json]) -> Json:
    return await _request(host, {"action": "call", **address, "key": current_key.get(None)}, arguments)


async def _by_name(
    host: ToolHost, address: Mapping[str, Json], locations: Mapping[str, ArgumentLocation], arguments: list[Json]
) -> dict[str, Json]:
    by_index = await _request(host, {"action": "compare", **address}, arguments)
    assert isinstance(by_index, dict)
    return arguments_by_name(locations, by_index)


async def _request(host: ToolHost, request: Mapping[str, Json], arguments: list[Json]) -> Json:
    if problem := flaw(arguments, "arguments"):
        raise ToolDeclined(f"The arguments were refused: {problem}")
    return await pipes.call(host.call({**request, "given": arguments}))


def _manifest(file: _ToolFile) -> Json:
    """Returns what host.js needs to call a file's tools, and to check their arguments and results."""
    wire = file.exports.wire
    return {
        "url": file.path.resolve().as_uri(),
        "shape": json.loads(dump(wire.shape)),
        "standIns": {str(index): kind for index, kind in wire.stand_ins.items()},
        "tools": [_tool_manifest(function, file.writer) for function in file.exports.functions],
    }


def _tool_manifest(function: exports.Function, writer: SignatureWriter) -> Json:
    return {
        "route": list(function.route),
        "result": function.result,
        "mayReturnUndefined": function.may_return_undefined,
        "parameters": [
            {
                "name": parameter.name,
                "type": parameter.type,
                "mayBeUndefined": parameter.may_be_undefined,
                "takesNull": writer.takes_null(parameter.type),
                "isRest": parameter.is_rest,
                "defaults": asdict(parameter.defaults),
            }
            for parameter in function.parameters
        ],
    }
