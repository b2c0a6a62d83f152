"""Reads the words around a number, which tell what kind of number it is."""

import re
from dataclasses import dataclass
from functools import cached_property

from axon.cache import LruCache
from axon.shields.id_kinds import GENERAL_NAMES, NATIONAL_IDS

LABEL_GAP = re.compile(r"(?:\W|numbers?|was|no|nr|num|is|me|us|him|her|them|at|on|via|ist|es|est|号码|是|番号|は)*")
"""What may stand between a cue and its number if the cue is that number's own label."""
_DIGIT = re.compile(r"[0-9]")
_DIGITS_OF_A_KEY = re.compile(r"([\"']? ?:[\"']?)\d\d?(?=[A-Za-z])")
"""The digits that end a key such as `gtin14:`, in a text that is read backwards. They are no number of their own."""
_NAMED_AFTER = re.compile(r" (?:is (?:my|his|her|their|our)|\() ?([A-Za-z ]{3,24})")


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
    r"|(?<!card )ids?|transaction|shipment|parcel|seed|hash|timestamp|item|model|po|batch"
    r"|barcodes?|gtins?|upc|sscc|iccid|imeisv|waybill|awb|consignment|vat"
    r"|(?:customer|policy|contract|product|article|receipt)(?= (?:no|nr|number|code)))"
    r"(?:\W{1,3}(?:no|nr|numbers?|codes?|is)){0,2}\W{0,5}$"
)
_ID_CUE = _cue("|".join([GENERAL_NAMES, *(kind.names for kind in NATIONAL_IDS if kind.names)]))


def _ends_in_other_name(words: str) -> bool:
    other = _OTHER_CUE.search(words)
    return bool(other and other[0].rstrip(" ").isalpha())


@dataclass(frozen=True)
class Context:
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
        cue = _ID_CUE.search(self._lowered)
        # In `order ID number`, the word before the cue says what the number identifies.
        if cue and cue[0].startswith("id number") and _ends_in_other_name(self._lowered[: cue.start()]):
            return None
        return cue

    @cached_property
    def something_else(self) -> re.Match[str] | None:
        return _OTHER_CUE.search(self._lowered)


class Contexts:
    """The contexts of the numbers in one text. Logs and tables repeat the same few, so each is read once."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._by_words: LruCache[str, Context] = LruCache(4096)

    def around(self, start: int, end: int) -> Context:
        """The context of a number: a name right after it, or else the words since the last digit before it."""
        if named := _NAMED_AFTER.match(self._text, end):
            context = Context(f"{named[1]}: ")
            if context.phone or context.national_id:
                return context
        backwards = self._text[max(0, start - 72) : start][::-1]
        if key := _DIGITS_OF_A_KEY.match(backwards):
            backwards = key[1] + backwards[key.end() :]
        words = _DIGIT.split(backwards, 1)[0][::-1]
        return self._by_words.get(words) or self._by_words.put(words, Context(words))


NO_CONTEXT = Context("")
