"""Reads from pydantic's core schemas the constraints that its JSON Schemas leave out."""

import json
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from pydantic_core import to_jsonable_python

BOUNDS = {
    "ge": "minimum",
    "gt": "exclusiveMinimum",
    "le": "maximum",
    "lt": "exclusiveMaximum",
    "multiple_of": "multipleOf",
    "max_digits": "maxDigits",
    "decimal_places": "decimalPlaces",
}
"""For each of pydantic's names for a bound, the name that the model is shown."""

_BOUNDED_TEXTS = ("decimal", "date", "time", "datetime", "timedelta")
_TIME_ZONES = {"aware": "with a UTC offset", "naive": "without a UTC offset"}


def notes_on(node: Mapping[str, Any]) -> list[str]:
    """Returns a phrase for each constraint of one node that JSON Schema has no keyword for."""
    notes: list[str] = []
    if node["type"] in _BOUNDED_TEXTS:
        notes += bounds_in(node)
    if when := node.get("now_op"):
        notes.append(f"in the {when}")
    if zone := _TIME_ZONES.get(node.get("tz_constraint", "")):
        notes.append(zone)
    if schemes := node.get("allowed_schemes"):
        notes.append(f"schemes: {' | '.join(schemes)}")
    if node["type"] == "named-tuple":
        notes.append(f"items: [{', '.join(field['name'] for field in node['fields'])}]")
    return notes


def bounds_in(holder: Mapping[str, Any]) -> Iterator[str]:
    """Yields a phrase for each bound that `holder` has under pydantic's name."""
    for key, name in BOUNDS.items():
        bound = holder.get(key)
        if isinstance(bound, Decimal):
            yield f"{name}: {bound:f}"
        elif bound is not None:
            yield f"{name}: {json.dumps(to_jsonable_python(bound))}"


def member_names(enum: Mapping[str, Any]) -> list[str]:
    """Returns what the values of an enum's node stand for, if they are numbers, which say nothing themselves."""
    return [f"{member.value}: {member.name}" for member in enum["members"] if type(member.value) in (int, float)]
