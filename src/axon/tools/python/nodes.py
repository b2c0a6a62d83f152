"""Reads and copies pydantic's core schemas, which are trees of dicts. Each dict that has a `type` is a node."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

Node: TypeAlias = dict[str, Any]

RECORDS = ("model", "dataclass", "typed-dict")
"""The kinds of node that stand for a class with named fields."""

SCALARS = frozenset({"str", "int", "float", "bool", "none", "literal"})
"""The kinds of node whose values are the same in Python and in JSON."""

_NOT_SCHEMAS = ("default", "metadata", "serialization")


def rewritten(tree: Any, change: Callable[[Node], Node]) -> Any:
    """Returns a copy of a schema, with `change` applied to each node, innermost first.

    `change` gets a copy of the node, which it may alter.
    """
    if type(tree) in (list, tuple):
        return type(tree)(rewritten(part, change) for part in tree)
    if type(tree) is not dict:
        return tree
    if not isinstance(tree.get("type"), str):
        return {key: rewritten(part, change) for key, part in tree.items()}
    copy = {key: rewritten(part, change) for key, part in tree.items() if key not in _NOT_SCHEMAS}
    return change(tree | copy)


def nodes_in(schema: Any) -> list[Node]:
    """Returns a copy of each node of a schema."""
    found: list[Node] = []

    def collect(node: Node) -> Node:
        found.append(node)
        return node

    rewritten(schema, collect)
    return found


def definitions_in(schema: Any) -> dict[str, Node]:
    """Returns the nodes that a `definition-ref` can name, by that name."""
    if schema["type"] != "definitions":
        return {}
    return {node["ref"]: node for node in schema["definitions"]}


def wrapped_by(node: Node, definitions: Mapping[str, Node]) -> Node | None:
    """Returns the node that describes the same JSON as `node`, one level in, or None."""
    match node["type"]:
        case "definition-ref":
            return definitions.get(node["schema_ref"])
        case "chain":
            first: Node = node["steps"][0]
            return first
        case _:
            return node.get("schema") or node.get("json_schema") or node.get("lax_schema")


def unwrapped(node: Node, definitions: Mapping[str, Node]) -> Node:
    """Returns the node that lies under a node's default, its validators and its references."""
    while node["type"] not in (*RECORDS, "json") and (inner := wrapped_by(node, definitions)):
        node = inner
    return node


def body_of(record: Node) -> Node | None:
    """Returns the node that lists a record's fields. A root model has none."""
    if record.get("root_model"):
        return None
    node: Node | None = record
    while node and node["type"] not in ("model-fields", "dataclass-args", "typed-dict"):
        node = node.get("schema")
    return node


def fields_of(body: Node) -> dict[str, Node]:
    """Returns the fields in a record's body, by their Python names."""
    if isinstance(body["fields"], dict):
        return body["fields"]
    return {field["name"]: field for field in body["fields"]}


def members_of(union: Node) -> list[Node]:
    """Returns the members of a union, tagged or not."""
    if union["type"] == "tagged-union":
        return list(union["choices"].values())
    return [choice[0] if isinstance(choice, tuple) else choice for choice in union["choices"]]


def result_name(name: str, field: Node) -> str:
    """Returns the key under which a script gets a field."""
    return str(field.get("serialization_alias") or name)


def computed_names(body: Node) -> list[str]:
    """Returns the keys under which a script gets a record's computed fields."""
    return [field.get("alias") or field["property_name"] for field in body.get("computed_fields", ())]


def result_names(body: Node) -> set[str]:
    """Returns all the keys that a script gets for a record."""
    sent = (
        result_name(name, field)
        for name, field in fields_of(body).items()
        if not field.get("serialization_exclude") and not field.get("init_only")
    )
    return {*sent, *computed_names(body)}
