"""`HeldValues`, which finds values that already have a mask in a text, even where no scan would know them."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import islice
from typing import NamedTuple
from urllib.parse import unquote

from axon.shields.text import plain, rewrite
from axon.values import Json

_SEPARATORS = r"[ ()./+\u00a0\u00ad\u2000-\u2015\u202f\u2060\u2212-]{0,2}"
_CHARACTER = re.compile(r"[^\W_]")
_DIGIT = re.compile(r"\d")
_OPENING_LENGTH = 5
_OPENING_OF_A_NUMBER = re.compile(rf"(?<!\d)(?=(\d(?:{_SEPARATORS}[^\W_]){{{_OPENING_LENGTH - 1}}}))")
_NUMBER = re.compile(rf"\d(?:{_SEPARATORS}[^\W_]){{0,40}}")
_DOMAIN = re.compile(r"@[\w.-]{1,255}")
_LONGEST_MAILBOX = 64
_START_OF_A_WORD = re.compile(r"(?<![^\W_])\S")
_END_OF_A_WORD = re.compile(r"[^\W_](?![^\W_])")
_ENCODED_CHARACTER = re.compile(r"%[0-7][0-9a-f]|%[c-f][0-9a-f](?:%[89ab][0-9a-f]){1,3}", re.IGNORECASE)


class _Held(NamedTuple):
    kind: str
    mask: str


class _Place(NamedTuple):
    """Where a held value stands in a text."""

    start: int
    end: int
    held: _Held


class HeldValues:
    """Real values with their masks. They are indexed, so a search takes no longer for many values than for one."""

    def __init__(self) -> None:
        self._addresses: dict[str, _Held] = {}
        self._domains: set[str] = set()
        self._numbers: dict[str, _Held] = {}
        """By their letters and digits."""
        self._number_shapes: dict[str, set[tuple[int, int]]] = defaultdict(set)
        """By a number's opening, from its first digit on: its length from there, and how many letters come before."""
        self._others: dict[str, _Held] = {}
        self._other_lengths: dict[str, set[int]] = defaultdict(set)
        """By their first character."""

    def add(self, *, kind: str, text: str, mask: str) -> None:
        """Adds one value."""
        held = _Held(kind, mask)
        characters = _letters_and_digits(text)
        digit = _DIGIT.search(characters)
        if kind == "email" and "@" in text:
            address = plain(text).lower()
            self._addresses[address] = held
            self._domains.add(address.rpartition("@")[2])
        elif kind not in ("email", "api_key") and digit and len(characters) - digit.start() >= _OPENING_LENGTH:
            from_digit = characters[digit.start() :]
            self._numbers.setdefault(characters, held)
            self._number_shapes[from_digit[:_OPENING_LENGTH]].add((len(from_digit), digit.start()))
        else:
            self._others[text] = held
            self._other_lengths[text[0]].add(len(text))

    def conceal(self, value: Json, kinds: Collection[str]) -> Json:
        """The value with masks for the held values of these kinds, in any case and spacing, or percent-encoded."""
        if not (self._addresses or self._numbers or self._others):
            return value
        return rewrite(value, lambda text, key: self._concealed(text, key, kinds))

    def _concealed(self, text: str, key: str, kinds: Collection[str]) -> str:
        places = [*self._places_in(text), *self._encoded_places_in(text)]
        places = [place for place in places if place.held.kind in kinds]
        parts = []
        done = 0
        for place in sorted(_not_within_other_values(places, text, key), key=lambda place: (place.start, -place.end)):
            if place.start >= done:
                parts += [text[done : place.start], place.held.mask]
                done = place.end
        return "".join(parts) + text[done:]

    def _places_in(self, text: str) -> Iterator[_Place]:
        if self._addresses:
            yield from self._addresses_in(text)
        if self._numbers:
            yield from self._numbers_in(text)
        if self._others:
            yield from self._others_in(text)

    def _encoded_places_in(self, text: str) -> Iterator[_Place]:
        """The places of the values that show once the text's percent-encoding is read."""
        ends: list[int] = []  # Of each decoded character, in the decoded text.
        shortened_by = [0]

        def decode(encoded: re.Match[str]) -> str:
            character = unquote(encoded[0])
            shortened_by.append(shortened_by[-1] + len(encoded[0]) - len(character))
            ends.append(encoded.end() - shortened_by[-1])
            return character

        def in_text(offset: int) -> int:
            return offset + shortened_by[bisect_right(ends, offset)]

        decoded = _ENCODED_CHARACTER.sub(decode, text)
        if ends:
            for start, end, held in self._places_in(decoded):
                yield _Place(in_text(start), in_text(end), held)

    def _addresses_in(self, text: str) -> Iterator[_Place]:
        for domain in _DOMAIN.finditer(text):
            earliest = max(0, domain.start() - _LONGEST_MAILBOX)
            for last in _END_OF_A_WORD.finditer(text, domain.start(), domain.end()):
                if text[domain.start() + 1 : last.end()].lower() not in self._domains:
                    continue
                for first in _START_OF_A_WORD.finditer(text, earliest, domain.start()):
                    if held := self._addresses.get(text[first.start() : last.end()].lower()):
                        yield _Place(first.start(), last.end(), held)

    def _numbers_in(self, text: str) -> Iterator[_Place]:
        for opening in _OPENING_OF_A_NUMBER.finditer(text):
            for length, letters in self._number_shapes.get(_letters_and_digits(opening[1]), ()):
                start = _start_of_letters(text, opening.start(), letters)
                end = _end_of_number(text, opening.start(), length)
                if end and (held := self._numbers.get(_letters_and_digits(text[start:end]))):
                    if text.endswith(("+", "("), 0, start):
                        start -= 1
                    yield _Place(start, end, held)

    def _others_in(self, text: str) -> Iterator[_Place]:
        for word in _START_OF_A_WORD.finditer(text):
            for length in self._other_lengths.get(word[0], ()):
                end = word.start() + length
                if (held := self._others.get(text[word.start() : end])) and not _CHARACTER.match(text, end):
                    yield _Place(word.start(), end, held)


def _letters_and_digits(text: str) -> str:
    return "".join(_CHARACTER.findall(plain(text))).upper()


def _start_of_letters(text: str, first_digit: int, letters: int) -> int:
    """Where a number starts that has so many letters before its first digit, as an IBAN has two."""
    if letters == 0:
        return first_digit
    before = list(_CHARACTER.finditer(text, max(0, first_digit - 3 * letters), first_digit))
    if len(before) < letters:
        return first_digit
    return before[-letters].start()


def _end_of_number(text: str, first_digit: int, length: int) -> int | None:
    """Where a number of so many letters and digits ends. None if the text has a shorter or a longer one there."""
    number = _NUMBER.match(text, first_digit)
    assert number
    last = next(islice(_CHARACTER.finditer(text, first_digit, number.end()), length - 1, None), None)
    if last is None or _DIGIT.match(text, last.end()):
        return None
    return last.end()


def _not_within_other_values(places: list[_Place], text: str, key: str) -> list[_Place]:
    """`ann@example.com` is also the end of `mary-ann@example.com`, which a scan finds and which needs its own mask."""
    if all(place.end - place.start == len(text) for place in places):
        return places
    from axon.shields import rules  # Its patterns take time to compile.

    found = rules.locate_kinds({place.held.kind for place in places}, text, key)
    spans = {offset: (start, end) for start, end, _ in found for offset in range(start, end)}

    def is_whole(place: _Place) -> bool:
        start, end = spans.get(place.end - 1, (place.start, place.end))
        return place.start <= start and end == place.end

    return list(filter(is_whole, places))
