"""Turns a parsed argument into JSON that is equal for equal values, so that two calls can be compared.

A type's own serializer will not do: it may leave a field out, or write every secret as the same mask.
"""

import dataclasses
from collections.abc import Callable, Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import Context, Decimal
from enum import Enum
from fractions import Fraction
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from pathlib import PurePath
from typing import cast
from uuid import UUID

from pydantic import AnyUrl, BaseModel

from axon.tools.parameters import Parsed
from axon.values import Json, canonical


class _Opaque(Exception):
    """The value is of a class whose content is not known."""


def comparable(parse: Callable[[], object], given: Json) -> Json:
    """Returns the argument that `parse` builds from `given`, as JSON to compare."""
    return _as_json(parsed(parse, given))


def parsed(parse: Callable[[], object], given: Json) -> Parsed:
    """Returns the argument that `parse` builds from `given`, as plain data.

    It is `given` itself where the parsed value is opaque, or differs each time, as with a default made by `uuid4`.
    """
    try:
        plain = _plain(parse())
        if _as_json(plain) == given or _as_json(plain) == _as_json(_plain(parse())):
            return plain
    except _Opaque:
        pass
    return cast(Parsed, given)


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
