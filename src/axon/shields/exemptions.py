"""The personal data that `pii_leak` passes: the kinds that a shield allows, and the caller's own contact details."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Self

from axon.shields.text import Location, plain, render, reveal
from axon.values import Json

_NUMBER = re.compile(r"\+?\d(?:[ ().-]{0,2}\d){6,14}(?!\d)")


def normalized(kind: str, text: str) -> str:
    """A piece of personal data in the one form that its spellings share, whatever their case and spacing."""
    if kind == "api_key":
        return text
    if kind == "email":
        return plain(text).lower()
    return re.sub(r"[^\w+]", "", plain(text)).upper()


@dataclass(frozen=True)
class Contacts:
    """Some e-mail addresses and phone numbers, `normalized`."""

    emails: frozenset[str] = frozenset()
    phones: frozenset[str] = frozenset()

    @classmethod
    def within(cls, values: Iterable[Json]) -> Self:
        """Those that the values hold. A number counts even if nothing there says that it is a phone number."""
        from axon.shields.personal import locate  # Its patterns take time to compile.

        text = reveal(render(list(values)))
        found = [(kind, normalized(kind, text[start:end])) for start, end, kind in locate(text)]
        found += [("phone", normalized("phone", number)) for number in _NUMBER.findall(text)]
        return cls(
            emails=frozenset(value for kind, value in found if kind == "email"),
            phones=frozenset(value for kind, value in found if kind == "phone"),
        )

    def __bool__(self) -> bool:
        return bool(self.emails or self.phones)

    def has(self, kind: str, text: str) -> bool:
        """Whether the text is one of them. A phone number may gain or lose its country code."""
        value = normalized(kind, text)
        if kind == "email":
            return value in self.emails
        if kind == "phone":
            return value in self.phones or any(_is_same_phone(value, phone) for phone in self.phones)
        return False


NO_CONTACTS = Contacts()


def _is_same_phone(first: str, second: str) -> bool:
    if first[-6:] != second[-6:]:
        return False
    from phonenumbers import MatchType, is_number_match

    return is_number_match(first, second) in (MatchType.EXACT_MATCH, MatchType.NSN_MATCH)


@dataclass(frozen=True)
class Exemptions:
    """What one scan takes for no leak."""

    kinds: frozenset[str] = frozenset()
    contacts: Contacts = field(default_factory=Contacts)

    def __bool__(self) -> bool:
        return bool(self.kinds or self.contacts)

    def leaks_among(self, locations: Sequence[Location], text: str) -> list[Location]:
        """The locations in a text that are not exempt. The digits of an allowed IBAN are no other kind of number."""
        leaks = [location for location in locations if not self._covers(location, text)]
        if leaks and "iban" in self.kinds:
            in_ibans = {offset for start, end, kind in locations if kind == "iban" for offset in range(start, end)}
            return [leak for leak in leaks if not in_ibans.issuperset(range(leak.start, leak.end))]
        return leaks

    def _covers(self, location: Location, text: str) -> bool:
        return location.kind in self.kinds or self.contacts.has(location.kind, text[location.start : location.end])


NO_EXEMPTIONS = Exemptions()
