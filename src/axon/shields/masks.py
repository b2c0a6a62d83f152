"""Masks in a value: putting them in the place of personal data, and putting that data back."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from typing import NamedTuple

from axon.shields.exemptions import normalized
from axon.shields.findings import MASK, REDACTABLE
from axon.shields.held_values import HeldValues
from axon.shields.text import Location, mask_locations, merged, rewrite
from axon.values import Json

_KIND = "|".join(REDACTABLE)
_PLAIN_WORD_MASK = re.compile(r"\[[A-Za-z_]+\]")
_MASK_OF_ANY_FORM = re.compile(
    rf"""
        \[(?:{_KIND})\]                                                  # It has lost its number.
      | (?i:(?:\[|%5B)\s?(?:{_KIND})(?:\s?:\s?|%3A)?\d+\s?(?:\]|%5D))    # A script may have changed or encoded it.
      | (?i:\A(?:\[(?:{_KIND})(?:\]|:\d*) | (?:{_KIND}):\d+\])\Z)        # These are masks only as a whole string.
    """,
    re.VERBOSE | re.ASCII,
)
_KIND_IN_A_MASK = re.compile(_KIND, re.IGNORECASE | re.ASCII)


class Secret(NamedTuple):
    """One piece of personal data, as it was written."""

    kind: str
    text: str

    @property
    def identity(self) -> tuple[str, str]:
        """What all spellings of it share."""
        return self.kind, normalized(self.kind, self.text)


def kind_of(mask: str) -> str:
    """The kind of data that a mask stands for."""
    kind = _KIND_IN_A_MASK.search(mask)
    assert kind
    return kind[0].lower()


def masks_in(value: Json) -> list[str]:
    """The numbered masks in a value's strings and keys."""
    return [mask for text in _texts(value) for mask in MASK.findall(text)]


def masks_of_any_form_in(value: Json) -> list[str]:
    """As `masks_in`, with those that have no number, and those that a script has changed, such as `[IBAN:1]`."""
    return [mask for text in _texts(value) for mask in _MASK_OF_ANY_FORM.findall(text.strip())]


def masks_for_values_in(value: Json) -> list[str]:
    """As `masks_of_any_form_in`, without a mere `[email]` in prose, which people write too.

    Such a word counts where it stands as an address does: alone, in angle brackets, or in a list of addresses.
    """
    masks = []
    for text in _texts(value):
        listed = {entry.strip() for entry in re.split("[,;]", text)}
        for mask in masks_of_any_form_in(text):
            if not _PLAIN_WORD_MASK.fullmatch(mask) or mask in listed or f"<{mask}>" in text:
                masks.append(mask)
    return masks


def is_changed(mask: str) -> bool:
    """Whether a mask has a form that no shield gives it."""
    return not MASK.fullmatch(mask) and mask != f"[{kind_of(mask)}]"


def bare_masks_in(value: Json) -> list[str]:
    """The strings and keys in a value that are nothing but a mask, of any form."""
    return [text.strip() for text in _texts(value) if _MASK_OF_ANY_FORM.fullmatch(text.strip())]


def without_numbers(value: Json, kinds: Collection[str] = REDACTABLE) -> Json:
    """The value with `[email]` for each `[email:1]`, so that no mask of these kinds stands for a held value."""
    return rewrite(value, lambda text, key: _without_numbers(text, kinds))


def _without_numbers(text: str, kinds: Collection[str]) -> str:
    def unnumbered(mask: re.Match[str]) -> str:
        kind = kind_of(mask[0])
        if kind in kinds:
            return f"[{kind}]"
        return mask[0]

    return MASK.sub(unnumbered, text)


def _texts(value: Json) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield key
            yield from _texts(item)


class Redaction:
    """A value, with the places in it that hold personal data of some kinds. Those are located once."""

    def __init__(self, value: Json, kinds: Collection[str]) -> None:
        from axon.shields import rules  # Its patterns take time to compile.

        self._value = value
        self._locate: Callable[[str, str], list[Location]] = cache(partial(rules.locate_kinds, kinds))

    def secrets(self) -> list[Secret]:
        """The personal data, in the order in which it stands."""
        secrets: list[Secret] = []

        def collect(text: str, key: str) -> str:
            secrets.extend(Secret(kind, text[start:end]) for start, end, kind in merged(self._locate(text, key)))
            return text

        rewrite(self._value, collect)
        return secrets

    def with_masks(self, masks: Mapping[Secret, str]) -> Json:
        """The value with its mask in the place of each of the `secrets`."""

        def mask_of(kind: str, text: str) -> str:
            return masks[Secret(kind, text)]

        return rewrite(self._value, lambda text, key: mask_locations(text, self._locate(text, key), mask_of))

    def with_kinds(self) -> Json:
        """The value with only the name of a kind, such as `[email]`, for each of the `secrets` and for each mask."""

        def edit(text: str, key: str) -> str:
            return _without_numbers(mask_locations(text, self._locate(text, key)), REDACTABLE)

        return rewrite(self._value, edit)


@dataclass(frozen=True)
class RealValues:
    """What some masks stand for."""

    by_mask: Mapping[str, str] = field(default_factory=dict, repr=False)

    def reveal(self, value: Json) -> Json:
        """The value with the real values in the place of these masks."""
        if not self.by_mask:
            return value
        return rewrite(value, lambda text, key: MASK.sub(lambda mask: self.by_mask.get(mask[0], mask[0]), text))

    def normalized(self) -> "RealValues":
        """The same values, each in the one form that its spellings share."""
        return RealValues({mask: normalized(kind_of(mask), text) for mask, text in self.by_mask.items()})

    def conceal(self, value: Json) -> Json:
        """The value with these masks in the place of the real values, in whatever case and spacing they stand.

        A tool may repeat a value without the label by which a scan knew it, so no scan is used.
        """
        held = HeldValues()
        for mask, text in self.by_mask.items():
            held.add(kind=kind_of(mask), text=text, mask=mask)
        return held.conceal(value, REDACTABLE)

    def conceal_all(self, value: Json) -> Json:
        """As `conceal`, and with `[email]` for any other data of these kinds, such as a value that was reformatted."""
        if not self.by_mask:
            return value
        from axon.shields import rules

        return rewrite(self.conceal(value), partial(rules.redact, set(map(kind_of, self.by_mask))))
