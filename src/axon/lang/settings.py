"""Reads the value of one field. Each reader reports what is wrong with it, and then gives None."""

import re
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from typing import TypeAlias, TypeVar

from axon.lang.diagnostics import DiagnosticCode, a, one_of
from axon.lang.names import Names
from axon.lang.program import ListOf, Maybe, Named, Scalar, ScalarName, Target, TargetKind, Type, TypeScript
from axon.lang.syntax import Atom, Value, Values, Word
from axon.values import MAX_SAFE_INTEGER

T = TypeVar("T")
Reader: TypeAlias = Callable[[Value, Names], T | None]

UNKNOWN = TypeScript("unknown")

_MILLISECONDS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000, "w": 604_800_000}
_AMOUNT = r"([0-9]+(?:\.[0-9]+)?)(ms|[smhdw])"
_SCALARS: dict[str, ScalarName] = {
    "String": "String",
    "Int": "Int",
    "Float": "Float",
    "Number": "Float",
    "Bool": "Bool",
    "Timestamp": "Timestamp",
}
_TYPE_SYNONYMS = {"integer": "Int", "text": "String", "date": "Timestamp", "datetime": "Timestamp", "array": "List"}


def text(value: Value, names: Names) -> str | None:
    if isinstance(value, Atom) and value.kind == "string":
        return value.text
    _refuse(value, names, "a string", 'put it in quotes: "…"')
    return None


def label(value: Value, names: Names) -> str | None:
    """A string, or a word without quotes."""
    return value.text if isinstance(value, Word) and value == Word(value.text) else text(value, names)


def number(value: Value, names: Names) -> Decimal | None:
    """Zero or more."""
    if not (isinstance(value, Atom) and value.kind == "number"):
        _refuse(value, names, "a number", "write digits alone, with no quotes, unit or currency")
    elif value.text.startswith("-"):
        names.report.error(DiagnosticCode.VALUE, value.span, "this number cannot be negative", "write 0 or more")
    elif Decimal(value.text) >= MAX_SAFE_INTEGER:
        names.report.error(
            DiagnosticCode.VALUE, value.span, "this number is too large to be exact", "keep it under 2^53"
        )
    else:
        return Decimal(value.text)
    return None


def count(value: Value, names: Names) -> int | None:
    amount = number(value, names)
    if amount is None or (amount == int(amount) and not re.search(r"\.[0-9]{3}$", getattr(value, "text", ""))):
        return None if amount is None else int(amount)
    # `32.000` is thirty-two thousand in much of the world.
    _refuse(value, names, "a whole number", "write it with no point, such as `32000`")
    return None


def fraction(value: Value, names: Names) -> float | None:
    amount = number(value, names)
    if amount is not None and amount > 1:
        _refuse(value, names, "a number from 0 to 1", "write 80% as `0.8`")
        return None
    return None if amount is None else float(amount)


def duration(value: Value, names: Names) -> float | None:
    written = value.text if isinstance(value, Atom) else ""
    if isinstance(value, Atom) and value.kind == "quantity" and re.fullmatch(f"(?:{_AMOUNT})+", written):
        if len(written) < 30:
            parts = re.findall(_AMOUNT, written)
            return float(sum(Decimal(amount) * _MILLISECONDS[unit] for amount, unit in parts) / 1000)
        hint = "this one is too long"
    elif written.startswith("-"):
        hint = "it cannot be negative"
    elif meant := re.fullmatch(r"([0-9.]+)\s*(?:(ms|milli)|(s|m(?!o)|h|d|w))[a-z]*", written, re.IGNORECASE):
        hint = f"write `{meant[1]}{'ms' if meant[2] else meant[3].lower()}`"
    else:
        hint = "write a number and its unit (ms, s, m, h, d or w), such as `30s`"
    _refuse(value, names, "a duration", hint)
    return None


def period(value: Value, names: Names) -> float | None:
    """A duration that is not zero."""
    if (seconds := duration(value, names)) == 0:
        names.report.error(
            DiagnosticCode.VALUE, value.span, "this duration cannot be zero", "leave the field out for none"
        )
    return seconds or None


def choice(noun: str, options: Iterable[str], synonyms: Mapping[str, str] | None = None) -> Reader[str]:
    def read(value: Value, names: Names) -> str | None:
        if isinstance(value, Values) or (isinstance(value, Word) and value != Word(value.text)):
            _refuse(value, names, a(noun), f"write {one_of(options)}")
        elif (word := (synonyms or {}).get(value.text, value.text)) in options:
            return word
        else:
            hint = names.report.suggest(word, options, f"write {one_of(options)}")
            names.report.error(DiagnosticCode.CATALOGUE, value.span, f"`{word}` is not {a(noun)}", hint)
        return None

    return read


def several(read: Reader[T], *, distinct: bool = True) -> Reader[tuple[T, ...]]:
    """A list. Its faulty items are left out."""

    def read_all(value: Value, names: Names) -> tuple[T, ...] | None:
        if not isinstance(value, Values):
            _refuse(value, names, "a list", "put it in brackets: `[…]`")
            return None
        items = [item for element in value.items if (item := read(element, names)) is not None]
        return tuple(dict.fromkeys(items) if distinct else items)

    return read_all


def reference(*kinds: str) -> Reader[str]:
    def read(value: Value, names: Names) -> str | None:
        word = _name(value, names)
        return word.text if word and names.resolve(word, *kinds) else None

    return read


def grant(value: Value, names: Names) -> Target | None:
    word = _name(value, names)
    if word is None:
        return None
    kinds: tuple[TargetKind, ...] = ("tool", "function", "namespace", "flow", "agent")
    kind = names.resolve(word, *kinds)
    return Target(word.text, kind, span=word.span) if kind else None


def function(value: Value, names: Names) -> str | None:
    source = label(value, names)
    return source if source is not None and names.resolve(Word(source, span=value.span), "function") else None


def python_function(value: Value, names: Names) -> str | None:
    source = label(value, names)
    if source is not None and not ("." in source and all(part.isidentifier() for part in source.split("."))):
        _refuse(value, names, "a Python module and function", 'write it as "strategies.careful"')
        return None
    return source


def whole_type(value: Value, names: Names) -> Type:
    """An output's type, which may be TypeScript in quotes."""
    if isinstance(value, Atom) and value.kind == "string" and value.text.strip():
        return TypeScript(value.text, span=value.span)
    return declared_type(value, names)


def declared_type(value: Value, names: Names) -> Type:
    """A faulty type is `UNKNOWN`, which fits everything and so causes no second error."""
    if not isinstance(value, Word):
        quoted = isinstance(value, Atom) and value.kind == "string"
        hint = "TypeScript in quotes can only be a whole output" if quoted else "such as `String` or `List<String>`"
        _refuse(value, names, "a type", hint)
        return UNKNOWN
    type = _required_type(value, names)
    return Maybe(type, span=value.span) if value.optional else type


def _required_type(word: Word, names: Names) -> Type:
    name, span, report = word.text, word.span, names.report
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
        return _ranged(word, *word.bounds, names)
    elif name in _SCALARS:
        return Scalar(_SCALARS[name], span=span)
    elif names.resolve(word, "type"):
        return Named(name, span=span)
    return UNKNOWN


def _ranged(word: Word, low: Atom, high: Atom, names: Names) -> Type:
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


def _name(value: Value, names: Names) -> Word | None:
    if isinstance(value, Word) and value == Word(value.text):
        return value
    if isinstance(value, Atom) and value.kind == "string":
        return Word(value.text, span=value.span)
    _refuse(value, names, "one name", "")
    return None


def _refuse(value: Value, names: Names, wanted: str, hint: str) -> None:
    found = "a list" if isinstance(value, Values) else f"`{value.text[:40]}`"
    if isinstance(value, Atom) and value.kind == "string":
        found = f'the string "{value.text[:40]}"'
    elif isinstance(value, Word) and value != Word(value.text):
        found = "a type"
    names.report.error(DiagnosticCode.VALUE, value.span, f"expected {wanted}, but found {found}", hint)
