"""The literals of a flow or a daemon: the values that are written out in its statements."""

from collections.abc import Iterator
from dataclasses import fields

from axon.lang.program import Constant, Daemon, Entries, Flow, Node, TextLiteral, Unary
from axon.values import Json


def literals_of(declaration: Flow | Daemon) -> Iterator[Json]:
    """Each constant, and each key of an object. The pieces of a string with `${…}` in it are no literals."""
    waiting: list[object] = [declaration]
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
            case Node() as node:
                waiting += (getattr(node, field.name) for field in fields(node))
            case tuple() as items:
                waiting += items
