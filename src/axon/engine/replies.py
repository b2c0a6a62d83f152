"""Reads a model's reply. It forgives what has one meaning, and never takes a draft or an illustration for a script."""

import json
import re
from dataclasses import dataclass, field

from axon.engine.lexer import marks

MAX_REPLY_CHARACTERS = 2_000_000

_MARKUP = re.compile(
    r"""
      (?P<fence> ^[ \t]*(?P<rail>```++|~~~++)[ \t]*+(?P<language>[^`\r\n<]{0,200}+)(?:\r?\n|\Z) )
    | (?P<inline> `[^`\n]{1,200}`(?!`) ) | ```+
    | (?P<script> <script\b[^<>]{0,200}> (?:\s*```\w*)? (?:[ \t]*\r?\n)? )
    | (?P<template> <template\b(?P<attributes>[^<>]{0,200})> )
    | (?P<done> <done\s*/?>(?:\s*</done>)? )
    | (?P<thought> </think(?:ing)?> )
    | (?P<page> ^[ \t]*<(?:!doctype|html)\b )
    | (?P<native> ^[ \t]*(?: <(?:[\w-]+:)?(?:tool_call|function_calls?)> | <function= | \[TOOL_CALLS\]
                            | <\|python_tag\|> | <\W?tool.calls?.(?:section.)?begin ) )
    """,
    re.VERBOSE | re.MULTILINE | re.IGNORECASE,
)
_REASONING = re.compile(
    r"""\s*(?:
      <(?P<tag>think|thinking|thought|seed:think)> .*? (?: </(?P=tag)> | </think(?:ing)?> | \Z )
    | \[THINK\] .*? (?: \[/THINK\] | \Z )
    | ◁think▷ .*? (?: ◁/think▷ | \Z )
    | <\|channel\|>analysis .*? (?: <\|channel\|>final<\|message\|> | \Z )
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
_NATIVE_CALL = "Nothing was called. A tool is a function that you call in a <script>, with `await`."


@dataclass(frozen=True)
class Prose:
    text: str


@dataclass(frozen=True)
class ScriptReply:
    """`expression` is what the template hands over, if there is a template."""

    source: str
    expression: str | None
    done: bool


@dataclass(frozen=True)
class Malformed:
    reason: str


@dataclass(frozen=True)
class _Template:
    language: str | None
    texts: list[str]
    expressions: list[str]


@dataclass
class _Parts:
    """What was found since the reasoning ended, at `start`."""

    start: int
    scripts: list[str] = field(default_factory=list)
    fences: list[str] = field(default_factory=list)
    templates: list[_Template] = field(default_factory=list)
    done: list[tuple[int, int]] = field(default_factory=list)
    has_prose: bool = False
    has_bare_tags: bool = False
    has_native_call: bool = False
    is_page: bool = False
    rail: str = ""
    """The backticks or tildes of the fence that is open."""
    unclosed: str | None = None


def read_reply(text: str, *, typed: bool) -> Prose | ScriptReply | Malformed:
    """`typed` says that an output type is in force, so that prose cannot be what the model meant."""
    if len(text) > MAX_REPLY_CHARACTERS:
        return Malformed(f"The reply is longer than {MAX_REPLY_CHARACTERS:,} characters. Compute the data instead.")
    if not (text := without_reasoning(text)):
        return Malformed("The reply holds no answer. End the reasoning, and then reply.")
    aside = _ASIDE.match(text)
    parts = _split(text, aside.end() if aside else 0, _Parts(0))
    if parts.has_native_call and not parts.scripts:
        return Malformed(_NATIVE_CALL)
    signed = parts.done or any(template.language for template in parts.templates)
    illustrates = not (typed or signed or parts.has_bare_tags) and (parts.has_prose or bool(parts.unclosed))
    if illustrates or not (parts.scripts or parts.templates or parts.unclosed):
        edges = [parts.start, *(edge for span in parts.done for edge in span), len(text)]
        prose = "".join(text[begin:end] for begin, end in zip(edges[::2], edges[1::2], strict=True)).strip()
        return Prose(prose) if prose else Malformed("The reply holds no answer.")
    if parts.unclosed:
        return Malformed(f"The <{parts.unclosed}> is never closed. End it with </{parts.unclosed}>.")
    scripts = parts.scripts or parts.fences
    if len(scripts) > 1 or len(parts.templates) > 1:
        return Malformed("A reply holds one <script> and at most one <template>. Nothing was run.")
    source = "".join(scripts)
    if not parts.templates:
        return ScriptReply(source, None, bool(parts.done))
    expression = _expression(parts.templates[0], typed)
    return ScriptReply(source, expression, bool(parts.done)) if expression else Malformed(_ONE_INTERPOLATION)


def without_reasoning(text: str) -> str:
    """A reply without the reasoning that it opens with, as the families of models mark that."""
    return text[reasoning.end() :].lstrip() if (reasoning := _REASONING.match(text)) else text


def _expression(template: _Template, typed: bool) -> str | None:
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


def _split(text: str, at: int, parts: _Parts) -> _Parts:
    while found := _MARKUP.search(text, at):
        parts.has_prose |= bool(text[at : found.start()].strip() or found["inline"])
        at = found.end()
        if found["thought"]:
            parts = _Parts(at)
        elif found["done"]:
            parts.done.append(found.span())
        elif found["page"] or found["native"]:
            parts.has_prose = True
            parts.is_page |= bool(found["page"])
            parts.has_native_call |= bool(found["native"]) and not parts.rail
        elif found["fence"] is not None or found["inline"]:
            at = at if found["inline"] else _fence(text, found, parts)
            # A stray backtick in reasoning must not hide its end, and so leave a draft standing.
            if (parts.scripts or parts.templates) and (thoughts := [*_THOUGHT.finditer(text, found.start(), at)]):
                parts = _Parts(at := thoughts[-1].end())
        elif found["script"] or found["template"]:
            end = _script(text, at, parts) if found["script"] else _template(text, found, parts)
            if end is None:
                return _unclosed(text, found, parts)
            parts.has_bare_tags |= not _is_shown(text, found, parts) and not _SENTENCE_GOES_ON.match(text, end)
            at = end
    parts.has_prose |= bool(text[at:].strip())
    return parts


def _is_shown(text: str, tag: re.Match[str], parts: _Parts) -> bool:
    """Whether the tag stands in a fence, a web page or a block quotation."""
    line = text[max(0, tag.start() - 1000) : tag.start()].rpartition("\n")[2]
    return bool(parts.rail) or parts.is_page or line.lstrip().startswith(">")


def _unclosed(text: str, tag: re.Match[str], parts: _Parts) -> _Parts:
    """Prose and reasoning may mention a tag. One that begins a line was meant."""
    if thoughts := list(_THOUGHT.finditer(text, tag.end())):
        return _split(text, thoughts[-1].end(), _Parts(thoughts[-1].end()))
    parts.unclosed = "script" if tag["script"] else "template"
    begins_line = not text[parts.start : tag.start()].rpartition("\n")[2].strip()
    parts.has_bare_tags |= begins_line and not _is_shown(text, tag, parts)
    return parts


def _fence(text: str, fence: re.Match[str], parts: _Parts) -> int:
    start, language = fence.end(), fence["language"].strip().lower()
    if parts.rail:
        parts.rail = "" if fence["rail"].startswith(parts.rail) and not language else parts.rail
        return start
    parts.rail = fence["rail"]
    if language not in _CODE_LANGUAGES or "~" in parts.rail or _TAG_NEXT.match(text, start):
        return start
    end = next((mark.start() for mark in marks(text, start) if mark[0] not in "{}"), len(text))
    if not parts.templates:
        parts.fences.append(text[start:end])
    parts.has_prose = True
    return end


def _script(text: str, start: int, parts: _Parts) -> int | None:
    source_end = None
    for mark in marks(text, start):
        tag = mark[0].strip().lower()
        if tag.startswith("```") and source_end is None:
            source_end = mark.start()
        elif tag.startswith(("</script", "<template", "</think")):
            parts.scripts.append(text[start : source_end or mark.start()])
            return mark.end() if tag.startswith("</script") else mark.start()
    # The lexer saw no end: it stands in a line comment, or after a literal that the compiler will refuse.
    if (end := _SCRIPT_END.search(text, start)) and not _THOUGHT.search(text, start):
        parts.scripts.append(text[start : end.start()])
        return None if _SCRIPT_END.search(text, end.end()) else end.end()
    return None


def _template(text: str, tag: re.Match[str], parts: _Parts) -> int | None:
    language = _LANG.search(tag["attributes"])
    template, at = _Template(language and language[1].lower(), [], []), tag.end()
    while found := _IN_TEMPLATE.search(text, at):
        template.texts.append(text[at : found.start()])
        if found[0] != "{{":
            parts.templates.append(template)
            return found.start() if _THOUGHT.match(found[0]) else found.end()
        depth = 0
        for mark in marks(text, found.end()):
            depth += {"{": 1, "}": -1}.get(mark[0], 0)
            if depth < 0 or mark[0] not in "{}":
                break
        else:
            return None
        closed = text.startswith("}}", mark.start())
        template.expressions.append(text[found.end() : mark.start()].strip() if closed else "")
        at = mark.start() + 2 * closed
    return None
