"""Tells the code of a script from its strings and comments, so that tags inside those stay text."""

import re
from collections.abc import Iterator

_TOKEN = re.compile(
    r"""
      (?P<mark> </script\s*> | </template\s*> | </think(?:ing)?> | ^[ \t]*<template\b | ^[ \t]*```+[ \t]*\r?$ | [{}] )
    | (?P<comment> //[^\n]* | /\*(?s:.*?)(?:\*/|\Z) )
    | "(?:[^"\\\n]|\\(?s:.))*+" | '(?:[^'\\\n]|\\(?s:.))*+' | \\(?s:.)
    | (?P<backtick> ` ) | (?P<slash> / ) | [\w$]+ | \S
    """,
    re.VERBOSE | re.MULTILINE | re.IGNORECASE,
)
_TEMPLATE_TEXT = re.compile(r"(?:[^`\\$]|\\.|\$(?!\{))*+(?:`|(?P<opens>\$\{))?", re.DOTALL)
_REGULAR_EXPRESSION = re.compile(r"(?:[^/\\\[\n]++|\\.|\[(?:[^\]\\\n]++|\\.)*+\])++/")
_LONGEST_EXPRESSION = 600  # So that a line of stray slashes is not searched over and over.
_BEFORE_A_VALUE = {*"(,=:[!&|?{};+-*%>~^", "", "return", "typeof", "case", "of", "in", "await", "else", "yield"}


def marks(text: str, start: int) -> Iterator[re.Match[str]]:
    """Yields the braces, closing tags and fences of the TypeScript at `start` that are not inside a literal."""
    open_braces: list[bool] = []  # For each: whether it is the `${` of a template literal.
    open_interpolations = 0
    previous = ""
    while token := _TOKEN.search(text, start):
        start = token.end()
        word = token[0]
        ends_interpolation = False
        if word == "{":
            open_braces.append(False)
        elif word == "}" and open_braces:
            ends_interpolation = open_braces.pop()
        if ends_interpolation:
            open_interpolations -= 1

        if token["backtick"] or ends_interpolation:
            literal = _TEMPLATE_TEXT.match(text, start)
            assert literal, "the pattern matches an empty text too"
            start = literal.end()
            word = "`"
            if literal["opens"]:
                open_braces.append(True)
                open_interpolations += 1
                word = "{"
        elif token["slash"] and previous in _BEFORE_A_VALUE:
            if expression := _REGULAR_EXPRESSION.match(text, start, start + _LONGEST_EXPRESSION):
                start = expression.end()
        elif token["mark"] and not open_interpolations:
            yield token
        if not token["comment"]:
            previous = word
