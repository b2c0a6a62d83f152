"""Reads the marks in a tool's doc comment: `@readonly`, `@repeatable`, `@once invoice` and `@untrusted`."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, takewhile
from typing import Literal

from axon.errors import ToolDefinitionError
from axon.suggestions import closest
from axon.tools import kinds
from axon.tools.kinds import Keyed, ReadOnly, Repeatable, ToolKind, Unmarked, fault_of_key
from axon.typescript.comments import Comment
from axon.typescript.exports import Function

# Code in backticks comes first, so that a mark which is only mentioned is passed over. So is `@scope/package`.
_TAG = re.compile(r"```.*?```|`[^`\n]*`|(?<![\w@/\\])@(?P<tag>\w[\w-]*+|[ \t]+once\b)(?!/\w)", re.DOTALL)
_FLAGS: dict[str, ToolKind | Literal["untrusted"]] = {
    "readonly": ReadOnly(),
    "repeatable": Repeatable(),
    "untrusted": "untrusted",
}
_OTHER_WORDS_FOR_ONCE = ("keyed", "idempotent", "idempotencykey")
_NAME = r"[\w$]+(?:[.-][\w$]+)*"
_KEY = re.compile(rf"[ \t]*[:=]?[ \t]*[(\[{{]*(?P<names>(?:[ \t,\"'`]|{_NAME})*)[)\]}}]*")
_SEPARATOR = r"[-\u2013\u2014:.;]"
_AFTER_KEY = re.compile(rf"[ \t]*(?:{_SEPARATOR}|[(@\n]|//|\Z)")
_PUNCTUATION = re.compile(rf"[ \t]*(?:{_SEPARATOR}+|,|\*+\Z)?[ \t]*")
_DELIMITERS = re.compile(r"\A/[/*]+|\*+/\Z|^[ \t]*\*+(?!/)", re.MULTILINE)
_COMMENTED_OUT_DOC = re.compile(r"//\s*(?:/\*)?\*")
_MIN_SENTENCE_WORDS = 3
_MISSPELLING_CUTOFF = 0.75
_HOW_TO_WRITE = "Write `@once invoice`, or `@once invoice, account - a description`."


@dataclass(frozen=True)
class _DocMark:
    """A mark that was found in a comment: what it states, and where it starts and ends in the text."""

    kind: ToolKind | Literal["untrusted"]
    start: int
    end: int
    fault: str = ""
    """Why it is not understood, or nothing."""


def kind_of(function: Function, parameters: tuple[str, ...]) -> ToolKind:
    """Returns the kind that a function's doc comments give it. `parameters` are the names that a key may use.

    Raises `ToolDefinitionError`, with a file and a line, for a mark that is not understood or conflicts with another.
    """
    found: list[tuple[str, _DocMark]] = []
    for comment in _doc_comments(function):
        found += _marks_with_places(comment, parameters)
    kind: ToolKind = Unmarked()
    for place, mark in found:
        fault = mark.fault
        if mark.kind == "untrusted":
            _refuse_fault(function, place, fault)
            continue
        if not fault and kind not in (Unmarked(), mark.kind):
            fault = f"it is marked both `{kinds.mark(kind)}` and `{kinds.mark(mark.kind)}`. Keep one of them."
        if not fault and isinstance(mark.kind, Keyed):
            fault = _fault_of_computed_key(function, mark.kind)
        _refuse_fault(function, place, fault)
        kind = mark.kind
    return kind


def _refuse_fault(function: Function, place: str, fault: str) -> None:
    if fault:
        raise ToolDefinitionError(f"{place}: The tool `{'.'.join(function.route)}` cannot be declared: {fault}")


def is_untrusted(function: Function) -> bool:
    """Whether one of a function's doc comments has the mark `@untrusted`."""
    comments = _doc_comments(function)
    return any(mark.kind == "untrusted" for comment in comments for _, mark in _marks_with_places(comment, ()))


def _fault_of_computed_key(function: Function, key: Keyed) -> str:
    """Returns a fault if the key names a parameter with a computed default, or else "".

    Left out and spelled out, such a parameter would give two keys for one value.
    """
    for parameter in function.parameters:
        if parameter.name in key.parameters and parameter.has_default and parameter.defaults.literal is None:
            return f"its key names `{parameter.name}`, whose default is not a literal. Make it one, or remove it."
    return ""


def without_marks(doc: str, parameters: tuple[str, ...]) -> str:
    """Returns a tool's description: its doc comment without the marks. What follows a mark on its line is kept."""
    for mark in reversed(list(_marks(doc, parameters))):
        before = doc[: mark.start]
        after = _PUNCTUATION.sub("", doc[mark.end :], count=1)
        if before.endswith("\n"):
            after = after.removeprefix("\n")
        doc = before + after
    return doc.strip()


def refuse_stray_marks(comments: Iterable[Comment], functions: Iterable[Function]) -> None:
    """Raises `ToolDefinitionError` for an `@once` or `@untrusted` that no tool gets, since its author relies on it."""
    attached = set(chain.from_iterable(map(_doc_comments, functions)))
    for comment in comments:
        if comment in attached or _COMMENTED_OUT_DOC.match(comment.text):
            continue
        for place, mark in _marks_with_places(comment, ()):
            if isinstance(mark.kind, Keyed) or mark.kind == "untrusted":
                raise ToolDefinitionError(
                    f"{place}: This mark belongs to no tool. "
                    "Put it in the `/** … */` comment right above an exported function or method, or remove it."
                )


def _doc_comments(function: Function) -> list[Comment]:
    """Returns the last doc comment before each declaration. An earlier one may be left from deleted code."""
    docs = ([comment for comment in leading if comment.is_doc] for leading in function.comments)
    return [comments[-1] for comments in docs if comments]


def _marks_with_places(comment: Comment, parameters: tuple[str, ...]) -> Iterator[tuple[str, _DocMark]]:
    """Yields each mark in a comment, after its `file:line`."""
    text = _DELIMITERS.sub("", comment.text.replace("\r", "").replace("\xa0", " "))
    for mark in _marks(text, parameters):
        line = comment.line + text.count("\n", 0, mark.start)
        yield f"{comment.path}:{line}", mark


def _marks(text: str, parameters: tuple[str, ...]) -> Iterator[_DocMark]:
    for found in _TAG.finditer(text):
        word = re.sub("[-_]", "", found["tag"] or "").lower()
        if word in _FLAGS:
            yield _flag_mark(_FLAGS[word], found)
        elif word == "once":
            yield _key_mark(found, parameters)
        elif word.startswith("once") or word in _OTHER_WORDS_FOR_ONCE or _resembles(word, ["once"]):
            fault = f"`{found[0]}` is no mark. The marks are `@readonly`, `@repeatable` and `@once` with its key."
            yield _DocMark(Unmarked(), *found.span(), fault)
        elif _resembles(word, ["untrusted"]):
            fault = f"`{found[0]}` is no mark. A tool is trusted unless it has the mark `@untrusted`."
            yield _DocMark(Unmarked(), *found.span(), fault)


def _flag_mark(kind: ToolKind | Literal["untrusted"], tag: re.Match[str]) -> _DocMark:
    """Reads a mark that is one word. In "not @readonly" or "unlike @readonly tools", the tag is no mark."""
    before = tag.string[: tag.start()].rpartition("\n")[2]
    is_negated = re.search(r"(?:\bnot|\bnever|n't|\bno longer)[ \t]+$", before, re.IGNORECASE)
    is_inside_sentence = re.search(r"\w[ \t]+$", before) and re.match(r",?[ \t]+[a-z]", tag.string[tag.end() :])
    if is_negated or is_inside_sentence:
        fault = f"`{tag[0]}` stands inside a sentence. Give a mark a line of its own, or put a mention in backticks."
        return _DocMark(kind, *tag.span(), fault)
    return _DocMark(kind, *tag.span())


def _key_mark(tag: re.Match[str], parameters: tuple[str, ...]) -> _DocMark:
    """Reads `@once` and the names that follow it."""
    text = tag.string
    key = _KEY.match(text, tag.end())
    assert key, "the pattern matches an empty text"
    words = list(re.compile(_NAME).finditer(text, *key.span("names")))
    names = [word[0] for word in words]
    known = list(takewhile(lambda name: name in parameters, names))
    if _is_description(known, names[len(known) :], parameters):
        return _DocMark(Keyed(tuple(dict.fromkeys(known))), tag.start(), words[len(known)].start())

    kind = Keyed(tuple(dict.fromkeys(names)))
    if fault := fault_of_key(kind, parameters):
        fault = f"{fault}. {_HOW_TO_WRITE}"
    elif key["names"].rstrip().endswith(",") or not _AFTER_KEY.match(text, key.end()):
        fault = f"it is not clear where its key ends. {_HOW_TO_WRITE}"
    return _DocMark(kind, tag.start(), key.end(), fault)


def _is_description(key: list[str], words: list[str], parameters: tuple[str, ...]) -> bool:
    """Whether the words that follow a key, with no dash between, are surely a sentence and no part of the key."""
    others = {name.lower() for name in parameters if name not in key}
    if not key or len(words) < _MIN_SENTENCE_WORDS or _resembles(words[0], others):
        return False
    if words[0][0].isupper():
        return True
    # In "invoice memo is ignored" or "invoice and account too", the sentence may change what the key is.
    return len(key) == 1 and others.isdisjoint(words)


def _resembles(word: str, options: Iterable[str]) -> bool:
    return closest(word, options, cutoff=_MISSPELLING_CUTOFF) is not None
