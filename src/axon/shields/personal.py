"""Locates personal data in a text.

A pattern finds a candidate by its shape. A checksum, a numbering plan or the words before it then confirm it.
"""

import re
from collections.abc import Iterator

from axon.shields.accounts import CARD, is_card, locate_ibans
from axon.shields.credentials import locate_credentials
from axon.shields.emails import locate_emails
from axon.shields.national_ids import is_national_id
from axon.shields.number_context import NO_CONTEXT, Context, Contexts
from axon.shields.phone_ends import count_digits, end_of_phone
from axon.shields.phone_labels import locate_labelled_phones
from axon.shields.phones import is_phone
from axon.shields.text import Location, plain

_SPACE_ENTITY = re.compile(r"&(?:nbsp|ensp|emsp|thinsp|#0{0,2}(?:32|160)|#x0{0,2}(?:20|a0));", re.I)
_OBJECT_ADDRESS = re.compile(
    r"0[xX][0-9a-fA-F]{6,16}+(?!\w)"  # <Foo object at 0x7f3a12345678>
    r"|\[<[0-9a-f]{8,16}+>\]"  # A frame of a kernel's stack trace.
    r"|@(?P<hash>[0-9a-fA-F]{7,16}+)(?!\w|[.-]\d)"  # java.lang.Object@1b6d3586
)
_CLASS_NAME = re.compile(r"(?<![\w$])(?P<package>(?:[a-z]\w*+\.){2,}+)?[A-Z][\w$]*+;?\Z")
_CREDITOR_REFERENCE = re.compile(r"RF(?<!\wRF)\d\d(?: \d{4}){1,5}+(?: \d{1,3})?+(?! ?\d)")
"""The reference of a payment, by ISO 11649. Its groups of four digits look like a card or an id."""

_DIGITS = re.compile(r"[+(0-9](?:[ ()./-]{0,2}+[0-9]){6,}+")
_LONGEST_NUMBER = 25
"""The most characters that one number has, with its separators."""
_TOKEN_BEFORE = re.compile(r"(?:[A-Za-z_]|[0-9][a-fA-F]{0,3}[-.]|\b[a-f]{4}-|[A-Z]{2}-)\Z")
_TOKEN_AFTER = re.compile(r"(?!x\d|ext)[A-Za-z_]|-[0-9a-f]{4}")
_DATE = re.compile(r"(?:19|20)\d\d([./-])\d\d?\1\d\d?\b|\d\d?([./-])\d\d?\2(?:19|20)\d\d\b|\d{1,3}(?:\.\d{1,3}){3}$")
_CODE = re.compile(
    r"[A-Z0-9](?<![\w-].)(?=[A-Z]{0,6} ?[0-9])(?:[A-Z0-9+-]{6,19}+|[A-Z](?: \d\d){3} [A-D])(?![a-z_])(?<!T\d\d)"
)


def locate(text: str) -> list[Location]:
    """Where the personal data and credentials are, each named by its kind."""
    if len(text) < len("a@b.cc"):
        return []
    # Invisible characters fill the rest of an entity's place, so that the offsets stay.
    text = _SPACE_ENTITY.sub(lambda entity: " ".ljust(len(entity[0]), "\N{ZERO WIDTH SPACE}"), text)
    # In a script's string, the letter of an escape would otherwise join the word after it.
    cleaned = re.sub(r"\\[nrt]", "  ", plain(text))
    locations = [*locate_credentials(cleaned), *locate_emails(cleaned)]
    blanked = _CREDITOR_REFERENCE.sub(_blank, _blank_object_addresses(cleaned))
    for finder in (locate_ibans, _codes, _numbers, locate_labelled_phones):
        locations += finder(blanked)
    if not locations or len(cleaned) == len(text):
        return locations
    # Invisible characters were dropped, so each offset must be taken back to the text as it was written.
    offsets = [offset for offset, character in enumerate(text) if plain(character)]
    return [Location(offsets[start], offsets[end - 1] + 1, kind) for start, end, kind in locations]


def _blank(figure: re.Match[str]) -> str:
    """`0xxx…` in the place of a figure. The length stays, and the 0 ends the words before the next number."""
    return "0".ljust(len(figure[0]), "x")


def _blank_object_addresses(text: str) -> str:
    """The text with a blank for each object's address."""

    def blank(address: re.Match[str]) -> str:
        if address["hash"] and not _is_hash_of_an_object(text, address):
            return address[0]
        return _blank(address)

    return _OBJECT_ADDRESS.sub(blank, text)


def _is_hash_of_an_object(text: str, address: re.Match[str]) -> bool:
    """Whether the digits after an `@` identify an object of the class that is named before it."""
    name = _CLASS_NAME.search(text[max(0, address.start() - 80) : address.start()])
    if not name:
        return False
    # Java's hashes have up to 8 digits. A longer number after one word may be a phone number, as in `Ana@4155552671`.
    return len(address["hash"]) <= 8 or not address["hash"].isdigit() or bool(name["package"])


def _codes(text: str) -> Iterator[Location]:
    """The national ids that have letters in them."""
    contexts = Contexts(text)
    for code in _CODE.finditer(text):
        if code[0].isupper() and is_national_id(code[0], contexts.around(*code.span())):
            yield Location(*code.span(), "national_id")


def _numbers(text: str) -> Iterator[Location]:
    """The phone numbers, card numbers and national ids that are made of digits."""
    contexts = Contexts(text)
    for run in _DIGITS.finditer(text):
        if len(run[0]) <= 10 and _DATE.match(run[0]):
            continue
        start, end = _outside_tokens(text, *run.span())
        if end - start < 7:
            continue
        yield from _in_run(text, start=start, end=end, before=contexts.around(start, end))


def _in_run(text: str, *, start: int, end: int, before: Context) -> Iterator[Location]:
    """The personal data in one run of digits and separators."""
    number = text[start:end]
    kind = _kind(number, before)
    if kind == "phone":
        yield from _phones_in_run(text, start=start, end=end, before=before, is_known=True)
    elif kind:
        yield Location(start, end, kind)
    elif " " in number or "/" in number:
        yield from (location.shifted(start) for location in _parts(number, before))
        if before.phone or number.startswith("+"):
            yield from _phones_in_run(text, start=start, end=end, before=before, is_known=False)


def _phones_in_run(text: str, *, start: int, end: int, before: Context, is_known: bool) -> Iterator[Location]:
    """The phone numbers that a run starts with. `is_known` says that the whole run passed for a phone number."""
    fewest_digits = 5
    while start < end:
        cut = end_of_phone(text, start, end)
        number = text[start:cut]
        if count_digits(number) < fewest_digits or not (is_known or _kind(number, before) == "phone"):
            return
        yield Location(start, cut, "phone")
        start = next((offset for offset in range(cut, end) if text[offset] not in " ./-"), end)
        # A short figure further on is something else, such as a postal code.
        fewest_digits = 7


def _outside_tokens(text: str, start: int, end: int) -> tuple[int, int]:
    """Trims from a run the digits that belong to a hash, a UUID, a file name or a version."""
    if text[start] == "(" and ")" not in text[start:end]:
        start += 1
    elif text[start] == "+" and text[start - 1 : start].isdigit():
        start = end
    elif text[start] not in "+(" and _TOKEN_BEFORE.search(text, max(0, start - 6), start):
        start = text.find(" ", start, end) + 1 or end
    if _TOKEN_AFTER.match(text, end):
        end = max(start, text.rfind(" ", start, end))
    return start, end


def _parts(run: str, before: Context) -> Iterator[Location]:
    """The personal data in a run of several numbers, such as a card and its expiry date."""
    for card in CARD.finditer(run):
        # A row of four-digit figures holds a card by chance, so one in groups must be at an end of the row.
        if card[1] and card.start() > 0 and card.end() < len(run):
            continue
        for number in (card[0], card[0][:19]):
            if is_card(number, before) and not re.match(r"\.\d", run[card.end() : card.end() + 2]):
                yield Location(card.start(), card.start() + len(number), "card")
                break
    for part in re.finditer(r"(?:\(\d{3}\) )?[^ /]{9,24}", run):
        context = before if part.start() == 0 else NO_CONTEXT
        if not part[0].isdigit() and (kind := _kind(part[0], context)):
            yield Location(*part.span(), kind)


def _kind(number: str, before: Context) -> str | None:
    """The kind of personal data that the whole number is, if any."""
    if len(number) > _LONGEST_NUMBER:
        return None
    unannounced = len(number) < 12 and number.isdigit() and not (before.phone or before.national_id)
    if unannounced or _DATE.match(number):
        return None
    if is_national_id(number, before):
        return "national_id"
    if CARD.fullmatch(number) and is_card(number, before):
        return "card"
    if is_phone(number, before):
        return "phone"
    return None
