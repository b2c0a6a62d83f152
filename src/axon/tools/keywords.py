"""Reads the keywords of a JSON Schema that may be malformed."""

from collections.abc import Mapping
from types import UnionType
from typing import Any


def keyword_value(schema: Mapping[str, Any], keyword: str, expected: type | UnionType, default: Any) -> Any:
    """Returns the value of a keyword, or `default` if it is missing or not of the `expected` type."""
    value = schema.get(keyword)
    if isinstance(value, expected):
        return value
    return default


def keyword_list(schema: Mapping[str, Any], keyword: str) -> list[Any]:
    """Returns the items of a keyword's list. There are none if it is missing or no list."""
    return list(keyword_value(schema, keyword, list, default=()))
