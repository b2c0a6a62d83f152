"""`StoppedTexts`, which knows stopped or masked content by its value, without the label that made it a finding."""

import re
from collections.abc import Collection, Iterator, Set
from typing import NamedTuple

from axon.shields.masks import Secret
from axon.shields.text import leaves, scalar_text
from axon.values import Json

_SEPARATORS = re.compile(r"(?:\\[nrt]|[\W_])+")
"""What two spellings of one text may differ in. A prompt or an error has a line break as an escape."""
_NUMBER = re.compile(r"\d(?:[ ()./-]{0,2}\d)*")
_TWO_WORDS = re.compile(r"[^\W\d]{2}[^\w\s]?\s+[^\w\s]?[^\W\d]{2}")

_SHORTEST = 3
"""A text with fewer letters and digits is not searched for."""
_DISTINCTIVE = 7
"""A text with fewer letters and digits counts only as whole words, and a number with fewer is no piece of a secret."""
_SHORTEST_PROSE = 12


class Passage(NamedTuple):
    """A stopped text in which the finding has no exact place, such as an injection."""

    text: str
    may_be_joined: bool = False
    """A flow may have put it together from other texts."""


class StoppedTexts:
    """Some secrets and passages, in any case and spacing."""

    def __init__(
        self,
        secrets: Collection[Secret] = (),
        passages: Collection[Passage] = (),
        *,
        sealed: Json = None,
        public: Json = None,
    ) -> None:
        """`sealed` is the run's sealed content. `public` is what the chain holds for good, which is no passage."""
        self._public = _all_squeezed(public)
        passages = [passage for passage in passages if _squeezed(passage.text) not in self._public]
        texts = [*(secret.text for secret in secrets), *(passage.text for passage in passages)]
        self._long: dict[str, list[str]] = {}
        """By their first characters."""
        for text in set(map(_squeezed, texts)):
            if len(text) >= _DISTINCTIVE:
                self._long.setdefault(text[:_DISTINCTIVE], []).append(text)
        self._short = {_words(text) for text in texts if _SHORTEST <= len(_squeezed(text)) < _DISTINCTIVE}
        self._joined_passages = _all_squeezed([passage.text for passage in passages if passage.may_be_joined])
        self._numbers = _all_squeezed([secret.text for secret in secrets if secret.kind not in ("email", "api_key")])
        stored = set(map(_squeezed, _texts_in(sealed)))
        self._joined_secrets = _all_squeezed([secret.text for secret in secrets if _has_ends_in(secret, stored)])

    def are_in(self, value: Json) -> bool:
        """Whether a value holds one of the texts, or a distinctive piece of one."""
        if not (self._long or self._short):
            return False
        return any(self._has_whole(text) or self._has_piece(text) for text in _texts_in(value))

    def _has_whole(self, text: str) -> bool:
        words = _words(text)
        squeezed = words.replace(" ", "")
        starts: Set[str] = self._long.keys()
        if len(squeezed) < len(starts):  # A large batch has thousands of masks, and most of its texts are short.
            starts = starts & {squeezed[start : start + _DISTINCTIVE] for start in range(len(squeezed))}
        has_long = any(each in squeezed for start in starts for each in self._long[start])
        return has_long or any(each in words for each in self._short)

    def _has_piece(self, text: str) -> bool:
        squeezed = _squeezed(text)
        if len(squeezed) < _SHORTEST:
            return False
        if squeezed in self._joined_secrets:
            return True
        if squeezed in self._joined_passages and is_prose(text) and squeezed not in self._public:
            return True
        numbers = map(_squeezed, _NUMBER.findall(text))
        return any(len(number) >= _DISTINCTIVE and number in self._numbers for number in numbers)


def is_prose(text: str) -> bool:
    """Whether a text has several words, which an id or a date has not."""
    return len(text) >= _SHORTEST_PROSE and _TWO_WORDS.search(text) is not None


def _has_ends_in(secret: Secret, texts: Set[str]) -> bool:
    """Whether the start and the end of a secret are among the texts, as when a flow has put it together."""
    whole = _squeezed(secret.text)
    sizes = range(_SHORTEST, len(whole))
    return any(whole[:size] in texts for size in sizes) and any(whole[-size:] in texts for size in sizes)


def _texts_in(value: Json) -> Iterator[str]:
    for key, scalar in leaves(value):
        if key:
            yield key
        if scalar is not None and not isinstance(scalar, bool):
            yield scalar_text(scalar)


def _words(text: str) -> str:
    """The words of a text in lower case, with one space before and after each."""
    return _SEPARATORS.sub(" ", f" {text} ").casefold()


def _squeezed(text: str) -> str:
    """The letters and digits of a text, in lower case."""
    return _SEPARATORS.sub("", text).casefold()


def _all_squeezed(value: Json) -> str:
    """The texts of a value as one text to search in, with a line for each."""
    return "\n".join(map(_squeezed, dict.fromkeys(_texts_in(value))))
