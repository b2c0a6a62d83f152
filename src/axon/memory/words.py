"""Splits any text into plain words, so that both stores index the same ones and none is read as an operator."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import groupby

_MAX_WORD_CHARACTERS = 64
_HAN = "\u3005\u3400-\u9fff\U00020000-\U000323af"
_HIRAGANA = "\u3041-\u309f"
_OTHER_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u30a1-\u30ff\uac00-\ud7a3"
_SCRIPT_RUNS = re.compile(
    f"(?P<unspaced>[{_HAN}]+|[{_HIRAGANA}]+|[{_OTHER_UNSPACED}]+)|[^{_HAN}{_HIRAGANA}{_OTHER_UNSPACED}]+"
)
# Accents, the vowel points of Hebrew and Arabic, and characters that do not show.
_IGNORED = re.compile("[\u00ad\u0300-\u036f\u0591-\u05bd\u064b-\u0652\u200c\u200d\u2060\ufe00-\ufe0f\ufeff]")
_CHINESE_PARTICLES = re.compile("[的了是吗嗎呢吧]")
_JAPANESE_ENDINGS = re.compile(f"[{_HIRAGANA}]+")
_STOP_WORDS = re.compile(
    "a|about|after|again|all|also|am|an|and|any|are|aren|as|at|be|because|been|before|being|both|but|by|can|could"
    "|couldn|d|did|didn|do|does|doesn|doing|don|each|for|from|had|has|hasn|have|haven|having|he|her|here|hers|him|his"
    "|how|i|if|in|into|is|isn|it|its|just|ll|m|me|might|more|most|much|must|my|no|nor|not|of|off|on|only|or|other|our"
    "|ours|out|over|please|re|s|shall|she|should|shouldn|so|some|such|t|than|that|the|their|them|then|there|these|they"
    "|this|those|through|to|too|up|us|ve|very|was|wasn|we|were|what|when|where|which|while|who|whom|whose|why|with"
    "|would|wouldn|you|your|yours"
)


def indexed_words(text: str) -> list[str]:
    """The words under which a text is indexed.

    A script that has no spaces is indexed by each character and each pair of neighbours.
    """
    words = []
    for run, spaced in _runs(text):
        if spaced:
            words.append(run)
        else:
            words += [*run, *_pairs(run)]
    return words


def significant_words(query: str) -> list[str]:
    """The distinct words of a query, less those that nearly every text has."""
    words = []
    for run, spaced in _runs(_CHINESE_PARTICLES.sub(" ", query)):
        if _STOP_WORDS.fullmatch(run) or _JAPANESE_ENDINGS.fullmatch(run):
            continue
        if spaced or len(run) == 1:
            words.append(run)
        else:
            words += _pairs(run)
    return list(dict.fromkeys(words))


def _runs(text: str) -> Iterator[tuple[str, bool]]:
    """Each stretch of letters in one script, and whether that script puts spaces between its words."""
    decomposed = unicodedata.normalize("NFKD", text).casefold()
    folded = unicodedata.normalize("NFC", _IGNORED.sub("", decomposed))
    for kind, characters in groupby(folded, _kind):
        if kind == "symbol":
            yield from ((symbol, True) for symbol in characters)
        elif kind == "letter":
            for run in _SCRIPT_RUNS.finditer("".join(characters)):
                if run["unspaced"]:
                    yield run[0], False
                else:
                    yield run[0][:_MAX_WORD_CHARACTERS], True


def _kind(character: str) -> str:
    category = unicodedata.category(character)
    if category[0] in "LMN":
        return "letter"
    if category == "So":
        return "symbol"
    return "gap"


def _pairs(run: str) -> list[str]:
    return [run[start : start + 2] for start in range(len(run) - 1)]
