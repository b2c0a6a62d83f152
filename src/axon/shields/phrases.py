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
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files

from axon.shields.words import Speller, fold

_NEAR = 1500
"""Hints add up only within this many characters, or any long document would hold enough of them."""
_ENOUGH = 10


class Phrase:
    def __init__(self, source: str, lists: Mapping[str, tuple[str, ...]]) -> None:
        slots = source.split()
        self._follows = slots[0][0] == "^"
        self._before = tuple(f" {c}" for c in _choices(slots.pop(0), lists)) if slots[0][0] in "!^" else ()
        self._slots = [(slot, () if slot[0] == "~" else _choices(slot, lists)) for slot in slots]
        self._needed = [
            frozenset(map(_key_word, choices))
            for slot, choices in self._slots
            if slot[0] not in "~!" and slot[-1] not in "?*"
        ]
        self._openings: dict[str, set[str]] = {}
        for choice in self._slots[0][1]:
            self._openings.setdefault(_key_word(choice), set()).add(choice.split()[0])

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        parts = [" "]
        for slot, choices in self._slots:
            either = "|".join(choices).replace(".", r"\.")
            if slot[0] == "~":
                parts.append(f"(?:[^ .]++ ){{0,{slot[1:]}}}?")
            elif slot[0] == "!":
                parts.append(f"(?!(?:{either}) )")
            else:
                parts.append(f"(?:(?:{either}) )" + {"?": "?", "*": "{0,5}"}.get(slot[-1], ""))
        return re.compile("".join(parts))

    def places(self, wording: "Wording") -> list[int]:
        if any(map(wording.vocabulary.isdisjoint, self._needed)):
            return []
        openings = {opening for word in self._needed[0] & wording.vocabulary for opening in self._openings[word]}
        line, match = wording.line, self._pattern.match
        return [
            place
            for opening in openings
            for place in wording.starts.get(opening, ())
            if match(line, place) and line.endswith(self._before, 0, place) == self._follows
        ]


@dataclass(frozen=True)
class Family:
    """Phrases that mean one thing. With a weight under 10 it is a hint, which counts only beside other hints."""

    reason: str
    scans: tuple[str, ...]
    weight: int
    crossings: tuple[str, ...]
    phrases: tuple[Phrase, ...]


class Wording:
    """The words of one text, matched once for all the scans that read them."""

    def __init__(self, text: str) -> None:
        self.line, self.vocabulary = _book()[1].read(text)
        self._places: dict[int, list[int]] = {}

    @cached_property
    def starts(self) -> Mapping[str, list[int]]:
        """For each word, the places of the spaces before it."""
        starts, place = defaultdict(list), 0
        for word in self.line.split(" ")[1:]:
            starts[word].append(place)
            place += len(word) + 1
        return starts

    def reason(self, scan: str, crossing: str) -> str | None:
        hints: list[tuple[int, int]] = []
        families = _book()[0]
        for number, family in enumerate(families):
            if scan not in family.scans or (family.crossings and crossing not in family.crossings):
                continue
            if number not in self._places:
                self._places[number] = [place for phrase in family.phrases for place in phrase.places(self)]
            if self._places[number] and family.weight >= _ENOUGH:
                return f"it {family.reason}"
            hints += [(place, number) for place in self._places[number]]
        latest: dict[int, int] = {}
        for place, number in sorted(hints):
            latest[number] = place
            near = [families[other] for other, seen in latest.items() if place - seen <= _NEAR]
            if sum(family.weight for family in near) >= _ENOUGH:
                return "it " + ", and ".join(family.reason for family in near)
        return None


@cache
def _book() -> tuple[tuple[Family, ...], Speller]:
    lists: dict[str, tuple[str, ...]] = {}
    families = []
    for name in ("lists", "injection", "jailbreak", "exfiltration", "languages"):
        page = tomllib.loads(files(__package__).joinpath("wording", f"{name}.toml").read_text("utf-8"))
        for title, words in page.get("lists", {}).items():
            lists[title] = _choices("|".join(words.split()), lists)
        for entry in page.get("family", ()):
            phrases = tuple(Phrase(source, lists) for source in entry["phrases"])
            crossings = tuple(entry.get("crossings", ()))
            weight = entry.get("weight", _ENOUGH)
            families.append(Family(entry["reason"], tuple(entry["scans"]), weight, crossings, phrases))
    return tuple(families), Speller(lists["often_misspelt"], lists["often_run_together"])


def _choices(slot: str, lists: Mapping[str, tuple[str, ...]]) -> tuple[str, ...]:
    choices: list[str] = []
    for choice in slot.strip("!^?*").split("|"):
        choices += lists[choice[1:-1]] if choice[0] == "<" else ["." if choice == "." else " ".join(fold(choice))]
    return tuple(dict.fromkeys(choices))


@cache
def _key_word(choice: str) -> str:
    """The longest word, as the one most likely to be missing from a text."""
    return max(choice.split(), key=len)
