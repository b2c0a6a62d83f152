"""Recognises the numbers of payment cards and of bank accounts."""

import re
from collections.abc import Iterator

from axon.shields.number_context import Context
from axon.shields.text import Location

CARD = re.compile(r"(?<![\d.-])(?:\d{12,19}|\d{4}([ .-]|  )(?:\d{6}\1\d{4,5}|\d{4}\1\d{4}\1\d{1,4}(?:\1\d{3})?))(?!\d)")
_ISSUED_CARD = re.compile(
    r"4\d{15}|4\d{12}|(?:5[0-8]|2[2-7]|35|6[02-7])\d{14}|3[47]\d{13}|3(?:0[0-5]|[689]\d)\d{11}|(?:4\d|62)\d{17}"
)
_SIM_OR_TIME = re.compile(r"89\d{17}|1\d{12}(?:\d{3}){0,2}")
"""A SIM card's number, or a Unix time in milliseconds or finer. Either may follow the word `card`."""
_IBAN = re.compile(r"[A-Za-z]{2}\d\d(?:[ -]?[A-Za-z0-9]){11,30}")
_CHECK_DIGITS = re.compile(r"[0-9](?<=\b[A-Za-z]{2}[0-9])[0-9]")


def is_card(number: str, before: Context) -> bool:
    """Whether the number passes the Luhn check, and has an issuer's prefix or a label."""
    from stdnum import ean, luhn

    digits = re.sub(r"\D", "", number)
    if not luhn.is_valid(digits) or len(set(digits)) == 1:
        return False
    # One barcode in ten passes the Luhn check too.
    is_barcode = len(number) == 13 and ean.is_valid(number)
    if _ISSUED_CARD.fullmatch(digits) and not is_barcode:
        is_grouped = digits != number
        if is_grouped or (len(digits) < 17 and not before.something_else):
            return True
    return bool(before.card) and not before.something_else and not _SIM_OR_TIME.fullmatch(digits)


def locate_ibans(text: str) -> Iterator[Location]:
    """Where the IBANs are."""
    for digits in _CHECK_DIGITS.finditer(text):
        shape = _IBAN.match(text, digits.start() - 2)
        if shape and (iban := _iban_at_start(shape[0])):
            yield Location(shape.start(), shape.start() + len(iban), "iban")


def _iban_at_start(candidate: str) -> str | None:
    """The IBAN that the candidate begins with. Its country fixes its length, so what follows it is left out."""
    from stdnum import iban, numdb

    _, country = numdb.get("iban").info(candidate[:2].upper())[0]
    layout = country.get("bban", "")
    length = 4 + sum(map(int, re.findall(r"\d+", layout)))
    ends = [character.end() for character in re.finditer(r"\w", candidate)]
    if not layout or len(ends) < length:
        return None
    number = candidate[: ends[length - 1]]
    if not iban.is_valid(number, check_country=False):
        return None
    return number
