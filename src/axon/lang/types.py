"""What a declared type means: as text, as TypeScript, and as a check on a JSON value."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from itertools import islice
from typing import assert_never

from axon.lang.program import ListOf, Maybe, Named, Program, Scalar, Type, TypeScript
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


def show(type: Type) -> str:
    """The type as an `.axon` file writes it."""
    match type:
        case Scalar(name, bounds):
            return f"{name}({_plain(bounds[0])}..{_plain(bounds[1])})" if bounds else name
        case ListOf(item):
            return f"List<{show(item)}>"
        case Maybe(item):
            return f"{show(item)}?"
        case Named(name):
            return name
        case TypeScript(text):
            return json.dumps(text, ensure_ascii=False)
        case _:
            assert_never(type)


def typescript(type: Type) -> str:
    """The type for the compiler. What TypeScript cannot say stands in a comment, for the model."""
    match type:
        case Scalar(name, bounds):
            note = f" /* {_noun(type)} */" if bounds or name in ("Int", "Timestamp") else ""
            return _TYPESCRIPT[name] + note
        case ListOf(item):
            inner = typescript(item)
            return f"{inner}[]" if inner.isidentifier() else f"Array<{inner}>"
        case Maybe(item):
            return f"{typescript(item)} | null"
        case Named(name):
            return name
        case TypeScript(text):
            return text
        case _:
            assert_never(type)


def type_declarations(program: Program) -> Mapping[str, str]:
    """The TypeScript declaration of each declared type, by name."""

    def member(name: str, type: Type) -> str:
        return f"  {name}{'?' * isinstance(type, Maybe)}: {typescript(type)};\n"

    return {
        name: f"interface {name} {{\n{''.join(member(*field) for field in record.fields.items())}}}"
        for name, record in program.types.items()
    }


def violations(value: Json, type: Type, program: Program) -> list[str]:
    """The first ways in which `value` is not a `type`.

    Undeclared fields pass, as does anything under a tool's type or a quoted one: those are the compiler's to judge.
    """
    return list(islice(_violations(value, type, program, "$", 0), MAX_VIOLATIONS))


def instant(text: str) -> datetime | None:
    """The time that a `Timestamp` names."""
    try:
        return datetime.fromisoformat(text.upper()) if _TIMESTAMP.fullmatch(text) else None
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
        case _:
            return "a number" if abs(value) >= 10**9 else repr(value)


def _violations(value: Json, type: Type, program: Program, path: str, depth: int) -> Iterator[str]:
    if depth > MAX_VALUE_DEPTH:
        yield f"the value nests more than {MAX_VALUE_DEPTH} levels deep"
        return
    match type:
        case Maybe(item) if value is not None:
            yield from _violations(value, item, program, path, depth)
        case Scalar() if not _is(value, type):
            yield f"{path} must be {_noun(type)}, but is {describe(value)}"
        case ListOf(item) if isinstance(value, list):
            for index, element in enumerate(value):
                yield from _violations(element, item, program, f"{path}[{index}]", depth + 1)
        case ListOf():
            yield f"{path} must be a list, but is {describe(value)}"
        case Named(name) if name in program.types and isinstance(value, dict):
            for key, field in program.types[name].fields.items():
                if key in value:
                    yield from _violations(value[key], field, program, f"{path}.{key}", depth + 1)
                elif not isinstance(field, Maybe):
                    yield f"{path}.{key} is missing; it must be {show(field)}"
        case Named(name) if name in program.types:
            yield f"{path} must be an object ({name}), but is {describe(value)}"


def _is(value: Json, type: Scalar) -> bool:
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
    bounds = f" from {_plain(type.bounds[0])} to {_plain(type.bounds[1])}" if type.bounds else ""
    return _NOUNS[type.name] + bounds


def _plain(number: float) -> str:
    return repr(number).removesuffix(".0")
