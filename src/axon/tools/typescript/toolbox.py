"""Declares the exports of TypeScript files as tools, and tells their process what to check."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from axon.background import pipes
from axon.tools.checks import flaw
from axon.tools.declarations import check_namespace, merge
from axon.tools.grants import Grants
from axon.tools.kinds import ReadOnly, Unmarked
from axon.tools.names import needed
from axon.tools.tool import Tool, Toolbox, ToolRaised, current_key
from axon.tools.typescript.process import Host
from axon.tools.typescript.types import Spelling
from axon.typescript import exports
from axon.typescript.shape import dump
from axon.values import Json

_READ_ONLY = re.compile(r"^@readonly\b *", re.MULTILINE)


async def load_files(root: Path, paths: Sequence[Path], grants: Grants) -> Toolbox:
    """The functions of each file, in a namespace named after it; its objects, each a namespace; and its types.

    No tool's code runs, and no process is started for it, until the first call.
    """
    paths = [path.absolute() for path in paths if not path.name.startswith("_") and not path.name.endswith(".d.ts")]
    if not paths:
        return Toolbox()
    root = root.resolve()
    files, sources = await exports.read([path.resolve() for path in paths])
    # Deno has to read the tools' own code, wherever a link or an import has led.
    outside = [source for source in sources if not Path(source).resolve().is_relative_to(root)]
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
        doc, marks = _READ_ONLY.subn("", function.doc)
        tools.append(
            Tool(
                f"{namespace}.{name}",
                signature,
                doc.strip(),
                partial(_call, host, number, position),
                needed(signature, spelling.declarations),
                kind=ReadOnly() if marks else Unmarked(),
                origin=function.origin,
                null_is_undefined=spelling.returns_undefined(function),
            )
        )
    return Toolbox(tuple(tools), needed(" ".join(spelling.exported), spelling.declarations), host.close)


async def _call(host: Host, file: int, tool: int, arguments: list[Json]) -> Json:
    if problem := flaw(arguments, "arguments"):
        raise ToolRaised(f"The arguments were refused: {problem}")
    return await pipes.call(host.call({"file": file, "tool": tool, "given": arguments, "key": current_key.get(None)}))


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
                    }
                    for one in function.parameters
                ],
            }
            for function in file.functions
        ],
    }
