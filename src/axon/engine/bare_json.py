"""Reads a reply that is nothing but JSON as the script that has that JSON as its `result`."""

import json
import re

_FENCED = re.compile(r"(?P<mark>```+)[ \t]*(?:json)?[ \t]*\r?\n(?P<content>.*)(?P=mark)", re.DOTALL | re.IGNORECASE)
_STRING = re.compile(r'(?P<string>"(?:[^"\\]++|\\.)*+")(?P<colon>\s*+:)?')


def script_for_json(reply: str) -> str | None:
    """The script for a reply that is one JSON value, bare or in a fence. None for any other reply."""
    text = reply.strip()
    if fenced := _FENCED.fullmatch(text):
        text = fenced["content"].strip()
    try:
        json.loads(text, parse_int=float)
    except (ValueError, RecursionError):
        return None
    return f"const result = {_STRING.sub(_with_own_key, text)}"


def _with_own_key(found: re.Match[str]) -> str:
    """In a literal, the key `__proto__` sets the prototype unless it stands in brackets. In JSON it is a key."""
    if found["colon"] and json.loads(found["string"]) == "__proto__":
        return f"[{found['string']}]{found['colon']}"
    return found[0]
