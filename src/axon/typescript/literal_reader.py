"""Reads a script that is only `const result = …` with a literal, with no help from the compiler.

It reads the common spellings of JSON and of TypeScript. Whatever else it meets, it leaves to the compiler.
"""

import re
from dataclasses import dataclass

from axon.values import MAX_SAFE_INTEGER, Json

MAX_CHARS = 200_000
"""A longer script would hold up the caller's event loop."""

MAX_DEPTH = 24
"""Well within the depth to which the compiler compares types."""

_GAP = r"(?:[ \t\n]+|//[^\n]*|/\*(?s:.*?)\*/)*+"
_OPENING = re.compile(rf"{_GAP}const[ \t]+result[ \t]*(?P<colon>:[ \t]*)?")
_TOKEN = re.compile(
    rf"""{_GAP}(?:
        (?P<mark>[\[\]{{}},:;=]|\Z)
      | (?P<string>"(?:[^"\\\n]++|\\.)*+"|'(?:[^'\\\n]++|\\.)*+'|`(?:[^`\\$]++|\\.|\$(?!\{{))*+`)
      | (?P<number>-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?)
      | (?P<name>[A-Za-z_$][A-Za-z0-9_$]*)
    )""",
    re.VERBOSE,
)
# Control characters, the rarer line breaks, halves of surrogate pairs, and directives to the compiler.
_UNUSUAL = re.compile("[\x00-\x08\x0b-\x1f\x85\u2028\u2029\ud800-\udfff]|@ts-")
_ESCAPE = re.compile(r"\\(?:u(?P<unit>[0-9a-fA-F]{4})|x(?P<byte>[0-9a-fA-F]{2})|(?P<other>.))")
_ESCAPED = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"} | {mark: mark for mark in "\\/\"'`$"}
_KEYWORDS: dict[str, Json] = {"true": True, "false": False, "null": None}
_WHOLE_NUMBER = re.compile(r"0|[1-9][0-9]{0,8}")


class InDoubt(Exception):
    """Only the compiler can say what the script means, or whether it has its type."""


@dataclass(frozen=True)
class LiteralScript:
    """The script `const result: annotation = literal`, taken apart."""

    annotation: str | None
    literal: str
    """The literal as it is written."""
    line: int
    """The line on which the literal starts."""
    value: Json
    """Its objects have their keys in the order of the text."""


def read_literal(source: str, annotations: tuple[str, ...]) -> LiteralScript:
    """Takes a script apart, whose `result` has no type or one of the `annotations`. Raises `InDoubt` for any other."""
    opening = _OPENING.match(source)
    if not opening or len(source) > MAX_CHARS or _UNUSUAL.search(source):
        raise InDoubt
    position = opening.end()
    annotation = None
    if opening["colon"]:
        annotation = max((one for one in annotations if source.startswith(one, position)), key=len, default=None)
        if annotation is None:
            raise InDoubt
        position += len(annotation)

    reader = _Reader(source, position)
    reader.expect("=")
    start = reader.start
    value = reader.value(depth=0)
    end = reader.end_of_last
    reader.skip(";")
    reader.expect_end()
    return LiteralScript(annotation, literal=source[start:end], line=source.count("\n", 0, start) + 1, value=value)


class _Reader:
    """A parser of literals, which looks one token ahead."""

    def __init__(self, source: str, position: int) -> None:
        self._source = source
        self._end = position
        self._advance()

    def _advance(self) -> None:
        token = _TOKEN.match(self._source, self._end)
        if not token or not token.lastgroup:
            raise InDoubt
        self.end_of_last = self._end
        self._kind = token.lastgroup
        self._text = token[self._kind]
        self.start, self._end = token.span(self._kind)

    def skip(self, mark: str) -> bool:
        """Passes over `mark` if it comes next, and says whether it did."""
        if self._text != mark:
            return False
        self._advance()
        return True

    def expect(self, mark: str) -> None:
        if not self.skip(mark):
            raise InDoubt

    def expect_end(self) -> None:
        if self._text:
            raise InDoubt

    def value(self, depth: int) -> Json:
        kind, text = self._kind, self._text
        if depth > MAX_DEPTH:
            raise InDoubt
        self._advance()
        if kind == "string":
            return _string(text)
        if kind == "number":
            return _number(text)
        if text == "[":
            return self._array(depth)
        if text == "{":
            return self._object(depth)
        if text in _KEYWORDS:
            return _KEYWORDS[text]
        raise InDoubt

    def _array(self, depth: int) -> list[Json]:
        items: list[Json] = []
        while not self.skip("]"):
            items.append(self.value(depth + 1))
            if self._text != "]":
                self.expect(",")
        return items

    def _object(self, depth: int) -> dict[str, Json]:
        entries: dict[str, Json] = {}
        while not self.skip("}"):
            key = self._key()
            # `__proto__` sets the prototype, and other such names are reserved.
            if key in entries or key.startswith("__"):
                raise InDoubt
            self.expect(":")
            entries[key] = self.value(depth + 1)
            if self._text != "}":
                self.expect(",")
        return entries

    def _key(self) -> str:
        kind, text = self._kind, self._text
        self._advance()
        if kind == "name" or _WHOLE_NUMBER.fullmatch(text):
            return text
        if kind == "string" and not text.startswith("`"):
            return _string(text)
        raise InDoubt


def _string(quoted: str) -> str:
    text = quoted[1:-1]
    if "\\" not in text:
        return text
    try:
        return _ESCAPE.sub(_unescaped, text).encode("utf-16-le", "surrogatepass").decode("utf-16-le")
    except UnicodeDecodeError:  # Half of a surrogate pair stands alone.
        raise InDoubt from None


def _unescaped(escape: re.Match[str]) -> str:
    if digits := escape["unit"] or escape["byte"]:
        return chr(int(digits, 16))
    if escape["other"] not in _ESCAPED:
        raise InDoubt
    return _ESCAPED[escape["other"]]


def _number(text: str) -> int | float:
    """The number as it comes out of a capsule, where `1.0` is `1`."""
    number = float(text)
    is_negative_zero = number == 0 and text.startswith("-")
    if is_negative_zero or abs(number) >= MAX_SAFE_INTEGER:
        raise InDoubt
    if number.is_integer():
        return int(number)
    return number
