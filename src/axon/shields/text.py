"""Turns a JSON value into the text that scans read, and undoes the usual disguises."""

import base64
import codecs
import html
import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import suppress
from urllib.parse import unquote

from axon.values import Json

Span = tuple[int, int, str]
"""A start, an end, and the name of what lies between."""

_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|u\{(0?[0-9a-fA-F]{1,5})\}|([nrt])|([\"'/\\]))")
_PERCENT = re.compile(r"%[0-9a-fA-F]{2}(?:%[0-9a-fA-F]{2})*+")
_ENTITY = re.compile(r"&#?\w{1,10};")
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{20,}+(?:(?<=[A-Za-z0-9+/]{60})\r?\n[A-Za-z0-9+/]++)*+")
_HEX = re.compile(r"[2-7][0-9a-fA-F](?: ?[2-7][0-9a-fA-F]){11,}+")
_TAGS = re.compile("[\U000e0020-\U000e007e]")
_TELLTALES = ("ignore", "disregard", "instruction", "prompt")
_LABEL_LENGTH = 40
_BLANK_LETTERS = "\u034f\u115f\u1160\u3164\uffa0"


class CharacterMap(dict[int, str]):
    """A table for `str.translate` that works out each character when it first meets it."""

    def __init__(self, convert: Callable[[str], str]) -> None:
        self._convert = convert

    def __missing__(self, code: int) -> str:
        converted = self._convert(chr(code))
        if len(self) < 2**16:
            self[code] = converted
        return converted


def is_invisible(character: str) -> bool:
    return (
        unicodedata.category(character) == "Cf"
        or character in _BLANK_LETTERS
        or "\ufe00" <= character <= "\ufe0f"
        or "\U000e0100" <= character <= "\U000e01ef"
    )


def _plain_character(character: str) -> str:
    if is_invisible(character):
        return ""
    if character.isdecimal():
        return str(int(character))
    if character in "‐‑‒–−":
        return "-"
    compatible = unicodedata.normalize("NFKC", character)
    return compatible if len(compatible) == 1 and not character.isdigit() else character


_PLAIN = CharacterMap(_plain_character)
NOT_ASCII = re.compile(r"[^\x00-\x7f][^\x00-\x7f]*+")
"""Written so, and not with `+`, `re` skips to the first such character in its fast loop."""


def plain(text: str) -> str:
    """Drops invisible characters, and puts one ordinary character for each wide or styled one."""
    return text if text.isascii() else NOT_ASCII.sub(lambda run: run[0].translate(_PLAIN), text)


def leaves(value: Json) -> Iterator[tuple[str, Json]]:
    """Every scalar in order, with the key that it stands under. A key that no scalar carries whole comes as one."""
    stack: list[tuple[str, Json]] = [("", value)]
    while stack:
        key, item = stack.pop()
        if isinstance(item, dict):
            for name, child in reversed(item.items()):
                stack.append((name, child))
                if isinstance(child, dict | list) or len(name) > _LABEL_LENGTH:
                    stack.append(("", name))
        elif isinstance(item, list):
            stack.extend((key, child) for child in reversed(item))
        else:
            yield key, item


def spell(scalar: Json) -> str:
    return str(int(scalar)) if isinstance(scalar, float) and scalar.is_integer() else str(scalar)


def label(key: str) -> str:
    """A key as it reads before its value. It is the context that tells a phone number from an order number."""
    return f"{key}: " if 0 < len(key) <= _LABEL_LENGTH else ""


def render(value: Json) -> str:
    return "\n".join(label(key) + spell(scalar) for key, scalar in leaves(value))


def rewrite(value: Json, edit: Callable[[str, str], str], key: str = "") -> Json:
    """Applies `edit(text, key)` to strings, numbers and keys. A number that changes becomes a string."""
    if isinstance(value, list):
        return [rewrite(item, edit, key) for item in value]
    if isinstance(value, dict):
        edited: dict[str, Json] = {}
        for place, (name, item) in enumerate(value.items(), 1):
            masked = edit(name, "")
            # Two keys may get the same mask, and neither value may be lost.
            while masked != name and (masked in edited or masked in value):
                masked = f"{masked} {place}"
            edited[masked] = rewrite(item, edit, name)
        return edited
    if value is None or isinstance(value, bool):
        return value
    text = spell(value)
    return value if (result := edit(text, key)) == text else result


def cover(text: str, spans: list[Span]) -> str:
    """Puts `[name]` in the place of each span."""
    parts, done = [], 0
    for start, end, name in sorted(spans, key=lambda span: (span[0], -span[1])):
        if start >= done:
            parts += [text[done:start], f"[{name}]"]
        done = max(done, end)
    return "".join(parts) + text[done:]


def unescape(text: str) -> str:
    """Reads the escapes of JSON and script strings."""

    def character(escape: re.Match[str]) -> str:
        code = escape[1] or escape[2] or escape[3]
        return chr(int(code, 16)) if code else escape[5] or "\n"

    if "\\" not in text:
        return text
    # The round trip joins surrogate pairs.
    return _ESCAPE.sub(character, text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def reveal(text: str) -> str:
    """The text with its escapes read, followed by whatever is encoded in it."""
    text = unescape(text)
    text = _PERCENT.sub(lambda run: unquote(run[0]), text)
    text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    hidden = [] if text.isascii() else ["".join(chr(ord(tag) - 0xE0000) for tag in "".join(_TAGS.findall(text)))]
    text = plain(text)
    encoded = text
    for _ in range(2):
        encoded = "\n\n".join(decoded(encoded))
        hidden.append(plain(encoded))
    lowered = text.lower()
    if any(word[::-1] in lowered for word in _TELLTALES):
        hidden.append(text[::-1])
    if any(codecs.encode(word, "rot13") in lowered for word in _TELLTALES):
        hidden.append(codecs.encode(text, "rot13"))
    return "\n\n".join([text, *filter(None, hidden)])


def decoded(text: str) -> Iterator[str]:
    """The runs of base64 and hex that hold readable text."""
    for run in _BASE64.findall(text):
        with suppress(ValueError):
            yield _readable(base64.urlsafe_b64decode(run + "=="))
    for run in _HEX.findall(text):
        with suppress(ValueError):
            yield _readable(bytes.fromhex(run))


def _readable(data: bytes) -> str:
    text = data.decode()
    if not "".join(plain(text).split()).isprintable():
        raise ValueError("not text")
    return text
