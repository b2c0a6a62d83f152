"""Reads the figures in a text, however they are written, and says whether one is a rounding of another."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

FIGURE = re.compile(
    r"(?P<digits>[0-9](?:\d{0,2}(?:[ '’]\d{3}){1,6}(?!\d)|\d*+)(?:[.,]\d++)*+)(?:[eE](?P<power>[+-]?\d\d?)\b)?"
    r"(?i: ?(?P<scale>%|(?:per ?cent|thousand|million|billion|trillion|bn|[kmgt]i?b)\b)|(?P<letter>[kmb])\b)?"
)
_SCALES = {
    **dict.fromkeys(("%", "percent", "per cent"), (0.01,)),
    **dict.fromkeys(("thousand", "k"), (1e3,)),
    **dict.fromkeys(("million", "m"), (1e6,)),
    **dict.fromkeys(("billion", "bn", "b"), (1e9,)),
    "trillion": (1e12,),
    **{f"{prefix}{unit}": (1e3**n, 1024.0**n) for n, prefix in enumerate("kmgt", 1) for unit in ("b", "ib")},
}
_HEDGE = re.compile(r"(?:about|around|roughly|approx\w*\.?|nearly|almost|some|over|under|than|[~≈]) ?[$€£¥]?$", re.I)
_MEASURE = re.compile(r" ?(?:[€£°]|(?:km|kg|cm|mm|mg|miles?|met(?:er|re)s?|tonnes?|dollars?|euros?|USD|EUR)\b)")
_NAME = re.compile(r"[A-Za-z_]$|[A-Z]{2}-$")
_CURRENCY = re.compile(r"(?:[$€£¥₹] ?|USD ?|EUR ?|GBP ?)$")
_ONES = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")
_TEENS = ("thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen")
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_NUMBER_WORDS = {
    **{word: n for n, word in enumerate(_ONES + _TEENS, 1)},
    **{word: 10 * n for n, word in enumerate(_TENS, 2)},
    **{"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9},
}
_LETTERS = re.sub(rb"[^a-z]", b" ", bytes(range(256)).lower())
"""A table for `bytes.translate` that puts ASCII letters in lower case, and a space for every other byte."""
_MAX_DIGITS = 60
_FLOAT_DIGITS = 15
"""A float holds every whole number of this many digits."""


class RoundedNumber(NamedTuple):
    """A value, and how far from it the number that it was rounded from may lie."""

    value: float
    margin: float


Reading: TypeAlias = tuple[RoundedNumber, ...]
"""One way to read a figure: as one number, or as a row of several."""


@dataclass(frozen=True)
class Figure:
    """Digits as they stand in a text, with every way to read them.

    `1,932` is one number in English, another in German, and two in a CSV file.
    """

    readings: tuple[Reading, ...]
    has_unit: bool

    def values(self) -> Iterator[float]:
        """The numbers of all its readings."""
        return (number.value for reading in self.readings for number in reading)

    def is_supported(self, has_near: Callable[[float, float], bool]) -> bool:
        """Whether it has a reading in which `has_near(value, margin)` is true of every number."""
        return any(all(has_near(*number) for number in reading) for reading in self.readings)


class NumberSet:
    """A growing set of numbers to look figures up in."""

    def __init__(self) -> None:
        self._exact: set[float] = set()
        self._sorted: list[float] = []

    def update(self, values: Iterable[float]) -> None:
        """Adds the values."""
        new = set(values) - self._exact
        self._exact |= new
        self._sorted += new
        self._sorted.sort()

    def has_exactly(self, figure: Figure) -> bool:
        """Whether the figure is one of the numbers."""
        return figure.is_supported(lambda value, _: value in self._exact)

    def supports(self, figure: Figure) -> bool:
        """Whether the figure is one of the numbers, or a rounding of one."""
        return figure.is_supported(self.has_near)

    def has_near(self, value: float, margin: float) -> bool:
        """Whether one of the numbers is within `margin` of `value`."""
        if value in self._exact:
            return True
        if not margin:
            return False
        margin *= 1 + 1e-9  # A number on the very edge must not be lost to the error of a float.
        place = bisect_left(self._sorted, value - margin)
        return place < len(self._sorted) and self._sorted[place] <= value + margin


def stated_figure(match: re.Match[str]) -> Figure | None:
    """The figure that a match of `FIGURE` states in an answer. The digits in a name, such as `sha256`, state none."""
    before = match.string[max(0, match.start() - 16) : match.start()]
    is_price = bool(_CURRENCY.search(before))
    if _NAME.search(before[-3:]) and not is_price:
        return None
    readings = _readings(match, hedged=bool(_HEDGE.search(before)))
    if not readings or " " in match["digits"] or re.search(r"[\[(]$", before):
        readings += _as_a_row(match["digits"])
    has_unit = is_price or bool(match["scale"] or _MEASURE.match(match.string, match.end()))
    return Figure(readings, has_unit)


def figures(text: str) -> Iterator[Figure]:
    """The distinct figures of a source, each read in every way that it can be."""
    distinct = {match[0]: match for match in FIGURE.finditer(text)}
    for match in distinct.values():
        readings = _readings(match, hedged=False) + _as_a_row(match["digits"])
        yield Figure(readings, has_unit=bool(match["scale"]))


def known_figures(text: str) -> Iterator[float]:
    """Every number that a source can be read to state."""
    for figure in figures(text):
        yield from figure.values()
    for hour in re.findall(r"([0-9]\d?)(?::\d\d| ?[pP][mM])", text):
        yield (int(hour) + 12) % 24  # The same hour on the other kind of clock.
    yield from _numbers_in_words(text)


def _numbers_in_words(text: str) -> Iterator[int]:
    """For each English number word, its own value and that of the number so far: 40, 40, 2, 42 for "forty-two"."""
    thousands = 0
    rest = 0
    for word in text.encode(errors="replace").translate(_LETTERS).decode().split():
        number = _NUMBER_WORDS.get(word)
        if number is None:
            if word != "and":
                thousands = rest = 0
            continue
        if number >= 1000:
            thousands += (rest or 1) * number
            rest = 0
        elif number == 100:
            rest = (rest % 100 or 1) * 100
        else:
            rest += number
        yield number
        yield thousands + rest


def _readings(match: re.Match[str], *, hedged: bool) -> tuple[Reading, ...]:
    """The readings of a figure as one number: in each convention that fits, with its scale and without."""
    power = 10 ** int(match["power"] or 0)
    scale_word = (match["scale"] or match["letter"] or "").lower()
    scales = (1, *_SCALES.get(scale_word, ()))
    readings: list[Reading] = []
    for spelling in _spellings(match["digits"]):
        value, margin = _rounded_number(spelling, hedged=hedged)
        readings += [(RoundedNumber(value * power * scale, margin * power * scale),) for scale in scales]
    return tuple(readings)


def _as_a_row(digits: str) -> tuple[Reading, ...]:
    """The reading of a figure as several numbers side by side, if it has separators."""
    if digits.isdigit():
        return ()
    parts = re.split(r"[^\d.]", digits)
    if any(part.count(".") > 1 for part in parts):
        parts = re.split(r"\D", digits)
    row = tuple(_rounded_number(part, hedged=False) for part in parts)
    return (row,)


def _spellings(digits: str) -> Iterator[str]:
    """The figure as Python writes it, once for each convention that it fits."""
    if digits.isdigit():
        yield digits
        return
    digits = re.sub(r"[^\d.,]", "", digits)
    english = re.fullmatch(r"(?:\d++|[1-9]\d{0,2}(?:,\d\d(?=,))*+(?:,\d{3})++)(?:\.\d++)?", digits)
    german = re.fullmatch(r"(?:\d++|[1-9]\d{0,2}(?:\.\d{3})++)(?:,\d++)?", digits)
    if english:
        yield digits.replace(",", "")
    # `1,932` is left as English: read as 1.932, it would pass for a rounding of almost any small number.
    if german and not (english and "," in digits):
        yield digits.replace(".", "").replace(",", ".")


def _rounded_number(spelling: str, *, hedged: bool) -> RoundedNumber:
    """A number with the margin that its last digit implies. A hedge, such as "about", widens the margin."""
    whole, _, fraction = spelling.partition(".")
    whole = whole[:_MAX_DIGITS]
    fraction = fraction[:_MAX_DIGITS]
    if fraction:
        last_place = 10.0 ** -len(fraction)
        return RoundedNumber(float(f"{whole}.{fraction}"), margin=last_place if hedged else last_place / 2)
    value = int(whole)  # Kept as an integer, since a float cannot tell two long identifiers apart.
    if hedged:
        trailing_zeros = len(whole) - len(whole.rstrip("0"))
        return RoundedNumber(value, margin=max(1, min(10**trailing_zeros, value / 8)))
    if len(whole) > _FLOAT_DIGITS:
        return RoundedNumber(value, margin=0)
    return RoundedNumber(value, margin=0.5)
