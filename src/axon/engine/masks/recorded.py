"""Compares the masked arguments of a call with those on record. An older Axon recorded masks with no numbers."""

from dataclasses import replace
from typing import cast

from axon.engine.log import EventLog
from axon.events import Called, Escalated
from axon.position import Position
from axon.shields.masks import without_numbers
from axon.values import Json, canonical


def without_mask_numbers(called: Called) -> Called:
    """The event with the arguments that the script wrote, and with no numbers in their masks."""
    return replace(called, arguments=cast(list[Json], without_numbers(called.as_written)), written=None)


def as_first_recorded(log: EventLog, at: Position, masked: list[Json]) -> list[Json] | None:
    """The arguments of the call at `at` in their recorded form, if it was begun or a reviewer was asked about it."""
    for event in log.within(at):
        match event:
            case Called() if event.at == at:
                return _in_form_of(event.as_written, masked)
            case Escalated(reason="approval" | "doubt") if event.at.is_child_of(at):
                return _in_form_of(list(event.arguments), masked)
    return None


def _in_form_of(recorded: list[Json], masked: list[Json]) -> list[Json]:
    if canonical(recorded) == canonical(without_numbers(masked)):
        return recorded
    return masked
