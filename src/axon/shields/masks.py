"""Masks in a value: putting them in the place of personal data, and putting that data back."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from typing import NamedTuple

from axon.shields.findings import MASK, REDACTABLE
from axon.shields.text import Location, mask_locations, merged, rewrite
from axon.values import Json

_ANY_MASK = re.compile(rf"\[(?:{'|'.join(REDACTABLE)})(?::\d+)?\]")
"""A mask with a number, or one with none. No value is held for the second form."""


class Secret(NamedTuple):
    """One piece of personal data, as it was written."""

    kind: str
    text: str


def kind_of(mask: str) -> str:
    """The kind of data that a mask stands for."""
    return mask.strip("[]").partition(":")[0]


def masks_in(value: Json) -> list[str]:
    """The numbered masks in a value's strings and keys."""
    return [mask for text in _texts(value) for mask in MASK.findall(text)]


def bare_masks_in(value: Json) -> list[str]:
    """The strings and keys in a value that are nothing but a mask, with or without a number."""
    return [text.strip() for text in _texts(value) if _ANY_MASK.fullmatch(text.strip())]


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

    def conceal(self, value: Json) -> Json:
        """The value with these masks in the place of the real values, in whatever case and spacing they stand.

        A tool may repeat a value without the label by which a scan knew it, so no scan is used.
        """
        if not self.by_mask:
            return value
        masks = sorted(self.by_mask, key=lambda mask: len(self.by_mask[mask]), reverse=True)
        spellings = "|".join(f"({_spellings(kind_of(mask), self.by_mask[mask])})" for mask in masks)
        pattern = re.compile(spellings, re.IGNORECASE)

        def mask_of(found: re.Match[str]) -> str:
            assert found.lastindex
            return masks[found.lastindex - 1]

        return rewrite(value, lambda text, key: pattern.sub(mask_of, text))

    def conceal_all(self, value: Json) -> Json:
        """As `conceal`, and with `[email]` for any other data of these kinds, such as a value that was reformatted."""
        if not self.by_mask:
            return value
        from axon.shields import rules

        return rewrite(self.conceal(value), partial(rules.redact, set(map(kind_of, self.by_mask))))


def _spellings(kind: str, text: str) -> str:
    """A pattern for the ways to write one value."""
    if kind == "api_key":
        return re.escape(text)
    if kind == "email":
        return rf"(?<![\w.+-]){re.escape(text)}(?!\.?[\w-])"
    characters = "[ ()./-]{0,2}".join(filter(str.isalnum, text))
    return rf"(?<!\d)[+(]?{characters}(?!\d)"
