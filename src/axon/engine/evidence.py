"""Sorts what a run has seen by who vouches for it, for the `hallucination` scan."""

from collections.abc import Sequence

from axon.engine.lane import Layer
from axon.engine.record import Record
from axon.events import Answered, Called, Checked, Continued, Observed, Returned, Started
from axon.shields.findings import CLAIMED, Crossing, Evidence
from axon.values import Json


def gather(record: Record, layer: Layer, crossing: Crossing, unrecorded: Sequence[Json]) -> Evidence:
    if "hallucination" not in layer.shield.scan or crossing not in CLAIMED:
        return Evidence()
    given: list[Json] = []
    computed = list(unrecorded)
    scripts: list[str] = []
    for events in (*(() if layer.lane else record.earlier), record.under(layer.lane)):
        children, scripted = set(), set()
        for event in events:
            match event:
                case Started():
                    # A child's input and its answer are a model's word, and no evidence.
                    given += [event.goal, *event.memories, event.input if event.at == layer.lane else None]
                case Called(child=True):
                    children.add(event.at)
                case Returned(outcome="ok" | "raised") if event.at not in children:
                    given.append(event.error or event.value)
                case Continued():
                    given.append(event.guidance)
                case Checked():
                    scripts.append(event.source)
                    scripted.add(event.at)
                case Observed():
                    computed.append(event.text)
                case Answered() if event.at in scripted:
                    computed += [event.logs, event.value]
    return Evidence(given, computed, scripts)
