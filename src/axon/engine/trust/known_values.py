"""`KnownValues`, which says whether a string or a number stands in some data, whole or as whole words."""

import re
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from axon.values import Json

# Chinese, Japanese and Thai have no spaces, so each of their characters is a word.
_UNSPACED = "\u0e00-\u0e7f\u3000-\u30ff\u3400-\u9fff\uff00-\uffef"
_BETWEEN_WORDS = rf"""\s\0,;"<>()\[\]{{}}|`*\u201c-\u201e\u00ab\u00bb{_UNSPACED}"""
# A dot, a hyphen or an `@` does not end a word, so no part of an address is one. Nor does a comma in a number.
_WORD = re.compile(rf"(?:[^{_BETWEEN_WORDS}]|(?<=\d),(?=\d))++|[{_UNSPACED}]")
_QUOTES = "'\u2018\u2019"
_AFTER_A_WORD = f".:!?{_QUOTES}"
_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,29})(?:\.[0-9]{1,30})?")
_NUMBER_IN_TEXT = re.compile(
    r"[$\u20ac\u00a3\u00a5#]?(?P<number>-?(?:[1-9][0-9]{0,2}(?:,[0-9]{3})+|[0-9]+)(?:\.[0-9]+)?)[%\u20ac]?"
)


class Atom(NamedTuple):
    """One string or number in a value."""

    value: str | float
    is_key: bool = False


def atoms_of(value: Json) -> Iterator[Atom]:
    """Every string and number in a value, and every key of its records, in their order."""
    match value:
        case bool() | None:
            return
        case list():
            for item in value:
                yield from atoms_of(item)
        case dict():
            for key, item in value.items():
                yield Atom(key, is_key=True)
                yield from atoms_of(item)
        case _:
            yield Atom(value)


class KnownValues:
    """A growing set of values. A number equals its spelling, so 100.5 is `"100.50"`, and 7 is not `"007"`."""

    def __init__(self) -> None:
        self._values: set[str] = set()
        self._keys: set[str] = set()
        self._unsplit_texts: list[str] = []
        """These are split into words only once a value is not found whole."""
        self._texts: set[str] = set()
        self._texts_by_word: dict[str, list[_SplitText]] = defaultdict(list)

    def add_literal(self, literal: Json) -> None:
        """Adds a value that counts only whole. The keys of a record count only as keys."""
        for atom in atoms_of(literal):
            if atom.is_key:
                self._keys.add(_spelling(atom.value))
            else:
                self._values.add(_spelling(atom.value))

    def add_data(self, data: Json) -> None:
        """Adds every string, number and key in some data, and the words of its strings."""
        for atom in atoms_of(data):
            self._values.add(_spelling(atom.value))
            if isinstance(atom.value, str) and atom.value not in self._texts:
                self._texts.add(atom.value)
                self._unsplit_texts.append(atom.value)

    def __contains__(self, atom: Atom) -> bool:
        spelling = _spelling(atom.value)
        if spelling in self._values or (atom.is_key and spelling in self._keys):
            return True
        self._split_texts()
        if spelling in self._values:
            return True
        return isinstance(atom.value, str) and self._has_as_words(atom.value)

    def _split_texts(self) -> None:
        while self._unsplit_texts:
            text = self._unsplit_texts.pop()
            words = _words(text)
            split = _SplitText(text, _joined(words))
            for word in set(words):
                self._texts_by_word[word].append(split)
                self._values.add(_spelling(word))
                if number := _NUMBER_IN_TEXT.fullmatch(word):
                    self._values.add(_spelling(number["number"].replace(",", "")))

    def _has_as_words(self, value: str) -> bool:
        words = _words(value)
        if not words:
            return False
        candidates = min((self._texts_by_word.get(word, []) for word in words), key=len)
        joined = _joined(words)
        return any(value in candidate.text and joined in candidate.words for candidate in candidates)


class _SplitText(NamedTuple):
    text: str
    words: str
    """As `_joined` gives them."""


def _words(text: str) -> list[str]:
    stripped = (word.lstrip(_QUOTES).rstrip(_AFTER_A_WORD) for word in _WORD.findall(text))
    return [word for word in stripped if word]


def _joined(words: list[str]) -> str:
    """The words with a space on both sides of each, so that a search for some of them finds only whole ones."""
    return f" {' '.join(words)} "


def _spelling(value: str | float) -> str:
    if isinstance(value, str) and not _PLAIN_NUMBER.fullmatch(value):
        return value
    digits = format(Decimal(str(value)), "f")
    if "." in digits:
        return digits.rstrip("0").removesuffix(".")
    return digits
