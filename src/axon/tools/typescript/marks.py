"""Reads a tool's kind from the marks in its doc comment: `@readonly`, `@repeatable` and `@once invoice`."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import takewhile

from axon.errors import ProjectError
from axon.tools.kinds import Keyed, ReadOnly, Repeatable, ToolKind, Unmarked, fault_of_key
from axon.typescript.comments import Comment
from axon.typescript.exports import Function

# Code in backticks comes first, so that a mark which is only mentioned is passed over. So is `@scope/package`.
_TAG = re.compile(r"```.*?```|`[^`\n]*`|(?<![\w@/\\])@(?P<tag>\w[\w-]*+|[ \t]+once\b)(?!/\w)", re.DOTALL)
_FLAGS: dict[str, ToolKind] = {"readonly": ReadOnly(), "repeatable": Repeatable()}
_OTHER_WORDS_FOR_ONCE = ("keyed", "idempotent", "idempotencykey")
_NAME = r"[\w$]+(?:[.-][\w$]+)*"
_KEY = re.compile(rf"[ \t]*[:=]?[ \t]*[(\[{{]*(?P<names>(?:[ \t,\"'`]|{_NAME})*)[)\]}}]*")
_SEPARATOR = r"[-\u2013\u2014:.;]"
_AFTER_KEY = re.compile(rf"[ \t]*(?:{_SEPARATOR}|[(@\n]|//|\Z)")
_PUNCTUATION = re.compile(rf"[ \t]*(?:{_SEPARATOR}+|,|\*+\Z)?[ \t]*")
_DELIMITERS = re.compile(r"\A/[/*]+|\*+/\Z|^[ \t]*\*+(?!/)", re.MULTILINE)
_COMMENTED_OUT_DOC = re.compile(r"//\s*(?:/\*)?\*")
_SHORTEST_SENTENCE = 3
_HOW_TO_WRITE = "Write `@once invoice`, or `@once invoice, account - a description`."


@dataclass(frozen=True)
class _Mark:
    kind: ToolKind
    start: int
    end: int
    fault: str = ""
    """Why it is not understood, or nothing."""


def kind_of(function: Function, parameters: tuple[str, ...]) -> ToolKind:
    """Raises `ProjectError`, with a file and a line, for a mark that is not understood or conflicts with another."""
    found = [one for comment in _doc_comments(function) for one in _placed_marks(comment, parameters)]
    kind: ToolKind = Unmarked()
    for place, mark in found:
        fault = mark.fault
        if not fault and kind not in (Unmarked(), mark.kind):
            fault = f"it is marked both `{_spelled(kind)}` and `{_spelled(mark.kind)}`. Keep one of them."
        if not fault and isinstance(mark.kind, Keyed):
            fault = _computed_key(function, mark.kind)
        if fault:
            raise ProjectError(f"{place}: The tool `{'.'.join(function.route)}` cannot be declared: {fault}")
        kind = mark.kind
    return kind


def _computed_key(function: Function, key: Keyed) -> str:
    """Left out and spelled out, such a parameter would give two keys for one value."""
    for parameter in function.parameters:
        if parameter.name in key.parameters and parameter.has_default and parameter.defaults.literal is None:
            return f"its key names `{parameter.name}`, whose default is not a literal. Make it one, or remove it."
    return ""


def without_marks(doc: str, parameters: tuple[str, ...]) -> str:
    """A tool's description. What follows a mark on its line is kept."""
    for mark in reversed(list(_marks(doc, parameters))):
        before, after = doc[: mark.start], _PUNCTUATION.sub("", doc[mark.end :], count=1)
        if before.endswith("\n"):
            after = after.removeprefix("\n")
        doc = before + after
    return doc.strip()


def refuse_stray_keys(comments: Iterable[Comment], functions: Iterable[Function]) -> None:
    """Raises `ProjectError` for an `@once` that no tool gets, since its author relies on it."""
    read = {comment for function in functions for comment in _doc_comments(function)}
    for comment in comments:
        if comment in read or _COMMENTED_OUT_DOC.match(comment.text):
            continue
        for place, mark in _placed_marks(comment, ()):
            if isinstance(mark.kind, Keyed):
                raise ProjectError(
                    f"{place}: This mark belongs to no tool. "
                    "Put it in the `/** … */` comment right above an exported function or method, or remove it."
                )


def _doc_comments(function: Function) -> list[Comment]:
    """The last doc comment before each of its declarations. An earlier one may be left from deleted code."""
    docs = ([comment for comment in leading if comment.is_doc] for leading in function.comments)
    return [comments[-1] for comments in docs if comments]


def _placed_marks(comment: Comment, parameters: tuple[str, ...]) -> Iterator[tuple[str, _Mark]]:
    text = _DELIMITERS.sub("", comment.text.replace("\r", "").replace("\xa0", " "))
    for mark in _marks(text, parameters):
        line = comment.line + text.count("\n", 0, mark.start)
        yield f"{comment.path}:{line}", mark


def _marks(text: str, parameters: tuple[str, ...]) -> Iterator[_Mark]:
    for found in _TAG.finditer(text):
        word = re.sub("[-_]", "", found["tag"] or "").lower()
        if word in _FLAGS:
            yield _flag(_FLAGS[word], found)
        elif word == "once":
            yield _key(found, parameters)
        elif word.startswith("once") or word in _OTHER_WORDS_FOR_ONCE or get_close_matches(word, ["once"], cutoff=0.75):
            fault = f"`{found[0]}` is no mark. The marks are `@readonly`, `@repeatable` and `@once` with its key."
            yield _Mark(Unmarked(), *found.span(), fault)


def _flag(kind: ToolKind, tag: re.Match[str]) -> _Mark:
    """In "not @readonly" or "unlike @readonly tools", the tag says the opposite of a mark."""
    before = tag.string[: tag.start()].rpartition("\n")[2]
    is_negated = re.search(r"(?:\bnot|\bnever|n't|\bno longer)[ \t]+$", before, re.IGNORECASE)
    is_inside_sentence = re.search(r"\w[ \t]+$", before) and re.match(r",?[ \t]+[a-z]", tag.string[tag.end() :])
    if is_negated or is_inside_sentence:
        fault = f"`{tag[0]}` stands inside a sentence. Give a mark a line of its own, or put a mention in backticks."
        return _Mark(kind, *tag.span(), fault)
    return _Mark(kind, *tag.span())


def _key(tag: re.Match[str], parameters: tuple[str, ...]) -> _Mark:
    text = tag.string
    key = _KEY.match(text, tag.end())
    assert key, "the pattern matches an empty text"
    words = list(re.compile(_NAME).finditer(text, *key.span("names")))
    names = [word[0] for word in words]
    known = list(takewhile(lambda name: name in parameters, names))
    if _is_description(known, names[len(known) :], parameters):
        return _Mark(Keyed(tuple(dict.fromkeys(known))), tag.start(), words[len(known)].start())

    kind = Keyed(tuple(dict.fromkeys(names)))
    if fault := fault_of_key(kind, parameters):
        fault = f"{fault}. {_HOW_TO_WRITE}"
    elif key["names"].rstrip().endswith(",") or not _AFTER_KEY.match(text, key.end()):
        fault = f"it is not clear where its key ends. {_HOW_TO_WRITE}"
    return _Mark(kind, tag.start(), key.end(), fault)


def _is_description(key: list[str], words: list[str], parameters: tuple[str, ...]) -> bool:
    """Whether the words that follow a key, with no dash between, are surely a sentence and no part of the key."""
    others = {name.lower() for name in parameters if name not in key}
    if not key or len(words) < _SHORTEST_SENTENCE or get_close_matches(words[0].lower(), others, cutoff=0.75):
        return False
    if words[0][0].isupper():
        return True
    # In "invoice memo is ignored" or "invoice and account too", the sentence may change what the key is.
    return len(key) == 1 and others.isdisjoint(words)


def _spelled(kind: ToolKind) -> str:
    if isinstance(kind, Keyed):
        return f"@once {', '.join(kind.parameters)}"
    return next(f"@{word}" for word, flag in _FLAGS.items() if flag == kind)
