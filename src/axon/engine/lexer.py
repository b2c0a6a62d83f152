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
    in_template: list[bool] = []  # One for each open brace.
    templates, before = 0, ""
    while token := _TOKEN.search(text, start):
        start, word = token.end(), token[0]
        if word == "{":
            in_template.append(False)
        resumes = word == "}" and bool(in_template) and in_template.pop()
        if token["backtick"] or resumes:
            literal = _TEMPLATE_TEXT.match(text, start)
            assert literal
            start, templates = literal.end(), templates - resumes + bool(literal["opens"])
            if literal["opens"]:
                in_template.append(True)
            word = "{" if literal["opens"] else "`"
        elif token["slash"] and before in _BEFORE_A_VALUE:
            found = _REGULAR_EXPRESSION.match(text, start, start + _LONGEST_EXPRESSION)
            start = found.end() if found else start
        elif token["mark"] and not templates:
            yield token
        if not token["comment"]:
            before = word
