"""Tells what a tool's result holds, if it is short enough for a small model to read it whole."""

import json
from itertools import accumulate

from axon.engine.trust.known_values import atoms_of
from axon.values import Json

_SHORT_CHARACTERS = 4_000
_WORDS_OF_A_SENTENCE = 6


def has_prose(value: Json) -> bool:
    """Whether a value is short, and has a sentence somewhere in it."""
    return _is_short(value) and any(_is_sentence(atom.value) for atom in atoms_of(value))


def is_text(value: Json) -> bool:
    """Whether a value is a text to be read, and not a name or an id."""
    return isinstance(value, str) and (_is_sentence(value) or not _is_short(value) or "\n" in value)


def names_in(value: Json) -> list[str]:
    """The items of a short list of names, such as those of files. Any other value has none."""
    if not isinstance(value, list) or not _is_short(value):
        return []
    names = [item for item in value if isinstance(item, str) and _is_name(item)]
    if len(names) < len(value):
        return []
    return names


def _is_short(value: Json) -> bool:
    """Reads no further than the limit."""
    pieces = json.JSONEncoder(ensure_ascii=False).iterencode(value)
    return all(length <= _SHORT_CHARACTERS for length in accumulate(map(len, pieces)))


def _is_name(text: str) -> bool:
    """A name may be put into a comment in the model's reply, so it must not end that line or the script."""
    return text.isprintable() and "<" not in text and not _is_sentence(text)


def _is_sentence(value: Json) -> bool:
    return isinstance(value, str) and value.count(" ") + 1 >= _WORDS_OF_A_SENTENCE
