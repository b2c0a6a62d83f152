"""Reads a model's reply. It forgives what has one meaning, and never takes a draft or an illustration for a script."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass, field

from axon.engine.bare_json import script_for_json
from axon.engine.lexer import marks
from axon.engine.native_calls import CHANNEL_CALL, is_call, reasoning_holds_call

MAX_REPLY_CHARACTERS = 2_000_000

_MARKUP = re.compile(
    r"""
      (?P<fence> ^[ \t]*(?P<fence_mark>```++|~~~++)[ \t]*+(?P<language>[^`\r\n<]{0,200}+)(?:\r?\n|\Z) )
    | (?P<inline> `[^`\n]{1,200}`(?!`) ) | ```+
    | (?P<script> <script\b[^<>]{0,200}> (?:\s*```\w*)? (?:[ \t]*\r?\n)? )
    | (?P<template> <template\b(?P<attributes>[^<>]{0,200})> )
    | (?P<done> <done\s*/?>(?:\s*</done>)? )
    | (?P<thought> </think(?:ing)?> )
    | (?P<page> ^[ \t]*<(?:!doctype|html)\b )
    | (?P<native> ^[ \t]*(?: <(?:[\w-]+:)?(?:tool_call|tool_code|function_calls?)> | <function= | \[TOOL_CALLS\]
                            | <\|python_tag\|> | <\W?tool.calls?.(?:section.)?begin | print\(default_api\. )
               | """
    + CHANNEL_CALL
    + ")",
    re.VERBOSE | re.MULTILINE | re.IGNORECASE,
)
_REASONING = re.compile(
    r"""\s*(?:
      <(?P<tag>think|thinking|thought|seed:think)> .*? (?: </(?P=tag)> | </think(?:ing)?> | \Z )
    | \[THINK\] .*? (?: \[/THINK\] | \Z )
    | ◁think▷ .*? (?: ◁/think▷ | \Z )
    | (?: <\|start\|>assistant )? <\|channel\|>analysis .*? (?: <\|channel\|>final<\|message\|> | \Z )
    )""",
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)
_ASIDE = re.compile(r"\s*<(reasoning|scratchpad|analysis)>.*?</\1>", re.DOTALL | re.IGNORECASE)
"""Reasoning too, but under a tag that a prompt may have asked for, so prose keeps it."""
_SENTENCE_GOES_ON = re.compile(r"[ \t]*[a-z,.)\"'”’]")
_THOUGHT = re.compile(r"</think(?:ing)?>", re.IGNORECASE)
_TAG_NEXT = re.compile(r"\s*<(?:script|template|done)\b", re.IGNORECASE)
_SCRIPT_END = re.compile(r"</script\s*>", re.IGNORECASE)
_IN_TEMPLATE = re.compile(r"\{\{|</template\s*>|</think(?:ing)?>", re.IGNORECASE)
_LANG = re.compile(r"lang\s*=\s*\W?(\w+)", re.IGNORECASE)
_CODE_LANGUAGES = {"", "ts", "typescript", "js", "javascript"}

_ONE_INTERPOLATION = (
    "A JSON template holds exactly one interpolation and nothing else. "
    'Build the value in the script, and write <template lang="json">{{ result }}</template>.'
)
NATIVE_CALL = "Nothing was called. A tool is a function that you call in a <script>, with `await`."


@dataclass(frozen=True)
class Prose:
    """A reply that is plain text, with nothing to run."""

    text: str


@dataclass(frozen=True)
class ScriptReply:
    """A reply with a script, a template, or both."""

    source: str
    expression: str | None
    """What the template hands over, if there is a template."""
    done: bool
    """The reply says `<done/>`, so its script must build the answer."""


@dataclass(frozen=True)
class Malformed:
    """A reply that has no one meaning. The model is told the `reason`."""

    reason: str


@dataclass(frozen=True)
class _Template:
    """A `<template>`. Each of its `expressions` stands between two of its `texts`."""

    language: str | None
    texts: list[str]
    expressions: list[str]


@dataclass
class _Parts:
    """What was found in a reply since its reasoning ended, at `start`."""

    start: int
    scripts: list[str] = field(default_factory=list)
    fences: list[str] = field(default_factory=list)
    """The fenced blocks of code. One stands for the script if there is no `<script>`."""
    templates: list[_Template] = field(default_factory=list)
    done: list[tuple[int, int]] = field(default_factory=list)
    """The span of each `<done/>`."""
    has_prose: bool = False
    has_bare_tags: bool = False
    """A tag stands by itself, and not in a sentence, a fence or a quotation."""
    has_native_call: bool = False
    """The model called a tool in its provider's own format."""
    is_web_page: bool = False
    open_fence: str = ""
    """The backticks or tildes of the fence that is open."""
    unclosed: str | None = None
    """The name of a tag that is never closed."""


def read_reply(
    text: str, *, typed: bool, tools: Collection[str] = (), takes_json: bool = False
) -> Prose | ScriptReply | Malformed:
    """What a reply means.

    `typed` says that an output type is in force, so that the model cannot have meant prose.
    `tools` are the names in scope. They tell a call that is written as JSON from an answer in JSON.
    `takes_json` says that the model has no tools to consult, so that bare JSON can only be its answer.
    """
    if len(text) > MAX_REPLY_CHARACTERS:
        return Malformed(f"The reply is longer than {MAX_REPLY_CHARACTERS:,} characters. Compute the data instead.")
    reasoning = _REASONING.match(text)
    called_in_reasoning = reasoning is not None and reasoning_holds_call(reasoning[0])
    text = without_reasoning(text)
    if not text and not called_in_reasoning:
        return Malformed("The reply holds no answer. End the reasoning, and then reply.")
    aside = _ASIDE.match(text)
    start = aside.end() if aside else 0
    if typed and takes_json and not called_in_reasoning and (script := script_for_json(text[start:])):
        return ScriptReply(script, "result", done=False)
    parts = _split(text, start, _Parts(0))
    if (parts.has_native_call or called_in_reasoning) and not parts.scripts:
        return Malformed(NATIVE_CALL)
    if _is_prose(parts, typed):
        return _prose(text, parts, tools)
    if parts.unclosed:
        return Malformed(f"The <{parts.unclosed}> is never closed. End it with </{parts.unclosed}>.")
    scripts = parts.scripts or parts.fences
    if len(scripts) > 1 or len(parts.templates) > 1:
        return Malformed("A reply holds one <script> and at most one <template>. Nothing was run.")
    expression = None
    if parts.templates:
        expression = _expression(parts.templates[0], typed)
        if not expression:
            return Malformed(_ONE_INTERPOLATION)
    return ScriptReply("".join(scripts), expression, bool(parts.done))


def without_reasoning(text: str) -> str:
    """A reply without the reasoning that it opens with, as the families of models mark that."""
    if reasoning := _REASONING.match(text):
        return text[reasoning.end() :].lstrip()
    return text


def _is_prose(parts: _Parts, typed: bool) -> bool:
    """Whether a reply has no tags, or has them only as an illustration."""
    if not (parts.scripts or parts.templates or parts.unclosed):
        return True
    uses_our_format = bool(parts.done) or any(template.language for template in parts.templates)
    if typed or uses_our_format or parts.has_bare_tags:
        return False
    return parts.has_prose or bool(parts.unclosed)


def _prose(text: str, parts: _Parts, tools: Collection[str]) -> Prose | Malformed:
    """The text after the reasoning, without any `<done/>`."""
    pieces = []
    start = parts.start
    for tag_start, tag_end in parts.done:
        pieces.append(text[start:tag_start])
        start = tag_end
    pieces.append(text[start:])
    prose = "".join(pieces).strip()
    if not prose:
        return Malformed("The reply holds no answer.")
    if is_call(prose, tools):
        return Malformed(NATIVE_CALL)
    return Prose(prose)


def _expression(template: _Template, typed: bool) -> str | None:
    """A template as one TypeScript expression. None if it is not well formed."""
    if not all(template.expressions):
        return None
    if len(template.expressions) == 1 and not "".join(template.texts).strip():
        return template.expressions[0]
    if template.language == "json" or (typed and template.language is None):
        return None
    texts = [*template.texts]
    texts[0] = texts[0].lstrip()
    texts[-1] = texts[-1].rstrip()
    items = [json.dumps(texts[0])]
    for expression, text in zip(template.expressions, texts[1:], strict=True):
        items += [f"({expression})", json.dumps(text)]
    return f'[{", ".join(items)}].map((part) => typeof part === "object" ? JSON.stringify(part) : `${{part}}`).join("")'


# Finding the parts. Each `_read_` function adds to `parts`, and gives the index at which reading goes on.


def _split(text: str, at: int, parts: _Parts) -> _Parts:
    """The parts of a reply from the index `at` on. What comes before the end of some reasoning is dropped."""
    while found := _MARKUP.search(text, at):
        parts.has_prose |= bool(text[at : found.start()].strip() or found["inline"])
        at = found.end()
        if found["thought"]:
            parts = _Parts(at)
        elif found["done"]:
            parts.done.append(found.span())
        elif found["page"] or found["native"]:
            parts.has_prose = True
            parts.is_web_page |= bool(found["page"])
            parts.has_native_call |= bool(found["native"]) and not parts.open_fence
        elif found["fence"] is not None or found["inline"]:
            if not found["inline"]:
                at = _read_fence(text, found, parts)
            # A stray backtick in reasoning must not hide its end, and so leave a draft standing.
            if (parts.scripts or parts.templates) and (thoughts := [*_THOUGHT.finditer(text, found.start(), at)]):
                at = thoughts[-1].end()
                parts = _Parts(at)
        elif found["script"] or found["template"]:
            end = _read_script(text, at, parts) if found["script"] else _read_template(text, found, parts)
            if end is None:
                return _unclosed(text, found, parts)
            parts.has_bare_tags |= not _is_shown(text, found, parts) and not _SENTENCE_GOES_ON.match(text, end)
            at = end
    parts.has_prose |= bool(text[at:].strip())
    return parts


def _is_shown(text: str, tag: re.Match[str], parts: _Parts) -> bool:
    """Whether the tag stands in a fence, a web page or a block quotation."""
    line = text[max(0, tag.start() - 1000) : tag.start()].rpartition("\n")[2]
    return bool(parts.open_fence) or parts.is_web_page or line.lstrip().startswith(">")


def _unclosed(text: str, tag: re.Match[str], parts: _Parts) -> _Parts:
    """The parts of a reply with a tag that is never closed. Prose may mention one; one that begins a line is meant."""
    if thoughts := list(_THOUGHT.finditer(text, tag.end())):
        return _split(text, thoughts[-1].end(), _Parts(thoughts[-1].end()))
    parts.unclosed = "script" if tag["script"] else "template"
    begins_line = not text[parts.start : tag.start()].rpartition("\n")[2].strip()
    parts.has_bare_tags |= begins_line and not _is_shown(text, tag, parts)
    return parts


def _read_fence(text: str, fence: re.Match[str], parts: _Parts) -> int:
    start = fence.end()
    language = fence["language"].strip().lower()
    if parts.open_fence:
        if fence["fence_mark"].startswith(parts.open_fence) and not language:
            parts.open_fence = ""
        return start
    parts.open_fence = fence["fence_mark"]
    if language not in _CODE_LANGUAGES or "~" in parts.open_fence or _TAG_NEXT.match(text, start):
        return start
    end = next((mark.start() for mark in marks(text, start) if mark[0] not in "{}"), len(text))
    if not parts.templates:
        parts.fences.append(text[start:end])
    parts.has_prose = True
    return end


def _read_script(text: str, start: int, parts: _Parts) -> int | None:
    """Gives None if the script is never closed."""
    closing_fence = None
    for mark in marks(text, start):
        tag = mark[0].strip().lower()
        if tag.startswith("```") and closing_fence is None:
            closing_fence = mark.start()
        elif tag.startswith(("</script", "<template", "</think")):
            parts.scripts.append(text[start : closing_fence or mark.start()])
            return mark.end() if tag.startswith("</script") else mark.start()
    # The lexer saw no end: it stands in a line comment, or after a literal that the compiler will refuse.
    end = _SCRIPT_END.search(text, start)
    if end is None or _THOUGHT.search(text, start):
        return None
    parts.scripts.append(text[start : end.start()])
    if _SCRIPT_END.search(text, end.end()):
        return None
    return end.end()


def _read_template(text: str, tag: re.Match[str], parts: _Parts) -> int | None:
    """Gives None if the template is never closed."""
    language = _LANG.search(tag["attributes"])
    template = _Template(language and language[1].lower(), texts=[], expressions=[])
    at = tag.end()
    while found := _IN_TEMPLATE.search(text, at):
        template.texts.append(text[at : found.start()])
        if found[0] != "{{":
            parts.templates.append(template)
            return found.start() if _THOUGHT.match(found[0]) else found.end()
        end = _end_of_expression(text, found.end())
        if end is None:
            return None
        if text.startswith("}}", end):
            template.expressions.append(text[found.end() : end].strip())
            at = end + 2
        else:
            template.expressions.append("")
            at = end
    return None


def _end_of_expression(text: str, start: int) -> int | None:
    """The index of the first brace that closes nothing, or else of the first tag or fence."""
    depth = 0
    for mark in marks(text, start):
        if mark[0] == "{":
            depth += 1
        elif mark[0] == "}" and depth:
            depth -= 1
        else:
            return mark.start()
    return None
