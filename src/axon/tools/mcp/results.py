"""What a script gets for a tool's result."""

import json
from collections.abc import Mapping
from typing import Any, NoReturn

from axon.tools.checks import refused
from axon.values import MAX_SAFE_INTEGER, MAX_VALUE_DEPTH, Json


def value_of(result: Mapping[str, Any]) -> Json:
    if (structured := result.get("structuredContent")) is not None:
        value: Json = structured
        return value
    values = [_block(block) for block in result.get("content", ())]
    return values if len(values) > 1 else values[0] if values else None


def complaint_of(result: Mapping[str, Any]) -> str:
    if text := "\n".join(block["text"] for block in result.get("content", ()) if block["type"] == "text"):
        return text
    structured = result.get("structuredContent")
    return json.dumps(structured, ensure_ascii=False) if structured else "The tool failed, and did not say why."


def _block(block: Mapping[str, Any]) -> Json:
    if block["type"] == "text":
        return _parsed(block["text"])
    fields = {**block, **block.get("resource", {})}
    return {key: value for key, value in fields.items() if key not in ("resource", "annotations", "_meta")}


def _parsed(text: str) -> Json:
    try:
        value: Json = json.loads(text.removeprefix("\ufeff"), parse_constant=_not_json)
    except ValueError:
        return text
    except RecursionError:
        raise refused(f"result is nested more than {MAX_VALUE_DEPTH} deep") from None
    # The version 1.10, the commit 12345e6 and a long id are valid JSON too, and would not survive as numbers.
    if isinstance(value, int) and abs(value) > MAX_SAFE_INTEGER:
        return text
    return text if isinstance(value, float) and repr(value) != text.strip() else value


def _not_json(word: str) -> NoReturn:
    raise ValueError(word)
