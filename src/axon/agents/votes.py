"""The counting of an ensemble's votes. These are pure functions."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from axon.values import Json, canonical


@dataclass(frozen=True)
class Ballot:
    """The answer of one member, and how much it counts."""

    member: str
    weight: Decimal
    value: Json


@dataclass(frozen=True)
class Camp:
    """A group of members that agree with each other."""

    value: Json
    """The answer, in the wording of the first member."""
    members: Sequence[str]
    weight: Decimal


def count_votes(ballots: Sequence[Ballot], *, is_prose: bool) -> list[Camp]:
    """The camps that the ballots form, strongest first.

    Values agree when they are equal as JSON. Prose agrees when it differs only in case, spacing or a closing stop.
    """
    agreeing: dict[str, list[Ballot]] = {}
    for ballot in ballots:
        agreeing.setdefault(_compared_form(ballot.value, is_prose), []).append(ballot)
    camps = [_camp_of(alike) for alike in agreeing.values()]
    return sorted(camps, key=lambda camp: camp.weight, reverse=True)


def winner(camps: Sequence[Camp], quorum: Decimal) -> Camp | None:
    """The strongest camp, if its weight reaches the quorum."""
    if camps and camps[0].weight >= quorum:
        return camps[0]
    return None


def _camp_of(ballots: Sequence[Ballot]) -> Camp:
    members = [ballot.member for ballot in ballots]
    weight = sum((ballot.weight for ballot in ballots), Decimal(0))
    return Camp(ballots[0].value, members, weight)


def _compared_form(value: Json, is_prose: bool) -> str:
    if not is_prose or not isinstance(value, str):
        return canonical(value)
    words = unicodedata.normalize("NFC", value).casefold().split()
    return " ".join(words).rstrip(".。!")
