"""What follows when a shield quarantines a call's result: its other items are held, and the model is told."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from axon.engine.catalogue import Action
from axon.engine.log import EventLog
from axon.events import Breached, Returned
from axon.position import Position
from axon.shields.items import items_of, with_items
from axon.tools.names import without_comments_or_layout
from axon.values import Json

REST = "restAfterQuarantine"
"""The name of the built-in that gives the items which were not set aside."""

_NAMED_ITEMS = 10
_LIST = re.compile(r"\[\s*\]|Array\s*<|\b(?:unknown|any|Json)\b")
_TUPLE = re.compile(r"\[(?!\s*\]|\s*\w+\s*:\s*string\s*\])")


def has_separable_items(action: Action) -> bool:
    """Whether a tool may give a list that keeps its type when an item is taken out. A tuple would not."""
    tool = action.tool
    result = tool.signature.partition("): ")[2]
    declared = without_comments_or_layout(" ".join([result, *tool.types.values()]))
    return bool(action.names and _LIST.search(declared)) and not _TUPLE.search(declared)


def rest_held_at(call: Position) -> Position:
    """Where the items that passed are held, outside the chain, until a script asks for them."""
    return call / "rest"


def reasons_held_at(call: Position) -> Position:
    """Where `SuspectItems.reasons` is held, for a flow."""
    return call / "reasons"


@dataclass(frozen=True)
class SuspectItems:
    """A quarantined value, with the findings on each item that is to blame, by its index."""

    value: Json
    findings: Mapping[int, Sequence[str]]

    @cached_property
    def _size(self) -> int:
        return len(items_of(self.value))

    @property
    def rest(self) -> Json:
        """What `restAfterQuarantine` gives: the value without these items, and a note on each."""
        others = set(range(self._size)) - self.findings.keys()
        notes: list[Json] = [
            f"Item {index + 1} of {self._size}: {'; '.join(findings)}" for index, findings in self.findings.items()
        ]
        return {"value": with_items(self.value, others), "setAside": notes}

    @property
    def summary(self) -> str:
        """What the call's error says of them."""
        named = [str(index + 1) for index in self.findings][:_NAMED_ITEMS]
        if len(self.findings) > _NAMED_ITEMS:
            named.append("…")
        count = f"{len(self.findings)} of {self._size} items"
        return f"It set aside {count} (number {', '.join(named)})."

    @property
    def reasons(self) -> Json:
        """For each item, its index and the findings on it."""
        return [[index, "; ".join(findings)] for index, findings in self.findings.items()]


def has_quarantined_result(log: EventLog, returned: Returned) -> bool:
    """Whether a call ran to its end, and a shield quarantined what it gave."""
    breaches = log.all(Breached, returned.at / "result")
    return returned.outcome == "withheld" and any(breach.policy == "quarantine" for breach in breaches)


def was_ended_by_quarantine(log: EventLog, script: Position, fault: str) -> bool:
    """Whether a script's fault is the error of one of its calls, whose arguments or result were quarantined."""
    for event in log.within(script):
        if isinstance(event, Returned) and event.at.is_child_of(script) and event.error and event.error in fault:
            first = Position(event.source or event.at)
            if any(isinstance(each, Breached) and each.policy == "quarantine" for each in log.within(first)):
                return True
    return False
