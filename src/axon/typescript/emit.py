"""The JavaScript for a script that has passed."""

import json
import re
import string
from collections.abc import Mapping
from typing import NamedTuple

from axon.typescript.compiler import Compiler
from axon.typescript.edits import Edit, EditedText, apply, blank, insert, without_exports
from axon.typescript.probes import TypedCall
from axon.typescript.tree import SyntaxTree, from_units

_DIGITS = {digit: value for value, digit in enumerate(string.ascii_uppercase + string.ascii_lowercase + "0123456789+/")}
_LINE_BREAK = re.compile("[\n\u2028\u2029]")


class JavaScript(NamedTuple):
    """A script's code as it runs."""

    code: str
    lines: tuple[int, ...]
    """For each line of `code`, the line of the script that it came from."""


async def emit(
    compiler: Compiler, tree: SyntaxTree, types: Mapping[TypedCall, str], *, prelude: str, edits: list[Edit]
) -> JavaScript:
    """Returns the script as JavaScript, after the `prelude` and with the `edits` made.

    Each call of `parse<T>` or `ask<T>` gets its entry in `types` as a first argument.
    """
    edits = [insert(0, prelude), *edits, *without_exports(tree)]
    for call, type in types.items():
        edits.append(blank(call.callee, f"__{call.callee.name}"))
        edits.append(insert(call.arguments.pos, f"{json.dumps(type)},"))
    edited = apply(tree.source, edits)
    lines = _script_lines(edited, tree.source)
    if tree.is_javascript and not prelude:
        return JavaScript(from_units(edited.text), lines)
    output = await compiler.transpile(edited.text)
    mappings = json.loads(output.source_map)["mappings"]
    return JavaScript(from_units(output.js), tuple(lines[line] for line in _first_lines(mappings)))


def _script_lines(edited: EditedText, source: str) -> tuple[int, ...]:
    """For each line of the edited text, the line of `source` on which it starts."""
    lines = [1]
    counted_to = 0
    # The compiler breaks lines at U+2028 and U+2029 too, and a model does not.
    for match in _LINE_BREAK.finditer(edited.text):
        position, _ = edited.origin(match.end())
        lines.append(lines[-1] + source.count("\n", counted_to, position))
        counted_to = position
    return tuple(lines)


def _first_lines(mappings: str) -> list[int]:
    """For each generated line of a source map, the source line on which it starts."""
    firsts: list[int] = []
    line = 0
    for generated in mappings.split(";"):
        changes = [_line_change(segment) for segment in generated.split(",") if segment] or [0]
        firsts.append(line + changes[0])
        line += sum(changes)
    return firsts


def _line_change(segment: str) -> int:
    """The third of the segment's base-64 variable-length numbers."""
    numbers = []
    bits = shift = 0
    for digit in segment:
        bits |= (_DIGITS[digit] & 31) << shift
        shift += 5
        if _DIGITS[digit] < 32:  # The number's last digit.
            magnitude, is_negative = divmod(bits, 2)
            numbers.append(-magnitude if is_negative else magnitude)
            bits = shift = 0
    if len(numbers) < 3:
        return 0
    return numbers[2]
