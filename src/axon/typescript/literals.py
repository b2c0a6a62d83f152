"""The literals of a script: the strings and numbers that are written out in it."""

import re
from collections.abc import Iterator
from functools import partial

from axon.typescript.compiler import Compiler, run
from axon.typescript.edits import clean
from axon.typescript.tree import Kind, SyntaxNode, from_units, to_units
from axon.values import Json

_ESCAPE = re.compile(
    r"\\(?:u\{(?P<braced>[0-9a-fA-F]+)\}|u(?P<unit>[0-9a-fA-F]{4})|x(?P<byte>[0-9a-fA-F]{2})|(?P<other>.))", re.DOTALL
)
_ESCAPED = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v", "0": "\0", "\n": ""}


async def literals_in(code: str) -> list[Json]:
    """Each string and number in code that has passed the check, and one object whose keys are the code's names.

    The pieces of a template with `${…}` in it are no literals, nor is a tagged template.
    """
    return await run(partial(_literals_in, code=code))


async def _literals_in(compiler: Compiler, *, code: str) -> list[Json]:
    tree = await compiler.parse(f"{to_units(clean(code))}\n;export {{}}")
    literals: list[Json] = [dict.fromkeys(tree.identifiers)]
    literals += (_string(node) for node in tree.find(Kind.STRING, Kind.PLAIN_TEMPLATE) if not _is_tagged(node))
    for node in tree.find(Kind.NUMBER):
        literals += _numbers(node)
    return literals


def _is_tagged(node: SyntaxNode) -> bool:
    return node.parent is not None and node.parent.kind == Kind.TAGGED_TEMPLATE


def _string(node: SyntaxNode) -> str:
    return from_units(_ESCAPE.sub(_unescaped, node.text[1:-1]))


def _unescaped(escape: re.Match[str]) -> str:
    if other := escape["other"]:
        return _ESCAPED.get(other, other)
    return chr(int(escape["braced"] or escape["unit"] or escape["byte"], 16))


def _number(text: str) -> float:
    if text[:2].lower() in ("0x", "0o", "0b"):
        return int(text, 0)
    return float(text)


def _numbers(node: SyntaxNode) -> Iterator[float]:
    """The number, and its negative if a minus stands before it."""
    number = _number(node.text)
    yield number
    if node.parent and node.parent.kind == Kind.PREFIX_UNARY and node.parent.text.startswith("-"):
        yield -number
