"""Puts into words what a JSON Schema says and its TypeScript type cannot: descriptions, formats, bounds and keys."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from axon.tools.keywords import keyword_list

NOTES = "x-axon-notes"
"""A keyword for the constraints that JSON Schema has no keyword for, such as a date's bounds: a list of phrases."""

_BOUNDS = ("minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength")
_SIZES = ("minProperties", "maxProperties", "uniqueItems")
_MAX_VALUE_LENGTH = 100
_MAX_PATTERN_LENGTH = 500
_MAX_KEYS = 300
_MAX_DEPTH = 4


def describe_schema(schema: object, depth: int = 0) -> str:
    """Returns the text of a comment on a schema, and on those of its parts that get no comment of their own."""
    if not isinstance(schema, dict) or depth > _MAX_DEPTH:
        return ""
    # An optional value keeps its constraints in the branch that is not null.
    branches = _branches(schema)
    if len(branches) == 1:
        schema = branches[0] | {key: value for key, value in schema.items() if key != "anyOf"}
    notes = list(_constraints(schema))
    for label, part in _parts(schema):
        if described := describe_schema(part, depth + 1):
            notes.append(f"{label}: {{{described}}}")
    constraints = ", ".join(notes)
    description = schema.get("description")
    if not isinstance(description, str) or not description.strip():
        return constraints
    if not constraints:
        return description.strip()
    return f"{description.strip()} ({constraints})"


def _constraints(schema: Mapping[str, Any]) -> Iterator[str]:
    yield from _keywords(schema, "format", "contentEncoding", "pattern", *_BOUNDS)
    yield from map(str, keyword_list(schema, NOTES))
    yield from _keywords(schema, "default")
    if "prefixItems" not in schema:
        yield from _keywords(schema, "minItems", "maxItems")
    yield from _keywords(schema, *_SIZES, "examples")
    if schema.get("deprecated"):
        yield "deprecated"
    if keys := _allowed_keys(schema):
        shown = " | ".join(_as_json(key) for key in keys[:_MAX_KEYS])
        if len(keys) > _MAX_KEYS:
            shown += f" and {len(keys) - _MAX_KEYS:,} more"
        yield f"keys: {shown}"


def _keywords(schema: Mapping[str, Any], *keywords: str) -> Iterator[str]:
    for keyword in keywords:
        if schema.get(keyword) is None:
            continue
        value = _as_json(schema[keyword])
        longest = _MAX_PATTERN_LENGTH if keyword == "pattern" else _MAX_VALUE_LENGTH
        if len(value) <= longest:
            yield f"{keyword}: {value}"


def _allowed_keys(schema: Mapping[str, Any]) -> list[Any]:
    names = schema.get("propertyNames")
    if not isinstance(names, dict):
        return []
    return keyword_list(names, "enum")


def _parts(schema: Mapping[str, Any]) -> Iterator[tuple[str, object]]:
    """Yields the schemas inside this one that are no properties, each with the words that say where it applies."""
    for index, item in enumerate(keyword_list(schema, "prefixItems")):
        yield f"item {index}", item
    yield "each item", schema.get("items")
    yield "each key", schema.get("propertyNames")
    yield "each value", schema.get("additionalProperties")
    for branch in _branches(schema):
        if isinstance(kind := branch.get("type"), str):
            yield f"if {kind}", branch


def _branches(schema: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [part for part in keyword_list(schema, "anyOf") if isinstance(part, dict) and part != {"type": "null"}]


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
