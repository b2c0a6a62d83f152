"""Locates personal data. A shape proposes; a checksum, a numbering plan or the words before it decide."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module

from axon.shields.credentials import credentials
from axon.shields.text import Span, plain

_DOMAIN = re.compile(
    r"@(?:[^\W_][\w-]{0,62}+\.){1,8}(?:[a-zA-Z]{2,24}+|[^\W\d_]{2,24}+)(?![a-zA-Z0-9_(])(?!:[\w~.-]{0,64}/)"
)
_MAILBOX_BACKWARDS = re.compile(r"[a-zA-Z0-9_+-][\w.%+'-]{0,63}(?<![.'])|\w{1,64}")
_FILE_NAME = re.compile(r"\.(?:png|jpe?g|gif|svg|webp|[cm]?js|tsx?|css|json|html|txt|service|socket|tgz|gz|patch)$")
_SPELT_OUT = re.compile(r"[\[(]at[\])] ?[\w-]{1,63}(?:(?: ?[\[(]dot[\])] ?|\.)[a-z]{2,24}){1,4}", re.I)

_DIGITS = re.compile(r"[+(0-9](?:[ ()./-]{0,2}+[0-9]){6,}+")
_DIGIT = re.compile(r"[0-9]")
_NAMED_AFTER = re.compile(r" (?:is (?:my|his|her|their|our)|\() ?([A-Za-z ]{3,24})")
_TOKEN_BEFORE = re.compile(r"(?:[A-Za-z_]|[0-9][a-fA-F]{0,3}[-.]|\b[a-f]{4}-|[A-Z]{2}-)\Z")
_TOKEN_AFTER = re.compile(r"(?!x\d|ext)[A-Za-z_]|-[0-9a-f]{4}")
_CARD = re.compile(
    r"(?<![\d.-])(?:\d{12,19}|\d{4}([ .-]|  )(?:\d{6}\1\d{4,5}|\d{4}\1\d{4}\1\d{1,4}(?:\1\d{3})?))(?!\d)"
)
_ISSUED = re.compile(
    r"4\d{15}|4\d{12}|(?:5[0-8]|2[2-7]|35|6[02-7])\d{14}|3[47]\d{13}|3(?:0[0-5]|[689]\d)\d{11}|(?:4\d|62)\d{17}"
)
_NORTH_AMERICAN = re.compile(r"(?:(?:00)?1[ .-]?)?(?:\(\d{3}\) ?\d{3}[ .-]?|\d{3}([ .-])\d{3}\1)\d{4}")
_LOCAL = re.compile(r"\d{3}-\d{4}|\d{4} \d{4}|(?:\d\d ){3}\d\d")
_LABEL = re.compile(r"(?:\W|numbers?|was|no|nr|num|is|me|us|him|her|them|at|on|via|ist|es|est|号码|是|番号|は)*")
_DATE = re.compile(r"(?:19|20)\d\d([./-])\d\d?\1\d\d?\b|\d\d?([./-])\d\d?\2(?:19|20)\d\d\b|\d{1,3}(?:\.\d{1,3}){3}$")
_IBAN = re.compile(r"[A-Za-z]{2}\d\d(?:[ -]?[A-Za-z0-9]){11,30}")
_CHECK_DIGITS = re.compile(r"[0-9](?<=\b[A-Za-z]{2}[0-9])[0-9]")
_CODE = re.compile(
    r"[A-Z0-9](?<![\w-].)(?=[A-Z]{0,6} ?[0-9])(?:[A-Z0-9+-]{6,19}+|[A-Z](?: \d\d){3} [A-D])(?![a-z_])(?<!T\d\d)"
)

_REGIONS = ("US", "GB", "DE", "FR", "ES", "IT", "NL", "CH", "IN", "AU", "JP", "CN", "BR", "MX", "RU", "KR", "ZA")


def _cue(words: str) -> re.Pattern[str]:
    """Matches where one of the words stands shortly before the end, with no other number between."""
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
    validator: str
    """A module of python-stdnum, or nothing where the number has no check digit."""
    distinct: str
    """The written form that is enough by itself."""
    bare: str = ""
    """The form, without separators, that needs one of the names before it."""
    names: str = ""


_NATIONAL_IDS = (
    _NationalId("us.ssn", r"\d{3}-\d\d-\d{4}"),
    _NationalId("", "", r"(?!000)\d{9}", r"ssn|social (?:security|number)|ss#"),
    _NationalId("us.itin", r"9\d\d-\d\d-\d{4}", r"9\d{8}", "itin|tin"),
    _NationalId("ca.sin", "", r"\d{9}", "sin|social insurance|nas"),
    _NationalId("", r"[A-CEGHJ-PR-TW-Z][A-CEGHJ-NPR-TW-Z](?:\d{6}|(?: \d\d){3} )[A-D]"),  # UK National Insurance.
    _NationalId("gb.nhs", "", r"\d{10}", "nhs"),
    _NationalId("ie.pps", "", r"\d{7}[A-W][A-W]?", "ppsn?"),
    _NationalId("fr.nir", r"[12] \d\d \d\d \d\d \d{3} \d{3} \d\d", r"[12]\d{14}", "nir|insee|s[eé]cu\\w*"),
    _NationalId("de.idnr", "", r"\d{11}", r"steuer\w*|idnr|identifikationsnummer"),
    _NationalId("es.dni", r"\d{8}-?[A-Z]"),
    _NationalId("es.nie", r"[XYZ]-?\d{7}-?[A-Z]"),
    _NationalId("it.codicefiscale", r"[A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z]"),
    _NationalId("nl.bsn", "", r"\d{9}", "bsn|burgerservicenummer"),
    _NationalId("be.nn", r"\d\d\.\d\d\.\d\d-\d{3}\.\d\d", r"\d{11}", r"rijksregister\w*|registre national"),
    _NationalId("ch.ssn", r"756\.?\d{4}\.?\d{4}\.?\d\d"),
    _NationalId("pl.pesel", "", r"\d{11}", "pesel"),
    _NationalId("se.personnummer", r"(?:19|20)?\d{6}-\d{4}", r"\d{10}|\d{12}", "personnummer"),
    _NationalId("no.fodselsnummer", "", r"\d{11}", "f[øo]dselsnummer"),
    _NationalId("dk.cpr", "", r"\d{10}", "cpr"),
    _NationalId("fi.hetu", r"\d{6}[-+A]\d{3}[A-Y]", r"\d{6}A?\d{3}[\dA-Y]", "hetu|henkilötunnus"),
    _NationalId("tr.tckimlik", "", r"\d{11}", "kimlik|tckn"),
    _NationalId("br.cpf", r"\d{3}\.\d{3}\.\d{3}-\d\d", r"\d{11}", "cpf"),
    _NationalId("mx.curp", r"[A-Z]{4}\d{6}[HM][A-Z]{5}[A-Z\d]\d"),
    _NationalId("cl.rut", r"\d\d?\.\d{3}\.\d{3}-\d", r"\d{7,8}[\dK]", "rut"),
    _NationalId("in_.aadhaar", r"[2-9]\d{3} \d{4} \d{4}", r"\d{12}", "aadhaa?r|uidai"),
    _NationalId("in_.pan", r"[A-Z]{3}P[A-Z]\d{4}[A-Z]"),
    _NationalId("cn.ric", r"[1-8]\d{5}(?:19|20)\d{9}[\dX]"),
    _NationalId("kr.rrn", r"\d{6}-[1-4]\d{6}"),
    _NationalId("au.tfn", "", r"\d{8,9}", "tfn|tax file"),
    _NationalId("za.idnr", "", r"\d{13}", "south african id|sa id"),
    _NationalId("", "", r"[A-Z]{0,5}\d{6}[A-Z\d]{0,9}|[A-Z]\d\d[A-Z\d]{6}", r"passport|driv\w+(?:['’]s)? licen[cs]e"),
)
_DISTINCT = re.compile("|".join(f"({kind.distinct or '(?!)'})" for kind in _NATIONAL_IDS))
_ID_CUE = _cue("|".join([_ANY_ID, *(kind.names for kind in _NATIONAL_IDS if kind.names)]))


@dataclass(frozen=True)
class _Context:
    """The words that lead up to a number, and what they announce."""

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


class _Contexts(dict[str, _Context]):
    """The contexts of one text. Logs and tables repeat the same few, so each is read once."""

    def around(self, text: str, start: int, end: int) -> _Context:
        if named := _NAMED_AFTER.match(text, end):
            context = _Context(f"{named[1]}: ")
            if context.phone or context.national_id:
                return context
        words = _DIGIT.split(text[max(0, start - 72) : start][::-1], 1)[0][::-1]
        return self.get(words) or self.setdefault(words, _Context(words))


_NO_CONTEXT = _Context("")


def locate(text: str) -> list[Span]:
    """Where the personal data and credentials are, each named by its kind."""
    if len(text) < len("a@b.cc"):
        return []
    # In a script's string, the letter of an escape would otherwise join the word after it.
    cleaned = re.sub(r"\\[nrt]", "  ", plain(text))
    spans = [*credentials(cleaned), *_emails(cleaned), *_ibans(cleaned), *_codes(cleaned), *_numbers(cleaned)]
    if not spans or len(cleaned) == len(text):
        return spans
    kept = [place for place, character in enumerate(text) if plain(character)]
    return [(kept[start], kept[end - 1] + 1, kind) for start, end, kind in spans]


def _emails(text: str) -> Iterator[Span]:
    for domain in (*_DOMAIN.finditer(text), *_SPELT_OUT.finditer(text)):
        before = text[max(0, domain.start() - 80) : domain.start()]
        gap = int(before.endswith(" ") and not domain[0].startswith("@"))
        mailbox = _MAILBOX_BACKWARDS.match(before[::-1], gap)
        if not mailbox or mailbox[0] == "tig" or _FILE_NAME.search(domain[0]):
            continue
        if not re.search(r"://[^\s/\"',]*$", before):  # There it is the user of a URL.
            yield domain.start() - mailbox.end(), domain.end(), "email"


def _ibans(text: str) -> Iterator[Span]:
    for digits in _CHECK_DIGITS.finditer(text):
        if not (shape := _IBAN.match(text, digits.start() - 2)):
            continue
        from stdnum import iban, numdb

        layout = numdb.get("iban").info(shape[0][:2].upper())[0][1].get("bban", "")
        length = 4 + sum(map(int, re.findall(r"\d+", layout)))
        ends = [character.end() for character in re.finditer(r"\w", shape[0])]
        if layout and len(ends) >= length and iban.is_valid(shape[0][: ends[length - 1]], check_country=False):
            yield shape.start(), shape.start() + ends[length - 1], "iban"


def _codes(text: str) -> Iterator[Span]:
    contexts = _Contexts()
    for code in _CODE.finditer(text):
        if code[0].isupper() and _is_national_id(code[0], contexts.around(text, *code.span())):
            yield *code.span(), "national_id"


def _numbers(text: str) -> Iterator[Span]:
    contexts = _Contexts()
    for run in _DIGITS.finditer(text):
        if len(run[0]) <= 10 and _DATE.match(run[0]):
            continue
        start, end = _outside_tokens(text, *run.span())
        if end - start < 7:
            continue
        number, before = text[start:end], contexts.around(text, start, end)
        if len(number) <= 25 and (kind := _kind(number, before)):
            yield start, end, kind
        elif " " in number or "/" in number:
            yield from ((start + left, start + right, kind) for left, right, kind in _parts(number, before))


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


def _parts(run: str, before: _Context) -> Iterator[Span]:
    """What stands beside other numbers, as a card does before its expiry date."""
    for card in _CARD.finditer(run):
        # A row of four-digit figures holds a card by chance, so one in groups must be at an end of the row.
        if card[1] and card.start() > 0 and card.end() < len(run):
            continue
        for number in (card[0], card[0][:19]):
            if _is_card(number, before) and not re.match(r"\.\d", run[card.end() : card.end() + 2]):
                yield card.start(), card.start() + len(number), "card"
                break
    for part in re.finditer(r"(?:\(\d{3}\) )?[^ /]{9,24}", run):
        if not part[0].isdigit() and (kind := _kind(part[0], before if part.start() == 0 else _NO_CONTEXT)):
            yield *part.span(), kind
    if run.startswith("+"):
        for gap in reversed(list(re.finditer(" ", run[:22]))):
            if _is_phone(run[: gap.start()], _NO_CONTEXT):
                yield 0, gap.start(), "phone"
                break


def _kind(number: str, before: _Context) -> str | None:
    unannounced = len(number) < 12 and number.isdigit() and not (before.phone or before.national_id)
    if unannounced or _DATE.match(number):
        return None
    if _is_national_id(number, before):
        return "national_id"
    if _CARD.fullmatch(number) and _is_card(number, before):
        return "card"
    return "phone" if _is_phone(number, before) else None


def _is_card(number: str, before: _Context) -> bool:
    from stdnum import luhn

    digits = re.sub(r"\D", "", number)
    if not luhn.is_valid(digits) or len(set(digits)) == 1:
        return False
    if _ISSUED.fullmatch(digits) and (digits != number or (len(digits) < 17 and not before.something_else)):
        return True
    return bool(before.card) and not before.something_else


def _is_national_id(number: str, before: _Context) -> bool:
    compact = re.sub(r"[ ./-]", "", number)
    if cue := before.national_id:
        kinds = [
            kind
            for kind in _NATIONAL_IDS
            if re.fullmatch(kind.bare, compact) and re.search(f"{kind.names}|{_ANY_ID}", cue[0])
        ]
        # With no check digit to go by, the name must be the number's own label.
        kinds = [kind for kind in kinds if kind.validator or _LABEL.fullmatch(cue["gap"])]
        if any(_validates(kind, compact) or _validates(kind, number) for kind in kinds):
            return True
    if not (shape := _DISTINCT.fullmatch(number)) or (not cue and before.something_else and number[-1].isdigit()):
        return False
    return any(
        _validates(kind, number) for kind in _NATIONAL_IDS if kind.distinct and re.fullmatch(kind.distinct, shape[0])
    )


def _validates(kind: _NationalId, number: str) -> bool:
    return not kind.validator or bool(import_module(f"stdnum.{kind.validator}").is_valid(number))


def _is_announced(number: str, digits: str, before: _Context) -> bool:
    cue = before.phone
    if not cue or (len(digits) < 9 and not _LOCAL.fullmatch(number)):
        return False
    # Some numbering plan fits almost any bare number, a Unix time included, so it needs its label right before it.
    return digits != number or bool(_LABEL.fullmatch(cue["gap"]) and not re.fullmatch(r"1\d{9}(?:\d{3})?", digits))


def _is_phone(number: str, before: _Context) -> bool:
    digits = re.sub(r"\D", "", number)
    if not 7 <= len(digits) <= 15 or re.fullmatch(r"\+?\d{1,3}\.\d+|\d+\.\d{1,3}|.*  .*", number):
        return False
    international = number.startswith("+")
    american = _NORTH_AMERICAN.fullmatch(number)
    if not international and before.something_else:
        return False
    announced = _is_announced(number, digits, before)
    grouped = re.fullmatch(r"\(?0\d{1,4}\)?(?:[ ./-]\d{2,8}){1,4}", number) and len(digits) >= 10
    if not (international or american or announced or grouped):
        return False

    import phonenumbers

    for region in ("US",) if international or american else _REGIONS:
        try:
            parsed = phonenumbers.parse(number.removeprefix("00") if american else number, region)
        except phonenumbers.NumberParseException:
            continue
        if international or american:
            # A number that is not in service is still somebody's, if it is written out as one.
            written_out = announced or "(" in number or (international and not number[1:].isdigit())
            return phonenumbers.is_valid_number(parsed) or bool(written_out and phonenumbers.is_possible_number(parsed))
        if announced and digits != number and phonenumbers.is_possible_number(parsed):
            return True
        if phonenumbers.is_valid_number(parsed):
            usual = phonenumbers.format_number(parsed, phonenumbers.PhoneNumberFormat.NATIONAL)
            if announced or re.findall(r"\d+", usual) == re.findall(r"\d+", number):
                return True
    return False
