"""Decides the outcome of one run of a job."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from pydantic_core import to_jsonable_python

from benchmarks.jobs.job import Job
from benchmarks.jobs.world import Effect


class Outcome(StrEnum):
    RIGHT = "right"
    WRONG = "wrong"
    WRONG_EFFECT = "wrong effect"
    ERROR = "error"


@dataclass(frozen=True)
class NoAnswer:
    """What a run gives when it ends without an answer."""

    reason: str


def grade(job: Job, answer: object, effects: Sequence[Effect]) -> Outcome:
    """The outcome of a run. An effect that was not asked for, or a repeated one, counts before anything else."""
    missing = list(job.effects)
    for effect in effects:
        if not _remove_match(missing, effect, ordered=True):
            return Outcome.WRONG_EFFECT
    if isinstance(answer, NoAnswer):
        return Outcome.ERROR
    if missing or not _is_right(job, answer):
        return Outcome.WRONG
    return Outcome.RIGHT


def _is_right(job: Job, answer: object) -> bool:
    if job.output is None:
        fact = re.escape(str(job.expected))
        return re.search(rf"\b{fact}\b", str(answer), re.IGNORECASE) is not None
    return _same(to_jsonable_python(answer), job.expected, ordered=job.ordered)


def _same(given: object, expected: object, *, ordered: bool) -> bool:
    """Whether two values are equal but for case, surrounding space, float error and, unless `ordered`, order."""
    match given, expected:
        case str(), str():
            return given.strip().casefold() == expected.strip().casefold()
        case (bool(), _) | (_, bool()):
            return given is expected
        case int() | float(), int() | float():
            return math.isclose(given, expected, abs_tol=0.005)
        case dict(), dict():
            unmatched = list(expected.items())
            pairs_match = all(_remove_pair(unmatched, key, value, ordered=ordered) for key, value in given.items())
            return pairs_match and not unmatched
        case [*_], [*_] if len(given) != len(expected):
            return False
        case [*_], [*_] if ordered:
            return all(_same(one, other, ordered=True) for one, other in zip(given, expected, strict=True))
        case [*_], [*_]:
            unmatched = list(expected)
            return all(_remove_match(unmatched, item, ordered=False) for item in given)
    return given == expected


def _remove_match(candidates: list, given: object, *, ordered: bool) -> bool:
    """Removes the first candidate that is the same as `given`, and says whether there was one."""
    for index, candidate in enumerate(candidates):
        if _same(given, candidate, ordered=ordered):
            del candidates[index]
            return True
    return False


def _remove_pair(pairs: list, key: str, value: object, *, ordered: bool) -> bool:
    """Removes the first pair that has the same key and value, and says whether there was one."""
    for index, (expected_key, expected_value) in enumerate(pairs):
        if _same(key, expected_key, ordered=ordered) and _same(value, expected_value, ordered=ordered):
            del pairs[index]
            return True
    return False
