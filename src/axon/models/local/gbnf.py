"""Expressions in GBNF, llama.cpp's notation for grammars."""

import json
from collections import defaultdict
from collections.abc import Iterable


def exactly(text: str) -> str:
    """The expression that matches this text alone."""
    return json.dumps(text, ensure_ascii=False)


def one_of(texts: Iterable[str]) -> str:
    """The expression that matches each of these texts."""
    return f"({' | '.join(map(exactly, texts))})"


def not_starting_with(prefixes: Iterable[str]) -> str:
    """The expression for a text on one line that has none of these prefixes."""
    rests_by_initial = defaultdict(list)
    for prefix in prefixes:
        rests_by_initial[prefix[0]].append(prefix[1:])
    choices = [_starting_otherwise(rests_by_initial, without="\n")]
    for initial, rests in rests_by_initial.items():
        if all(rests):
            choices.append(f"{exactly(initial)} {not_starting_with(rests)}")
    return f"({' | '.join(choices)})?"


def other_than(words: Iterable[str], *, without: str) -> str:
    """The expression for a text that is none of these words, and has none of the characters in `without`."""
    may_be_empty = True
    rests_by_initial = defaultdict(list)
    for word in words:
        if word:
            rests_by_initial[word[0]].append(word[1:])
        else:
            may_be_empty = False
    choices = [_starting_otherwise(rests_by_initial, without=without)]
    for initial, rests in rests_by_initial.items():
        choices.append(f"{exactly(initial)} {other_than(rests, without=without)}")
    return f"({' | '.join(choices)}){'?' if may_be_empty else ''}"


def _starting_otherwise(initials: Iterable[str], *, without: str) -> str:
    """The expression for a text that begins with none of `initials`, and has none of the characters in `without`."""
    return f"{_none_of([*initials, *without])} {_none_of(without)}*"


def _none_of(characters: Iterable[str]) -> str:
    escapes = "".join(f"\\U{ord(character):08x}" for character in characters)
    return f"[^{escapes}]"
