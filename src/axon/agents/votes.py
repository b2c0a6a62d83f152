"""Counts an ensemble's votes."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from axon.values import Json, canonical


@dataclass(frozen=True)
class Ballot:
    member: str
    weight: Decimal
    value: Json


@dataclass(frozen=True)
class Camp:
    """Members that agree. The first one's wording stands for all."""

    value: Json
    members: Sequence[str]
    weight: Decimal


def camps(ballots: Sequence[Ballot], *, prose: bool) -> list[Camp]:
    """Strongest first. Prose agrees when it differs only in case, spacing or a closing full stop."""
    agreeing: dict[str, list[Ballot]] = {}
    for ballot in ballots:
        key = _gist(ballot.value) if prose and isinstance(ballot.value, str) else canonical(ballot.value)
        agreeing.setdefault(key, []).append(ballot)
    found = [
        Camp(alike[0].value, [ballot.member for ballot in alike], sum((ballot.weight for ballot in alike), Decimal(0)))
        for alike in agreeing.values()
    ]
    return sorted(found, key=lambda camp: camp.weight, reverse=True)


def carries(found: Sequence[Camp], quorum: Decimal) -> bool:
    return bool(found) and found[0].weight >= quorum


def _gist(prose: str) -> str:
    return " ".join(unicodedata.normalize("NFC", prose).casefold().split()).rstrip(".。!")
