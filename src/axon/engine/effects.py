"""Remembers an agent's side effects, so that a rewritten script or a retry does not cause them twice."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Literal, TypeAlias

from axon.engine import prompts
from axon.engine.catalogue import Action
from axon.engine.record import Record
from axon.events import Called, Escalated, Event, Returned, Reviewed
from axon.values import Json, canonical

_Key: TypeAlias = tuple[str, str]
_LISTED = 20


class Effects:
    def __init__(self, record: Record, lane: str, actions: Mapping[str, Action]) -> None:
        self._record, self._actions = record, actions
        self._keys: dict[str, _Key] = {}
        self._results: dict[_Key, dict[str, Returned | None]] = defaultdict(dict)
        """The positions of equal calls, in the order in which they began, with the results of those that worked."""
        self._doubts: dict[_Key, set[str]] = defaultdict(set)
        self._unclaimed: dict[tuple[str, _Key], Iterator[Returned]] = {}
        """For each script, the results from before it that its next equal calls get."""
        for event in record.under(lane):
            if isinstance(event, Called) and event.lane == lane and not event.read_only:
                self.began(event)
                # A child that was stopped before it did anything is simply called again.
                if not event.child or acted(record.under(event.at)):
                    self._doubts[self._keys[event.at]].add(event.at)
            elif isinstance(event, Returned):
                self.ended(event)

    def _key(self, tool: str, arguments: Sequence[Json]) -> _Key:
        action = self._actions.get(tool)
        return action.identity if action else tool, canonical(list(arguments))

    def began(self, call: Called) -> None:
        if not call.read_only:
            key = self._keys[call.at] = self._key(call.tool, call.arguments)
            self._results[key][call.at] = None
            self._doubts[key].discard(call.at)
            if self._record.find(Reviewed, f"{call.at}/doubt0"):
                self._doubts[key].clear()

    def ended(self, returned: Returned) -> None:
        if key := self._keys.get(returned.at):
            self._doubts[key].discard(returned.at)
            if returned.outcome == "ok":
                self._results[key][returned.at] = returned
            elif returned.outcome == "unknown":
                self._doubts[key].add(returned.at)

    def earlier(
        self, at: str, tool: str, arguments: Sequence[Json], *, again: bool
    ) -> Returned | Literal["doubt"] | None:
        """What stands in for the call at `at`, if anything. Ask once for each call of a script, in order."""
        key, script = self._key(tool, arguments), at.rpartition("/")[0] + "/"
        if not again:
            if (script, key) not in self._unclaimed:
                before = takewhile(lambda call: not call[0].startswith(script), self._results[key].items())
                self._unclaimed[script, key] = iter([returned for _, returned in before if returned])
            if nth := next(self._unclaimed[script, key], None):
                return nth
        # A call of this script that a crash left open gets its own question, and its twin was meant to run too.
        doubted = any(not call.startswith(script) or self._record.find(Returned, call) for call in self._doubts[key])
        # A question stands, though the answer to another may have settled the doubt.
        return "doubt" if doubted or self._record.find(Escalated, f"{at}/doubt0") else None


def acted(events: Iterable[Event]) -> bool:
    return any(isinstance(event, Called) and not event.read_only and not event.child for event in events)


def listing(events: Sequence[Event], lane: str, *, reads: bool = False, size: int = 200) -> list[str]:
    """A line for each call that a lane made, with its result, for the model."""
    results = {event.at: event for event in events if isinstance(event, Returned)}
    lines = []
    for call in events:
        if isinstance(call, Called) and call.lane == lane and (reads or not call.read_only):
            result = results.get(call.at)
            if result is None or result.outcome != "raised":
                outcome = _brief(result.value, size) if result and result.outcome == "ok" else "outcome unknown"
                lines.append(f"{call.tool}({_brief(list(call.arguments), 200)[1:-1]}) -> {outcome}")
    return lines


def already_run(events: Sequence[Event], lane: str) -> str:
    lines = listing(events, lane)
    if len(lines) > _LISTED:
        lines = [f"… {len(lines) - _LISTED:,} earlier calls, and:", *lines[-_LISTED:]]
    return prompts.fill("already_run", calls=prompts.data("calls", "\n".join(lines))) if lines else ""


def _brief(value: Json, size: int) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= size else f"{text[:size]}…{text[-1]}"
