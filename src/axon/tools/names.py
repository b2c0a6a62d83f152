"""Makes valid TypeScript names, and finds the names of other types in the text of a type."""

import json
import re
from collections.abc import Container, Iterable, Mapping

BUILT_INS = frozenset({"console", "again", "earlier", "parse", "ask", "memory", "result", "input"})
"""The names that scripts already use, which no tool or namespace may take."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


KEYWORDS = _words(
    """arguments await break case catch class const continue debugger default delete do else enum eval export extends
    false finally for function globalThis if implements import in instanceof interface let new null package private
    protected public return static super switch this throw true try typeof undefined var void while with yield"""
)

# A type of ours by one of these names would not compile, or would hide one that scripts rely on.
RESERVED_TYPES = KEYWORDS | _words(
    """any bigint boolean infer keyof never number object readonly string symbol unique unknown Output Array Awaited
    BigInt Boolean Date Error Exclude Extract Function Iterable Iterator JSON Map Math NonNullable Number Object Omit
    Parameters Partial Pick Promise Readonly ReadonlyArray Record RegExp Required ReturnType Set String Symbol"""
)

# Comments and strings come first, so that the words inside them are passed over; so are the names of members.
_TOKEN = re.compile(
    r"""/\*.*?\*/ | //[^\n]* | "(?:[^"\\]|\\.)*" | '(?:[^'\\]|\\.)*' | `(?:[^`\\]|\\.)*`
    | [\w$]+\??[:(] | (?P<name>[\w$]+)""",
    re.DOTALL | re.VERBOSE,
)

_STRING = r"""(?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`(?:[^`\\]|\\.)*`)"""
_COMMENT_OR_SPACE = re.compile(rf"{_STRING}|/\*.*?\*/|//[^\n]*|\s+", re.DOTALL)
_LAST_SEPARATOR = re.compile(rf"{_STRING}|[;,](?=[}})])", re.DOTALL)


def is_identifier(name: str) -> bool:
    """Whether `name` has the form of a TypeScript identifier. A keyword has that form too."""
    return name.replace("$", "_").isidentifier()


def identifier(wanted: str, taken: Container[str] = ()) -> str:
    """Returns the nearest identifier to `wanted` that is not taken: `list-orders` gives `list_orders`."""
    stem = "".join(letter if is_identifier("_" + letter) else "_" for letter in wanted)
    if not is_identifier(stem):
        stem = "_" + stem
    name = stem
    count = 1
    while name in taken:
        count += 1
        name = f"{stem}_{count}"
    return name


def type_name(wanted: str, taken: Container[str] = ()) -> str:
    """Returns the nearest name to `wanted` that a type may have and that is not taken."""
    name = identifier(wanted)
    if name in RESERVED_TYPES:
        name += "_"
    return identifier(name, taken)


def parameter_name(wanted: str, taken: Container[str] = ()) -> str:
    """Returns the nearest name to `wanted` that a parameter may have and that is not taken."""
    if wanted in KEYWORDS:
        wanted += "_"
    return identifier(wanted, taken)


def string_literal(text: str) -> str:
    """Returns `text` as a TypeScript string. Letters of any alphabet stay readable; what cannot be seen is escaped."""
    literal = json.dumps(text, ensure_ascii=False)
    return "".join(letter if letter.isprintable() else json.dumps(letter)[1:-1] for letter in literal)


def member_name(name: str) -> str:
    """Returns `name` as it is written for a member of an object type: bare if it can be, and otherwise quoted."""
    if is_identifier(name) and name != "new":  # A bare `new(…)` would declare a constructor.
        return name
    return string_literal(name)


def referenced_names(text: str) -> Iterable[str]:
    """Returns the words in the TypeScript `text` that may name a type."""
    return filter(None, _TOKEN.findall(text))


def without_comments_or_layout(text: str) -> str:
    """Returns the TypeScript `text` in a form that is only for comparing. Its strings stay as they are."""
    for ignored in (_COMMENT_OR_SPACE, _LAST_SEPARATOR):
        text = ignored.sub(lambda token: token["string"] or "", text)
    return text


def rename_types(text: str, names: Mapping[str, str]) -> str:
    """Returns the TypeScript `text`, with each type that is a key of `names` under its new name."""
    if not names:
        return text
    return _TOKEN.sub(lambda token: names.get(token["name"], token[0]), text)


def needed(text: str, types: Mapping[str, str]) -> dict[str, str]:
    """Returns those of the declarations in `types` that `text` refers to, directly or not, by name."""
    found: dict[str, str] = {}
    texts = [text]
    while texts:
        for name in referenced_names(texts.pop()):
            if name in types and name not in found:
                found[name] = types[name]
                texts.append(types[name])
    return found
