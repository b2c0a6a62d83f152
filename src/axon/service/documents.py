"""Reads the JSON that a caller sends, and refuses what a run could not keep. No refusal quotes it."""

import json
import math

from axon.errors import ProjectError
from axon.values import Json

MAX_BYTES = 8 * 2**20
MAX_DEPTH = 100

_TOO_DEEP = f"is nested more than {MAX_DEPTH} deep. Flatten it."


def read_json(raw: bytes, what: str) -> Json:
    try:
        value: Json = json.loads(raw.decode("utf-8-sig"), parse_float=_finite, parse_constant=_finite)
        json.dumps(value, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        raise ProjectError(f"{what} is not JSON: {error}. Text needs its own double quotes.") from None
    except UnicodeError:
        raise ProjectError(f"{what} is not UTF-8 text, or holds half of a surrogate pair.") from None
    except ValueError:
        raise ProjectError(f"{what} holds NaN, an infinity or a number too large. Send it as text.") from None
    except RecursionError:
        raise ProjectError(f"{what} {_TOO_DEEP}") from None
    level = [value]
    for _ in range(MAX_DEPTH):
        nested = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list))
        level = [item for items in nested for item in items]
    if level:
        raise ProjectError(f"{what} {_TOO_DEEP}")
    return value


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError
    return number
