"""Checks on the JSON that goes into a tool and comes out of it."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any

from axon.tools.names import is_identifier, string_literal
from axon.tools.tool import OutcomeUnknown
from axon.values import MAX_SAFE_INTEGER, MAX_VALUE_BYTES, MAX_VALUE_DEPTH, Json

if TYPE_CHECKING:
    from jsonschema_rs import Validator

MAX_COMPLAINTS = 10
ROUNDED_INTEGER = "holds an integer of 2^53 or more, which a script cannot state exactly"

_MAX_COMPLAINT_LENGTH = 300
_MAX_PATH_STEPS = 12
_SAFE_RANGE = {"exclusiveMinimum": -MAX_SAFE_INTEGER, "exclusiveMaximum": MAX_SAFE_INTEGER}


class SchemaCheck:
    """A check of values against one JSON Schema, which is compiled at its first use."""

    def __init__(self, schema: Mapping[str, Any]) -> None:
        self._schema = schema

    @cached_property
    def _with_safe_integers(self) -> "SchemaCheck":
        return SchemaCheck(_bound_integers(self._schema))

    @cached_property
    def _validator(self) -> "Validator | None":
        import jsonschema_rs

        try:
            return jsonschema_rs.validator_for(
                dict(self._schema), offline=True, validate_formats=False, mask="the value"
            )
        except (ValueError, jsonschema_rs.ReferencingError):
            # A schema that is itself at fault must not make its tool unusable. The tool can still refuse the value.
            return None

    def complaints(self, value: Json, name: str) -> str:
        """Returns what is wrong with the value called `name`, or "". It never quotes the value, which may be secret."""
        if complaints := self._violations(value, name):
            return complaints
        # To JSON Schema, 1e22 is an integer. As one, it has lost digits.
        has_large_float = any(isinstance(number, float) for number in large_numbers(value))
        if has_large_float and self._with_safe_integers._violations(value, name):
            return f"{name} {ROUNDED_INTEGER}"
        return ""

    def _violations(self, value: Json, name: str) -> str:
        try:
            if self._validator is None or self._validator.is_valid(value):
                return ""
            errors = islice(self._validator.iter_errors(value), MAX_COMPLAINTS)
            return "; ".join(f"{value_path(name, error.instance_path)}: {_shorten(error.message)}" for error in errors)
        except ValueError as error:  # Half of a surrogate pair, which is no text.
            return f"{name}: {error}"


def value_path(name: str, steps: Iterable[str | int]) -> str:
    """Returns the JavaScript expression for a part of the value called `name`, such as `order.items[0]`."""
    path = name
    for step in steps:
        if isinstance(step, int):
            path += f"[{step}]"
        elif is_identifier(step):
            path += f".{step}"
        else:
            path += f"[{string_literal(step)}]"
    return path


def flaw(value: object, name: str) -> str:
    """Returns why a script could not receive `value` unchanged, or "". It never quotes a refused number."""
    if found := _find_flaw(value, depth=0):
        problem, steps = found
        return f"{value_path(name, reversed(steps[-_MAX_PATH_STEPS:]))} {problem}"
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    if len(text.encode(errors="replace")) > MAX_VALUE_BYTES:
        return f"{name} is over the limit of {MAX_VALUE_BYTES >> 20} MB"
    return ""


def large_numbers(value: Json) -> Iterator[float]:
    """Yields each number in `value` whose magnitude is 2^53 or more."""
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, dict):
            pending += item.values()
        elif isinstance(item, list):
            pending += item
        elif isinstance(item, int | float) and abs(item) >= MAX_SAFE_INTEGER:
            yield item


def result_refused(reason: str) -> OutcomeUnknown:
    """Returns the error for a call that ran, but whose result cannot be given to the script."""
    return OutcomeUnknown(f"The tool ran, but its result was refused: {reason}.")


def _find_flaw(value: object, depth: int) -> tuple[str, list[str | int]] | None:
    """Returns the first problem in `value`, and the steps that lead to it, innermost first."""
    if isinstance(value, dict | list):
        if depth >= MAX_VALUE_DEPTH:
            return f"is nested more than {MAX_VALUE_DEPTH} deep", []
        items = value.items() if isinstance(value, dict) else enumerate(value)
        for step, item in items:
            if type(item) is not str and (found := _find_flaw(item, depth + 1)):
                problem, steps = found
                return problem, [*steps, step]
    elif isinstance(value, int) and abs(value) > MAX_SAFE_INTEGER:
        return "is an integer past 2^53, which a script would round; it has to be a string", []
    elif isinstance(value, float) and not math.isfinite(value):
        return "is NaN or infinite, which JSON cannot carry", []
    return None


def _bound_integers(schema: Any) -> Any:
    """Returns a copy of a JSON Schema in which each integer must lie under 2^53."""
    if isinstance(schema, list):
        return [_bound_integers(part) for part in schema]
    if not isinstance(schema, Mapping):
        return schema
    copy = {key: _bound_integers(part) for key, part in schema.items()}
    kinds = schema.get("type")
    if kinds == "integer" or (isinstance(kinds, list) and "integer" in kinds and "number" not in kinds):
        copy["allOf"] = [*copy.get("allOf", ()), _SAFE_RANGE]
    return copy


def _shorten(text: str) -> str:
    if len(text) <= _MAX_COMPLAINT_LENGTH:
        return text
    half = _MAX_COMPLAINT_LENGTH // 2
    return f"{text[:half]} … {text[-half:]}"
