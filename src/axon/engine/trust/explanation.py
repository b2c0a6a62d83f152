"""Tells a reviewer, or a request's script, why untrusted content stops a call, and where its values came from."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from axon.engine.context import RunContext
from axon.engine.trust.call_trust import CallTrust
from axon.engine.trust.known_values import Atom, atoms_of
from axon.events import DoubtfulValue, Event, Returned, Started, Untrusted
from axon.position import ROOT, Position
from axon.values import Json

_LISTED_VALUES = 10
_VALUE_CHARACTERS = 120


@dataclass(frozen=True)
class Explanation:
    """Why untrusted content stops a call."""

    text: str
    doubtful: Sequence[DoubtfulValue]


class _Content(NamedTuple):
    """A labelled input or result."""

    label: Untrusted
    value: Json
    tool: str | None


def explain(ctx: RunContext, trust: CallTrust, named: Mapping[str, Json]) -> Explanation:
    """The explanation for a call whose arguments by name are `named`."""
    contents = [content for events in (ctx.log.within(ROOT), *ctx.log.earlier) for content in _contents(events)]
    contents.sort(key=lambda content: content.label.reason not in ("tool", "input"))
    doubtful = [
        DoubtfulValue(
            argument=_argument_with(atom, named), value=_cut(atom.value), origin=_origin(atom, contents, trust)
        )
        for atom in trust.doubtful[:_LISTED_VALUES]
    ]
    sentences = []
    if trust.steered_by:
        sentences.append(f"The model had been shown untrusted content from {trust.steered_by} before it chose this.")
    sentences += map(_sentence, doubtful)
    if unlisted := len(trust.doubtful) - len(doubtful):
        sentences.append(f"{unlisted:,} more values have no trusted origin.")
    return Explanation(" ".join(sentences), doubtful)


def _contents(events: Sequence[Event]) -> Iterator[_Content]:
    labels: dict[Position, Untrusted] = {}
    for event in events:
        match event:
            case Untrusted():
                labels.setdefault(event.at, event)
            case Returned() if event.at in labels:
                yield _Content(labels[event.at], [event.value, event.error], event.tool)
            case Started():
                if label := labels.get(event.at):
                    yield _Content(label, event.input, None)
                if label := labels.get(event.at / "memories"):
                    yield _Content(label, list(event.memories), None)


def _origin(atom: Atom, contents: Sequence[_Content], trust: CallTrust) -> str:
    for label, value, tool in contents:
        if not _holds(value, atom):
            continue
        if tool and label.reason in ("derived", "steered"):
            return f"came from {tool}, after untrusted content from {label.source}"
        return f"came from {label.source}, which is untrusted"
    if trust.steered_by:
        return "has no trusted origin"
    return "was computed, and has no trusted origin"


def _holds(value: Json, atom: Atom) -> bool:
    """Whether the atom stands anywhere in a value. This only words a question, so a part of a word will do."""
    text = str(atom.value)
    return any(each.value == atom.value or text in str(each.value) for each in atoms_of(value))


def _argument_with(atom: Atom, named: Mapping[str, Json]) -> str | None:
    for name, value in named.items():
        if any(str(each.value) == str(atom.value) or each.value == atom.value for each in atoms_of(value)):
            return name
    return None


def _cut(value: str | float) -> str | float:
    if isinstance(value, str) and len(value) > _VALUE_CHARACTERS:
        return f"{value[:_VALUE_CHARACTERS]}…"
    return value


def _quoted(value: str | float) -> str:
    """A value as JSON, in which no character is hidden, turns the text around, or starts a span of code."""
    characters = json.dumps(value, ensure_ascii=False)
    return "".join(each if each.isprintable() and each != "`" else f"\\u{ord(each):04x}" for each in characters)


def _sentence(doubtful: DoubtfulValue) -> str:
    value = _quoted(doubtful["value"])
    if doubtful["argument"] is None:
        return f"The value {value} {doubtful['origin']}."
    return f"The value {value} in `{doubtful['argument']}` {doubtful['origin']}."
