"""Turns faults into the lines that a model or a user reads."""

import re
from collections.abc import Iterable

from axon.typescript.compiler import Diagnostic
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
_USED_TOO_EARLY = re.compile(r"Block-scoped variable '(.+)' used before its declaration\.")
_OWN_INITIALIZER = re.compile(r"'(.+)' implicitly has type 'any' because it does not have a type annotation and is ref")
_SLIPS = (
    # What the compiler says, what the script must hold, and what to write instead.
    (
        r"(?:^Type|^Argument of type|on type|of type|types|and|\. Type) '\(?Promise<",
        "",
        "Put `await` before the call that gives the Promise.",
    ),
    (r"^'await' expressions are only allowed", "", "Write a `for (const … of …)` loop in place of the callback."),
    (
        r"^Type '\{ .*\}' is not assignable to type '(?:number|string|boolean|\".*|.*\])(?: \| null)?'\.$"
        r"|^Object literal may only specify known properties, and '.*' does not exist in type '.*\]'\.$",
        "",
        "Give the value itself, with no `{ }` around it.",
    ),
    (r"index type '\{\}'", ".reduce(", "Change `.reduce(` to `.reduce<Record<string, number>>(`, or the like."),
    (r"index type '\{\}'", "", "Give the `{}` a type, as in `const counts: Record<string, number> = {}`."),
    (r"^Type 'null' is not assignable", "= null", "Add `| null` to the variable's type, or give another value."),
    (r"^Cannot find name 'result'", "", "Put `let result: Output` at the top, and then set it with `result = …`."),
    (r"because it is a constant", "const ", "Change its `const` to `let`."),
    (r"is used before being assigned", "", "Give it a first value where it is declared."),
    (r"^Type 'string' is not assignable", "JSON.stringify(", "Answer with the value itself, not its `JSON.stringify`."),
    (r"'unknown", "new Set()", "Change `new Set()` to `new Set<string>()`, or the like."),
    (r"is of type 'unknown'", "", "Give it a type with `parse<T>`, as in `parse<string>(await tool())`."),
)
_LISTED_TOOLS = 12
_HOST_NAMES = frozenset({"Buffer", "Bun", "Deno", "document", "fetch", "process", "require", "setTimeout", "window"})


def explain(diagnostic: Diagnostic, scope: Scope, source: str = "") -> str:
    """The compiler's words, less what speaks of our wrapping, plus what to write for the common slips."""
    text = diagnostic.text.replace("does not satisfy the expected type", "is not assignable to type")
    text = re.sub(r'import\("/axon/scope"[^)]*\)\.|__axonScope\.', "", text)
    if unknown := _UNKNOWN_NAME.match(text):
        name = unknown[1] or unknown[2]
        if name == "parse" or (name == "ask" and scope.ask):
            arguments = "value" if name == "parse" else "prompt, data"
            return f"`{name}` must be called directly, with one type: `{name}<T>({arguments})`."
        if meant := next((tool for tool in scope.tools if tool.endswith(f".{name}")), None):
            return f"Cannot find name '{name}'. Write `{meant}`."
        if name in _HOST_NAMES or "Do you need to" in text or (f"await {name}(" in source and "Did you" not in text):
            tools = f": {', '.join(sorted(scope.tools))}" if 0 < len(scope.tools) <= _LISTED_TOOLS else ""
            return f"Cannot find name '{name}'. A script has only standard JavaScript and its tools{tools}."
    if (early := _USED_TOO_EARLY.match(text) or _OWN_INITIALIZER.match(text)) and early[1] in scope.names:
        return hidden_tool(early[1])
    text = _cut(text, MAX_DIAGNOSTIC_CHARS)  # First, so that the patterns never search a huge type.
    for said, written, advice in _SLIPS:
        if re.search(said, text) and written in source:
            return f"{_cut(text, MAX_DIAGNOSTIC_CHARS - 100)} {advice}"
    return text


def report(faults: Iterable[Fault], source: str, template_at: int | None = None) -> tuple[str, ...]:
    """Positions from `template_at` on are in the template's expression, which has no line."""
    last = len(source[:template_at].rstrip())
    lines: dict[str, None] = {}
    ordered = sorted(faults, key=lambda fault: fault.position)
    line, counted = 1, 0
    for count, fault in enumerate(ordered):
        if len(lines) == MAX_DIAGNOSTICS:
            return (*lines, f"… and {len(ordered) - count} more.")
        position = max(counted, min(fault.position, last))
        line, counted = line + source.count("\n", counted, position), position
        where = f"line {line}" if template_at is None or fault.position < template_at else "template"
        lines[from_units(f"{where}: {_cut(fault.text, MAX_DIAGNOSTIC_CHARS)}")] = None
    return tuple(lines)


def _cut(text: str, length: int) -> str:
    """Keeps both ends: a chain of reasons ends with the one that matters."""
    return text if len(text) <= length else f"{text[: length // 2]} … {text[-(length // 2) :]}"
