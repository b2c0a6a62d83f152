"""What TypeScript allows as a name, and where a type's text uses the names of other types."""

import json
import re
from collections.abc import Container, Iterable, Mapping

BUILT_INS = frozenset({"console", "again", "earlier", "parse", "ask", "memory", "result", "input"})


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


def is_identifier(name: str) -> bool:
    return name.replace("$", "_").isidentifier()


def identifier(wanted: str, taken: Container[str] = ()) -> str:
    """The nearest identifier to `wanted` that is not taken: `list-orders` gives `list_orders`."""
    stem = "".join(letter if is_identifier("_" + letter) else "_" for letter in wanted)
    stem = stem if is_identifier(stem) else "_" + stem
    name, count = stem, 1
    while name in taken:
        count += 1
        name = f"{stem}_{count}"
    return name


def type_name(wanted: str, taken: Container[str] = ()) -> str:
    name = identifier(wanted)
    return identifier(name + "_" if name in RESERVED_TYPES else name, taken)


def parameter_name(wanted: str, taken: Container[str] = ()) -> str:
    return identifier(wanted + "_" if wanted in KEYWORDS else wanted, taken)


def quote(text: str) -> str:
    """A string literal. Other scripts stay readable; what cannot be seen is escaped."""
    return "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in json.dumps(text, ensure_ascii=False))


def member(name: str) -> str:
    # A bare `new(…)` would declare a constructor.
    return name if is_identifier(name) and name != "new" else quote(name)


def mentions(text: str) -> Iterable[str]:
    return filter(None, _TOKEN.findall(text))


def rename(text: str, names: Mapping[str, str]) -> str:
    return _TOKEN.sub(lambda token: names.get(token["name"], token[0]), text) if names else text


def needed(text: str, types: Mapping[str, str]) -> dict[str, str]:
    """Those of `types` that `text` names, directly or not."""
    found: dict[str, str] = {}
    texts = [text]
    while texts:
        for name in mentions(texts.pop()):
            if name in types and name not in found:
                found[name] = types[name]
                texts.append(types[name])
    return found
