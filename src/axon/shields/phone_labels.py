"""Locates the numbers that a label, such as `Phone:`, marks as phone numbers.

Such a number need not fit a numbering plan, so it may lack an area code.
"""

import re
from collections.abc import Iterator

from axon.shields.phone_ends import UNIT, count_digits, end_of_phone
from axon.shields.phones import YEARS
from axon.shields.text import Location

_NAME = (
    r"t[eé]l[eé](?:phone|fono?|foon|fax)|t[eé]l|phone|fax|landline|hotline|whatsapp|rufnummer"
    r"|mobile?|mob|m[oó]vil|cell(?:phone|ular|ulare)?|celular|телефон|тел|电话|手机|電話|전화"
)
_PLACE = r"home|work|office|direct|main|day|evening|primary|private"
_TAG = r"</?(?!tr\b)[a-z][^<>\n]{0,200}+>"
"""An HTML tag. A new row of a table is left out, since it parts a heading from the cell that follows."""
_LABEL = re.compile(
    rf"""
    (?P<name>{_NAME})
    (?:s|[1-9](?=["']?:))?\.?
    (?:[ _-]?\(?(?:{_PLACE})\)?)?
    (?P<number_word>[ _-]?(?:numbers?|nummer|num|no|nr|号码|番号)\.?|[ ]?\#|:?\n[ -]{{0,8}}number)?
    (?:[ ]?\((?:{_PLACE}|{_NAME}|(?P<remark>[^()\d\n]{{1,24}}))\))?
    (?:{_TAG}){{0,4}}+
    (?P<mark>[ ](?:is|are|was):?|[ *_"'`]{{0,4}}[:=>|]|[ ]+[-—](?=[ ])|[是は])?
    (?:\s{{0,32}}+{_TAG}){{0,6}}+
    [ \t*_"'`\[]{{0,32}}+(?:\r?\n[ -]{{0,8}})?
    (?:\((?!\+?\d{{1,5}}\)))?  # A bracket around the whole number, not around its area code.
    (?=[+(]{{0,2}}\d)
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


def locate_labelled_phones(text: str) -> Iterator[Location]:
    """Where the phone numbers are that follow a label. One label may have a list of them."""
    # The dotted capital I is the one letter that grows in lower case, and would shift the offsets.
    lowered = text.replace("İ", "I").lower()
    offset = 0
    while label := _LABEL.search(lowered, offset):
        if _LABEL_START.match(text, label.start()):
            yield from _numbers_after(text, label)
        # A tag between a label and its number may hold another label, as in `Phone: <a href="tel:5550199">`.
        offset = label.end("name")


def _numbers_after(text: str, label: re.Match[str]) -> Iterator[Location]:
    start = label.end()
    fewest_digits = _fewest_digits(label)
    while number := _number_at(text, start):
        digits = count_digits(number[0])
        if digits < fewest_digits or _is_other_figure(number, label, text):
            return
        yield Location(*number.span(), "phone")
        separator = _BETWEEN_NUMBERS.match(text, number.end())
        if not separator:
            return
        start = separator.end()
        # A short number further on may be the next field of a record, such as a postal code.
        fewest_digits = max(fewest_digits, min(digits, 7))


def _number_at(text: str, start: int) -> re.Match[str] | None:
    """The number that starts at an offset, without any figure that follows it."""
    run = _NUMBER.match(text, start)
    if not run:
        return None
    return _NUMBER.match(text, start, end_of_phone(text, *run.span()))


def _fewest_digits(label: re.Match[str]) -> int:
    """The length of the shortest phone number that a label marks. A less certain label needs a longer number."""
    if label["number_word"]:
        return 5
    if label["remark"]:
        return 7
    if label["name"] not in _NAMES_WITH_OTHER_MEANINGS:
        return 5 if label["mark"] else 6
    return 6 if label["mark"] else 7


def _is_other_figure(number: re.Match[str], label: re.Match[str], text: str) -> bool:
    """Whether a number is a date, a decimal, a version, a range of years or an amount of something."""
    if any(shape.fullmatch(number[0]) for shape in (_DATE, _DECIMAL, _VERSION_OR_IP_ADDRESS)):
        return True
    if label["number_word"]:
        return False
    if YEARS.fullmatch(number[0]):
        return True
    # A remark in brackets may name the unit, as in `Mobile (visits): 1500000`.
    has_unit = label["remark"] or UNIT.match(text, number.end())
    return bool(has_unit and _AMOUNT.fullmatch(number[0]))
