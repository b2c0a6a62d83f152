"""The JavaScript for a script that has passed."""

import json
import re
import string
from collections.abc import Mapping

from axon.typescript.compiler import Compiler
from axon.typescript.edits import Edit, apply, blank, insert, without_exports
from axon.typescript.probes import TypedCall
from axon.typescript.tree import Tree, from_units

_DIGITS = {digit: value for value, digit in enumerate(string.ascii_uppercase + string.ascii_lowercase + "0123456789+/")}
_LINE_BREAK = re.compile("[\n\u2028\u2029]")


async def emit(
    compiler: Compiler, tree: Tree, prelude: str, types: Mapping[TypedCall, str], edits: list[Edit]
) -> tuple[str, tuple[int, ...]]:
    """The code, and for each of its lines the line of the script that it came from."""
    edits = [insert(0, prelude), *edits, *without_exports(tree)]
    for call, type in types.items():
        edits += [blank(call.callee, f"__{call.callee.name}"), insert(call.arguments.pos, f"{json.dumps(type)},")]
    edited = apply(tree.source, edits)

    # The compiler breaks lines at U+2028 and U+2029 too, and a model does not.
    lines, line, counted = [1], 1, 0
    for match in _LINE_BREAK.finditer(edited.text):
        position, _ = edited.origin(match.end())
        line += tree.source.count("\n", counted, position)
        counted = position
        lines.append(line)
    if tree.is_javascript and not prelude:
        return from_units(edited.text), tuple(lines)
    output = await compiler.transpile(edited.text)
    return from_units(output.js), tuple(lines[one] for one in _first_lines(json.loads(output.source_map)["mappings"]))


def _first_lines(mappings: str) -> list[int]:
    """For each generated line of a source map, the source line on which it starts."""
    firsts: list[int] = []
    line = 0
    for generated in mappings.split(";"):
        first = None
        for segment in filter(None, generated.split(",")):
            line += _line_change(segment)
            first = line if first is None else first
        firsts.append(line if first is None else first)
    return firsts


def _line_change(segment: str) -> int:
    """The third of the segment's base-64 variable-length numbers."""
    numbers, number, shift = [], 0, 0
    for digit in segment:
        number |= (_DIGITS[digit] & 31) << shift
        shift += 5
        if _DIGITS[digit] < 32:
            numbers.append(-(number >> 1) if number & 1 else number >> 1)
            number = shift = 0
    return numbers[2] if len(numbers) > 2 else 0
