"""Recognises a tool call that a model wrote as text, in the format that it was trained on or as bare code."""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from axon.values import Json

CHANNEL_CALL = r"""
    (?: ^[ \t]*+ | (?<=<\|end\|>) | (?<=[.!?]) ) (?: <\|start\|>assistant[ ]? )?
    (?: <\|channel\|>\w{1,20}[ ]to= | to=[\w.-]{1,200}+[ ]?<\|channel\|> ) [^\n]{1,200}? <\|message\|>
"""
"""The header of a gpt-oss message that is addressed to a tool, as a verbose pattern."""

_CHANNEL_CALL = re.compile(CHANNEL_CALL, re.VERBOSE | re.MULTILINE)
_OPENS_WITH_CHANNEL = re.compile(r"\s*+(?:<\|start\|>assistant)?<\|channel\|>")
_STRIPPED_CHANNEL_CALL = re.compile(r"(?:analysis.*?assistant)?(?:commentary|analysis) to=\w", re.DOTALL)
"""The same header from a server that drops special tokens."""
_FENCE = re.compile(r"^[ \t]*+(?P<mark>```++|~~~++)(?P<language>[^`\n]*+)$", re.MULTILINE)
_PYTHON_CALL = re.compile(r"\s*+(?:print\()?(?P<name>[\w.]++)\(")
_PYTHON_LANGUAGES = ("", "py", "python")
_SCRIPT_LANGUAGES = ("", "ts", "typescript", "js", "javascript", "script")
_CALLEE = r"(?<![\w$.])(?P<name>[\w$.]++)\("
_CALL = re.compile(_CALLEE)
_DEFINITION = re.compile(r"\b(?:def|function|const|let|var)[ \t]++(?P<name>[\w$]++)")
_AWAITED_CALL = re.compile(rf"`?(?:(?:const|let) [\w$]++ = )?(?:console\.log\()?await {_CALLEE}.*\);?`?", re.DOTALL)
_GEMINI_NAMESPACE = "default_api."
_BETWEEN_VALUES = re.compile(r"[\s;,]*")
_WRAPPER_KEYS = ("tool_calls", "tool_call", "function", "function_call", "functionCall")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")


@dataclass(frozen=True)
class _FencedBlock:
    """A fenced block that stands in no other."""

    language: str
    content: str
    opens_reply: bool
    ends_reply: bool
    size: int
    """Its characters that are not space, with those of its fences."""


def reasoning_holds_call(reasoning: str) -> bool:
    """Whether the channels that gpt-oss wrote before its final one hold a call. Any result there is made up."""
    return bool(_OPENS_WITH_CHANNEL.match(reasoning) and _CHANNEL_CALL.search(reasoning))


def is_call(prose: str, tools: Collection[str]) -> bool:
    """Whether a reply that has no script, and no space at its ends, is meant as a call. `tools` are those in scope."""
    if _STRIPPED_CHANNEL_CALL.match(prose) or _is_json_call(prose, tools):
        return True
    blocks = list(_fenced_blocks(prose))
    return _is_only_code_that_calls(prose, blocks, tools) or any(_is_fenced_call(block, tools) for block in blocks)


def _is_only_code_that_calls(prose: str, blocks: list[_FencedBlock], tools: Collection[str]) -> bool:
    """Whether the reply is code that calls a tool, with no sentence around it that would make it an illustration."""
    if not blocks:
        line = _AWAITED_CALL.fullmatch(prose)
        return line is not None and line["name"] in tools
    if sum(block.size for block in blocks) < _size(prose):
        return False
    code = "\n".join(block.content for block in blocks if block.language in _SCRIPT_LANGUAGES)
    called = {found["name"] for found in _CALL.finditer(code)}
    defined = {found["name"] for found in _DEFINITION.finditer(code)}
    return any(name in tools for name in called - defined)


def _size(text: str) -> int:
    """The number of characters that are not space."""
    return sum(map(len, text.split()))


def _is_fenced_call(block: _FencedBlock, tools: Collection[str]) -> bool:
    is_whole_reply = block.opens_reply and block.ends_reply
    if is_whole_reply and block.language in ("", "json") and _is_json_call(block.content.strip(), tools):
        return True
    call = _PYTHON_CALL.match(block.content)
    name = call["name"] if call else ""
    if block.language == "tool_code":
        # With sentences on both sides, and no tool of ours, it is an illustration.
        return block.opens_reply or block.ends_reply or _is_in_scope(name, tools)
    if block.language in _PYTHON_LANGUAGES and name.startswith(_GEMINI_NAMESPACE):
        return is_whole_reply or _is_in_scope(name, tools)
    return False


def _fenced_blocks(text: str) -> Iterator[_FencedBlock]:
    fences = _FENCE.finditer(text)
    for opening in fences:
        content_end, end = len(text), len(text)
        for closing in fences:
            if closing["mark"].startswith(opening["mark"]) and not closing["language"].strip():
                content_end, end = closing.span()
                break
        yield _FencedBlock(
            language=opening["language"].strip().lower(),
            content=text[opening.end() : content_end],
            opens_reply=opening.start() == 0,
            ends_reply=end == len(text),
            size=_size(text[opening.start() : end]),
        )


def _is_json_call(text: str, tools: Collection[str]) -> bool:
    """Whether the text is only JSON, and calls a tool in scope. A user may have asked for any other JSON."""
    decoder = json.JSONDecoder()
    names: list[str] = []
    at = 0
    try:
        while text.startswith(("{", "["), at):
            value, at = decoder.raw_decode(text, at)
            names += _called_names(value)
            if gap := _BETWEEN_VALUES.match(text, at):
                at = gap.end()
    except (ValueError, RecursionError):
        return False
    return at == len(text) and any(_is_in_scope(name, tools) for name in names)


def _called_names(value: Json) -> list[str]:
    """The tools that a JSON value calls. One with a `description` defines a tool, and calls none."""
    if isinstance(value, list):
        return [name for item in value for name in _called_names(item)]
    if not isinstance(value, dict) or "description" in value:
        return []
    name = value.get("name")
    if isinstance(name, str) and any(key in value for key in _ARGUMENT_KEYS):
        return [name]
    return _called_names([value[key] for key in _WRAPPER_KEYS if key in value])


def _is_in_scope(name: str, tools: Collection[str]) -> bool:
    return name in tools or name.removeprefix("functions.").removeprefix(_GEMINI_NAMESPACE) in tools
