"""Holds the value of a literal to a shape, more strictly than the compiler and the capsule do."""

import re

from axon.typescript.literal_reader import InDoubt
from axon.typescript.shape import Array, LiteralType, Object, Part, Plain, Shape, Union
from axon.values import Json

_UNKNOWN = Plain("unknown")
_STRING = Plain("string")
_KIND_OF_SCALAR = {type(None): "null", str: "string", bool: "boolean", int: "number", float: "number"}

# To the compiler, a literal that leaves out such a property still has it.
_INHERITED = frozenset(
    {"constructor", "hasOwnProperty", "isPrototypeOf", "propertyIsEnumerable", "toLocaleString", "toString", "valueOf"}
)
_DIGITS = re.compile(r"0|[1-9][0-9]*")
_MAX_INDEX_DIGITS = 9


def fitted(value: Json, shape: Shape) -> Json:
    """Returns the value with its keys in the order that a capsule gives them.

    Raises `InDoubt` unless the value fits the shape in just one way, with no property to spare.
    """
    return _fit(value, shape[0], shape)


def _fit(value: Json, part: Part, shape: Shape) -> Json:
    if isinstance(part, Union):
        part = _member_for(value, part, shape)
    match value, part:
        case dict(entries), Object() as object_type:
            return _fit_object(entries, object_type, shape)
        case dict(entries), Plain("unknown"):
            return _indexes_first({key: _fit(item, _UNKNOWN, shape) for key, item in entries.items()})
        case list(items), Array() as array:
            types = _item_types(array, len(items))
            return [_fit(item, shape[type], shape) for item, type in zip(items, types, strict=True)]
        case list(items), Plain("unknown"):
            return [_fit(item, _UNKNOWN, shape) for item in items]
        case _ if _is_scalar_of(value, part):
            return value
        case _:
            raise InDoubt


def _is_scalar_of(value: Json, part: Part) -> bool:
    kind = _KIND_OF_SCALAR.get(type(value))
    if isinstance(part, LiteralType):
        return part.value == value and _KIND_OF_SCALAR[type(part.value)] == kind  # In Python, `True == 1`.
    return isinstance(part, Plain) and kind is not None and part.kind in (kind, "unknown")


def _member_for(value: Json, union: Union, shape: Shape) -> Part:
    """The member of a union that the value must fit."""
    members = _members(union, shape)
    candidates: list[Part]
    if isinstance(value, dict):
        candidates = [one for one in members if isinstance(one, Object) and _has_tags(value, one, shape)]
    elif isinstance(value, list):
        candidates = [one for one in members if isinstance(one, Array)]
    else:
        candidates = [one for one in members if _is_scalar_of(value, one)][:1]
    if len(candidates) != 1:
        raise InDoubt
    return candidates[0]


def _members(union: Union, shape: Shape) -> list[Part]:
    members: list[Part] = []
    for index in union.members:
        member = shape[index]
        if isinstance(member, Union):
            members += _members(member, shape)
        else:
            members.append(member)
    return members


def _has_tags(entries: dict[str, Json], part: Object, shape: Shape) -> bool:
    """Whether an object has the literal properties that tell this member of a union from the others."""
    tags = [one for one in part.properties if not one.optional and isinstance(shape[one.type], LiteralType)]
    return all(_is_scalar_of(entries.get(tag.name), shape[tag.type]) for tag in tags)


def _item_types(array: Array, length: int) -> list[int]:
    before_tail = length - len(array.tail)
    if before_tail < array.required:
        raise InDoubt
    if before_tail <= len(array.head):
        return [*array.head[:before_tail], *array.tail]
    if array.rest is None:
        raise InDoubt
    return [*array.head, *[array.rest] * (before_tail - len(array.head)), *array.tail]


def _fit_object(entries: dict[str, Json], part: Object, shape: Shape) -> dict[str, Json]:
    if part.indexes:
        return _fit_record(entries, part, shape)
    ordered = {}
    for declared in part.properties:
        if declared.name in entries:
            ordered[declared.name] = _fit(entries[declared.name], shape[declared.type], shape)
        elif not declared.optional or declared.name in _INHERITED or declared.name.startswith("__"):
            raise InDoubt
    if len(ordered) != len(entries):
        raise InDoubt
    return _indexes_first(ordered)


def _fit_record(entries: dict[str, Json], part: Object, shape: Shape) -> dict[str, Json]:
    """Fits a `Record<string, T>`."""
    index, *others = part.indexes
    if others or part.properties or shape[index.key] != _STRING:
        raise InDoubt
    return _indexes_first({key: _fit(item, shape[index.type], shape) for key, item in entries.items()})


def _indexes_first(entries: dict[str, Json]) -> dict[str, Json]:
    """JavaScript puts the keys that could index an array before the others, in rising order."""
    indexes = list(filter(_DIGITS.fullmatch, entries))
    if not indexes:
        return entries
    if any(len(key) > _MAX_INDEX_DIGITS for key in indexes):
        raise InDoubt
    return {key: entries[key] for key in sorted(indexes, key=int)} | entries
