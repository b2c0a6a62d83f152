"""Tells whether a number is a phone number, by the numbering plans and the words before it."""

import re
from typing import TYPE_CHECKING

from axon.shields.number_context import LABEL_GAP, Context

if TYPE_CHECKING:
    from phonenumbers import PhoneNumber

YEARS = re.compile(r"(?:19|20)\d\d(?:[ /-](?:19|20)\d\d)+|(?:19|20)\d\d[/-]\d\d")
"""A row or a range of years, which has the shape of a local phone number."""

_NORTH_AMERICAN_PHONE = re.compile(r"(?:(?:00)?1[ .-]?)?(?:\(\d{3}\) ?\d{3}[ .-]?|\d{3}([ .-])\d{3}\1)\d{4}")
_LOCAL_PHONE = re.compile(r"\d{3}-\d{4}|\d{4} \d{4}|(?:\d\d ){3}\d\d")
_NATIONAL_PHONE = re.compile(r"\(?0\d{1,4}\)?(?:[ ./-]\d{2,8}){1,4}")
_DECIMAL_OR_COLUMNS = re.compile(r"\+?\d{1,3}\.\d+|\d+\.\d{1,3}|.*  .*")
_UNIX_TIME = re.compile(r"1\d{9}(?:\d{3})?")

_REGIONS = ("US", "GB", "DE", "FR", "ES", "IT", "NL", "CH", "IN", "AU", "JP", "CN", "BR", "MX", "RU", "KR", "ZA")
"""The numbering plans in which a phone number with no country code is tried."""


def is_phone(number: str, before: Context) -> bool:
    """Whether the number fits a numbering plan, and is written or introduced as a phone number."""
    digits = re.sub(r"\D", "", number)
    if not 7 <= len(digits) <= 15 or _DECIMAL_OR_COLUMNS.fullmatch(number):
        return False
    international = number.startswith("+")
    if not international and before.something_else:
        return False
    announced = _is_announced_as_phone(number, digits, before)
    # A number that is not in service is still somebody's, if it is written out as one.
    written_out = announced or "(" in number
    if international:
        return is_full_phone(number, written_out=written_out or not number[1:].isdigit())
    if _NORTH_AMERICAN_PHONE.fullmatch(number):
        return is_full_phone(number.removeprefix("00"), written_out=written_out)
    if announced or (len(digits) >= 10 and _NATIONAL_PHONE.fullmatch(number)):
        return any(_is_national_phone(number, region, announced=announced) for region in _REGIONS)
    return False


def _is_announced_as_phone(number: str, digits: str, before: Context) -> bool:
    cue = before.phone
    if not cue or YEARS.fullmatch(number) or (len(digits) < 9 and not _LOCAL_PHONE.fullmatch(number)):
        return False
    if digits != number:
        return True
    # Some numbering plan fits almost any bare number, a Unix time included, so it needs its label right before it.
    return bool(LABEL_GAP.fullmatch(cue["gap"])) and not _UNIX_TIME.fullmatch(digits)


def is_full_phone(number: str, *, written_out: bool) -> bool:
    """Whether a number that has a country code, or the North American form, is a phone number."""
    import phonenumbers

    parsed = _parse_phone(number, "US")
    if parsed is None:
        return False
    return phonenumbers.is_valid_number(parsed) or (written_out and phonenumbers.is_possible_number(parsed))


def _is_national_phone(number: str, region: str, *, announced: bool) -> bool:
    """Whether a number is a phone number in a region. Unless it is announced, it must be grouped as is usual there."""
    import phonenumbers

    parsed = _parse_phone(number, region)
    if parsed is None:
        return False
    if announced and not number.isdecimal() and phonenumbers.is_possible_number(parsed):
        return True
    if not phonenumbers.is_valid_number(parsed):
        return False
    usual = phonenumbers.format_number(parsed, phonenumbers.PhoneNumberFormat.NATIONAL)
    return announced or re.findall(r"\d+", usual) == re.findall(r"\d+", number)


def _parse_phone(number: str, region: str) -> "PhoneNumber | None":
    import phonenumbers

    try:
        return phonenumbers.parse(number, region)
    except phonenumbers.NumberParseException:
        return None
