"""Tells a reviewer, or a request's script, why untrusted content stops a call, and where its values came from."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from axon.engine.catalogue import Action
from axon.engine.context import RunContext
from axon.engine.trust.call_trust import CallTrust
from axon.engine.trust.known_values import Atom, atoms_of
from axon.events import DoubtfulValue
from axon.values import Json

_LISTED_VALUES = 10
_VALUE_CHARACTERS = 120


@dataclass(frozen=True)
class Explanation:
    """Why untrusted content stops a call."""

    text: str
    doubtful: Sequence[DoubtfulValue]


def explain(ctx: RunContext, action: Action, arguments: list[Json], trust: CallTrust) -> Explanation:
    """The explanation for a call, with the arguments that `trust` was found for."""
    atoms_by_argument = _atoms_by_argument(action, arguments)
    doubtful = []
    for atom in trust.doubtful[:_LISTED_VALUES]:
        origin = ctx.labelled_content.origin_of(atom, ctx.log) or _unknown_origin(trust)
        names: list[str | None] = [name for name, atoms in atoms_by_argument.items() if atom in atoms]
        doubtful += [DoubtfulValue(argument=name, value=_cut(atom.value), origin=origin) for name in names or [None]]
    sentences = []
    if trust.steered_by:
        sentences.append(f"The model chose it after it was shown text that may derive from {trust.steered_by}.")
    sentences += map(_sentence, doubtful)
    if unlisted := len(trust.doubtful[_LISTED_VALUES:]):
        sentences.append(f"{unlisted:,} more values have no trusted origin.")
    return Explanation(" ".join(sentences), doubtful)


def _atoms_by_argument(action: Action, arguments: list[Json]) -> dict[str, Counter[Atom]]:
    """For each argument that is not `free`, the values that the call would lack without it."""
    tool = action.tool
    not_free = tool.with_changes(arguments, dict.fromkeys(action.free)) if action.free else arguments
    everything = Counter(atoms_of(not_free))
    return {name: everything - Counter(atoms_of(tool.with_changes(not_free, {name: None}))) for name in tool.parameters}


def _unknown_origin(trust: CallTrust) -> str:
    if trust.steered_by or not trust.derived_from:
        return "has no trusted origin"
    return f"was computed after untrusted content from {trust.derived_from}"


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
