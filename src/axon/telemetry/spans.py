"""Turns the events of a request, or of one lease on a run, into spans and metrics by the GenAI conventions."""

import json
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

from opentelemetry import context, trace
from opentelemetry.context import Context
from opentelemetry.metrics import MeterProvider
from opentelemetry.trace import Span, SpanKind, StatusCode, TracerProvider

from axon import events
from axon.engine import prompts
from axon.events import Accepted, Asked, Billed, Called, Ended, Event, Replied, Returned, Started, Voted
from axon.journal.chain import Row
from axon.journal.lease import Lease
from axon.journal.runs import WITH_OUTPUT
from axon.position import ROOT, Position
from axon.runs.reading import was_reopened
from axon.values import Json, encodable

MAX_CONTENT_CHARACTERS = 16_000

_TOKEN_BUCKETS = [4.0**n for n in range(14)]
_SECOND_BUCKETS = [0.01 * 2**n for n in range(14)]
_ERROR_STATUSES = ("failed", "exhausted", "blocked")

_FINISH_REASONS: Mapping[events.SpoiledBy | None, str] = {
    None: "stop",
    "cut_off": "length",
    "starved": "length",
    "withheld": "content_filter",
    "sanitized": "content_filter",
    "tool_call": "tool_call",
}

_SPAN_EVENT_FIELDS: Mapping[type[Event], tuple[str, ...]] = {
    events.Rejected: (),
    events.HeldBack: ("reason", "tool"),
    events.Stalled: ("reason", "policy"),
    events.Breached: ("shield", "crossing", "policy"),
    events.Untrusted: ("source", "reason"),
    events.Escalated: ("reason", "tool"),
    events.Counted: ("quorum", "reached"),
}
"""The events that become an event on a span, each with those of its fields that can hold no content."""


class Instruments:
    """The tracer, the histograms and the counters that all requests and runs in a process share."""

    def __init__(self, traces: TracerProvider, metrics: MeterProvider) -> None:
        self.tracer_provider = traces
        self.tracer = traces.get_tracer("axon")

        meter = metrics.get_meter("axon")
        self.tokens = meter.create_histogram(
            "gen_ai.client.token.usage", "{token}", explicit_bucket_boundaries_advisory=_TOKEN_BUCKETS
        )
        self.duration = meter.create_histogram(
            "gen_ai.client.operation.duration", "s", explicit_bucket_boundaries_advisory=_SECOND_BUCKETS
        )
        self.runs = meter.create_counter("axon.runs", "{run}")
        self.cost = meter.create_counter("axon.cost")
        self.unpriced_calls = meter.create_counter("axon.unpriced_calls", "{call}")
        self.breaches = meter.create_counter("axon.shield.breaches", "{breach}")

    def count_cost(self, run_name: str, billed: Billed) -> None:
        """Adds a bill to the cost or, if its cost is unknown, to the calls that the cost leaves out."""
        if billed.cost_known:
            self.cost.add(float(billed.cost), {"axon.name": run_name})
        else:
            self.unpriced_calls.add(1, {"axon.name": run_name})


@dataclass
class _OpenSpan:
    """A span that has started and has not ended. Times are in nanoseconds since the epoch."""

    span: Span
    labels: dict[str, str]
    """Those of its attributes that have few enough values to go on metrics as well."""
    start: int
    end: int | None = None
    """When a model call was billed. Its span stays open until the reply is recorded."""


@dataclass(frozen=True)
class _SpanError:
    """Why a span failed. `message` may hold content, and `type` cannot."""

    type: str
    message: str | None


class SpanTree:
    """The spans of a request, or of the work under one lease. It is given each new event, and holds the open spans.

    A lane that an earlier lease left unfinished gets a new span once work goes on in it.
    """

    def __init__(
        self,
        instruments: Instruments,
        *,
        name: str,
        declared: events.Kind,
        parent: Context,
        start: int,
        attributes: Mapping[str, str],
        history: Sequence[Event] = (),
    ) -> None:
        """Starts the outermost span, under `parent`. Every span gets the `attributes`."""
        self._instruments = instruments
        self._captures_content = _captures_content()
        self._name = name
        self._parent = parent
        self._start = start
        self._attributes = attributes
        self._unfinished = _unfinished_lanes(history)
        self._open: dict[Position, list[_OpenSpan]] = {}
        """The outermost comes first: a call that runs an agent has the same position as that agent's lane."""
        self._root = self._start_lane_span(ROOT, name, declared, start)

    @classmethod
    def of_lease(cls, instruments: Instruments, lease: Lease, *, parent: Context) -> Self:
        """Starts the spans of the work under a lease."""
        history = [row.event for row in lease.rows]
        accepted = history[0]
        assert isinstance(accepted, Accepted)
        attributes = {"axon.run.id": lease.run, "axon.tenant": accepted.tenant}
        if accepted.session:
            attributes["gen_ai.conversation.id"] = accepted.session
        return cls(
            instruments,
            name=accepted.name,
            declared=accepted.declared,
            parent=parent,
            start=_nanoseconds(lease.rows[-1]),
            attributes=attributes,
            history=history,
        )

    @classmethod
    def of_request(cls, instruments: Instruments, prompt: str) -> Self:
        """Starts the spans of a request, under the current span."""
        parent = context.get_current()
        tree = cls(instruments, name="request", declared="agent", parent=parent, start=time.time_ns(), attributes={})
        tree._capture_input(tree._root, prompt)
        return tree

    def record_row(self, row: Row) -> None:
        """Does what `record` does, for an event that the journal has stored."""
        self.record(row.event, _nanoseconds(row))

    def record(self, event: Event, now: int) -> None:
        """Starts, adds to or ends the spans that a new event concerns. `now` is in nanoseconds since the epoch."""
        self._reopen_lanes_around(event.at)
        match event:
            case Started():
                self._on_started(event, now)
            case Asked():
                self._on_asked(event, now)
            case Billed():
                self._on_billed(event, now)
            case Replied():
                self._on_replied(event, now)
            case Called():
                self._start_tool_span(event.at, event.tool, event.arguments, now)
            case Returned() if not event.is_timer:
                self._on_returned(event, now)
            case Voted():
                self._on_voted(event, now)
            case Ended():
                self._on_ended(event, now)
            case _ if type(event) in _SPAN_EVENT_FIELDS:
                self._add_span_event(event, now)

    @contextmanager
    def enter_span(self, at: Position) -> Iterator[None]:
        """Makes the innermost span at this position the current one, so that the application's own go under it."""
        # `trace.use_span` would put the message of an exception on the span, and that may hold content.
        token = context.attach(trace.set_span_in_context(self._innermost_span(at) or self._root))
        try:
            yield
        finally:
            context.detach(token)

    def note_answer(self, value: Json) -> None:
        """Adds the answer to the outermost span, if spans may hold content."""
        self._capture_output(self._root, value, "stop")

    def close(self, failure: Exception | None = None) -> None:
        """Ends every span that is still open. The outermost is marked with the `failure`."""
        error = None
        if failure:
            error = _SpanError(type(failure).__name__, str(failure))
        self._end_spans(ROOT, time.time_ns(), error)

    # What each event does to the spans

    def _on_started(self, started: Started, now: int) -> None:
        span = self._root
        if not started.at.is_root:
            span = self._start_lane_span(started.at, started.name, started.declared, now)
        if started.input is not None:
            self._capture_input(span, started.input)

    def _on_asked(self, asked: Asked, now: int) -> None:
        self._end_spans(asked.at, now)  # An attempt whose reply was cut off is followed by one with a higher cap.
        provider, _, model = asked.model.partition(":")
        model = model or asked.model
        labels = {"gen_ai.provider.name": provider, "gen_ai.request.model": model}
        self._start_span(asked.at, now, operation="chat", name=model, labels=labels, kind=SpanKind.CLIENT)

    def _on_billed(self, billed: Billed, now: int) -> None:
        self._instruments.count_cost(self._name, billed)
        if billed.at not in self._open:  # A process that has since died made the call.
            return
        chat = self._open[billed.at][-1]
        chat.end = now
        chat.span.set_attributes({"axon.cost_known": billed.cost_known, "axon.estimated": billed.estimated})
        if billed.cost_known:
            chat.span.set_attribute("axon.cost", float(billed.cost))

        if billed.fault:
            # No reply follows. What a failed call is charged may be its reservation, which is no count of tokens.
            self._end_spans(billed.at, now, _SpanError("model_error", billed.fault))
            return
        for direction, count in (("input", billed.input_tokens), ("output", billed.output_tokens)):
            chat.span.set_attribute(f"gen_ai.usage.{direction}_tokens", count)
            self._instruments.tokens.record(count, {**chat.labels, "gen_ai.token.type": direction})
        if billed.at.name == "judge":  # The reply of a shield's judge is not recorded.
            self._end_spans(billed.at, now)

    def _on_replied(self, replied: Replied, now: int) -> None:
        if replied.at not in self._open:
            return
        span = self._open[replied.at][-1].span
        finish_reason = _FINISH_REASONS[replied.spoiled]
        span.set_attribute("gen_ai.response.finish_reasons", [finish_reason])
        self._capture_output(span, replied.text, finish_reason)
        self._end_spans(replied.at, now)

    def _on_returned(self, returned: Returned, now: int) -> None:
        if returned.at not in self._open:  # The gate answered it, and made no call.
            self._start_tool_span(returned.at, returned.tool, (), now)
        span = self._open[returned.at][0].span
        span.set_attribute("axon.tool.outcome", returned.outcome)

        error = None
        if returned.error is not None:
            error = _SpanError(returned.outcome, returned.error)
        elif self._captures_content:
            span.set_attribute("gen_ai.tool.call.result", _content(returned.value))
        self._end_spans(returned.at, now, error)

    def _on_voted(self, voted: Voted, now: int) -> None:
        error = None
        if voted.abstained is not None:
            error = _SpanError("abstained", voted.abstained)
        self._end_spans(voted.at, now, error)

    def _on_ended(self, ended: Ended, now: int) -> None:
        self._instruments.runs.add(1, {"axon.name": self._name, "axon.run.status": ended.status})
        self._root.set_attribute("axon.run.status", ended.status)
        if ended.stuck_on:
            self._root.set_attribute("axon.run.stuck_on", ended.stuck_on)
        if ended.status in WITH_OUTPUT:
            self.note_answer(ended.output)

        error = None
        if ended.status in _ERROR_STATUSES:
            error = _SpanError(ended.status, ended.error)
        self._end_spans(ROOT, now, error)

    def _add_span_event(self, event: Event, now: int) -> None:
        fields = {name: getattr(event, name) for name in _SPAN_EVENT_FIELDS[type(event)]}
        attributes = {f"axon.{name}": value for name, value in fields.items() if value is not None}
        span = self._innermost_span(event.at) or self._root
        span.add_event(f"axon.{events.wire_name(event)}", attributes, now)
        if isinstance(event, events.Breached):
            self._instruments.breaches.add(1, attributes)

    # Starting and ending spans

    def _reopen_lanes_around(self, at: Position) -> None:
        if not self._unfinished:
            return
        outermost_first = reversed(list(at.lineage()))
        for position in outermost_first:
            for opening in self._unfinished.pop(position, ()):
                if isinstance(opening, Started):
                    self._on_started(opening, self._start)
                else:
                    self._start_tool_span(opening.at, opening.tool, opening.arguments, self._start)

    def _start_lane_span(self, at: Position, name: str, declared: events.Kind, now: int) -> Span:
        if declared == "agent":
            labels = {"gen_ai.agent.name": name, "gen_ai.provider.name": "axon"}
            return self._start_span(at, now, operation="invoke_agent", name=name, labels=labels)
        return self._start_span(at, now, operation="invoke_workflow", name=name, labels={"gen_ai.workflow.name": name})

    def _start_tool_span(self, at: Position, tool: str, arguments: Sequence[Json], now: int) -> None:
        span = self._start_span(at, now, operation="execute_tool", name=tool, labels={"gen_ai.tool.name": tool})
        span.set_attributes({"gen_ai.tool.call.id": str(at), "gen_ai.tool.type": "function"})
        if self._captures_content and arguments:
            span.set_attribute("gen_ai.tool.call.arguments", _content(list(arguments)))

    def _start_span(
        self,
        at: Position,
        now: int,
        *,
        operation: str,
        name: str,
        labels: Mapping[str, str],
        kind: SpanKind = SpanKind.INTERNAL,
    ) -> Span:
        all_labels = {"gen_ai.operation.name": operation, **labels}
        span = self._instruments.tracer.start_span(
            f"{operation} {name}",
            context=self._parent_context(at),
            kind=kind,
            attributes={**all_labels, **self._attributes, "axon.position": str(at)},
            start_time=now,
        )
        self._open.setdefault(at, []).append(_OpenSpan(span, all_labels, now))
        return span

    def _parent_context(self, at: Position) -> Context:
        if span := self._innermost_span(at):
            return trace.set_span_in_context(span, self._parent)
        return self._parent

    def _innermost_span(self, at: Position) -> Span | None:
        """Returns the innermost span that is still at work at this position or above it."""
        for position in at.lineage():
            for open_span in reversed(self._open.get(position, [])):
                if open_span.end is None:
                    return open_span.span
        return None

    def _end_spans(self, at: Position, now: int, error: _SpanError | None = None) -> None:
        """Ends the spans at a position, and any below it that were cut off. Only the former get the `error`."""
        positions = [position for position in reversed(self._open) if position.is_within(at)]
        for position in positions:
            for open_span in reversed(self._open.pop(position)):
                if error and position == at:
                    self._mark_failed(open_span, error)
                end = max(open_span.end or now, open_span.start)
                self._instruments.duration.record((end - open_span.start) / 1e9, open_span.labels)
                open_span.span.end(end)

    def _mark_failed(self, open_span: _OpenSpan, error: _SpanError) -> None:
        open_span.labels["error.type"] = error.type
        open_span.span.set_attribute("error.type", error.type)
        description = None
        if self._captures_content and error.message:
            description = _content(error.message)
        open_span.span.set_status(StatusCode.ERROR, description)

    # Content, which spans hold only on request

    def _capture_input(self, span: Span, value: Json) -> None:
        if self._captures_content:
            span.set_attribute("gen_ai.input.messages", _messages("user", value))

    def _capture_output(self, span: Span, value: Json, finish_reason: str) -> None:
        if self._captures_content:
            span.set_attribute("gen_ai.output.messages", _messages("assistant", value, finish_reason=finish_reason))


def context_of_caller(lease: Lease) -> Context:
    """Returns the current context. Of someone who resumes a run it has only the span, since the baggage is theirs."""
    if was_reopened(lease):
        return trace.set_span_in_context(trace.get_current_span(), Context())
    return context.get_current()


def _captures_content() -> bool:
    """Whether spans may hold inputs, replies, arguments, results and the messages of errors."""
    setting = os.environ.get("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "")
    return setting.strip().lower() in ("true", "span_only", "span_and_event")


def _unfinished_lanes(history: Sequence[Event]) -> dict[Position, list[Started | Called]]:
    """Returns the events that opened each child lane which has not ended, by the lane's position."""
    unfinished: dict[Position, list[Started | Called]] = {}
    for event in history:
        match event:
            case Started() | Called(child=True) if not event.at.is_root:
                unfinished.setdefault(event.at, []).append(event)
            case Returned() | Voted():
                unfinished.pop(event.at, None)
    return unfinished


def _messages(role: str, value: Json, **fields: str) -> str:
    """Returns the JSON of a list with one message, in the form that the conventions give."""
    message = {"role": role, "parts": [{"type": "text", "content": _content(value)}], **fields}
    return json.dumps([message], ensure_ascii=False)


def _content(value: Json) -> str:
    """Returns a value as text for an attribute."""
    text = prompts.cut(prompts.text(value), MAX_CONTENT_CHARACTERS)
    return encodable(text)  # OTLP takes only UTF-8.


def _nanoseconds(row: Row) -> int:
    return round(row.moment * 1e6) * 1000
