"""Fills the input schema's defaults into a call's arguments, so that two calls can be compared.

The server is sent the arguments as the script gave them.
"""

import json

from axon.tools.checks import flaw
from axon.tools.mcp.subschemas import InputSchema, Subschemas, property_names
from axon.values import Json

_MAX_NESTED_DEFAULTS = 4
"""A recursive schema may have a default inside each default."""


def with_defaults(schema: InputSchema, arguments: dict[str, Json]) -> dict[str, Json]:
    """Returns the arguments with their defaults filled in and their keys sorted.

    A default counts only if it surely applies, so that two different calls never become equal.
    """
    return _filled_object(schema, schema.root, arguments, _MAX_NESTED_DEFAULTS)


def _filled(schema: InputSchema, given: Subschemas, value: Json, levels_left: int) -> Json:
    match value:
        case dict():
            return _filled_object(schema, given, value, levels_left)
        case list():
            expanded = schema.expand(given, value)
            return [
                _filled(schema, schema.inside(expanded, index), item, levels_left) for index, item in enumerate(value)
            ]
        case float() if value.is_integer():
            # A schema may write 1.0 where a script writes 1.
            return int(value)
    return value


def _filled_object(schema: InputSchema, given: Subschemas, value: dict[str, Json], levels_left: int) -> dict[str, Json]:
    expanded = schema.expand(given, value)
    filled = {key: _filled(schema, schema.inside(expanded, key), item, levels_left) for key, item in value.items()}
    for name in property_names(expanded.certain):
        if name in value or not levels_left:
            continue
        inner = schema.inside(expanded, name)
        defaults = _defaults(schema, inner)
        if len(defaults) == 1:
            filled[name] = _filled(schema, inner, defaults[0], levels_left - 1)
    return dict(sorted(filled.items()))


def _defaults(schema: InputSchema, given: Subschemas) -> list[Json]:
    """Returns the different defaults of a property. One beside a `$ref` overrides the one behind it."""
    holders = [part for part in given.certain if "default" in part]
    if not holders:
        holders = [part for part in schema.expand(given, None).certain if "default" in part]
    defaults = [part["default"] for part in holders if not flaw(part["default"], "default")]
    by_text = {json.dumps(default, sort_keys=True): default for default in defaults}
    return list(by_text.values())
