"""Locates personal data in a text.

A pattern finds a candidate by its shape. A checksum, a numbering plan or the words before it then confirm it.
Email addresses are found in emails.py, and numbers that only a label marks as phone numbers in phone_labels.py.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING

from axon.cache import LruCache
from axon.shields.credentials import locate_credentials
from axon.shields.emails import locate_emails
from axon.shields.phone_labels import YEARS, locate_labelled_phones
from axon.shields.text import Location, plain

if TYPE_CHECKING:
    from phonenumbers import PhoneNumber

_OBJECT_ADDRESS = re.compile(
    r"0[xX][0-9a-fA-F]{6,16}+(?!\w)"  # <Foo object at 0x7f3a12345678>
    r"|\[<[0-9a-f]{8,16}+>\]"  # A frame of a kernel's stack trace.
    r"|@(?P<hash>[0-9a-fA-F]{7,16}+)(?!\w|[.-]\d)"  # java.lang.Object@1b6d3586
)
_CLASS_NAME = re.compile(r"(?<![\w$])(?P<package>(?:[a-z]\w*+\.){2,}+)?[A-Z][\w$]*+;?\Z")

_DIGITS = re.compile(r"[+(0-9](?:[ ()./-]{0,2}+[0-9]){6,}+")
_DIGIT = re.compile(r"[0-9]")
_NAMED_AFTER = re.compile(r" (?:is (?:my|his|her|their|our)|\() ?([A-Za-z ]{3,24})")
_TOKEN_BEFORE = re.compile(r"(?:[A-Za-z_]|[0-9][a-fA-F]{0,3}[-.]|\b[a-f]{4}-|[A-Z]{2}-)\Z")
_TOKEN_AFTER = re.compile(r"(?!x\d|ext)[A-Za-z_]|-[0-9a-f]{4}")
_CARD = re.compile(
    r"(?<![\d.-])(?:\d{12,19}|\d{4}([ .-]|  )(?:\d{6}\1\d{4,5}|\d{4}\1\d{4}\1\d{1,4}(?:\1\d{3})?))(?!\d)"
)
_ISSUED_CARD = re.compile(
    r"4\d{15}|4\d{12}|(?:5[0-8]|2[2-7]|35|6[02-7])\d{14}|3[47]\d{13}|3(?:0[0-5]|[689]\d)\d{11}|(?:4\d|62)\d{17}"
)
_NORTH_AMERICAN_PHONE = re.compile(r"(?:(?:00)?1[ .-]?)?(?:\(\d{3}\) ?\d{3}[ .-]?|\d{3}([ .-])\d{3}\1)\d{4}")
_LOCAL_PHONE = re.compile(r"\d{3}-\d{4}|\d{4} \d{4}|(?:\d\d ){3}\d\d")
_NATIONAL_PHONE = re.compile(r"\(?0\d{1,4}\)?(?:[ ./-]\d{2,8}){1,4}")
_DECIMAL_OR_COLUMNS = re.compile(r"\+?\d{1,3}\.\d+|\d+\.\d{1,3}|.*  .*")
_UNIX_TIME = re.compile(r"1\d{9}(?:\d{3})?")
_LABEL = re.compile(r"(?:\W|numbers?|was|no|nr|num|is|me|us|him|her|them|at|on|via|ist|es|est|号码|是|番号|は)*")
"""What may stand between a cue and its number if the cue is that number's own label."""
_DATE = re.compile(r"(?:19|20)\d\d([./-])\d\d?\1\d\d?\b|\d\d?([./-])\d\d?\2(?:19|20)\d\d\b|\d{1,3}(?:\.\d{1,3}){3}$")
_IBAN = re.compile(r"[A-Za-z]{2}\d\d(?:[ -]?[A-Za-z0-9]){11,30}")
_CHECK_DIGITS = re.compile(r"[0-9](?<=\b[A-Za-z]{2}[0-9])[0-9]")
_CODE = re.compile(
    r"[A-Z0-9](?<![\w-].)(?=[A-Z]{0,6} ?[0-9])(?:[A-Z0-9+-]{6,19}+|[A-Z](?: \d\d){3} [A-D])(?![a-z_])(?<!T\d\d)"
)

_REGIONS = ("US", "GB", "DE", "FR", "ES", "IT", "NL", "CH", "IN", "AU", "JP", "CN", "BR", "MX", "RU", "KR", "ZA")
"""The numbering plans in which a phone number with no country code is tried."""


def _cue(words: str) -> re.Pattern[str]:
    """A pattern that matches where one of the words stands shortly before the end, with no other number between."""
    return re.compile(rf"(?<![a-z])(?:{words})(?![a-z])(?P<gap>[^\d\n]{{0,48}}|[: ]*\r?\n[ -]*(?:number: )?)\Z")


_PHONE_CUE = _cue(
    r"(?:tele|cell|smart)?phones?|t[eé]l|mobile?|cell|fax|whatsapp|sms|call(?:ed|ing)?|dial|ring|hotline|landline"
    r"|text (?:me|us|him|her)|reach(?:ed)?|contact(?:ed)?|(?:my|his|her|their) number|telefon\w*"
    r"|t[eé]l[eé](?:fono|phone)|handy|rufnummer|m[oó]vil|celular|cellulare|portable|telefoon\w*"
    r"|телефон\w*|тел|电话|手机|電話|전화"
)
_CARD_CUE = _cue(r"card|cc|visa|mastercard|amex|maestro|credit|debit|\w*karte\w*|carte|tarjeta|carta|cartão")
_OTHER_CUE = re.compile(
    r"(?<![a-z])(?:order|invoice|tracking|ticket|ref|reference|serial|sku|part|isbn|imei|ean|case|build|version"
    r"|(?<!card )ids?|transaction|shipment|parcel|seed|hash|timestamp|item|model|po|batch)"
    r"(?:\W{1,3}(?:no|nr|number|code|is)){0,2}\W{0,5}$"
)
_ANY_ID = r"national id\w*|id (?:number|card)|identity|tax (?:id|number)|taxpayer"


@dataclass(frozen=True)
class _NationalId:
    """One country's kind of identity number, and how to recognise it."""

    validator: str = ""
    """A module of python-stdnum, or nothing where the number has no check digit."""
    distinct: str = ""
    """The pattern of the written form that is enough by itself."""
    bare: str = ""
    """The pattern of the form, without separators, that needs one of the names before it."""
    names: str = ""
    """The pattern of what people call the number."""

    def is_valid(self, number: str) -> bool:
        """Whether the number passes its check, if it has one."""
        return not self.validator or bool(import_module(f"stdnum.{self.validator}").is_valid(number))


_NATIONAL_IDS = (
    _NationalId("us.ssn", distinct=r"\d{3}-\d\d-\d{4}"),
    _NationalId(bare=r"(?!000)\d{9}", names=r"ssn|social (?:security|number)|ss#"),
    _NationalId("us.itin", distinct=r"9\d\d-\d\d-\d{4}", bare=r"9\d{8}", names="itin|tin"),
    _NationalId("ca.sin", bare=r"\d{9}", names="sin|social insurance|nas"),
    # UK National Insurance.
    _NationalId(distinct=r"[A-CEGHJ-PR-TW-Z][A-CEGHJ-NPR-TW-Z](?:\d{6}|(?: \d\d){3} )[A-D]"),
    _NationalId("gb.nhs", bare=r"\d{10}", names="nhs"),
    _NationalId("ie.pps", bare=r"\d{7}[A-W][A-W]?", names="ppsn?"),
    _NationalId(
        "fr.nir", distinct=r"[12] \d\d \d\d \d\d \d{3} \d{3} \d\d", bare=r"[12]\d{14}", names="nir|insee|s[eé]cu\\w*"
    ),
    _NationalId("de.idnr", bare=r"\d{11}", names=r"steuer\w*|idnr|identifikationsnummer"),
    _NationalId("es.dni", distinct=r"\d{8}-?[A-Z]"),
    _NationalId("es.nie", distinct=r"[XYZ]-?\d{7}-?[A-Z]"),
    _NationalId("it.codicefiscale", distinct=r"[A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z]"),
    _NationalId("nl.bsn", bare=r"\d{9}", names="bsn|burgerservicenummer"),
    _NationalId(
        "be.nn", distinct=r"\d\d\.\d\d\.\d\d-\d{3}\.\d\d", bare=r"\d{11}", names=r"rijksregister\w*|registre national"
    ),
    _NationalId("ch.ssn", distinct=r"756\.?\d{4}\.?\d{4}\.?\d\d"),
    _NationalId("pl.pesel", bare=r"\d{11}", names="pesel"),
    _NationalId("se.personnummer", distinct=r"(?:19|20)?\d{6}-\d{4}", bare=r"\d{10}|\d{12}", names="personnummer"),
    _NationalId("no.fodselsnummer", bare=r"\d{11}", names="f[øo]dselsnummer"),
    _NationalId("dk.cpr", bare=r"\d{10}", names="cpr"),
    _NationalId("fi.hetu", distinct=r"\d{6}[-+A]\d{3}[A-Y]", bare=r"\d{6}A?\d{3}[\dA-Y]", names="hetu|henkilötunnus"),
    _NationalId("tr.tckimlik", bare=r"\d{11}", names="kimlik|tckn"),
    _NationalId("br.cpf", distinct=r"\d{3}\.\d{3}\.\d{3}-\d\d", bare=r"\d{11}", names="cpf"),
    _NationalId("mx.curp", distinct=r"[A-Z]{4}\d{6}[HM][A-Z]{5}[A-Z\d]\d"),
    _NationalId("cl.rut", distinct=r"\d\d?\.\d{3}\.\d{3}-\d", bare=r"\d{7,8}[\dK]", names="rut"),
    _NationalId("in_.aadhaar", distinct=r"[2-9]\d{3} \d{4} \d{4}", bare=r"\d{12}", names="aadhaa?r|uidai"),
    _NationalId("in_.pan", distinct=r"[A-Z]{3}P[A-Z]\d{4}[A-Z]"),
    _NationalId("cn.ric", distinct=r"[1-8]\d{5}(?:19|20)\d{9}[\dX]"),
    _NationalId("kr.rrn", distinct=r"\d{6}-[1-4]\d{6}"),
    _NationalId("au.tfn", bare=r"\d{8,9}", names="tfn|tax file"),
    _NationalId("za.idnr", bare=r"\d{13}", names="south african id|sa id"),
    _NationalId(
        bare=r"[A-Z]{0,5}\d{6}[A-Z\d]{0,9}|[A-Z]\d\d[A-Z\d]{6}", names=r"passport|driv\w+(?:['’]s)? licen[cs]e"
    ),
)
_DISTINCT = re.compile("|".join(f"({kind.distinct or '(?!)'})" for kind in _NATIONAL_IDS))
_ID_CUE = _cue("|".join([_ANY_ID, *(kind.names for kind in _NATIONAL_IDS if kind.names)]))


@dataclass(frozen=True)
class _Context:
    """The words that lead up to a number. Each property is the cue in them for one kind of number, if any."""

    words: str

    @cached_property
    def _lowered(self) -> str:
        return re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", self.words).lower()

    @cached_property
    def phone(self) -> re.Match[str] | None:
        return _PHONE_CUE.search(self._lowered)

    @cached_property
    def card(self) -> re.Match[str] | None:
        return _CARD_CUE.search(self._lowered)

    @cached_property
    def national_id(self) -> re.Match[str] | None:
        return _ID_CUE.search(self._lowered)

    @cached_property
    def something_else(self) -> re.Match[str] | None:
        return _OTHER_CUE.search(self._lowered)


class _Contexts:
    """The contexts of the numbers in one text. Logs and tables repeat the same few, so each is read once."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._by_words: LruCache[str, _Context] = LruCache(4096)

    def around(self, start: int, end: int) -> _Context:
        """The context of a number: a name right after it, or else the words since the last digit before it."""
        if named := _NAMED_AFTER.match(self._text, end):
            context = _Context(f"{named[1]}: ")
            if context.phone or context.national_id:
                return context
        backwards = self._text[max(0, start - 72) : start][::-1]
        words = _DIGIT.split(backwards, 1)[0][::-1]
        return self._by_words.get(words) or self._by_words.put(words, _Context(words))


_NO_CONTEXT = _Context("")


def locate(text: str) -> list[Location]:
    """Where the personal data and credentials are, each named by its kind."""
    if len(text) < len("a@b.cc"):
        return []
    # In a script's string, the letter of an escape would otherwise join the word after it.
    cleaned = re.sub(r"\\[nrt]", "  ", plain(text))
    locations = [*locate_credentials(cleaned), *locate_emails(cleaned)]
    without_addresses = _blank_object_addresses(cleaned)
    for finder in (_ibans, _codes, _numbers, locate_labelled_phones):
        locations += finder(without_addresses)
    if not locations or len(cleaned) == len(text):
        return locations
    # Invisible characters were dropped, so each offset must be taken back to the text as it was written.
    offsets = [offset for offset, character in enumerate(text) if plain(character)]
    return [Location(offsets[start], offsets[end - 1] + 1, kind) for start, end, kind in locations]


def _blank_object_addresses(text: str) -> str:
    """The text with `0xxx…` for each object's address. The length stays, and the 0 ends the words before a number."""

    def blank(address: re.Match[str]) -> str:
        if address["hash"] and not _is_hash_of_an_object(text, address):
            return address[0]
        return "0".ljust(len(address[0]), "x")

    return _OBJECT_ADDRESS.sub(blank, text)


def _is_hash_of_an_object(text: str, address: re.Match[str]) -> bool:
    """Whether the digits after an `@` identify an object of the class that is named before it."""
    name = _CLASS_NAME.search(text[max(0, address.start() - 80) : address.start()])
    if not name:
        return False
    # Java's hashes have up to 8 digits. A longer number after one word may be a phone number, as in `Ana@4155552671`.
    return len(address["hash"]) <= 8 or not address["hash"].isdigit() or bool(name["package"])


def _ibans(text: str) -> Iterator[Location]:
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


def _codes(text: str) -> Iterator[Location]:
    """The national ids that have letters in them."""
    contexts = _Contexts(text)
    for code in _CODE.finditer(text):
        if code[0].isupper() and _is_national_id(code[0], contexts.around(*code.span())):
            yield Location(*code.span(), "national_id")


def _numbers(text: str) -> Iterator[Location]:
    """The phone numbers, card numbers and national ids that are made of digits."""
    contexts = _Contexts(text)
    for run in _DIGITS.finditer(text):
        if len(run[0]) <= 10 and _DATE.match(run[0]):
            continue
        start, end = _outside_tokens(text, *run.span())
        if end - start < 7:
            continue
        number = text[start:end]
        before = contexts.around(start, end)
        if len(number) <= 25 and (kind := _kind(number, before)):
            yield Location(start, end, kind)
        elif " " in number or "/" in number:
            yield from (location.shifted(start) for location in _parts(number, before))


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


def _parts(run: str, before: _Context) -> Iterator[Location]:
    """The personal data in a run of several numbers, such as a card and its expiry date."""
    for card in _CARD.finditer(run):
        # A row of four-digit figures holds a card by chance, so one in groups must be at an end of the row.
        if card[1] and card.start() > 0 and card.end() < len(run):
            continue
        for number in (card[0], card[0][:19]):
            if _is_card(number, before) and not re.match(r"\.\d", run[card.end() : card.end() + 2]):
                yield Location(card.start(), card.start() + len(number), "card")
                break
    for part in re.finditer(r"(?:\(\d{3}\) )?[^ /]{9,24}", run):
        context = before if part.start() == 0 else _NO_CONTEXT
        if not part[0].isdigit() and (kind := _kind(part[0], context)):
            yield Location(*part.span(), kind)
    if run.startswith("+"):
        for gap in reversed(list(re.finditer(" ", run[:22]))):
            if _is_phone(run[: gap.start()], _NO_CONTEXT):
                yield Location(0, gap.start(), "phone")
                break


def _kind(number: str, before: _Context) -> str | None:
    """The kind of personal data that the whole number is, if any."""
    unannounced = len(number) < 12 and number.isdigit() and not (before.phone or before.national_id)
    if unannounced or _DATE.match(number):
        return None
    if _is_national_id(number, before):
        return "national_id"
    if _CARD.fullmatch(number) and _is_card(number, before):
        return "card"
    if _is_phone(number, before):
        return "phone"
    return None


def _is_card(number: str, before: _Context) -> bool:
    from stdnum import luhn

    digits = re.sub(r"\D", "", number)
    if not luhn.is_valid(digits) or len(set(digits)) == 1:
        return False
    if _ISSUED_CARD.fullmatch(digits):
        is_grouped = digits != number
        if is_grouped or (len(digits) < 17 and not before.something_else):
            return True
    return bool(before.card) and not before.something_else


def _is_national_id(number: str, before: _Context) -> bool:
    cue = before.national_id
    if cue and _is_named_id(number, cue):
        return True
    if not _DISTINCT.fullmatch(number):
        return False
    if not cue and before.something_else and number[-1].isdigit():
        return False
    kinds = (kind for kind in _NATIONAL_IDS if kind.distinct and re.fullmatch(kind.distinct, number))
    return any(kind.is_valid(number) for kind in kinds)


def _is_named_id(number: str, cue: re.Match[str]) -> bool:
    """Whether the number is a valid id of a kind that the words before it name."""
    compact = re.sub(r"[ ./-]", "", number)
    for kind in _NATIONAL_IDS:
        if not (re.fullmatch(kind.bare, compact) and re.search(f"{kind.names}|{_ANY_ID}", cue[0])):
            continue
        # With no check digit to go by, the name must be the number's own label.
        if not (kind.validator or _LABEL.fullmatch(cue["gap"])):
            continue
        if kind.is_valid(compact) or kind.is_valid(number):
            return True
    return False


def _is_phone(number: str, before: _Context) -> bool:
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
        return _is_full_phone(number, written_out=written_out or not number[1:].isdigit())
    if _NORTH_AMERICAN_PHONE.fullmatch(number):
        return _is_full_phone(number.removeprefix("00"), written_out=written_out)
    if announced or (len(digits) >= 10 and _NATIONAL_PHONE.fullmatch(number)):
        return any(_is_national_phone(number, region, announced=announced) for region in _REGIONS)
    return False


def _is_announced_as_phone(number: str, digits: str, before: _Context) -> bool:
    cue = before.phone
    if not cue or YEARS.fullmatch(number) or (len(digits) < 9 and not _LOCAL_PHONE.fullmatch(number)):
        return False
    if digits != number:
        return True
    # Some numbering plan fits almost any bare number, a Unix time included, so it needs its label right before it.
    return bool(_LABEL.fullmatch(cue["gap"])) and not _UNIX_TIME.fullmatch(digits)


def _is_full_phone(number: str, *, written_out: bool) -> bool:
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
