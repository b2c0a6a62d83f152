"""The values that cross between Python, scripts, tools and the journal."""

import hashlib
import json
from typing import TypeAlias

Json: TypeAlias = "bool | int | float | str | list[Json] | dict[str, Json] | None"

MAX_VALUE_BYTES = 64 * 2**20
"""The most that one tool result, one call's arguments or one answer may take, as JSON."""

MAX_VALUE_DEPTH = 200

MAX_SAFE_INTEGER = 2**53
"""Past this, a script's numbers no longer hold every integer."""


def canonical(value: Json) -> str:
    """Equal for equal values, whatever the order of their keys, and whether a number is written 1 or 1.0."""
    plain = json.loads(json.dumps(value), parse_float=lambda text: int(n) if (n := float(text)).is_integer() else n)
    return json.dumps(plain, sort_keys=True)


def digest_of(value: Json) -> str:
    """Equal where `canonical` is. Business keys are stored by it, so it never changes."""
    return hashlib.sha256(canonical(value).encode()).hexdigest()
