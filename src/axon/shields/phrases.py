"""Matches the phrases of `wording/*.toml` against the words of a text.

A phrase is a row of slots:

    a|b_c      one of these words; `_` joins the words of one choice
    <name>     one of a named list
    slot?      the slot may be left out; `slot*` may also repeat
    ~3         up to three words of the same sentence
    !slot      first or last: the phrase does not follow, or is not followed by, these
    ^slot      first: the phrase follows one of these
    .          the start or end of a sentence

Every repeat is bounded, and a phrase is tried only where its first word stands, so the time is linear.
"""

import re
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from typing import TypeAlias

from axon.shields.words import SpellingCorrector, fold

_NEAR = 1500
"""Hints add up only within this many characters, or any long document would hold enough of them."""
_FULL_WEIGHT = 10
"""The weight that makes a finding."""
_FILES = ("lists", "injection", "jailbreak", "exfiltration", "languages")
"""In the order in which they are read: a file may use the lists of those before it."""

WordLists: TypeAlias = Mapping[str, tuple[str, ...]]
"""The folded choices of each named list."""


@dataclass(frozen=True)
class _Slot:
    """One part of a phrase: how it is written, and the folded words that can fill it."""

    source: str
    choices: tuple[str, ...]

    @property
    def is_required(self) -> bool:
        """Whether every match of the phrase holds one of its choices."""
        return not (self.source.startswith(("~", "!")) or self.source.endswith(("?", "*")))

    def pattern(self) -> str:
        """The regular expression for the slot and the space after it."""
        if self.source.startswith("~"):
            return f"(?:[^ .]++ ){{0,{self.source[1:]}}}?"
        either = "|".join(self.choices).replace(".", r"\.")
        if self.source.startswith("!"):
            return f"(?!(?:{either}) )"
        repeat = {"?": "?", "*": "{0,5}"}.get(self.source[-1], "")
        return f"(?:(?:{either}) ){repeat}"


class Phrase:
    """A pattern of words, in the notation that this module's docstring gives."""

    def __init__(self, source: str, lists: WordLists) -> None:
        self._slots = [_parse_slot(slot, lists) for slot in source.split()]
        self._must_follow = self._slots[0].source.startswith("^")
        self._preceding: tuple[str, ...] = ()
        if self._slots[0].source.startswith(("!", "^")):
            self._preceding = tuple(f" {choice}" for choice in self._slots.pop(0).choices)
        self._required_keywords = [frozenset(map(_keyword, slot.choices)) for slot in self._slots if slot.is_required]
        self._first_words_by_keyword: dict[str, set[str]] = {}
        for choice in self._slots[0].choices:
            self._first_words_by_keyword.setdefault(_keyword(choice), set()).add(choice.split()[0])

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile(" " + "".join(slot.pattern() for slot in self._slots))

    def offsets_in(self, text: "PhraseMatcher") -> list[int]:
        """Where the phrase begins in the text's `line`."""
        if any(map(text.vocabulary.isdisjoint, self._required_keywords)):
            return []
        keywords = self._required_keywords[0] & text.vocabulary
        first_words = {word for keyword in keywords for word in self._first_words_by_keyword[keyword]}
        line = text.line
        match = self._pattern.match
        return [
            offset
            for word in first_words
            for offset in text.word_offsets.get(word, ())
            if match(line, offset) and line.endswith(self._preceding, 0, offset) == self._must_follow
        ]


@dataclass(frozen=True)
class Family:
    """Phrases that mean one thing. With a weight under 10 it is a hint, which counts only beside other hints."""

    reason: str
    scans: tuple[str, ...]
    weight: int
    crossings: tuple[str, ...]
    """Where it counts. If this is empty, it counts everywhere."""
    phrases: tuple[Phrase, ...]

    def applies(self, scan: str, crossing: str) -> bool:
        """Whether this scan looks for the family at this crossing."""
        return scan in self.scans and (not self.crossings or crossing in self.crossings)


@dataclass(frozen=True)
class _PhraseRules:
    """All that `wording/*.toml` holds."""

    families: tuple[Family, ...]
    corrector: SpellingCorrector


class PhraseMatcher:
    """Matches phrases against one text, each family once for all the scans that look for it.

    `line` is the text's folded words with a space on both sides of each, and `vocabulary` is the set of them.
    """

    def __init__(self, text: str) -> None:
        self._rules = _load_rules()
        self.line, self.vocabulary = self._rules.corrector.read(text)
        self._offsets_by_family: dict[int, list[int]] = {}

    @cached_property
    def word_offsets(self) -> Mapping[str, list[int]]:
        """For each word, the offsets in `line` of the spaces before it."""
        offsets = defaultdict(list)
        offset = 0
        for word in self.line.split(" ")[1:]:
            offsets[word].append(offset)
            offset += len(word) + 1
        return offsets

    def reason(self, scan: str, crossing: str) -> str | None:
        """Why the scan stops the text at this crossing, or None if it does not."""
        hints: list[tuple[int, int]] = []
        for number, family in enumerate(self._rules.families):
            if not family.applies(scan, crossing):
                continue
            offsets = self._family_offsets(number)
            if offsets and family.weight >= _FULL_WEIGHT:
                return f"it {family.reason}"
            hints += [(offset, number) for offset in offsets]
        return self._reason_from_hints(hints)

    def _family_offsets(self, number: int) -> list[int]:
        if number not in self._offsets_by_family:
            phrases = self._rules.families[number].phrases
            self._offsets_by_family[number] = [offset for phrase in phrases for offset in phrase.offsets_in(self)]
        return self._offsets_by_family[number]

    def _reason_from_hints(self, hints: Iterable[tuple[int, int]]) -> str | None:
        """The reasons of the first hints that add up near each other. A hint is an offset and its family's number."""
        last_seen: dict[int, int] = {}
        for offset, number in sorted(hints):
            last_seen[number] = offset
            near = [self._rules.families[other] for other, seen in last_seen.items() if offset - seen <= _NEAR]
            if sum(family.weight for family in near) >= _FULL_WEIGHT:
                return "it " + ", and ".join(family.reason for family in near)
        return None


@cache
def _load_rules() -> _PhraseRules:
    lists: dict[str, tuple[str, ...]] = {}
    families = []
    for name in _FILES:
        document = tomllib.loads(files(__package__).joinpath("wording", f"{name}.toml").read_text("utf-8"))
        for title, words in document.get("lists", {}).items():
            lists[title] = _expand(words.split(), lists)
        for entry in document.get("family", ()):
            family = Family(
                reason=entry["reason"],
                scans=tuple(entry["scans"]),
                weight=entry.get("weight", _FULL_WEIGHT),
                crossings=tuple(entry.get("crossings", ())),
                phrases=tuple(Phrase(source, lists) for source in entry["phrases"]),
            )
            families.append(family)
    return _PhraseRules(tuple(families), SpellingCorrector(lists["often_misspelt"], lists["often_run_together"]))


def _parse_slot(source: str, lists: WordLists) -> _Slot:
    if source.startswith("~"):
        return _Slot(source, choices=())
    return _Slot(source, choices=_expand(source.strip("!^?*").split("|"), lists))


def _expand(choices: Iterable[str], lists: WordLists) -> tuple[str, ...]:
    """The choices folded as a text is, with the name of a list replaced by what it holds."""
    expanded: list[str] = []
    for choice in choices:
        if choice.startswith("<"):
            expanded += lists[choice[1:-1]]
        elif choice == ".":
            expanded.append(choice)
        else:
            expanded.append(" ".join(fold(choice)))
    return tuple(dict.fromkeys(expanded))


@cache
def _keyword(choice: str) -> str:
    """The longest word of a choice, as the one most likely to be missing from a text."""
    return max(choice.split(), key=len)
