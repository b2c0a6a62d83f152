"""Works out the value of a flow's expression."""

import json
import math
import operator
from collections.abc import Mapping
from fractions import Fraction
from functools import partial
from typing import Any, TypeGuard, assert_never

from axon.errors import DeclarationError
from axon.lang.program import Binary, Constant, Entries, Expression, Items, Member, TextLiteral, Total, Unary, Variable
from axon.lang.types import describe, instant
from axon.values import MAX_SAFE_INTEGER, MAX_VALUE_BYTES, Json

_ORDER = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "%": operator.mod}


def evaluate(expression: Expression, variables: Mapping[str, Json], *, decimal: bool = False) -> Json:
    """Returns the expression's value. Raises `DeclarationError`, with the file and the line, if it has none.

    `variables` holds the parameters, the variables and, under each finished step's name, its output.
    With `decimal`, arithmetic takes each number as it is written, so that 0.7 * 3 is 2.1.
    """
    value_of = partial(evaluate, variables=variables, decimal=decimal)
    is_true = partial(holds, variables=variables, decimal=decimal)
    match expression:
        case Constant(value):
            return value
        case TextLiteral(parts):
            return _bounded("".join(_text(value_of(part)) for part in parts), expression)
        case Items(items):
            return [value_of(item) for item in items]
        case Entries(entries):
            return {key: value_of(item) for key, item in entries}
        case Variable(name):
            if name not in variables:
                raise _fault(expression, f"`{name}` has no value yet")
            return variables[name]
        case Total():
            if expression.variable not in variables:
                raise _fault(expression, f"`{expression.text}` is unknown, since some call's amount cannot be read")
            return variables[expression.variable]
        case Member(owner):
            return _member(value_of(owner), expression)
        case Unary("not", operand):
            return not is_true(operand)
        case Unary(_, operand):
            number = value_of(operand)
            if not _is_number(number):
                raise _fault(expression, f"`-` needs a number, but got {describe(number)}")
            return -number
        case Binary("and", left, right):
            return is_true(left) and is_true(right)
        case Binary("or", left, right):
            return is_true(left) or is_true(right)
        case Binary(_, left, right):
            return _apply(expression, value_of(left), value_of(right), decimal=decimal)
        case _:
            assert_never(expression)


def holds(condition: Expression, variables: Mapping[str, Json], *, decimal: bool = False) -> bool:
    """Returns the value of an `if`'s condition. Nothing but true and false counts as either."""
    value = evaluate(condition, variables, decimal=decimal)
    if not isinstance(value, bool):
        raise _fault(condition, f"a condition must be true or false, but this is {describe(value)}")
    return value


def elements(items: Expression, variables: Mapping[str, Json]) -> list[Json]:
    """Returns the list that a `for` goes through."""
    value = evaluate(items, variables)
    if not isinstance(value, list):
        raise _fault(items, f"`for` needs a list, but this is {describe(value)}")
    return value


def _member(owner: Json, member: Member) -> Json:
    if isinstance(owner, dict):
        if member.name in owner or member.optional:
            return owner.get(member.name)
        raise _fault(member, f"this object has no field `{member.name}`; test for it with `!= null`")
    if isinstance(owner, list | str) and member.name == "length":
        return len(owner)
    raise _fault(member, f"{describe(owner)} has no field `{member.name}`")


def _apply(at: Binary, left: Json, right: Json, *, decimal: bool) -> Json:
    sign = at.operator
    match left, right:
        case _ if sign in ("==", "!="):
            return _equal(left, right) == (sign == "==")
        case _, list(items) if sign == "in":
            return any(_equal(left, item) for item in items)
        case str(part), str(whole) if sign == "in":
            return part in whole
        case str(first), str(second) if sign in _ORDER:
            times: tuple[Any, Any] = instant(first), instant(second)
            if all(times):
                return bool(_ORDER[sign](*times))
            return bool(_ORDER[sign](first, second))
        case str(first), str(second) if sign == "+":
            return _bounded(first + second, at)
        case list(head), list(tail) if sign == "+":
            return _bounded(head + tail, at)
    if sign == "in" or not (_is_number(left) and _is_number(right)):
        raise _fault(at, f"`{sign}` does not work on {describe(left)} and {describe(right)}")
    if sign in _ORDER:
        return bool(_ORDER[sign](left, right))
    return _calculate(at, left, right, decimal=decimal)


def _calculate(at: Binary, left: float, right: float, *, decimal: bool) -> float:
    if right == 0 and at.operator in ("/", "%"):
        raise _fault(at, "this divides by zero")
    calculate = _ARITHMETIC[at.operator]
    result: float = calculate(left, right)
    if decimal and abs(result) <= MAX_SAFE_INTEGER and math.isfinite(right):
        result = float(calculate(Fraction(str(left)), Fraction(str(right))))
    may_be_rounded = isinstance(result, float) and abs(result) == MAX_SAFE_INTEGER  # 2^53 + 1 rounds to it.
    if may_be_rounded or abs(result) > MAX_SAFE_INTEGER or math.isnan(result):
        raise _fault(at, "the result is past 2^53, where numbers are no longer exact")
    if result == int(result):
        return int(result)
    return result


def _equal(left: Json, right: Json) -> bool:
    # Python's own `==` takes true for 1.
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(_equal, left, right))
    if isinstance(left, dict) and isinstance(right, dict):
        return all(_equal(left.get(key), right.get(key)) for key in left.keys() | right.keys())
    return left == right and isinstance(left, bool) == isinstance(right, bool)


def _is_number(value: Json) -> TypeGuard[int | float]:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _text(value: Json) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False)


def _bounded(value: str | list[Json], at: Expression) -> Json:
    if len(value) > MAX_VALUE_BYTES:
        raise _fault(at, f"this value is larger than the limit of {MAX_VALUE_BYTES // 2**20} MiB")
    return value


def _fault(at: Expression, message: str) -> DeclarationError:
    return DeclarationError(f"{at.span}: {message}.")
