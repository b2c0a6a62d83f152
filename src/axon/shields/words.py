"""Reduces a text to bare words, so that every look-alike spelling of a word is the same word."""

import re
import unicodedata
from collections.abc import Sequence

from axon.shields.text import NOT_ASCII, CharacterMap, is_invisible

_STOP = "\x01"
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
_SPACED_OUT = re.compile(r" [a-z] [a-z] [a-z](?: [a-z](?![^ ]))++")


def _fold_character(character: str) -> str:
    if character in f"{_STOP}。।":
        return _STOP if character == _STOP else f" {_STOP} "
    if is_invisible(character):
        return ""
    if "\u3040" <= character <= "\u9fff" or "\uac00" <= character <= "\ud7a3":
        return f" {character} "  # These scripts do not mark where a word ends.
    letters = unicodedata.normalize("NFKD", character)
    letters = _GREEK_CAPITALS.get(letters, letters).casefold()
    return "".join(
        _LOOK_ALIKES.get(letter, letter) if letter.isalnum() else " "
        for letter in letters
        if not unicodedata.category(letter).startswith("M")
    )


_FOLD = CharacterMap(_fold_character)
_FOLD_ASCII = bytes(ord(_fold_character(chr(code))) if code < 128 else code for code in range(256))


def fold(text: str) -> list[str]:
    """The words, without case, accents or punctuation. The end of a sentence is the word `.`."""
    text = _SENTENCE_END.sub(f" {_STOP} ", text)
    if not text.isascii():
        text = NOT_ASCII.sub(lambda run: run[0].translate(_FOLD), text)
    return text.encode().translate(_FOLD_ASCII).decode().replace(_STOP, ".").split()


class Speller:
    """Repairs the words that attacks misspell, space out or run together to get past a filter."""

    def __init__(self, misspelt: Sequence[str], run_together: Sequence[str]) -> None:
        self._repairs = {slip: word for word in misspelt for slip in _slips(word) if slip not in misspelt}
        self._telltale = re.compile("|".join(misspelt))
        self._known = re.compile(f"({'|'.join(sorted({*misspelt, *run_together}, key=len, reverse=True))})")

    def read(self, text: str) -> tuple[str, set[str]]:
        """The words with a space on both sides of each, and the set of them."""
        words = fold(_BEFORE_A_COMMAND.sub(_STOP.center(3), text))
        vocabulary = set(words)
        repairs = {word: self._repairs[word] for word in vocabulary & self._repairs.keys()}
        repairs |= {word: self._part(word) for word in vocabulary if len(word) > 17 and self._telltale.search(word)}
        if repairs:
            words = [repairs.get(word, word) for word in words]
        line, spaced_out = _SPACED_OUT.subn(
            lambda run: " " + self._part(run[0].replace(" ", "")), f" . {' '.join(words)} . "
        )
        return line, set(line.split()) if repairs or spaced_out else vocabulary | {"."}

    def _part(self, letters: str) -> str:
        return " ".join(filter(None, self._known.split(letters)))


def _slips(word: str) -> set[str]:
    """The word with one inner letter dropped, doubled or swapped with the next."""
    slips = set()
    for place in range(1, len(word) - 1):
        head, letter, tail = word[:place], word[place], word[place + 1 :]
        slips |= {head + tail, head + letter * 2 + tail, head + tail[0] + letter + tail[1:]}
    return slips
