"""A call's arguments with the input schema's defaults filled in, for comparing calls. They are never sent."""

import json

from axon.tools.checks import flaw
from axon.tools.mcp.subschemas import InputSchema, Subschemas, property_names
from axon.values import Json

_MAX_NESTED_DEFAULTS = 4
"""A recursive schema may have a default inside each default."""


def with_defaults(schema: InputSchema, arguments: dict[str, Json]) -> dict[str, Json]:
    """A default counts only if it surely applies, so that two different calls never become equal."""
    return _object(schema, schema.root, arguments, _MAX_NESTED_DEFAULTS)


def _filled(schema: InputSchema, given: Subschemas, value: Json, levels_left: int) -> Json:
    match value:
        case dict():
            return _object(schema, given, value, levels_left)
        case list():
            expanded = schema.expand(given, value)
            return [_filled(schema, schema.inside(expanded, at), item, levels_left) for at, item in enumerate(value)]
        case float() if value.is_integer():
            # A schema may write 1.0 where a script writes 1.
            return int(value)
    return value


def _object(schema: InputSchema, given: Subschemas, value: dict[str, Json], levels_left: int) -> dict[str, Json]:
    expanded = schema.expand(given, value)
    filled = {key: _filled(schema, schema.inside(expanded, key), item, levels_left) for key, item in value.items()}
    for name in property_names(expanded.certain):
        if name not in value and levels_left:
            inner = schema.inside(expanded, name)
            if len(defaults := _defaults(schema, inner)) == 1:
                filled[name] = _filled(schema, inner, defaults[0], levels_left - 1)
    return dict(sorted(filled.items()))


def _defaults(schema: InputSchema, given: Subschemas) -> list[Json]:
    """The different defaults of a property. One beside a `$ref` overrides the one behind it."""
    holders = [part for part in given.certain if "default" in part]
    holders = holders or [part for part in schema.expand(given, None).certain if "default" in part]
    defaults = [part["default"] for part in holders if not flaw(part["default"], "default")]
    return list({json.dumps(default, sort_keys=True): default for default in defaults}.values())
