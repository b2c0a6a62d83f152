"""The literals of a flow or a daemon: the values that are written out in its statements."""

from collections.abc import Iterator, Mapping
from dataclasses import fields, replace
from typing import Any

from axon.lang.program import Constant, Entries, Node, TextLiteral, Unary, parts_of
from axon.values import Json


def literals_of(*nodes: Node) -> Iterator[Json]:
    """Each constant, and each key of an object. The pieces of a string with `${…}` in it are no literals."""
    waiting: list[object] = list(nodes)
    while waiting:
        match waiting.pop():
            case Constant(value):
                yield value
            case Unary("-", Constant(int() | float() as number)):
                yield -number
            case Entries(entries):
                yield dict.fromkeys(key for key, _ in entries)
                waiting += (value for _, value in entries)
            case TextLiteral():
                pass
            case part:
                waiting += parts_of(part)


def with_strings_replaced(part: Any, replacements: Mapping[str, str]) -> Any:
    """A node, or a tuple of nodes, with another string for each of its string constants that has a replacement."""
    match part:
        case Constant(str() as text):
            return replace(part, value=replacements.get(text, text))
        case Node():
            inner = {
                field.name: with_strings_replaced(getattr(part, field.name), replacements) for field in fields(part)
            }
            return replace(part, **inner)
        case tuple():
            return tuple(with_strings_replaced(item, replacements) for item in part)
        case _:
            return part
