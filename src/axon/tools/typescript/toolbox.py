"""Declares the exports of TypeScript files as tools, and tells their process what to check."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

from axon.background import pipes
from axon.lang.names import unreserved
from axon.tools.checks import flaw
from axon.tools.context import Context, current_context
from axon.tools.declarations import check_namespace, merge
from axon.tools.grants import Grants
from axon.tools.names import needed
from axon.tools.tool import LoadedTool, Toolbox, ToolDeclined, current_key
from axon.tools.typescript.arguments import (
    ArgumentLocation,
    argument_locations,
    arguments_by_name,
    computed_arguments,
    parameter_types,
    with_changes,
)
from axon.tools.typescript.marks import is_untrusted, kind_of, refuse_stray_marks, without_marks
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
    may_read_context: bool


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
    refuse_stray_marks(read.comments, chain.from_iterable(file.functions for file in read.exports))
    # Deno has to read the tools' own code, wherever a link or an import has led.
    outside = [source for source in read.sources if not Path(source).resolve().is_relative_to(root)]
    grants = replace(grants, read=(*grants.read, *outside))
    files = [
        _ToolFile(
            number=number,
            path=path,
            exports=exported,
            writer=SignatureWriter(exported),
            may_read_context=str(path.resolve()) in read.context_readers,
        )
        for number, (path, exported) in enumerate(zip(paths, read.exports, strict=True))
    ]
    host = ToolHost(root, grants, manifests=[_manifest(file) for file in files])
    return merge(_toolbox(host, file) for file in files)


def _toolbox(host: ToolHost, file: _ToolFile) -> Toolbox:
    tools = tuple(_tool(host, file, index) for index in range(len(file.exports.functions)))
    types = needed(" ".join(file.writer.exported), file.writer.declarations)
    return Toolbox(tools, types, close=host.close)


def _tool(host: ToolHost, file: _ToolFile, index: int) -> LoadedTool:
    function = file.exports.functions[index]
    *owner, member = function.route
    namespace = unreserved(file.path.stem if owner in ([], ["default"]) else owner[0])
    check_namespace(namespace, file.path)
    name = f"{namespace}.{member}"
    signature = file.writer.signature(function)
    locations = argument_locations(function, file.exports.wire.shape)
    parameters = tuple(locations)
    address = {"file": file.number, "tool": index}
    fault_of_context = _context_check(function, file)
    return LoadedTool(
        name=name,
        signature=signature,
        doc=without_marks(function.doc, parameters),
        call=partial(_call, host, address, gets_context=fault_of_context is not None),
        types=needed(signature, file.writer.declarations),
        kind=kind_of(function, parameters),
        untrusted=is_untrusted(function),
        origin=function.origin,
        identity=_defined_name(function, file.path) or name,
        null_is_undefined=file.writer.returns_undefined(function),
        parameters=parameters,
        by_name=partial(_by_name, host, address, locations),
        parameter_types=parameter_types(function, file.exports.wire.shape, locations),
        computed_arguments=partial(computed_arguments, function, locations),
        with_changes=partial(with_changes, locations),
        check_result=partial(_check_result, host, address),
        fault_of_context=fault_of_context,
    )


def _context_check(function: exports.Function, file: _ToolFile) -> Callable[[Json], str | None] | None:
    """Returns a function's `LoadedTool.fault_of_context`."""
    if function.needs_context:
        return _fault_if_missing
    if file.may_read_context:
        return _no_fault
    return None


def _fault_if_missing(data: Json) -> str | None:
    if data is None:
        return "there is none"
    return None


def _no_fault(data: Json) -> None:
    return None


def _defined_name(function: exports.Function, tool_file: Path) -> str | None:
    """Returns `file.function` for where a function is defined, with the file relative to the tools' folder."""
    if function.definition is None:
        return None
    file, name = function.definition
    return f"{os.path.relpath(Path(file).with_suffix(''), tool_file.resolve().parent)}.{name}"


async def _call(host: ToolHost, address: Mapping[str, Json], arguments: list[Json], *, gets_context: bool) -> Json:
    # Any other tool's keyed results are shared between callers, so it must not reach the context by some other way.
    context: Json = None
    if gets_context:
        context = asdict(current_context.get(Context(None)))
    request = {"action": "call", **address, "key": current_key.get(None), "context": context}
    return await _request(host, request, arguments)


async def _by_name(
    host: ToolHost, address: Mapping[str, Json], locations: Mapping[str, ArgumentLocation], arguments: list[Json]
) -> dict[str, Json]:
    by_index = await _request(host, {"action": "compare", **address}, arguments)
    assert isinstance(by_index, dict)
    return arguments_by_name(locations, by_index)


async def _check_result(host: ToolHost, address: Mapping[str, Json], result: Json) -> Json:
    return await pipes.call(host.call({"action": "check", **address, "returned": result}))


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
