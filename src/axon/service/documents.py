"""Reads the JSON that a caller sends, and refuses what a run could not store.

It needs no web framework, since `axon emit` uses it as well as the API.
"""

import json
import math

from axon.errors import InvalidInput
from axon.values import Json

MAX_BYTES = 8 * 2**20
MAX_DEPTH = 100

_TOO_DEEP = f"is nested more than {MAX_DEPTH} deep. Flatten it."


def read_json(raw: bytes, subject: str) -> Json:
    """Returns the value that `raw` holds, or raises `InvalidInput`.

    The error's message starts with `subject`, such as "The body". It never quotes `raw`, which may hold a secret.
    """
    try:
        value: Json = json.loads(raw.decode("utf-8-sig"), parse_float=_finite_float, parse_constant=_finite_float)
        _require_utf8(value)
    except json.JSONDecodeError as error:
        raise InvalidInput(f"{subject} is not JSON: {error}. Text needs its own double quotes.") from None
    except UnicodeError:
        raise InvalidInput(f"{subject} is not UTF-8 text, or holds half of a surrogate pair.") from None
    except ValueError:
        raise InvalidInput(f"{subject} holds NaN, an infinity or a number too large. Send it as text.") from None
    except RecursionError:
        raise InvalidInput(f"{subject} {_TOO_DEEP}") from None
    if _is_too_deep(value):
        raise InvalidInput(f"{subject} {_TOO_DEEP}")
    return value


def _finite_float(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise ValueError
    return number


def _require_utf8(value: Json) -> None:
    """Raises `UnicodeError` for half of a surrogate pair, which an escape in JSON can spell."""
    json.dumps(value, ensure_ascii=False).encode()


def _is_too_deep(value: Json) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        below: list[Json] = []
        for item in level:
            if isinstance(item, dict):
                below.extend(item.values())
            elif isinstance(item, list):
                below.extend(item)
        level = below
    return bool(level)
