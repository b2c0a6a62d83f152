"""The defaults of a tool's parameter, so far as they are known without running any code."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from axon.typescript.tree import Kind, Node, from_units

_SCALARS = (Kind.STRING, Kind.PLAIN_TEMPLATE, Kind.TRUE, Kind.FALSE, Kind.NULL)
_MAY_OVERFLOW = re.compile(r"[eE]\+?\d{3}")


@dataclass(frozen=True)
class Defaults:
    literal: str | None = None
    """The default as JavaScript, if it is a literal."""
    properties: Mapping[str, "Defaults"] = field(default_factory=dict)
    """Those in a destructuring pattern, by the name of the property."""


def defaults_of(binding: Node) -> Defaults:
    """Those of a parameter, or of one element in its destructuring pattern."""
    properties = {}
    pattern = binding.get("name")
    if pattern and pattern.kind == Kind.OBJECT_PATTERN:
        for element in _elements(pattern):
            key = element.get("property") or element.get("name")
            if key and key.kind == Kind.IDENTIFIER and not element.get("dots"):
                properties[key.name] = defaults_of(element)
    return Defaults(_literal(binding.get("initializer")), properties)


def _literal(expression: Node | None) -> str | None:
    while expression and expression.kind in (Kind.AS, Kind.SATISFIES, Kind.PARENTHESES):
        expression = expression.children[0]
    if expression and _is_literal(expression):
        return from_units(expression.text)
    return None


def _is_literal(node: Node) -> bool:
    match node.kind:
        case Kind.NUMBER:
            # JSON would write the infinity 1e999 as null, which is another argument.
            return not _MAY_OVERFLOW.search(node.text)
        case Kind.PREFIX_UNARY:
            return node.children[0].kind == Kind.NUMBER and _is_literal(node.children[0])
        case Kind.ARRAY_LITERAL | Kind.OBJECT_LITERAL:
            return all(map(_is_literal, _elements(node)))
        case Kind.PROPERTY_ASSIGNMENT:
            key, value = node.children[0], node.children[-1]
            return key.kind in (Kind.IDENTIFIER, Kind.STRING, Kind.NUMBER) and _is_literal(value)
    return node.kind in _SCALARS


def _elements(node: Node) -> list[Node]:
    return [element for elements in node.children for element in elements.children]
