"""The values that cross between Python, scripts, tools and the journal."""

import hashlib
import json
from decimal import Decimal
from typing import TypeAlias

Json: TypeAlias = "bool | int | float | str | list[Json] | dict[str, Json] | None"

MAX_VALUE_BYTES = 64 * 2**20
"""The most that one tool result, one call's arguments or one answer may take, as JSON."""

MAX_VALUE_DEPTH = 200
"""How deep lists and objects may be nested in such a value."""

MAX_SAFE_INTEGER = 2**53
"""Past this, a script's numbers no longer hold every integer."""

_MAX_QUANTITY_DIGITS = 10


def loses_digits(integer: int) -> bool:
    """Whether an integer that is written out in a script counts as rounded.

    2^53 itself does, since 2^53 + 1 rounds to it. A quantity with few significant digits, such as 10^18, does not.
    capsule/text.js has the same rule for a running script.
    """
    significant = str(Decimal(abs(integer))).rstrip("0")  # An int's own text has a limit on its length.
    return abs(integer) >= MAX_SAFE_INTEGER and len(significant) > _MAX_QUANTITY_DIGITS


def encodable(text: str) -> str:
    """The text with `?` for each half of a surrogate pair, which JSON and scripts can spell and UTF-8 cannot."""
    return text.encode(errors="replace").decode()


def canonical(value: Json) -> str:
    """A text that is the same for equal values, whatever the order of their keys, and for 1 and 1.0."""
    plain = json.loads(json.dumps(value), parse_float=_int_if_whole)
    return json.dumps(plain, sort_keys=True)


def _int_if_whole(text: str) -> int | float:
    number = float(text)
    if number.is_integer():
        return int(number)
    return number


def digest_of(value: Json) -> str:
    """A hash of the `canonical` text. Business keys are stored by it, so it must never change."""
    return hashlib.sha256(canonical(value).encode()).hexdigest()
