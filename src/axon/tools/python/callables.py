"""Looks through the kinds of callable that can be a tool: functions, methods, partials, wrappers and objects."""

import functools
import inspect
import os
import re
import sys
from collections.abc import Callable
from typing import Any

_START_OF_A_WORD = re.compile("(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


def layers_of(function: Callable[..., object]) -> list[Any]:
    """Returns a callable, and then each one that it hands a call on to. The last is the one that does the work."""
    layers: list[Any] = [function]
    while True:
        last = layers[-1]
        if isinstance(last, functools.partial):
            inner = last.func
        elif hasattr(last, "__wrapped__"):
            inner = last.__wrapped__
        elif is_callable_object(last):
            inner = last.__call__
        else:
            return layers
        if any(inner is layer for layer in layers):
            return layers
        layers.append(inner)


def is_callable_object(value: object) -> bool:
    """Whether `value` is an instance of a class that defines `__call__` in Python."""
    return callable(value) and not isinstance(value, type) and inspect.isfunction(type(value).__call__)


def name_of(function: Callable[..., object]) -> str | None:
    """Returns a callable's name, or None if it has none. An instance of `SearchOrders` is `search_orders`."""
    for layer in layers_of(function):
        name = getattr(layer, "__name__", None)
        if isinstance(name, str):
            return name
        if is_callable_object(layer) and not hasattr(layer, "__wrapped__"):
            return _START_OF_A_WORD.sub("_", type(layer).__name__).lower()
    return None


def doc_of(function: Callable[..., object]) -> str:
    """Returns a callable's docstring. An object has that of its `__call__`, or else that of its class."""
    layers = layers_of(function)
    if isinstance(function, functools.partial) and "__doc__" in vars(function):
        return inspect.getdoc(function) or ""
    if len(layers) > 1 and is_callable_object(layers[-2]) and not hasattr(layers[-2], "__wrapped__"):
        cls = type(layers[-2])
        doc = layers[-1].__doc__ or cls.__doc__ or ""
        is_generated = doc.startswith(f"{cls.__name__}(")  # A dataclass lists its fields' defaults there.
        return "" if is_generated else inspect.cleandoc(doc)
    return inspect.getdoc(layers[-1]) or ""


def signature_of(function: Callable[..., object]) -> inspect.Signature:
    """Returns a callable's signature. Raises `TypeError` or `ValueError` if it has none."""
    if isinstance(function, functools.partial):
        # After `update_wrapper`, a partial would claim the parameters that it has bound.
        return inspect.signature(functools.partial(function.func, *function.args, **function.keywords))
    return inspect.signature(function)


def bound_keywords(function: Callable[..., object]) -> frozenset[str]:
    """Returns the names of the arguments that partials have bound by keyword."""
    partials = [layer for layer in layers_of(function) if isinstance(layer, functools.partial)]
    return frozenset(name for partial in partials for name in partial.keywords)


def origin_of(function: Callable[..., object]) -> object:
    """Returns a value that is equal only for the same callable. An object itself may not be hashable.

    An application that imports a tool file gets copies of its functions. A copy has the origin of its original.
    """
    if inspect.ismethod(function) and (place := _place_of(function.__self__)):
        return *place, function.__name__
    if place := _place_of(function):
        return place
    if is_callable_object(function):
        return type(function).__call__.__get__(function)
    return function


def _place_of(value: object) -> tuple[str, str] | None:
    """Returns the file that defines a function or an object's class, and the name that `value` has there, if any."""
    module = sys.modules.get(str(getattr(value, "__module__", "")))
    names = dict(getattr(module, "__dict__", {}))
    for name, each in names.items():
        if each is value and names.get("__file__"):
            return os.path.realpath(names["__file__"]), name
    return None
