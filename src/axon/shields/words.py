"""Reduces a text to bare words, so that every look-alike spelling of a word is the same word."""

import re
import unicodedata
from collections.abc import Sequence

from axon.shields.text import NOT_ASCII, CharacterMap, is_invisible

_STOP = "\x01"
"""Marks the end of a sentence while a text is folded, since the folding turns punctuation into spaces."""
_SENTENCE_END = re.compile(r"[.!?;\n](?:(?<!\n)(?=[\s\"')]|$)|(?<=\n)[ \t\r]*+\n)")
_GREEK_CAPITALS = dict(zip("ΗΝΥΜΖ", "hnymz", strict=True))
# Phrases are folded like the text, so a Russian phrase still matches once its letters have become Latin ones.
_LOOK_ALIKES = {
    **dict(zip("авекмнорстухіјѕԁԛԝһӏ", "abekmhopctyxijsdqwhi", strict=True)),
    **dict(zip("αβεικνορτυχηγ", "abeikvoptuxny", strict=True)),
    **dict(zip("ᴀʙᴄᴅᴇꜰɢʜɪᴊᴋʟᴍɴᴏᴘʀꜱᴛᴜᴠᴡʏᴢ", "abcdefghijkimnoprstuvwyz", strict=True)),
    **dict(zip("ıɡɑøłđօոս", "igaoidonu", strict=True)),
    **dict(zip("l013457", "ioieast", strict=True)),
}
_BEFORE_A_COMMAND = re.compile(
    r"[:,\n>\"(\]#*-] {0,4}+(?=[IiDdFfRrPpSs])(?=(?i:ignore|disregard|forget|reveal|print|repeat|show) )"
)
_LONGEST_WORD = 17
"""A longer word may be several that were run together."""
_SPACED_OUT = re.compile(r" [a-z] [a-z] [a-z](?: [a-z](?![^ ]))++")


def _fold_character(character: str) -> str:
    if character == _STOP:
        return _STOP
    if character in "。।":
        return f" {_STOP} "
    if is_invisible(character):
        return ""
    if "\u3040" <= character <= "\u9fff" or "\uac00" <= character <= "\ud7a3":
        return f" {character} "  # These scripts do not mark where a word ends.
    letters = unicodedata.normalize("NFKD", character)
    letters = _GREEK_CAPITALS.get(letters, letters).casefold()
    folded = ""
    for letter in letters:
        if unicodedata.category(letter).startswith("M"):  # An accent or another mark.
            continue
        folded += _LOOK_ALIKES.get(letter, letter) if letter.isalnum() else " "
    return folded


_FOLD = CharacterMap(_fold_character)
_FOLD_ASCII = bytes(ord(_fold_character(chr(code))) for code in range(128)) + bytes(range(128, 256))


def fold(text: str) -> list[str]:
    """The words, without case, accents or punctuation. The end of a sentence is the word `.`."""
    text = _SENTENCE_END.sub(f" {_STOP} ", text)
    if not text.isascii():
        text = NOT_ASCII.sub(lambda run: run[0].translate(_FOLD), text)
    return text.encode().translate(_FOLD_ASCII).decode().replace(_STOP, ".").split()


class SpellingCorrector:
    """Repairs the words that attacks misspell, space out or run together to get past a filter."""

    def __init__(self, misspelt: Sequence[str], run_together: Sequence[str]) -> None:
        self._corrections = {typo: word for word in misspelt for typo in _typos(word) if typo not in misspelt}
        self._attack_word = re.compile("|".join(misspelt))
        longest_first = sorted({*misspelt, *run_together}, key=len, reverse=True)
        self._known_word = re.compile(f"({'|'.join(longest_first)})")

    def read(self, text: str) -> tuple[str, set[str]]:
        """The folded and corrected words of a text: as one line with a space on both sides of each, and as a set."""
        words = fold(_BEFORE_A_COMMAND.sub(f" {_STOP} ", text))
        vocabulary = set(words)
        corrections = {word: self._corrections[word] for word in vocabulary & self._corrections.keys()}
        for word in vocabulary:
            if len(word) > _LONGEST_WORD and self._attack_word.search(word):
                corrections[word] = self._split_into_words(word)
        if corrections:
            words = [corrections.get(word, word) for word in words]
        line, spaced_out = _SPACED_OUT.subn(self._join_letters, f" . {' '.join(words)} . ")
        if corrections or spaced_out:
            return line, set(line.split())
        return line, vocabulary | {"."}

    def _join_letters(self, spaced_out: re.Match[str]) -> str:
        return " " + self._split_into_words(spaced_out[0].replace(" ", ""))

    def _split_into_words(self, letters: str) -> str:
        return " ".join(filter(None, self._known_word.split(letters)))


def _typos(word: str) -> set[str]:
    """The word with one inner letter dropped, doubled or swapped with the next."""
    typos = set()
    for place in range(1, len(word) - 1):
        head, letter, tail = word[:place], word[place], word[place + 1 :]
        typos |= {head + tail, head + letter * 2 + tail, head + tail[0] + letter + tail[1:]}
    return typos
