"""What a script's JavaScript shows of the state that it can reach. It may find too much, which costs only a replay."""

import re
import sys
from collections.abc import Sequence
from functools import lru_cache

_NAME = r"[^\x00-#%-/:-@\[-^`{-\x7f\s\ufeff]+"
"""ASCII letters, digits, `_` and `$`, and all that is neither ASCII nor a space."""

_NAME_THAT_IS_NO_MEMBER = re.compile(rf"\.\.\.|\.{_NAME}|({_NAME})")
_ESCAPE = re.compile(r"\\u(?:([0-9a-fA-F]{4})|\{([0-9a-fA-F]+)\})")

_BUILT_IN = (
    r"(?:Array|BigInt|Boolean|Date|\w*Error|Function|Intl|Iterator|JSON|Map|Math|Number|Object|Promise|Reflect|RegExp"
    r"|Set|String|Symbol|Temporal|TextDecoder|TextEncoder|URL|URLSearchParams|console|crypto)\b"
)
_CHANGE_OF_A_GLOBAL = re.compile(
    rf"""\b(?: globalThis\b | prototype\b | __proto__\b | getPrototypeOf\b | (?<=\.)constructor\b(?!\.name\b)
    | {_BUILT_IN} (?:\.\w+|\[[^\]\n]{{1,80}}\])+ \s* (?:\?\?|\|\||&&|\+)? =(?![=>])
    | (?:assign|definePropert\w+|freeze|set|setPrototypeOf) \(\s* {_BUILT_IN} \s*[,)]
    | \s* = \s* {_BUILT_IN} \s*(?:[;,\n]|$) )""",
    re.VERBOSE,
)


def outer_names(js: str, variables: Sequence[str]) -> frozenset[str]:
    """The names by which a script that declares `variables` may reach those of earlier scripts."""
    return _words(js).difference(variables)


@lru_cache(maxsize=2048)
def may_change_globals(js: str) -> bool:
    """Whether a script seems to change a built-in or the global object, which all scripts share."""
    return _CHANGE_OF_A_GLOBAL.search(js) is not None


@lru_cache(maxsize=2048)
def _words(js: str) -> frozenset[str]:
    """Every name in the text, but for those after a dot. Words in strings and comments count too."""
    return frozenset(filter(None, _NAME_THAT_IS_NO_MEMBER.findall(_ESCAPE.sub(_unescaped, js))))


def _unescaped(escape: re.Match[str]) -> str:
    return chr(min(int(escape[1] or escape[2], 16), sys.maxunicode))
