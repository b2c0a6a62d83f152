"""Finds the name that a user most likely meant."""

from collections.abc import Iterable
from difflib import get_close_matches

_LONGEST_WORD = 160
"""Comparing takes quadratic time, so the rest of a longer word is ignored."""


def closest(word: str, options: Iterable[str], *, cutoff: float = 0.66) -> str | None:
    """The option most like `word`, whatever its case. None if none is as alike as `cutoff`, where 1 is equal."""
    folded = {option.casefold(): option for option in sorted(options)}
    matches = get_close_matches(word[:_LONGEST_WORD].casefold(), folded, n=1, cutoff=cutoff)
    return folded[matches[0]] if matches else None


def did_you_mean(word: str, options: Iterable[str], *, otherwise: str) -> str:
    """A sentence that suggests the closest option or, if none is close, `otherwise`."""
    if match := closest(word, options):
        return f"Did you mean `{match}`?"
    return otherwise
