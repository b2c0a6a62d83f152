"""The readers of field values, which `axon.lang.fields` assigns to the fields.

A reader returns the value that was written. If that is faulty, the reader reports why and returns None.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from typing import TypeAlias, TypeVar

from axon.lang.diagnostics import DiagnosticCode, one_of, with_article
from axon.lang.names import SymbolTable
from axon.lang.program import (
    ListOf,
    Maybe,
    ModelName,
    Named,
    Rule,
    Scalar,
    ScalarName,
    Target,
    TargetKind,
    Type,
    TypeScript,
)
from axon.lang.syntax import Atom, PythonOutput, Value, Values, Word
from axon.values import MAX_SAFE_INTEGER

T = TypeVar("T")
Reader: TypeAlias = Callable[[Value, SymbolTable], T | None]

UNKNOWN = TypeScript("unknown")
"""The type of what is faulty or cannot be known. It fits everything, and so causes no second error."""

TOOL_KINDS: tuple[TargetKind, ...] = ("tool", "function", "namespace", "flow", "agent")
"""What an agent may list in its `tools`."""

_MILLISECONDS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000, "w": 604_800_000}
_AMOUNT = r"([0-9]+(?:\.[0-9]+)?)(ms|[smhdw])"
_MISSPELT_DURATION = re.compile(r"([0-9.]+)\s*(?:(ms|milli)|(s|m(?!o)|h|d|w))[a-z]*", re.IGNORECASE)
_MAX_DURATION_CHARS = 29
_SCALARS: dict[str, ScalarName] = {
    "String": "String",
    "Int": "Int",
    "Float": "Float",
    "Number": "Float",
    "Bool": "Bool",
    "Timestamp": "Timestamp",
}
_TYPE_SYNONYMS = {"integer": "Int", "text": "String", "date": "Timestamp", "datetime": "Timestamp", "array": "List"}


def text(value: Value, names: SymbolTable) -> str | None:
    """Reads a string."""
    if isinstance(value, Atom) and value.kind == "string":
        return value.text
    _report_expected(value, names, "a string", 'put it in quotes: "…"')
    return None


def word_or_text(value: Value, names: SymbolTable) -> str | None:
    """Reads a string, or a word without quotes."""
    if isinstance(value, Word) and value.is_bare:
        return value.text
    return text(value, names)


def number(value: Value, names: SymbolTable) -> Decimal | None:
    """Reads a number that is zero or more."""
    if not (isinstance(value, Atom) and value.kind == "number"):
        _report_expected(value, names, "a number", "write digits alone, with no quotes, unit or currency")
    elif value.text.startswith("-"):
        names.report.error(DiagnosticCode.VALUE, value.span, "this number cannot be negative", "write 0 or more")
    elif Decimal(value.text) >= MAX_SAFE_INTEGER:
        names.report.error(
            DiagnosticCode.VALUE, value.span, "this number is too large to be exact", "keep it under 2^53"
        )
    else:
        return Decimal(value.text)
    return None


def count(value: Value, names: SymbolTable) -> int | None:
    """Reads a whole number that is zero or more."""
    amount = number(value, names)
    if amount is None:
        return None
    # `32.000` is thirty-two thousand in much of the world.
    may_mean_thousands = isinstance(value, Atom) and re.search(r"\.[0-9]{3}$", value.text)
    if amount != int(amount) or may_mean_thousands:
        _report_expected(value, names, "a whole number", "write it with no point, such as `32000`")
        return None
    return int(amount)


def fraction(value: Value, names: SymbolTable) -> float | None:
    """Reads a number from 0 to 1."""
    amount = number(value, names)
    if amount is None:
        return None
    if amount > 1:
        _report_expected(value, names, "a number from 0 to 1", "write 80% as `0.8`")
        return None
    return float(amount)


def duration(value: Value, names: SymbolTable) -> float | None:
    """Reads a duration such as `1h30m`, and returns its seconds."""
    written = value.text if isinstance(value, Atom) else ""
    if isinstance(value, Atom) and value.kind == "quantity" and re.fullmatch(f"(?:{_AMOUNT})+", written):
        if len(written) <= _MAX_DURATION_CHARS:
            parts = re.findall(_AMOUNT, written)
            return float(sum(Decimal(amount) * _MILLISECONDS[unit] for amount, unit in parts) / 1000)
        hint = "this one is too long"
    elif written.startswith("-"):
        hint = "it cannot be negative"
    elif misspelt := _MISSPELT_DURATION.fullmatch(written):
        amount, _milliseconds, unit = misspelt.groups()
        hint = f"write `{amount}{(unit or 'ms').lower()}`"
    else:
        hint = "write a number and its unit (ms, s, m, h, d or w), such as `30s`"
    _report_expected(value, names, "a duration", hint)
    return None


def nonzero_duration(value: Value, names: SymbolTable) -> float | None:
    """Reads a duration that is not zero, and returns its seconds."""
    seconds = duration(value, names)
    if seconds == 0:
        hint = "leave the field out for none"
        names.report.error(DiagnosticCode.VALUE, value.span, "this duration cannot be zero", hint)
        return None
    return seconds


def choice(noun: str, options: Iterable[str], synonyms: Mapping[str, str] | None = None) -> Reader[str]:
    """Returns a reader of one of `options`. Its messages call the value a `noun`."""
    meanings = synonyms or {}

    def read(value: Value, names: SymbolTable) -> str | None:
        if isinstance(value, Values) or (isinstance(value, Word) and not value.is_bare):
            _report_expected(value, names, with_article(noun), f"write {one_of(options)}")
            return None
        word = meanings.get(value.text, value.text)
        if word in options:
            return word
        hint = names.report.suggest(word, options, f"write {one_of(options)}")
        names.report.error(DiagnosticCode.CATALOGUE, value.span, f"`{word}` is not {with_article(noun)}", hint)
        return None

    return read


def several(read: Reader[T], *, distinct: bool = True) -> Reader[tuple[T, ...]]:
    """Returns a reader of a list. It leaves out the faulty items and, if `distinct`, the repeated ones."""

    def read_all(value: Value, names: SymbolTable) -> tuple[T, ...] | None:
        if not isinstance(value, Values):
            _report_expected(value, names, "a list", "put it in brackets: `[…]`")
            return None
        items = [item for element in value.items if (item := read(element, names)) is not None]
        if distinct:
            return tuple(dict.fromkeys(items))
        return tuple(items)

    return read_all


def reference(*kinds: str) -> Reader[str]:
    """Returns a reader of the name of something that is of one of these kinds."""

    def read(value: Value, names: SymbolTable) -> str | None:
        written = _name(value, names)
        if written is None:
            return None
        word = names.as_loaded(written)
        if names.resolve(word, *kinds):
            return word.text
        return None

    return read


def target(value: Value, names: SymbolTable) -> Target | None:
    """Reads one entry of an agent's `tools`."""
    written = _name(value, names)
    if written is None:
        return None
    word = names.as_loaded(written)
    if kind := names.resolve(word, *TOOL_KINDS):
        return Target(word.text, kind, span=word.span)
    return None


def function(value: Value, names: SymbolTable) -> str | None:
    """Reads the name of one of the project's functions, such as `bank.refund`."""
    source = word_or_text(value, names)
    if source is None:
        return None
    word = names.as_loaded(Word(source, span=value.span))
    if names.resolve(word, "function"):
        return word.text
    return None


def model(value: Value, names: SymbolTable) -> ModelName | None:
    """Reads the name of a model, or `PROVIDER:MODEL` in quotes. Whether that exists is not checked here."""
    if isinstance(value, Word) and value.is_bare:
        return ModelName(value.text, span=value.span)
    if isinstance(value, Atom) and value.kind == "string" and value.text.strip():
        return ModelName(value.text.strip(), span=value.span)
    _report_expected(value, names, "a model", 'write a name from axon.toml, or "PROVIDER:MODEL" in quotes')
    return None


def rule(value: Value, names: SymbolTable) -> Rule | None:
    """Reads a rule, as it was written. `axon.lang.rules` checks it."""
    if isinstance(value, Rule):
        return value
    _report_expected(value, names, "a condition", "write it as `amount > 100`")
    return None


def python_function(value: Value, names: SymbolTable) -> str | None:
    """Reads `module.function`. Whether that exists is not checked here."""
    source = word_or_text(value, names)
    if source is None:
        return None
    if "." in source and all(part.isidentifier() for part in source.split(".")):
        return source
    _report_expected(value, names, "a Python module and function", 'write it as "strategies.careful"')
    return None


def output_type(value: Value, names: SymbolTable) -> Type:
    """Reads the type of a whole output, which may be TypeScript in quotes. A faulty type is `UNKNOWN`."""
    if isinstance(value, Atom) and value.kind == "string" and value.text.strip():
        return TypeScript(value.text, span=value.span)
    if isinstance(value, PythonOutput):
        return TypeScript(value.text, python_type=value.key, first_agent=value.first_agent, span=value.span)
    return declared_type(value, names)


def declared_type(value: Value, names: SymbolTable) -> Type:
    """Reads a type of the `.axon` language. A faulty type is `UNKNOWN`."""
    if isinstance(value, Atom) and value.kind == "string":
        _report_expected(value, names, "a type", "TypeScript in quotes can only be a whole output")
        return UNKNOWN
    if not isinstance(value, Word):
        _report_expected(value, names, "a type", "such as `String` or `List<String>`")
        return UNKNOWN
    type = _required_type(value, names)
    if value.optional:
        return Maybe(type, span=value.span)
    return type


def _required_type(word: Word, names: SymbolTable) -> Type:
    """Returns the type that the word names, less its `?`."""
    name = word.text
    span = word.span
    report = names.report
    if name == "List" and word.argument and not word.bounds:
        return ListOf(declared_type(word.argument, names), span=span)
    if name == "List":
        report.error(
            DiagnosticCode.VALUE, span, "`List` takes the type of its items, and no range", "write `List<String>`"
        )
    elif name not in _SCALARS and name not in names.blocks and name not in names.world.types:
        if meant := _TYPE_SYNONYMS.get(name.lower()):
            report.error(
                DiagnosticCode.UNKNOWN_NAME, span, f"there is no type called `{name}`", f"did you mean `{meant}`?"
            )
        else:
            names.resolve(word, "type")
    elif word.argument:
        report.error(DiagnosticCode.VALUE, span, f"`{name}` takes nothing in `<…>`", "only `List` does")
    elif word.bounds:
        return _bounded_type(word, *word.bounds, names)
    elif name in _SCALARS:
        return Scalar(_SCALARS[name], span=span)
    elif names.resolve(word, "type"):
        return Named(name, span=span)
    return UNKNOWN


def _bounded_type(word: Word, low: Atom, high: Atom, names: SymbolTable) -> Type:
    name = _SCALARS.get(word.text)
    if name not in ("Int", "Float"):
        problem = f"`{word.text}` has no range", "only `Int`, `Float` and `Number` do"
    elif any(end.kind != "number" or abs(float(end.text)) > MAX_SAFE_INTEGER for end in (low, high)):
        problem = "a range runs between two numbers under 2^53", "write it as `Float(0..1)`"
    elif float(low.text) > float(high.text):
        problem = "this range is empty", f"write `{high.text}..{low.text}`"
    elif name == "Int" and not (float(low.text).is_integer() and float(high.text).is_integer()):
        problem = "the range of an `Int` has whole ends", "use `Float` for fractions"
    else:
        return Scalar(name, (float(low.text), float(high.text)), span=word.span)
    names.report.error(DiagnosticCode.VALUE, word.span, *problem)
    return UNKNOWN


def _name(value: Value, names: SymbolTable) -> Word | None:
    if isinstance(value, Word) and value.is_bare:
        return value
    if isinstance(value, Atom) and value.kind == "string":
        return Word(value.text, span=value.span)
    _report_expected(value, names, "one name", "")
    return None


def _report_expected(value: Value, names: SymbolTable, wanted: str, hint: str) -> None:
    names.report.error(DiagnosticCode.VALUE, value.span, f"expected {wanted}, but found {_describe(value)}", hint)


def _describe(value: Value) -> str:
    match value:
        case Values():
            return "a list"
        case Atom(kind="string"):
            return f'the string "{value.text[:40]}"'
        case Word() if not value.is_bare:
            return "a type"
        case _:
            return f"`{value.text[:40]}`"
