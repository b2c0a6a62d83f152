"""Turns a parsed argument into plain data that is equal for equal values, for comparing calls and for approvals.

A type's own serializer will not do: it may leave a field out, or write every secret as the same mask.
"""

import dataclasses
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Context, Decimal
from enum import Enum
from fractions import Fraction
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from pathlib import PurePath
from typing import cast
from uuid import UUID

from pydantic import AliasChoices, AnyUrl, BaseModel, RootModel
from pydantic.fields import FieldInfo

from axon.tools.parameters import Parsed
from axon.values import Json, canonical


class _Opaque(Exception):
    """The value is of a class whose content is not known."""


def comparable(parse: Callable[[], object], given: Json) -> Json:
    """Returns the argument that `parse` builds from `given`, as JSON to compare.

    It is `given` itself where the parsed value is opaque, or differs each time, as with a default made by `uuid4`.
    """
    try:
        plain = _as_json(_plain(parse()))
        if plain == given or plain == _as_json(_plain(parse())):
            return plain
    except _Opaque:
        pass
    return given


def parsed(parse: Callable[[], object], given: Json) -> Parsed:
    """Returns the argument that `parse` builds from `given`, as a rule reads it and a reviewer is shown it.

    A part that is opaque, or differs each time, is as it was given. If it was not given, it is left out.
    """
    try:
        return _settled(parse(), parse(), given)
    except _Opaque:
        return cast(Parsed, given)


def _settled(first: object, second: object, given: Json) -> Parsed:
    """What two parses of `given` agree on. Raises `_Opaque` unless that tells all that was given."""
    if isinstance(first, RootModel) and isinstance(second, RootModel):
        return _settled(first.root, second.root, given)
    if (fields := _fields(first)) is not None and (others := _fields(second)) is not None:
        return _settled_fields(fields, others, given)
    match first, second, given:
        case list() | tuple() as items, list() | tuple() as again, list() as written:
            if len(items) == len(again) == len(written):
                return [_settled(*item) for item in zip(items, again, written, strict=True)]
    plain = _plain(first)
    if _as_json(plain) != _as_json(_plain(second)):
        raise _Opaque
    return plain


def _settled_fields(first: Mapping[str, object], second: Mapping[str, object], given: Json) -> Parsed:
    given_fields = given if isinstance(given, dict) else {}
    settled: dict[str, Parsed] = {}
    for name, value in first.items():
        with suppress(_Opaque, KeyError):
            settled[name] = _settled(value, second[name], given_fields.get(name))
    if len(settled) == len(first):
        return settled
    if given is not None and not isinstance(given, dict):
        raise _Opaque
    return cast(dict[str, Parsed], given_fields) | settled


def _fields(value: object) -> Mapping[str, object] | None:
    """The parts of a record or a mapping, by the names that a script writes. None for any other value."""
    if isinstance(value, Mapping):
        return {_key(key): item for key, item in value.items()}
    if isinstance(value, BaseModel):
        fields, declared = dict(value), type(value).model_fields
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
        declared = getattr(value, "__pydantic_fields__", {})
    else:
        return None
    return {_alias(declared.get(name)) or name: item for name, item in fields.items()}


def _alias(field: FieldInfo | None) -> str | None:
    """The name that a field has in its JSON Schema, if that is not its own."""
    match field and field.validation_alias:
        case str() as alias:
            return alias
        case AliasChoices(choices):
            return next((choice for choice in choices if isinstance(choice, str)), None)
        case _:
            return None


def _as_json(plain: Parsed) -> Json:
    match plain:
        case Decimal():
            return _without_trailing_zeros(plain)
        case list():
            return [_as_json(item) for item in plain]
        case dict():
            return {key: _as_json(item) for key, item in plain.items()}
        case _:
            return plain


def _plain(value: object) -> Parsed:
    match value:
        case Enum():
            return _plain(value.value)
        case None | bool() | int() | float() | str() | Decimal():
            return value
        case datetime() if value.utcoffset() is not None:
            return value.astimezone(UTC).isoformat()
        case date() | time() | timedelta() | UUID() | PurePath() | AnyUrl() | Fraction():
            return str(value)
        case IPv4Address() | IPv6Address() | IPv4Network() | IPv6Network():
            return str(value)
        case bytes():
            return value.hex()
        case list() | tuple():
            return [_plain(item) for item in value]
        case set() | frozenset():
            return sorted((_plain(item) for item in value), key=lambda item: canonical(_as_json(item)))
        case Mapping():
            return {_key(key): _plain(item) for key, item in value.items()}
        case BaseModel():
            return _record(dict(value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return _record({field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)})
    raise _Opaque


def _without_trailing_zeros(amount: Decimal) -> str:
    if amount.is_zero():
        return "0"
    exact = Context(prec=max(1, len(amount.as_tuple().digits)))  # The default precision would round a long one.
    return str(amount.normalize(exact))


def _key(key: object) -> str:
    plain = _as_json(_plain(key))
    if isinstance(plain, str):
        return plain
    return canonical(plain)


def _record(fields: Mapping[str, object]) -> Parsed:
    """Leaves out the fields that are None, so that a class can gain an optional field and keep its stored keys."""
    return _plain({name: value for name, value in fields.items() if value is not None})
