"""Locates the numbers that a label, such as `Phone:`, marks as phone numbers.

Such a number need not fit a numbering plan, so it may lack an area code.
"""

import re
from collections.abc import Iterator

from axon.shields.text import Location

YEARS = re.compile(r"(?:19|20)\d\d(?:[ /-](?:19|20)\d\d)+|(?:19|20)\d\d[/-]\d\d")
"""A row or a range of years, which has the shape of a local phone number."""

_LABEL = re.compile(
    r"""
    (?P<name>t[eé]l[eé](?:phone|fono?|foon|fax)|t[eé]l|phone|fax|landline|hotline|whatsapp|rufnummer
        |mobile?|mob|m[oó]vil|cell(?:phone|ular|ulare)?|celular|телефон|тел|电话|手机|電話|전화)
    (?:s|[1-9](?=["']?:))?\.?
    (?:[ _-]?\(?(?:home|work|office|direct|main|day|evening|primary|private)\)?)?
    (?P<number_word>[ _-]?(?:numbers?|nummer|num|no|nr|号码|番号)\.?|[ ]?\#|:?\n[ -]{0,8}number)?
    (?P<mark>[ ](?:is|are|was):?|[ *_"'`]{0,4}[:=>|]|[ ]+[-—](?=[ ])|[是は])?
    [ \t*_"'`\[]{0,32}+(?:\r?\n[ -]{0,8})?
    (?:\((?!\+?\d{1,5}\)))?  # A bracket around the whole number, not around its area code.
    (?=[+(]{0,2}\d)
    """,
    re.X,
)
"""A label in lower case, up to the first character of its number."""
_LABEL_START = re.compile(r"(?<![A-Za-z])|(?<=[a-z]{2})(?=[A-Z])")
"""Where a word starts. `Phone` starts one in `homePhone`, and not in `iPhone`."""
_NAMES_WITH_OTHER_MEANINGS = ("mobile", "mobil", "mob", "movil", "móvil", "cell", "cellular")

_NUMBER = re.compile(
    r"[+(]{0,2}\d(?:(?:[ ./-]|\)[ -]?| ?\((?=\d{1,5}\))| - )?\d){4,14}"
    r"(?=(?:x|ext\.?)\d|[^A-Za-z0-9_%@]|\Z)(?![.:-]\d|-[0-9a-f]{4})"
)
_BETWEEN_NUMBERS = re.compile(r"[\"']?(?: ?[,;/] ?|,? or |,? and | )[\"']?")
_DATE = re.compile(r"(?:19|20)\d\d([./-])\d\d?\1\d\d?(?: .*)?|\d\d?([./-])\d\d?\2(?:19|20)\d\d(?: .*)?")
_DECIMAL = re.compile(r"\+?(?:\d+\.\d{1,2}|\d{1,2}\.\d+|\d{4,}\.\d{3})")
_VERSION_OR_IP_ADDRESS = re.compile(r"(?:\d+\.)+\d(?:\.\d+)*|\d\.\d+\.\d+|\d{3}(?:\.\d{1,3}){3}")
_AMOUNT = re.compile(r"[1-9]\d*|[1-9]\d{0,2}(?:[ .]\d{3})+|[1-9]\d*0 ?- ?[1-9]\d*0|(?:19|20)\d\d \d{1,3}")
_UNIT = re.compile(
    r" ?[%$€£¥]| (?:px|ms|[kKMG]i?B|mAh|USD|EUR|GBP|people)\b"
    r"| (?!\w*(?:days|nights|ings|noons|ends)\b|(?:thanks|always|works|unless|this|does|cheers|regards)\b)"
    r"[a-z]{3,24}s\b"
)
"""What follows an amount: a unit, or a plural noun. Words that say when to call, as `evenings` does, are not units."""


def locate_labelled_phones(text: str) -> Iterator[Location]:
    """Where the phone numbers are that follow a label. One label may have a list of them."""
    # The dotted capital I is the one letter that grows in lower case, and would shift the offsets.
    lowered = text.replace("İ", "I").lower()
    for label in _LABEL.finditer(lowered):
        if _LABEL_START.match(text, label.start()):
            yield from _numbers_after(text, label)


def _numbers_after(text: str, label: re.Match[str]) -> Iterator[Location]:
    start = label.end()
    fewest_digits = _fewest_digits(label)
    while number := _NUMBER.match(text, start):
        digits = sum(character.isdigit() for character in number[0])
        if digits < fewest_digits or _is_other_figure(number, label):
            return
        yield Location(*number.span(), "phone")
        separator = _BETWEEN_NUMBERS.match(text, number.end())
        if not separator:
            return
        start = separator.end()
        # A short number further on may be the next field of a record, such as a postal code.
        fewest_digits = max(fewest_digits, min(digits, 7))


def _fewest_digits(label: re.Match[str]) -> int:
    """The length of the shortest phone number that a label marks. A less certain label needs a longer number."""
    if label["number_word"]:
        return 5
    if label["name"] not in _NAMES_WITH_OTHER_MEANINGS:
        return 5 if label["mark"] else 6
    return 6 if label["mark"] else 7


def _is_other_figure(number: re.Match[str], label: re.Match[str]) -> bool:
    """Whether a number is a date, a decimal, a version, a range of years or an amount of something."""
    if any(shape.fullmatch(number[0]) for shape in (_DATE, _DECIMAL, _VERSION_OR_IP_ADDRESS)):
        return True
    if label["number_word"]:
        return False
    if YEARS.fullmatch(number[0]):
        return True
    return bool(_AMOUNT.fullmatch(number[0]) and _UNIT.match(number.string, number.end()))
