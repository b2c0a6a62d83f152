"""Puts what crosses the gate before the shields in force, and carries out their policy."""

import re
from collections.abc import Sequence
from functools import partial

from axon.engine import prompts
from axon.engine.billing import complete
from axon.engine.context import ActiveShield, RunContext
from axon.engine.replies import without_reasoning
from axon.engine.stops import Blocked
from axon.events import Breached, Escalated
from axon.models.model import Message
from axon.shields.findings import Crossing, Evidence
from axon.values import Json

_FINAL = ("halt", "deflect", "quarantine")
_STRICTEST_FIRST = (*_FINAL, "sanitize_and_retry", "escalate")
_BY_THE_MODEL = ("reply", "arguments", "memory_write", "output")
_PROBABILITY = re.compile(r"\W*(0(?:\.\d+)?|1(?:\.0+)?)\W*")


class Withheld(Exception):
    """The content goes no further, but the run does. `free`: the shield's own `max_retries` bounds the repairs."""

    def __init__(self, message: str, *, free: bool = False) -> None:
        super().__init__(message)
        self.free = free


def holds(lane: RunContext, at: str, crossing: Crossing) -> bool:
    """Whether the content at this crossing was stopped or went to a reviewer, so that `screen` needs it no more."""
    place = f"{at}/{crossing}"
    return bool(lane.record.find(Escalated, place) or _final_breaches(lane, place))


def _final_breaches(lane: RunContext, place: str) -> list[tuple[ActiveShield, Breached]]:
    """A stop that is on record stands. A second reply, or a judge's second opinion, must not undo it."""
    final = [breach for breach in lane.record.all(Breached, place) if breach.policy in _FINAL]
    return [(layer, breach) for layer in lane.layers for breach in final if breach.shield == layer.shield.name]


def redacted(lane: RunContext, value: Json) -> Json:
    for layer in lane.layers:
        value = layer.scanner.redact(value)
    return value


async def screen(lane: RunContext, at: str, crossing: Crossing, value: Json, computed: Sequence[Json] = ()) -> Json:
    """Gives the value as it may go on, or raises `Withheld` or a stop. `computed` is evidence not yet recorded."""
    if not lane.layers:
        return value
    place = f"{at}/{crossing}"
    if question := lane.record.find(Escalated, place):
        return await _reviewed(lane, question)
    clean = redacted(lane, value)
    lane.record.tainted |= clean != value
    if not (breaches := _final_breaches(lane, place) or await _scan(lane, place, crossing, clean, computed)):
        return clean
    layer, breach = min(breaches, key=lambda found: _STRICTEST_FIRST.index(found[1].policy))
    for _, each in breaches:
        if each not in lane.record.all(Breached, place):
            lane.note(each)
    message = f"The shield {breach.shield} stopped the {crossing.replace('_', ' ')}: {'; '.join(breach.findings)}."
    match layer.shield.on_breach:
        case "quarantine":
            raise Withheld(message)
        case "escalate":
            await lane.record.hold(place, clean)
            return await _reviewed(lane, Escalated(place, lane.at, "breach", message))
        case "sanitize_and_retry" if crossing not in _BY_THE_MODEL:
            for layer, _ in breaches:
                clean = layer.scanner.mask(clean)
            if await _scan(lane, place, crossing, clean, computed):
                raise Withheld(message)
            return clean
        case "sanitize_and_retry" if _repairs(lane, layer) <= layer.shield.max_retries:
            raise Withheld(f"{message} Write it again without that.", free=True)
        case "deflect":
            raise layer.latch.trip(Blocked(layer.lane, message, layer.shield.deflect_message))
        case _:
            raise layer.latch.trip(Blocked(layer.lane, message))


async def screen_or_note(lane: RunContext, at: str, crossing: Crossing, value: Json) -> Json:
    """As `screen`, with a note standing in for what is withheld."""
    try:
        return await screen(lane, at, crossing, value)
    except Withheld as withheld:
        return f"[{withheld}]"


async def _reviewed(lane: RunContext, question: Escalated) -> Json:
    decision = lane.decision(question)
    if decision.verdict != "approve":
        raise Withheld(f"{question.message} A reviewer refused it. {decision.value or ''}".strip())
    return await lane.record.held(question.at)


async def _scan(
    lane: RunContext, place: str, crossing: Crossing, value: Json, computed: Sequence[Json]
) -> list[tuple[ActiveShield, Breached]]:
    breaches = []
    for layer in lane.layers:
        evidence = layer.dossier.evidence(computed) if layer.scanner.reads_evidence(crossing) else Evidence()
        if found := await layer.scanner.scan(value, crossing, evidence, partial(_judge, lane, f"{place}/judge")):
            findings = [f"{finding.scan} ({finding.reason})" for finding in found]
            breaches.append((layer, Breached(place, layer.shield.name, crossing, findings, layer.shield.on_breach)))
    return breaches


def _repairs(lane: RunContext, layer: ActiveShield) -> int:
    breaches = (e for e in lane.record.under(layer.lane) if isinstance(e, Breached) and e.shield == layer.shield.name)
    return len({breach.at for breach in breaches if breach.crossing in _BY_THE_MODEL})


async def _judge(lane: RunContext, at: str, question: str, content: Json) -> float:
    """Its reply may quote the content, so only its bill is recorded."""
    model = lane.supply.model
    await model.prepare()
    messages = [Message("user", prompts.fill("judge", question=question, content=prompts.data("content", content)))]
    completion, starved = await complete(lane, at, messages, model.input_bound(messages))
    if starved:
        raise starved
    if not (found := _PROBABILITY.fullmatch(without_reasoning(completion.text).rpartition("</think>")[2])):
        raise ValueError("the judge gave no probability")
    return float(found[1])
