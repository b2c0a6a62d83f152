"""Finds where a phone number ends when another figure follows it, as in `030 1234567 10115 Berlin`.

A tool may be given the located text, so that text must be the number and no more.
Digits that may be either an extension or another figure stay in the number.
"""

import re

from axon.shields.phones import is_full_phone

UNIT = re.compile(
    r" ?[%$€£¥]| (?:px|ms|[kKMG]i?B|mAh|USD|EUR|GBP|people)\b"
    r"| (?!\w*(?:days|nights|ings|noons|ends)\b|(?:thanks|always|works|unless|this|does|cheers|regards)\b)"
    r"[a-z]{3,24}s\b"
)
"""What follows an amount: a unit, or a plural noun. Words that say when to call, as `evenings` does, are not units."""

_LOOK_AHEAD = 32
"""How many characters of a run are read. No phone number is longer."""
_GAP = re.compile(r"(?<=\d)(?: [-/] | {1,2}+| ?(?=\())(?=[(\d])")
_AREA_CODE = re.compile(r"\(\d{1,5}\)")
_DIALLING_PREFIX = re.compile(r"\A\(?(?:(?:\+|00)(?:\d{1,3}\b|\d\d))?[ ()0.-]*")

_NORTH_AMERICAN = re.compile(r"(?:\+?1[ .-])?(?:\([2-9]\d\d\) ?|[2-9]\d\d[ .-])\d{3}[ .-]\d{4}|[2-9]\d\d[.-]\d{4}")
"""The forms that no further group of digits continues."""
_LOCAL = re.compile(r"[2-9]\d\d \d{4}|[1-9]\d{6,}")
_SUBSCRIBER_NUMBER = re.compile(r"[ )/.-][1-9]\d{5,}\Z")

_LONG_FIGURE = re.compile(r"\d(?:[ ./-]?\d){4}")
_COUNT = re.compile(rf"[1-9]\d?(?:{UNIT.pattern})")
_HOURS = re.compile(r"\d\d?(?::\d\d|[/-]\d\d?(?!\d)| to \d| ?[ap]\.?m\b(?! [A-Z][a-z])| ?h\b| Uhr\b)")
_STREET = re.compile(
    r"[1-9]\d{0,3} (?:[A-Z][a-z]{0,20}\.? ){1,3}(?:St|Street|Rd|Road|Ave|Avenue|Blvd|Lane|Drive|Way|Place|Square)\b"
)


def end_of_phone(text: str, start: int, end: int) -> int:
    """Where the phone number ends that a run of digits and separators starts with. The run is `text[start:end]`."""
    gaps = list(_GAP.finditer(text, start, min(end, start + _LOOK_AHEAD)))
    for gap in gaps:
        if _is_end(text[start : gap.start()], following=text[gap.end() : gap.end() + 80]):
            end = gap.start()
            break
    if text[start] != "+":
        return end
    # A country code names the numbering plan, which may fix the length.
    cuts = [gap.start() for gap in gaps if gap.start() < end]
    if not cuts:
        return end
    if end - start <= _LOOK_AHEAD:
        cuts.append(end)
    for written_out in (False, True):  # A number in service comes first, and then one of a possible length.
        for cut in reversed(cuts):
            if is_full_phone(text[start:cut], written_out=written_out):
                return cut
    return end


def _is_end(number: str, *, following: str) -> bool:
    """Whether the text that follows some digits is no part of their phone number."""
    digits = count_digits(number)
    if following.startswith("("):
        is_area_code = digits < 7 and _AREA_CODE.match(following)
        return digits >= 5 and not is_area_code
    if digits < 6:
        return False
    if _NORTH_AMERICAN.fullmatch(number):
        return True
    is_count_or_time = bool(_COUNT.match(following) or _HOURS.match(following))
    if _looks_complete(number):
        return is_count_or_time or bool(_LONG_FIGURE.match(following) or _STREET.match(following))
    # Any other number may go on in pairs, as `01 23 45 67 89` does, but hardly with one digit.
    return is_count_or_time and not following[1].isdigit()


def _looks_complete(number: str) -> bool:
    """Whether a number ends as whole ones do: in an unbroken subscriber number, or at full length in four digits."""
    if _LOCAL.fullmatch(number) or _SUBSCRIBER_NUMBER.search(number):
        return True
    return number[-4:].isdigit() and count_digits(_DIALLING_PREFIX.sub("", number)) >= 9


def count_digits(number: str) -> int:
    """How many digits a number has."""
    return sum(character.isdigit() for character in number)
