"""Reads numpy's scalars and arrays as Python's own values. It never imports numpy: a tool that has any has done so."""

import operator
import sys
import typing
from functools import reduce
from types import UnionType
from typing import Any

_FINER_THAN_DATETIME = ("ns", "ps", "fs", "as")


def without_numpy(value: object) -> object:
    """Returns a numpy scalar as a Python scalar, and an array as nested lists. Any other value stays as it is.

    Raises `ValueError` for a time or a duration that Python's types cannot hold.
    """
    numpy = sys.modules.get("numpy")
    if numpy is None or not isinstance(value, numpy.generic | numpy.ndarray):
        return value
    given: Any = value
    kind = given.dtype.kind
    if kind == "f":  # `tolist` leaves a long double as it is.
        return given.astype(float).tolist()
    if kind in "mM":
        return _exact_times(numpy, given).tolist()
    if given.dtype.names:  # `tolist` would make integers of the times among a record's fields.
        return _records(given)
    return given.tolist()


def _exact_times(numpy: Any, times: Any) -> Any:
    """Returns times or durations in a unit that `tolist` reads as such. In any other it gives bare integers."""
    exact = times
    if numpy.datetime_data(times.dtype)[0] in _FINER_THAN_DATETIME:
        exact = times.astype(f"{times.dtype.kind}8[us]")
        if ((exact != times) & ~numpy.isnat(times)).any():
            raise ValueError(f"a {times.dtype} is finer than a microsecond; round it, or make it a string")
    if any(isinstance(item, int) for item in exact.ravel().tolist()):
        raise ValueError(f"Python has no date or duration for a {times.dtype} like this; make it a string")
    return exact


def _records(records: Any) -> list[object]:
    """Returns a record as the list of its fields, and an array of them as nested lists."""
    if records.ndim:
        return [_records(record) for record in records]
    return [without_numpy(records[name]) for name in records.dtype.names]


def without_numpy_types(hint: Any) -> Any:
    """Returns a result's annotation with Python's types for numpy's, such as `dict[str, int]` for one of `int64`."""
    numpy = sys.modules.get("numpy")
    if numpy is None:
        return hint
    origin = typing.get_origin(hint) or hint
    if origin is numpy.ndarray or origin is getattr(sys.modules.get("numpy.typing"), "NDArray", numpy.ndarray):
        return list[Any]  # The annotation seldom says how many dimensions there are.
    if isinstance(origin, type) and issubclass(origin, numpy.generic):
        python_types = {numpy.bool_: bool, numpy.integer: int, numpy.floating: float, numpy.str_: str}
        return next((python for scalar, python in python_types.items() if issubclass(origin, scalar)), hint)
    arguments = typing.get_args(hint)
    changed = tuple(map(without_numpy_types, arguments))
    if all(map(operator.is_, arguments, changed)):
        return hint
    if origin is UnionType:
        return reduce(operator.or_, changed)
    return origin[changed]
