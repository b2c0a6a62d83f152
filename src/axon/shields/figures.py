"""Reads the figures in a text, however they are written, and says whether one is a rounding of another."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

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
_WORDS = {word: n for n, word in enumerate(_ONES + _TEENS, 1)} | {word: 10 * n for n, word in enumerate(_TENS, 2)}
_WORDS |= {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_LETTERS = bytes(ord(chr(code).lower()) if code < 128 and chr(code).isalpha() else 32 for code in range(256))
_MAX_DIGITS = 60

Amount = tuple[float, float]
"""A value, and how far from it the number that it was rounded from may lie."""


@dataclass(frozen=True)
class Figure:
    readings: tuple[tuple[Amount, ...], ...]
    """`1,932` is one number in English, another in German, and two in a CSV file."""
    has_unit: bool

    def values(self) -> Iterator[float]:
        return (value for reading in self.readings for value, _ in reading)

    def is_met(self, has_near: Callable[[float, float], bool]) -> bool:
        """Whether each amount of one of its readings passes."""
        return any(all(has_near(*amount) for amount in reading) for reading in self.readings)


class Known:
    """A growing set of numbers to look figures up in."""

    def __init__(self) -> None:
        self._exact: set[float] = set()
        self._sorted: list[float] = []

    def update(self, values: Iterable[float]) -> None:
        new = set(values) - self._exact
        self._exact |= new
        self._sorted += new
        self._sorted.sort()

    def holds(self, figure: Figure) -> bool:
        return figure.is_met(lambda value, _: value in self._exact)

    def supports(self, figure: Figure) -> bool:
        """Whether the figure is one of the numbers, or a rounding of one."""
        return figure.is_met(self.has_near)

    def has_near(self, value: float, margin: float) -> bool:
        if value in self._exact or not margin:
            return value in self._exact
        margin *= 1 + 1e-9
        place = bisect_left(self._sorted, value - margin)
        return place < len(self._sorted) and self._sorted[place] <= value + margin


def stated(match: re.Match[str]) -> Figure | None:
    """A figure of an answer. The digits in a name, such as `sha256`, state nothing."""
    before = match.string[max(0, match.start() - 16) : match.start()]
    priced = bool(_CURRENCY.search(before))
    if _NAME.search(before[-3:]) and not priced:
        return None
    readings = _readings(match, hedged=bool(_HEDGE.search(before)))
    if not readings or " " in match["digits"] or re.search(r"[\[(]$", before):
        readings += _as_a_row(match["digits"])
    return Figure(readings, priced or bool(match["scale"] or _MEASURE.match(match.string, match.end())))


def figures(text: str) -> Iterator[Figure]:
    """The distinct figures of a source, each read in every way that it can be."""
    for match in {match[0]: match for match in FIGURE.finditer(text)}.values():
        yield Figure(_readings(match, hedged=False) + _as_a_row(match["digits"]), bool(match["scale"]))


def _readings(match: re.Match[str], *, hedged: bool) -> tuple[tuple[Amount, ...], ...]:
    power = 10 ** int(match["power"] or 0)
    scales = (1, *_SCALES.get((match["scale"] or match["letter"] or "").lower(), ()))
    amounts = [_amount(number, hedged) for number in _spellings(match["digits"])]
    return tuple(((value * power * scale, margin * power * scale),) for value, margin in amounts for scale in scales)


def _as_a_row(digits: str) -> tuple[tuple[Amount, ...], ...]:
    if digits.isdigit():
        return ()
    parts = re.split(r"[^\d.]", digits)
    if any(part.count(".") > 1 for part in parts):
        parts = re.split(r"\D", digits)
    return (tuple(_amount(part, False) for part in parts),)


def known_figures(text: str) -> Iterator[float]:
    """Every number that a source can be read to state."""
    for figure in figures(text):
        yield from figure.values()
    for hour in re.findall(r"([0-9]\d?)(?::\d\d| ?[pP][mM])", text):
        yield (int(hour) + 12) % 24
    total = group = 0
    for word in text.encode(errors="replace").translate(_LETTERS).decode().split():
        if (number := _WORDS.get(word)) is None:
            if word != "and":
                total = group = 0
            continue
        if number >= 1000:
            total, group = total + (group or 1) * number, 0
        else:
            group = (group % 100 or 1) * 100 if number == 100 else group + number
        yield from (number, total + group)


def _spellings(digits: str) -> Iterator[str]:
    """The figure as Python writes it, once for each convention that it fits."""
    if digits.isdigit():
        yield digits
        return
    digits = re.sub(r"[^\d.,]", "", digits)
    english = re.fullmatch(r"(?:\d++|[1-9]\d{0,2}(?:,\d\d(?=,))*+(?:,\d{3})++)(?:\.\d++)?", digits)
    if english:
        yield digits.replace(",", "")
    # `1,932` is left as English: read as 1.932, it would pass for a rounding of almost any small number.
    if re.fullmatch(r"(?:\d++|[1-9]\d{0,2}(?:\.\d{3})++)(?:,\d++)?", digits) and not (english and "," in digits):
        yield digits.replace(".", "").replace(",", ".")


def _amount(number: str, hedged: bool) -> Amount:
    whole, _, fraction = number.partition(".")
    whole, fraction = whole[:_MAX_DIGITS], fraction[:_MAX_DIGITS]
    if fraction:
        return float(f"{whole}.{fraction}"), 10.0 ** -len(fraction) * (1 if hedged else 0.5)
    if not hedged:
        # Kept as an integer, since a float cannot tell two long identifiers apart.
        return int(whole), 0.5 if len(whole) < 16 else 0
    step = 10 ** (len(whole) - len(whole.rstrip("0")))
    return int(whole), max(1, min(step, int(whole) / 8))
