"""Turns a JSON value into the text that scans read, and undoes the usual disguises."""

import base64
import codecs
import html
import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote

from axon.values import Json

_ESCAPE = re.compile(
    r"\\(?:u(?P<utf16>[0-9a-fA-F]{4})|x(?P<byte>[0-9a-fA-F]{2})|u\{(?P<code_point>0?[0-9a-fA-F]{1,5})\}"
    r"|[nrt]|(?P<literal>[\"'/\\]))"
)
_PERCENT = re.compile(r"%[0-9a-fA-F]{2}(?:%[0-9a-fA-F]{2})*+")
_ENTITY = re.compile(r"&#?\w{1,10};")
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{20,}+(?:(?<=[A-Za-z0-9+/]{60})\r?\n[A-Za-z0-9+/]++)*+")
_HEX = re.compile(r"[2-7][0-9a-fA-F](?: ?[2-7][0-9a-fA-F]){11,}+")
_TAGS = re.compile("[\U000e0020-\U000e007e]")
_ATTACK_WORDS = ("ignore", "disregard", "instruction", "prompt")
"""A text that holds one of these backwards or in ROT13 is also read that way."""
_LABEL_LENGTH = 40
_BLANK_LETTERS = "\u034f\u115f\u1160\u3164\uffa0"


class Location(NamedTuple):
    """Where a piece of personal data or a credential stands in a text, and its kind, such as `email`."""

    start: int
    end: int
    kind: str

    def shifted(self, offset: int) -> "Location":
        """The same location in a text that has `offset` more characters before it."""
        return Location(self.start + offset, self.end + offset, self.kind)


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
    """Whether a character shows as nothing, and so can split a word unseen."""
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
    if len(compatible) == 1 and not character.isdigit():
        return compatible
    return character


_PLAIN = CharacterMap(_plain_character)
NOT_ASCII = re.compile(r"[^\x00-\x7f][^\x00-\x7f]*+")
"""A run of characters outside ASCII. Written so, and not with `+`, `re` skips to the first in its fast loop."""


def plain(text: str) -> str:
    """Drops invisible characters, and puts one ordinary character for each wide or styled one."""
    if text.isascii():
        return text
    return NOT_ASCII.sub(lambda run: run[0].translate(_PLAIN), text)


def leaves(value: Json) -> Iterator[tuple[str, Json]]:
    """Every scalar in order, with the key that it stands under.

    The key of a list or an object, and one too long for a `label`, also comes as a scalar, so that it is scanned.
    """
    stack: list[tuple[str, Json]] = [("", value)]
    while stack:
        key, item = stack.pop()
        if isinstance(item, dict):
            for name, child in reversed(item.items()):
                stack.append((_key_of_field(name, parent=key), child))
                if isinstance(child, dict | list) or len(name) > _LABEL_LENGTH:
                    stack.append(("", name))
        elif isinstance(item, list):
            stack.extend((key, child) for child in reversed(item))
        else:
            yield key, item


def _key_of_field(name: str, *, parent: str) -> str:
    """The key that a field's value stands under. `number` says too little, so in `phone` it reads `phone number`."""
    joined = f"{parent} {name}"
    if parent and name.lower() == "number" and len(joined) <= _LABEL_LENGTH:
        return joined
    return name


def scalar_text(scalar: Json) -> str:
    """A scalar as text. A whole number has no `.0`."""
    if isinstance(scalar, float) and scalar.is_integer():
        return str(int(scalar))
    return str(scalar)


def label(key: str) -> str:
    """A key as it reads before its value. It is the context that tells a phone number from an order number."""
    if 0 < len(key) <= _LABEL_LENGTH:
        return f"{key}: "
    return ""


def render(value: Json) -> str:
    """A value as the text that scans read: a line for each scalar, after its `label`."""
    return "\n".join(label(key) + scalar_text(scalar) for key, scalar in leaves(value))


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
            edited[masked] = rewrite(item, edit, _key_of_field(name, parent=key))
        return edited
    if value is None or isinstance(value, bool):
        return value
    text = scalar_text(value)
    edited_text = edit(text, key)
    if edited_text == text:
        return value
    return edited_text


def merged(locations: list[Location]) -> list[Location]:
    """The locations in order. Those that overlap become one, of the first one's kind."""
    apart: list[Location] = []
    for location in sorted(locations, key=lambda location: (location.start, -location.end)):
        if apart and location.start < apart[-1].end:
            apart[-1] = apart[-1]._replace(end=max(apart[-1].end, location.end))
        else:
            apart.append(location)
    return apart


def _name_of_kind(kind: str, text: str) -> str:
    return f"[{kind}]"


def mask_locations(text: str, locations: list[Location], mask_of: Callable[[str, str], str] = _name_of_kind) -> str:
    """The text with a mask in the place of each location. `mask_of` is given the kind, and the text that is there."""
    parts = []
    done = 0
    for start, end, kind in merged(locations):
        parts += [text[done:start], mask_of(kind, text[start:end])]
        done = end
    return "".join(parts) + text[done:]


def unescape(text: str) -> str:
    """The text with the escapes of JSON and script strings read. An escaped tab or return becomes a new line."""

    def character(escape: re.Match[str]) -> str:
        if code := escape["utf16"] or escape["byte"] or escape["code_point"]:
            return chr(int(code, 16))
        return escape["literal"] or "\n"

    if "\\" not in text:
        return text
    # The round trip joins surrogate pairs.
    return _ESCAPE.sub(character, text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def reveal(text: str) -> str:
    """The text with its escapes read, followed by whatever is encoded in it."""
    text = unescape(text)
    text = _PERCENT.sub(lambda run: unquote(run[0]), text)
    text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    hidden = [_tag_text(text)]
    text = plain(text)
    encoded = text
    for _ in range(2):  # What was encoded may have been encoded again.
        encoded = "\n\n".join(decoded(encoded))
        hidden.append(plain(encoded))
    lowered = text.lower()
    if any(word[::-1] in lowered for word in _ATTACK_WORDS):
        hidden.append(text[::-1])
    if any(codecs.encode(word, "rot13") in lowered for word in _ATTACK_WORDS):
        hidden.append(codecs.encode(text, "rot13"))
    return "\n\n".join([text, *filter(None, hidden)])


def _tag_text(text: str) -> str:
    """What the text spells in Unicode's tag characters, which are invisible copies of ASCII."""
    if text.isascii():
        return ""
    return "".join(chr(ord(tag) - 0xE0000) for tag in _TAGS.findall(text))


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
