"""Walks through a Python value: alone, or side by side with its JSON and its core schema."""

import dataclasses
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from pydantic import BaseModel

from axon.tools.python.nodes import (
    RECORDS,
    SCALARS,
    Node,
    body_of,
    definitions_in,
    fields_of,
    members_of,
    result_name,
    unwrapped,
    wrapped_by,
)
from axon.tools.python.numpy_values import without_numpy
from axon.values import Json

Steps = tuple[str | int, ...]
"""The keys and indexes that lead from a value to one of its parts."""

_SEQUENCES = (list, tuple, deque)
_SINGLE_VALUES = SCALARS | {"any", "date", "datetime", "decimal", "enum", "uuid"}


def leaves(root: object) -> Iterator[tuple[Steps, object]]:
    """Yields what a value holds that is no container and no record, with its path. A set's items share one."""
    pending: list[tuple[Steps, object]] = [((), root)]
    seen: dict[int, object] = {}  # It holds each value, so that no other gets its id.
    while pending:
        steps, original = pending.pop()
        value = without_numpy(original)
        contents = _contents(value)
        if contents is None:
            yield steps, value
        elif contents and id(original) not in seen:
            seen[id(original)] = original
            pending += (((*steps, step), item) for step, item in contents)


def _contents(value: object) -> list[tuple[str | int, object]] | None:
    """Returns the items of a container or the fields of a record, each with its step. A leaf has None."""
    if isinstance(value, str | int | float | None):
        return None
    if isinstance(value, BaseModel):
        fields = {name: getattr(value, name, None) for name in type(value).model_fields}
        return [*fields.items(), *(value.model_extra or {}).items()]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [(field.name, getattr(value, field.name, None)) for field in dataclasses.fields(value)]
    if isinstance(value, Mapping):
        return [(str(key), item) for key, item in value.items()]
    if isinstance(value, _SEQUENCES):
        return list(enumerate(value))
    if isinstance(value, set | frozenset):
        return [("item", item) for item in value]
    return None


class Part(NamedTuple):
    """A part of a value in both of its forms, with the node that describes it."""

    node: Node
    value: Any
    json: Json
    steps: Steps = ()
    field: tuple[object, str] | None = None
    """The class and the name of the innermost field that holds it."""
    is_preprocessed: bool = False
    """The user's code gets this JSON before the schema does: an `__init__`, or a validator that runs first."""


def attribute(record: object, name: str) -> object:
    """Returns a field of a model, a dataclass or a TypedDict, or None if it is missing."""
    if isinstance(record, dict):
        return record.get(name)
    return getattr(record, name, None)


def is_instance(value: object, record: Node) -> bool:
    """Whether `value` is of the class that the node `record` describes."""
    if record["type"] == "typed-dict":
        return isinstance(value, dict)
    return isinstance(value, record.get("generic_origin") or record["cls"])


def is_preprocessed(record: Part) -> bool:
    """Whether the user's code gets a record's JSON before its fields are read."""
    has_validator = record.node.get("schema", {}).get("type") in ("function-before", "function-wrap")
    return record.is_preprocessed or has_validator or bool(record.node.get("custom_init"))


class PartWalker:
    """Pairs the parts of values with the parts of their JSON, by one schema."""

    def __init__(self, schema: Any) -> None:
        self._schema = schema
        self.definitions = definitions_in(schema)

    def parts(self, value: object, json: Json) -> Iterator[Part]:
        """Yields the parts of a value, outermost first.

        Strings, numbers, dates and the like are left out, unless they have a serializer.
        """
        pending = [Part(self._schema, value, json)]
        while pending:
            part = pending.pop()
            yield part
            pending += self._inside(part)

    def member_for(self, union: Node, value: object) -> Node | None:
        """Returns the member of a union that describes `value`, if that is a record or a container."""
        members = members_of(union)
        for member in members:
            if unwrapped(member, self.definitions).get("cls") is type(value):
                return member
        return next((member for member in members if self._fits(member, value)), None)

    def _fits(self, node: Node, value: object) -> bool:
        node = unwrapped(node, self.definitions)
        if node["type"] in ("union", "tagged-union"):
            return self.member_for(node, value) is not None
        if node["type"] == "typed-dict":
            return isinstance(value, dict) and value.keys() <= node["fields"].keys()
        if node["type"] in RECORDS:
            return is_instance(value, node)
        if "values_schema" in node:
            return isinstance(value, Mapping) and self._may_hold(node["values_schema"], value.values())
        if "items_schema" in node:
            return isinstance(value, _SEQUENCES) and self._may_hold(node["items_schema"], value)
        return False

    def _may_hold(self, item_node: Node | list[Node], items: Iterable[object]) -> bool:
        """Tells `list[Cat]` from `list[Dog]`, by the first item."""
        if isinstance(item_node, list):
            return True
        node = unwrapped(item_node, self.definitions)
        if node["type"] not in RECORDS:
            return True
        return is_instance(next(iter(items), None), node)

    def _inside(self, part: Part) -> Iterator[Part]:
        node = part.node
        value = part.value
        if node["type"] in RECORDS:
            if is_instance(value, node):
                yield from _fields(part)
        elif node["type"] in ("union", "tagged-union"):
            if member := self.member_for(node, value):
                yield part._replace(node=member)
        elif inner := wrapped_by(node, self.definitions):
            runs_first = node["type"] in ("function-before", "function-wrap")
            if not _is_plain(inner):
                yield part._replace(node=inner, is_preprocessed=part.is_preprocessed or runs_first)
        else:
            for step, item_node, item, json in _items(part):
                if not _is_plain(item_node):
                    yield Part(
                        item_node,
                        item,
                        json,
                        steps=(*part.steps, step),
                        field=part.field,
                        is_preprocessed=part.is_preprocessed,
                    )


def _is_plain(node: Node) -> bool:
    """Whether a node is a single value, or a list of such, that pydantic writes in its usual way."""
    while node["type"] in ("default", "nullable", "list") and "serialization" not in node:
        node = node.get("schema") or node.get("items_schema") or {"type": "any"}
    return node["type"] in _SINGLE_VALUES and "serialization" not in node


def _fields(record: Part) -> Iterator[Part]:
    if record.node.get("root_model"):
        yield record._replace(node=record.node["schema"], value=record.value.root)
        return
    body = body_of(record.node)
    if not body or not isinstance(record.json, dict):
        return
    for name, field in fields_of(body).items():
        if not _is_plain(field["schema"]) and (key := key_in(record.json, name, field)):
            yield Part(
                field["schema"],
                attribute(record.value, name),
                record.json[key],
                steps=(*record.steps, key),
                field=(record.node.get("cls"), name),
                is_preprocessed=is_preprocessed(record),
            )


def key_in(json: Mapping[str, Json], name: str, field: Node) -> str | None:
    """Returns the key that a field is read from, of those that `json` has, or None."""
    paths = field.get("validation_alias") or [[result_name(name, field)]]
    return next((path[0] for path in paths if len(path) == 1 and path[0] in json), None)


def _items(part: Part) -> Iterator[tuple[str | int, Node, object, Json]]:
    """Yields the step, the node, the value and the JSON of each item of a list, a tuple or a dict."""
    node = part.node
    value = part.value
    json = part.json
    if not isinstance(json, dict | list) or not isinstance(value, (Mapping, *_SEQUENCES)) or len(json) != len(value):
        return
    if isinstance(json, dict) and isinstance(value, Mapping) and "values_schema" in node:
        for (key, plain), item in zip(json.items(), value.values(), strict=True):
            yield key, node["values_schema"], item, plain
    elif isinstance(json, list) and (item_nodes := _item_nodes(node)):
        for index, (plain, item) in enumerate(zip(json, value, strict=True)):
            yield index, item_nodes[min(index, len(item_nodes) - 1)], item, plain


def _item_nodes(sequence: Node) -> list[Node]:
    """Returns the node for each index of a sequence. The last one stands for all that follow."""
    if sequence["type"] == "named-tuple":
        return [field["schema"] for field in sequence["fields"]]
    items = sequence.get("items_schema", [])
    if isinstance(items, list):
        return items
    return [items]
