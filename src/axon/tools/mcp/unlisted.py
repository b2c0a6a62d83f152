"""Refuses the properties that an input schema does not list.

JSON Schema allows them, but a server ignores them: with `dryRun` for `dry_run`, the tool would really act.
An object is closed if its schemas list properties and say nothing of others.
"""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from axon.tools.checks import MAX_COMPLAINTS, value_path
from axon.tools.mcp.input_schema import InputSchema, Subschemas, property_names
from axon.tools.schema import Schema
from axon.values import Json

_KEYWORDS_ON_OTHER_PROPERTIES = ("additionalProperties", "unevaluatedProperties", "propertyNames")


def unlisted_properties(schema: InputSchema, arguments: Json) -> str:
    """Returns a complaint about each closed object in `arguments` that has other properties, or ""."""
    return "; ".join(islice(_complaints(schema, schema.root, arguments, "args"), MAX_COMPLAINTS))


def mark_open_objects(document: dict[str, Any]) -> None:
    """Adds `additionalProperties` to each object that a type must leave open. A type closes all the others."""
    schema = InputSchema(document)
    pending = [schema.root]
    seen: set[tuple[frozenset[int], ...]] = set()
    to_open: list[Any] = []
    while pending:
        given = pending.pop()
        identity = tuple(frozenset(map(id, part)) for part in (given.certain, given.alternative, given.conditional))
        if identity in seen:
            continue
        seen.add(identity)
        expanded = schema.expand(given, None)
        if not schema.lists_properties(given, None) or _allows_others(expanded) or _has_hidden_names(expanded):
            to_open += expanded
        pending += _children(schema, expanded)
    for part in to_open:
        if part.get("properties") or part.get("required"):
            part.setdefault("additionalProperties", True)


def _complaints(schema: InputSchema, given: Subschemas, value: Json, name: str) -> Iterator[str]:
    if not isinstance(value, dict | list) or not any(given):
        return
    expanded = schema.expand(given, value)
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _complaints(schema, schema.inside(expanded, index), item, value_path(name, [index]))
        return
    if not schema.lists_properties(given, value):
        # The free-form branch of a union takes anything, whatever the other branches say of its properties.
        expanded = Subschemas(expanded.certain)
    elif not _allows_others(expanded):
        yield from _object_complaints(schema, expanded, value, name)
    for key, item in value.items():
        yield from _complaints(schema, schema.inside(expanded, key), item, value_path(name, [key]))


def _object_complaints(schema: InputSchema, expanded: Subschemas, value: dict[str, Json], name: str) -> Iterator[str]:
    names = property_names(expanded)
    patterns = _patterns(expanded)
    unlisted = [key for key in value if key not in names and not any(schema.matches(one, key) for one in patterns)]
    if names and unlisted:
        wrong = " or ".join(f"`{key}`" for key in unlisted[:MAX_COMPLAINTS])
        right = ", ".join([*names, *(f"any that matches /{pattern}/" for pattern in patterns)])
        yield f"{name} has no property {wrong} (its properties are: {right})"


def _patterns(expanded: Subschemas) -> list[str]:
    return list(chain.from_iterable(part.get("patternProperties", ()) for part in expanded))


def _allows_others(expanded: Subschemas) -> bool:
    """Whether the schemas say that the object may have properties which they do not list."""
    if any(part.get("additionalProperties") is False for part in expanded.certain):
        return False
    for part in expanded:
        if any(part.get(keyword, False) is not False for keyword in _KEYWORDS_ON_OTHER_PROPERTIES):
            return True
    return False


def _has_hidden_names(expanded: Subschemas) -> bool:
    """Whether the object may have a property that its type cannot show, such as one that only a `then` lists."""
    shown: set[str] = set()
    for part in [*expanded.certain, *expanded.alternative]:
        shown.update(part.get("properties", ()), part.get("required", ()))
    return bool(_patterns(expanded)) or not shown.issuperset(property_names(expanded))


def _children(schema: InputSchema, expanded: Subschemas) -> Iterator[Subschemas]:
    """Yields the schemas of each property and item that the value may have."""
    longest = max((len(part.get("prefixItems", ())) for part in expanded), default=0)
    steps: list[str | int] = [*property_names(expanded), *range(longest + 1)]
    for step in steps:
        yield schema.inside(expanded, step)
    for part in expanded:
        others: list[Schema | bool | None] = [*part.get("patternProperties", {}).values()]
        others.append(part.get("additionalProperties"))
        yield from (Subschemas([other]) for other in others if isinstance(other, dict))
