"""Turns faults into the lines that a model or a user reads.

The patterns here match the wording of the compiler, whose version is pinned. They choose advice, never a verdict.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from axon.typescript.program import CompilerDiagnostic
from axon.typescript.rules import Fault, hidden_tool
from axon.typescript.scope import Scope
from axon.typescript.tree import from_units

MAX_DIAGNOSTICS = 10
MAX_DIAGNOSTIC_CHARS = 700

HAS_ANY = (
    "The answer contains `any`, which cannot be checked. Narrow it first: "
    "`Number(x)`, `String(x)`, or `parse<T>(x)` with the type that you expect."
)
_UNKNOWN_NAME = re.compile(r"Cannot find name '([^']+)'\.|No value exists in scope for the shorthand property '(.+?)'")
_UNKNOWN_PROPERTY = re.compile(r"Property '(\w+)' does not exist on type ")
_SUGGESTION = re.compile(r"Did you mean .*?'(.+?)'")
_USED_TOO_EARLY = re.compile(r"Block-scoped variable '(.+)' used before its declaration\.")
_OWN_INITIALIZER = re.compile(r"'(.+)' implicitly has type 'any' because it does not have a type annotation and is ref")
_WRAPPER_PREFIX = re.compile(r'import\("/axon/scope"[^)]*\)\.|__axonScope\.')
_LISTED_TOOLS = 12
_HOST_NAMES = frozenset({"Buffer", "Bun", "Deno", "document", "fetch", "process", "require", "window"})


class _CommonMistake(NamedTuple):
    """A mistake that models often make, and what to write instead."""

    compiler_says: str
    """A regular expression."""
    advice: str
    """It may name the groups of `compiler_says`, as in `\\1`."""
    script_holds: str = ""


_UNWRAP = "Give the value itself, with no `{ }` around it."
_TYPE_THE_RECORD = "Give the `{}` a type, as in `const counts: Record<string, number> = {}`."
_COMMON_MISTAKES = (
    _CommonMistake(
        r"(?:^Type|^Argument of type|on type|of type|types|and|\. Type) '\(?Promise<",
        "Put `await` before the call that gives the Promise.",
    ),
    _CommonMistake(
        r"^'await' expressions are only allowed", "Write a `for (const … of …)` loop in place of the callback."
    ),
    _CommonMistake(
        r"^Type '\{ .*\}' is not assignable to type '(?:number|string|boolean|\".*|.*\])(?: \| null)?'\.$"
        r"|^Object literal may only specify known properties, and '.*' does not exist in type '.*\]'\.$",
        _UNWRAP,
    ),
    _CommonMistake(
        r"^Type '\{ .*\}' is not assignable to type 'Output'\.$",
        _UNWRAP,
        script_holds="= {",
    ),
    _CommonMistake(r"index type '\{\}'", _TYPE_THE_RECORD, script_holds="= {}"),
    _CommonMistake(
        r"index type '\{\}'",
        "Change `.reduce(` to `.reduce<Record<string, number>>(`, or the like.",
        script_holds=".reduce(",
    ),
    _CommonMistake(r"index type '\{\}'", _TYPE_THE_RECORD),
    _CommonMistake(
        r"^'(\w+)' is possibly 'undefined'",
        r'After the line that sets it, add `if (!\1) throw new Error("no \1")`.',
        script_holds=".find(",
    ),
    _CommonMistake(
        r"^Object is possibly 'undefined'", "Put `!` after the call: `.find(…)!.id`.", script_holds=".find("
    ),
    _CommonMistake(
        r"^This expression is not callable\.\s+Type '(?:Number|String|Boolean)'"
        r"|^Type '\{ \[\w+: string\].*' must have a '\[Symbol.iterator\]",
        "A record is no list. Write `Object.entries(record)` for its [key, value] pairs.",
    ),
    _CommonMistake(
        r"^Type 'null' is not assignable",
        "Add `| null` to the variable's type, or give another value.",
        script_holds="= null",
    ),
    _CommonMistake(
        r"^Cannot find name 'result'", "Put `let result: Output` at the top, and then set it with `result = …`."
    ),
    _CommonMistake(r"because it is a constant", "Change its `const` to `let`.", script_holds="const "),
    _CommonMistake(r"is used before being assigned", "Give it a first value where it is declared."),
    _CommonMistake(
        r"^Type 'string' is not assignable",
        "Answer with the value itself, not its `JSON.stringify`.",
        script_holds="JSON.stringify(",
    ),
    _CommonMistake(
        r"^Type '\w+' is not assignable to type '(?:number|string|boolean)'\.$",
        "If the tool's result is not the answer, keep the call on a line of its own, and then set `result`.",
        script_holds="result = await ",
    ),
    _CommonMistake(r"'unknown", "Change `new Set()` to `new Set<string>()`, or the like.", script_holds="new Set()"),
    _CommonMistake(r"is of type 'unknown'", "Give it a type with `parse<T>`, as in `parse<string>(await tool())`."),
)
"""The first that fits gives the advice."""


def explain(diagnostic: CompilerDiagnostic, scope: Scope, source: str = "") -> str:
    """Returns the compiler's message without any word of the code around the script, and with advice if we have any."""
    text = diagnostic.text.replace("does not satisfy the expected type", "is not assignable to type")
    text = _WRAPPER_PREFIX.sub("", text)
    if explanation := _explain_unknown_name(text, scope, source):
        return explanation
    used_early = _USED_TOO_EARLY.match(text) or _OWN_INITIALIZER.match(text)
    if used_early and used_early[1] in scope.names:
        return hidden_tool(used_early[1])
    text = _shorten(text, MAX_DIAGNOSTIC_CHARS)  # First, so that the patterns never search a huge type.
    if (unknown := _UNKNOWN_PROPERTY.match(text)) and unknown[1] in scope.tools:
        return f"{_shorten(text, MAX_DIAGNOSTIC_CHARS - 100)} It is a tool, so write `await {unknown[1]}(…)`."
    for mistake in _COMMON_MISTAKES:
        found = re.search(mistake.compiler_says, text)
        if found and mistake.script_holds in source:
            return f"{_shorten(text, MAX_DIAGNOSTIC_CHARS - 100)} {found.expand(mistake.advice)}"
    return text


def _explain_unknown_name(text: str, scope: Scope, source: str) -> str | None:
    """Returns a better message than the compiler's, if `text` is about an unknown name and we have one."""
    unknown = _UNKNOWN_NAME.match(text)
    if not unknown:
        return None
    name = unknown[1] or unknown[2]
    if name == "parse":
        return "`parse` must be called directly, with one type: `parse<T>(value)`."
    if name == "ask" and scope.ask:
        return "`ask` must be called directly, with one type: `ask<T>(prompt, data)`."
    for tool in scope.tools:
        if tool.endswith(f".{name}"):
            return f"Cannot find name '{name}'. Write `{tool}`."

    is_from_a_host = name in _HOST_NAMES or "Do you need to" in text
    suggestion = _SUGGESTION.search(text)
    is_misspelled = suggestion and f" {suggestion[1]} = await {name}(" not in source
    is_invented_tool = f"await {name}(" in source and not is_misspelled
    if not is_from_a_host and not is_invented_tool:
        return None
    message = f"Cannot find name '{name}'. A script has only standard JavaScript and its tools"
    if 0 < len(scope.tools) <= _LISTED_TOOLS:
        return f"{message}: {', '.join(sorted(scope.tools))}."
    return f"{message}."


def report(faults: Iterable[Fault], source: str, template_at: int | None = None) -> tuple[str, ...]:
    """Returns one line for each distinct fault, in the order of the source and up to `MAX_DIAGNOSTICS`.

    Positions from `template_at` on are in the template's expression, which has no line number.
    """
    end_of_code = len(source[:template_at].rstrip())
    ordered = sorted(faults, key=lambda fault: fault.position)
    messages: list[str] = []
    line = 1
    counted_to = 0
    for count, fault in enumerate(ordered):
        if len(messages) == MAX_DIAGNOSTICS:
            return (*messages, f"… and {len(ordered) - count} more.")
        position = max(counted_to, min(fault.position, end_of_code))
        line += source.count("\n", counted_to, position)
        counted_to = position
        is_in_template = template_at is not None and fault.position >= template_at
        where = "template" if is_in_template else f"line {line}"
        message = from_units(f"{where}: {_shorten(fault.text, MAX_DIAGNOSTIC_CHARS)}")
        if message not in messages:
            messages.append(message)
    return tuple(messages)


def _shorten(text: str, length: int) -> str:
    """Cuts out the middle, because a chain of reasons ends with the one that matters."""
    if len(text) <= length:
        return text
    half = length // 2
    return f"{text[:half]} … {text[-half:]}"
