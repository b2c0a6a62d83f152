"""Turns the rows of one claim on a run into spans and metrics, under OpenTelemetry's GenAI conventions."""

import hashlib
import json
import time
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import accumulate

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import Decision
from opentelemetry.trace import NonRecordingSpan, Span, SpanContext, SpanKind, StatusCode, TraceFlags

from axon import events
from axon.engine import prompts
from axon.events import Accepted, Asked, Billed, Called, Claimed, Ended, Event, Replied, Returned, Started, Voted
from axon.journal.chain import Row
from axon.journal.lease import Lease
from axon.values import Json

CONTENT_CHARACTERS = 16_000

_TOKEN_BUCKETS = [4.0**n for n in range(14)]
_SECOND_BUCKETS = [0.01 * 2**n for n in range(14)]
_FAILURES = ("failed", "exhausted", "blocked")
_NOTED: Mapping[type[Event], tuple[str, ...]] = {
    events.Rejected: (),
    events.HeldBack: ("reason", "tool"),
    events.Stalled: ("reason", "policy"),
    events.Breached: ("shield", "crossing", "policy"),
    events.Escalated: ("reason", "tool"),
    events.Counted: ("quorum", "reached"),
}
"""What becomes an event on a span, with those of its fields that can hold no content."""

_first_of: ContextVar[str | None] = ContextVar("first_of", default=None)


class RunIds(RandomIdGenerator):
    """A run's trace and its first span are named after the run, so that any process can add to them."""

    def generate_trace_id(self) -> int:
        return _number(run, 16) if (run := _first_of.get()) else super().generate_trace_id()

    def generate_span_id(self) -> int:
        return _number(run, 8) if (run := _first_of.get()) else super().generate_span_id()


class Instruments:
    def __init__(self, tracing: TracerProvider, metering: MeterProvider, *, content: bool) -> None:
        self.tracer, self.sampler, self.content = tracing.get_tracer("axon"), tracing.sampler, content
        meter = metering.get_meter("axon")
        self.tokens = meter.create_histogram(
            "gen_ai.client.token.usage", "{token}", explicit_bucket_boundaries_advisory=_TOKEN_BUCKETS
        )
        self.duration = meter.create_histogram(
            "gen_ai.client.operation.duration", "s", explicit_bucket_boundaries_advisory=_SECOND_BUCKETS
        )
        self.runs = meter.create_counter("axon.runs", "{run}")
        self.cost = meter.create_counter("axon.cost")
        self.breaches = meter.create_counter("axon.shield.breaches", "{breach}")


@dataclass
class _Open:
    """`labels` are the attributes that are few enough for metrics. `end` is set once it is known."""

    span: Span
    labels: dict[str, str]
    start: int
    end: int | None = None


class Tracing:
    """Holds only the spans that are open. Lanes that an earlier claim left unfinished reopen when work goes on."""

    def __init__(self, instruments: Instruments, lease: Lease) -> None:
        self._to, self._run = instruments, lease.run
        self._claimed = _moment(lease.rows[-1])
        self._open: dict[str, list[_Open]] = {}
        self._unfinished: dict[str, list[Started | Called]] = {}
        history = [row.event for row in lease.rows]
        for event in history:
            if event.at and (isinstance(event, Started) or (isinstance(event, Called) and event.child)):
                self._unfinished.setdefault(event.at, []).append(event)
            elif isinstance(event, Returned | Voted):
                self._unfinished.pop(event.at, None)
        accepted = history[0]
        assert isinstance(accepted, Accepted)
        self._name = accepted.name
        self._shared = {"axon.run.id": lease.run, "axon.tenant": accepted.tenant}
        self._shared |= {"gen_ai.conversation.id": accepted.session} if accepted.session else {}
        first = _first_of.set(lease.run if not lease.lane and history.count(Claimed("")) == 1 else None)
        self._root = self._lane("", accepted.name, accepted.declared, self._claimed)
        _first_of.reset(first)

    def take(self, row: Row) -> None:
        event, now = row.event, _moment(row)
        for at in _ancestry(event.at) if self._unfinished else ():
            for opening in self._unfinished.pop(at, ()):
                self._begin(opening, self._claimed)
        match event:
            case Started() | Called() | Asked():
                self._begin(event, now)
            case Billed():
                self._bill(event, now)
            case Replied(at, text, spoiled) if at in self._open:
                finish = "stop" if not spoiled else "length" if spoiled in ("cut_off", "starved") else "content_filter"
                self._open[at][-1].span.set_attribute("gen_ai.response.finish_reasons", [finish])
                self._message(self._open[at][-1].span, "assistant", text, finish)
                self._finish(at, now)
            case Returned(at, _, outcome, _, value, error):
                if at not in self._open:  # The gate answered it, and made no call.
                    self._begin(Called(at, event.tool, (), False, False, ""), now)
                self._open[at][0].span.set_attribute("axon.tool.outcome", outcome)
                if self._to.content and error is None:
                    self._open[at][0].span.set_attribute("gen_ai.tool.call.result", _text(value))
                self._finish(at, now, None if error is None else outcome, error)
            case Voted(at, _, _, abstained):
                self._finish(at, now, None if abstained is None else "abstained", abstained)
            case Ended(_, status, output, stuck_on, error):
                self._to.runs.add(1, {"axon.name": self._name, "axon.run.status": status})
                self._root.set_attribute("axon.run.status", status)
                self._root.set_attributes({"axon.run.stuck_on": stuck_on} if stuck_on else {})
                if status in ("done", "forged"):
                    self._message(self._root, "assistant", output, "stop")
                self._finish("", now, status if status in _FAILURES else None, error)
            case _ if type(event) in _NOTED:
                said = {f"axon.{name}": v for name in _NOTED[type(event)] if (v := getattr(event, name)) is not None}
                (self._around(event.at) or self._root).add_event(f"axon.{type(event).__name__.lower()}", said, now)
                if isinstance(event, events.Breached):
                    self._to.breaches.add(1, said)

    def close(self) -> None:
        self._finish("", time.time_ns())

    def _begin(self, event: Started | Called | Asked, now: int) -> None:
        match event:
            case Started(at, name, declared, input):
                span = self._lane(at, name, declared, now) if at else self._root
                if input is not None:
                    self._message(span, "user", input)
            case Called(at, tool, arguments):
                span = self._start(at, "execute_tool", tool, {"gen_ai.tool.name": tool}, now)
                span.set_attributes({"gen_ai.tool.call.id": at, "gen_ai.tool.type": "function"})
                if self._to.content and arguments:
                    span.set_attribute("gen_ai.tool.call.arguments", _text(list(arguments)))
            case Asked(at, name):
                provider, _, model = name.partition(":")
                labels = {"gen_ai.provider.name": provider, "gen_ai.request.model": model or name}
                self._start(at, "chat", model or name, labels, now)

    def _lane(self, at: str, name: str, declared: events.Kind, now: int) -> Span:
        if declared == "agent":
            labels = {"gen_ai.agent.name": name, "gen_ai.provider.name": "axon"}
            return self._start(at, "invoke_agent", name, labels, now)
        return self._start(at, "invoke_workflow", name, {"gen_ai.workflow.name": name}, now)

    def _start(self, at: str, operation: str, name: str, labels: dict[str, str], now: int) -> Span:
        labels = {"gen_ai.operation.name": operation, **labels}
        parent = None if _first_of.get() else self._around(at) or self._first_span()
        span = self._to.tracer.start_span(
            f"{operation} {name}",
            trace.set_span_in_context(parent, Context()) if parent else Context(),
            SpanKind.CLIENT if operation == "chat" else SpanKind.INTERNAL,
            {**labels, **self._shared, "axon.position": at},
            start_time=now,
        )
        self._open.setdefault(at, []).append(_Open(span, labels, now))
        return span

    def _first_span(self) -> Span:
        id = _number(self._run, 16)
        sampled = self._to.sampler.should_sample(Context(), id, "").decision is Decision.RECORD_AND_SAMPLE
        return NonRecordingSpan(SpanContext(id, _number(self._run, 8), True, TraceFlags(sampled)))

    def _around(self, at: str) -> Span | None:
        found = (each for place in _ancestry(at) for each in self._open.get(place, ()) if each.end is None)
        return [None, *(each.span for each in found)][-1]

    def _bill(self, bill: Billed, now: int) -> None:
        self._to.cost.add(float(bill.cost), {"axon.name": self._name})
        if bill.at not in self._open:  # The call was a dead process's.
            return
        chat = self._open[bill.at][-1]
        chat.end = now
        chat.span.set_attribute("axon.cost", float(bill.cost))
        # What a failed call is charged may be its reservation, which is no count of tokens.
        for kind, count in () if bill.fault else (("input", bill.input_tokens), ("output", bill.output_tokens)):
            chat.span.set_attribute(f"gen_ai.usage.{kind}_tokens", count)
            self._to.tokens.record(count, {**chat.labels, "gen_ai.token.type": kind})
        if bill.fault or bill.at.endswith("/judge"):  # No reply follows.
            self._finish(bill.at, now, bill.fault and "model_error", bill.fault)

    def _finish(self, at: str, now: int, fault: str | None = None, message: str | None = None) -> None:
        """Ends the spans at a position, and any below it that were cut off."""
        for place in [place for place in reversed(self._open) if f"{place}/".startswith(f"{at}/")]:
            for each in reversed(self._open.pop(place)):
                if fault and place == at:
                    each.labels["error.type"] = fault
                    each.span.set_attribute("error.type", fault)
                    each.span.set_status(StatusCode.ERROR, _text(message) if self._to.content and message else None)
                end = max(each.end or now, each.start)
                self._to.duration.record((end - each.start) / 1e9, each.labels)
                each.span.end(end)

    def _message(self, span: Span, role: str, value: Json, finish: str | None = None) -> None:
        if self._to.content:
            message = {"role": role, "parts": [{"type": "text", "content": _text(value)}]}
            said = json.dumps([message | ({"finish_reason": finish} if finish else {})], ensure_ascii=False)
            span.set_attribute("gen_ai.output.messages" if finish else "gen_ai.input.messages", said)


def _text(value: Json) -> str:
    """OTLP takes only UTF-8, and a script can make half of a surrogate pair."""
    return prompts.cut(prompts.text(value), CONTENT_CHARACTERS).encode(errors="replace").decode()


def _ancestry(at: str) -> Iterator[str]:
    return accumulate(at.split("/"), lambda above, step: f"{above}/{step}")


def _moment(row: Row) -> int:
    return round(row.moment * 1e6) * 1000


def _number(run: str, size: int) -> int:
    return int.from_bytes(hashlib.sha256(run.encode()).digest()[:size])
