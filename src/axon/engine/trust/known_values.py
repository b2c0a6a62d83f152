"""`KnownValues`, which says whether a string or a number stands in some data, whole or as whole words."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from axon.values import Json

# Chinese, Japanese and Thai have no spaces, so each of their characters is a word.
_UNSPACED = "\u0e00-\u0e7f\u3000-\u30ff\u3400-\u9fff\uff00-\uffef"
_BETWEEN_WORDS = rf"""\s\0,;"<>()\[\]{{}}|`*\u201c-\u201e\u00ab\u00bb{_UNSPACED}"""
# A dot, a hyphen or an `@` does not end a word, so no part of an address is one. Nor does a comma in a number.
_WORD = re.compile(rf"(?:[^{_BETWEEN_WORDS}]|(?<=\d),(?=\d))++|[{_UNSPACED}]")
_BETWEEN_PIECES = re.compile('[\n"]')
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


class _Piece(NamedTuple):
    """A line of a text, or a part of one between double quotes. A search for several words reads only such pieces."""

    text: str
    words: str
    """As `_joined` gives them."""
    origin: str


class KnownValues:
    """A growing set of values, each with its first origin.

    A number equals its spelling, so 100.5 is `"100.50"`, and 7 is not `"007"`.
    """

    def __init__(self) -> None:
        self._values: dict[str, str] = {}
        self._keys: set[str] = set()
        self._texts: dict[str, str] = {}
        self._unsplit_texts: deque[str] = deque()
        """These are split into words only once a value is not found whole."""
        self._pieces_by_word: dict[str, list[_Piece]] = defaultdict(list)

    def add_literal(self, literal: Json) -> None:
        """Adds a value that counts only whole. The keys of a record count only as keys."""
        for atom in atoms_of(literal):
            if atom.is_key:
                self._keys.add(_spelling(atom.value))
            else:
                self._values.setdefault(_spelling(atom.value), "")

    def add_data(self, data: Json, origin: str = "") -> None:
        """Adds every string, number and key in some data, and the words of its strings."""
        for atom in atoms_of(data):
            self._values.setdefault(_spelling(atom.value), origin)
            if isinstance(atom.value, str) and atom.value not in self._texts:
                self._texts[atom.value] = origin
                self._unsplit_texts.append(atom.value)

    def __contains__(self, atom: Atom) -> bool:
        return (atom.is_key and _spelling(atom.value) in self._keys) or self.origin_of(atom) is not None

    def origin_of(self, atom: Atom) -> str | None:
        """The origin of the data that holds a value, or None if none does."""
        spelling = _spelling(atom.value)
        if spelling not in self._values:
            self._split_texts()
        if spelling in self._values or not isinstance(atom.value, str):
            return self._values.get(spelling)
        if _BETWEEN_PIECES.search(atom.value):
            return self._origin_of_passage(atom.value)
        return self._origin_of_words(atom.value)

    def _split_texts(self) -> None:
        while self._unsplit_texts:
            text = self._unsplit_texts.popleft()
            for piece in _BETWEEN_PIECES.split(text):
                self._add_piece(piece, self._texts[text])

    def _add_piece(self, text: str, origin: str) -> None:
        words = _words(text)
        piece = _Piece(text, _joined(words), origin)
        for word in set(words):
            if word not in self._pieces_by_word:
                self._values.setdefault(_spelling(word), origin)
                if number := _NUMBER_IN_TEXT.fullmatch(word):
                    self._values.setdefault(_spelling(number["number"].replace(",", "")), origin)
            self._pieces_by_word[word].append(piece)

    def _origin_of_words(self, value: str) -> str | None:
        words = _words(value)
        joined = _joined(words)
        for piece in min((self._pieces_by_word.get(word, []) for word in words), key=len, default=[]):
            if value in piece.text and joined in piece.words:
                return piece.origin
        return None

    def _origin_of_passage(self, value: str) -> str | None:
        """As `_origin_of_words`, for a value of several pieces. Whole texts are read only if each piece is known."""
        pieces = [piece for piece in _BETWEEN_PIECES.split(value) if _words(piece)]
        if not pieces or any(self._origin_of_words(piece) is None for piece in pieces):
            return None
        return next((origin for text, origin in self._texts.items() if value in text), None)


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
