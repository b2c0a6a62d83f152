"""Changes a core schema so that it also takes a value in the form that a script gets it.

pydantic reads one form and writes another: under other names, with computed fields, with `Json` text parsed.
What the schema took before, it still takes.
"""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

from pydantic_core import core_schema

from axon.tools.python.nodes import (
    RECORDS,
    Node,
    body_of,
    computed_names,
    definitions_in,
    fields_of,
    members_of,
    result_name,
    result_names,
    rewritten,
    unwrapped,
)

_Path: TypeAlias = list[str | int]
_NAMES_METADATA_KEY = "axon_names"


@dataclass(frozen=True)
class FieldNames:
    """The keys that are declared for one field on its way into Python."""

    own: str
    """The key that the class itself reads. It wins if a script gives both."""
    result: str
    """The key under which a script gets the field."""
    is_ambiguous: bool
    """The key that a script gets for this field is also the key of another field."""

    @property
    def declared(self) -> list[str]:
        return list(dict.fromkeys([self.own, self.result]))


def names_of(field: Node) -> FieldNames | None:
    """Returns the keys of a field in a schema that `with_result_names` has made. Any other node has None."""
    names: FieldNames | None = field.get("metadata", {}).get(_NAMES_METADATA_KEY)
    return names


def with_result_names(schema: Any) -> Any:
    """Returns a copy of a schema in which each field is also read from the key that it is written to."""
    schema = rewritten(schema, _add_field_names)
    return rewritten(schema, partial(_add_tag_names, definitions_in(schema)))


def with_result_values(schema: Any) -> Any:
    """Returns a copy of a schema, for validators only, that takes parsed `Json`, computed and `init=False` fields."""
    return rewritten(schema, _take_result_value)


def _add_field_names(record: Node) -> Node:
    if record["type"] not in RECORDS or not (body := body_of(record)):
        return record
    config = record.get("config", {})
    fields = fields_of(body)
    own_paths = {name: _own_paths(name, field, config) for name, field in fields.items()}
    own_keys = {name: _first_key(paths) or name for name, paths in own_paths.items()}
    written = [*(result_name(name, field) for name, field in fields.items()), *computed_names(body)]
    for name, field in fields.items():
        result = result_name(name, field)
        if field.get("serialization_exclude"):
            result = own_keys[name]
        is_read_by_another = result != own_keys[name] and result in own_keys.values()
        is_written_twice = result in result_names(body) and written.count(result) > 1
        names = FieldNames(own_keys[name], result, is_read_by_another or is_written_twice)
        field["metadata"] = field.get("metadata", {}) | {_NAMES_METADATA_KEY: names}
        paths = own_paths[name]
        if name not in [*own_keys.values(), *written] or name == names.own:
            paths = [*paths, [name]]  # A dataclass that a tool returns with no annotation has these keys.
        field["validation_alias"] = _in_order(paths, result, result_names(body))
    record["config"] = config | {"validate_by_alias": True, "validate_by_name": False}
    return record


def _own_paths(name: str, field: Node, config: Mapping[str, Any]) -> list[_Path]:
    """Returns the paths at which the class itself looks for a field."""
    alias = field.get("validation_alias")
    if alias is None or not config.get("validate_by_alias", True):
        return [[name]]
    if config.get("validate_by_name"):
        return [*_as_paths(alias), [name]]
    return _as_paths(alias)


def _as_paths(alias: Any) -> list[_Path]:
    if isinstance(alias, str):
        return [[alias]]
    if isinstance(alias[0], list):
        return list(alias)
    return [alias]


def _first_key(paths: list[_Path]) -> str | None:
    return next((str(path[0]) for path in paths if len(path) == 1), None)


def _in_order(paths: list[_Path], result: str, written: Collection[str]) -> list[_Path]:
    """Returns the paths to try. One that leads into another field's key comes last: every result has that key."""
    first = [path for path in paths if path[0] == result or path[0] not in written]
    ordered: list[_Path] = [*first, [result], *paths]
    return [list(path) for path in dict.fromkeys(map(tuple, ordered))]


def _add_tag_names(definitions: Mapping[str, Node], union: Node) -> Node:
    """Lets a discriminated union find its tag under each of the tag's names."""
    if union["type"] != "tagged-union" or callable(union["discriminator"]):
        return union
    paths = _as_paths(union["discriminator"])
    tag = str(paths[0][0])
    for member in members_of(union):
        body = body_of(unwrapped(member, definitions))
        if body:
            field = fields_of(body).get(tag, {})
            paths += [path for path in field.get("validation_alias", ()) if path not in paths]
    return union | {"discriminator": paths}


def _take_result_value(node: Node) -> Any:
    match node["type"]:
        case "json":
            return core_schema.no_info_before_validator_function(_as_json_text, node, ref=node.pop("ref", None))
        case "dataclass-field":
            return node | {"init": True}
        case "model-fields" | "dataclass-args" if computed_names(node):
            return _ignoring_computed_fields(node)
        case _:
            return node


def _as_json_text(value: object) -> object:
    if isinstance(value, str | bytes | bytearray):
        return value
    return json.dumps(value)


def _ignoring_computed_fields(body: Node) -> Any:
    """Reads each computed field and drops it, so that it is neither refused nor kept as an extra."""
    anything = core_schema.with_default_schema(core_schema.any_schema(), default=None)
    keys = {f"computed {key}": key for key in computed_names(body)}
    for name, key in keys.items():
        if body["type"] == "model-fields":
            body["fields"][name] = core_schema.model_field(anything, validation_alias=key)
        else:
            body["fields"].append(core_schema.dataclass_field(name, anything, validation_alias=key))

    def drop(validated: Any) -> object:
        values, *others = validated
        for name in keys:
            del values[name]
            if body["type"] == "model-fields":
                _extras, fields_set = others
                fields_set.discard(name)
        return validated

    return core_schema.no_info_after_validator_function(drop, body)
