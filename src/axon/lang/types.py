"""What a declared type means: as `.axon` text, as TypeScript, and as a check on a JSON value."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from itertools import islice
from typing import assert_never

from axon.lang.program import ListOf, Maybe, Named, Program, Record, Scalar, Type, TypeScript
from axon.values import MAX_SAFE_INTEGER, MAX_VALUE_DEPTH, Json

MAX_VIOLATIONS = 20

_TYPESCRIPT = {"String": "string", "Int": "number", "Float": "number", "Bool": "boolean", "Timestamp": "string"}
_NOUNS = {
    "String": "a string",
    "Int": "an integer",
    "Float": "a number",
    "Bool": "true or false",
    "Timestamp": "an RFC 3339 time such as 2030-01-31T09:00:00Z",
}
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d+)?([Zz]|[+-]\d\d:[0-5]\d)", re.ASCII)


def show(type: Type, *, unknown: str = '"unknown"') -> str:
    """Returns the type as an `.axon` file writes it. `unknown` is written for TypeScript's type of that name."""
    match type:
        case Scalar(name, (low, high)):
            return f"{name}({_plain(low)}..{_plain(high)})"
        case Scalar(name) | Named(name):
            return name
        case ListOf(item):
            return f"List<{show(item, unknown=unknown)}>"
        case Maybe(item):
            return f"{show(item, unknown=unknown)}?"
        case TypeScript("unknown"):
            return unknown
        case TypeScript(text):
            return json.dumps(text, ensure_ascii=False)
        case _:
            assert_never(type)


def typescript(type: Type) -> str:
    """Returns the type as TypeScript. What TypeScript cannot say stands in a comment, for the model."""
    match type:
        case Scalar(name, bounds):
            if bounds or name in ("Int", "Timestamp"):
                return f"{_TYPESCRIPT[name]} /* {_noun(type)} */"
            return _TYPESCRIPT[name]
        case ListOf(item):
            inner = typescript(item)
            if inner.isidentifier():
                return f"{inner}[]"
            return f"Array<{inner}>"
        case Maybe(item):
            return f"{typescript(item)} | null"
        case Named(name):
            return name
        case TypeScript(text):
            return text
        case _:
            assert_never(type)


def type_declarations(program: Program) -> Mapping[str, str]:
    """Returns the TypeScript declaration of each declared type, by name."""
    return {name: _interface(name, record) for name, record in program.types.items()}


def _interface(name: str, record: Record) -> str:
    lines = [f"interface {name} {{"]
    for key, type in record.fields.items():
        mark = "?" if isinstance(type, Maybe) else ""
        lines.append(f"  {key}{mark}: {typescript(type)};")
    return "\n".join([*lines, "}"])


def violations(value: Json, type: Type, program: Program) -> list[str]:
    """Returns the first ways in which `value` is not a `type`.

    Undeclared fields pass, as does anything under a tool's type or a quoted one: those are the compiler's to judge.
    """
    return list(islice(_violations(value, type, program, path="$", depth=0), MAX_VIOLATIONS))


def instant(text: str) -> datetime | None:
    """Returns the time that a `Timestamp` names, or None if the text is no `Timestamp`."""
    if not _TIMESTAMP.fullmatch(text):
        return None
    try:
        return datetime.fromisoformat(text.upper())
    except ValueError:
        return None


def describe(value: Json) -> str:
    """Names a value's kind. A string's content stays out of messages, as a shield may not have seen it."""
    match value:
        case str():
            return "a string"
        case list():
            return "a list"
        case dict():
            return "an object"
        case bool():
            return json.dumps(value)
        case None:
            return "null"
        case _ if abs(value) >= 10**9:
            return "a number"
        case _:
            return repr(value)


def _violations(value: Json, type: Type, program: Program, *, path: str, depth: int) -> Iterator[str]:
    if depth > MAX_VALUE_DEPTH:
        yield f"the value nests more than {MAX_VALUE_DEPTH} levels deep"
        return
    match type:
        case Maybe(item) if value is not None:
            yield from _violations(value, item, program, path=path, depth=depth)
        case Scalar() if not _is_scalar(value, type):
            yield f"{path} must be {_noun(type)}, but is {describe(value)}"
        case ListOf(item) if isinstance(value, list):
            for index, element in enumerate(value):
                yield from _violations(element, item, program, path=f"{path}[{index}]", depth=depth + 1)
        case ListOf():
            yield f"{path} must be a list, but is {describe(value)}"
        case Named(name) if name in program.types and isinstance(value, dict):
            for key, field in program.types[name].fields.items():
                if key in value:
                    yield from _violations(value[key], field, program, path=f"{path}.{key}", depth=depth + 1)
                elif not isinstance(field, Maybe):
                    yield f"{path}.{key} is missing; it must be {show(field)}"
        case Named(name) if name in program.types:
            yield f"{path} must be an object ({name}), but is {describe(value)}"


def _is_scalar(value: Json, type: Scalar) -> bool:
    match type.name, value:
        case ("String", str()) | ("Bool", bool()):
            return True
        case "Timestamp", str(text):
            return instant(text) is not None
        case ("Int" | "Float", int(number) | float(number)) if not isinstance(number, bool):
            low, high = type.bounds or (-math.inf, math.inf)
            if type.name == "Int" or isinstance(number, int):
                return abs(number) <= MAX_SAFE_INTEGER and number == int(number) and low <= number <= high
            return math.isfinite(number) and low <= number <= high
        case _:
            return False


def _noun(type: Scalar) -> str:
    if type.bounds is None:
        return _NOUNS[type.name]
    low, high = type.bounds
    return f"{_NOUNS[type.name]} from {_plain(low)} to {_plain(high)}"


def _plain(number: float) -> str:
    return repr(number).removesuffix(".0")
