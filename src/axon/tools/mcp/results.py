"""Turns the result of an MCP tool into the value or the error text that a script gets."""

import json
from collections.abc import Mapping
from typing import Any, NoReturn

from axon.tools.checks import result_refused
from axon.values import MAX_SAFE_INTEGER, MAX_VALUE_DEPTH, Json


def result_value(result: Mapping[str, Any]) -> Json:
    """Returns the structured content of a result or, without that, its one block, a list of its blocks, or None."""
    structured: Json = result.get("structuredContent")
    if structured is not None:
        return structured
    values = [_block_value(block) for block in result.get("content", ())]
    if not values:
        return None
    if len(values) == 1:
        return values[0]
    return values


def error_text(result: Mapping[str, Any]) -> str:
    """Returns what a result that has `isError` says went wrong."""
    if text := "\n".join(block["text"] for block in result.get("content", ()) if block["type"] == "text"):
        return text
    if structured := result.get("structuredContent"):
        return json.dumps(structured, ensure_ascii=False)
    return "The tool failed, and did not say why."


def _block_value(block: Mapping[str, Any]) -> Json:
    if block["type"] == "text":
        return _parsed(block["text"])
    fields = {**block, **block.get("resource", {})}
    return {key: value for key, value in fields.items() if key not in ("resource", "annotations", "_meta")}


def _parsed(text: str) -> Json:
    """Returns the value of `text` if it is JSON that parses without loss, and otherwise the text itself."""
    try:
        value: Json = json.loads(text.removeprefix("\ufeff"), parse_constant=_refuse_constant)
    except ValueError:
        return text
    except RecursionError:
        raise result_refused(f"result is nested more than {MAX_VALUE_DEPTH} deep") from None
    # The version 1.10, the commit 12345e6 and a long id are valid JSON too, and would not survive as numbers.
    if isinstance(value, int) and abs(value) > MAX_SAFE_INTEGER:
        return text
    if isinstance(value, float) and repr(value) != text.strip():
        return text
    return value


def _refuse_constant(word: str) -> NoReturn:
    raise ValueError(word)
