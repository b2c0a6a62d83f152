"""Gives each run one trace, whose id follows from the run's, so that any process can add to it."""

import hashlib
from contextvars import ContextVar

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import Decision, Sampler
from opentelemetry.trace import NonRecordingSpan, SpanContext, TraceFlags

from axon.events import Claimed
from axon.journal.lease import Lease
from axon.position import ROOT
from axon.telemetry.spans import Instruments, SpanTree

_TRACE_ID_BYTES = 16
_SPAN_ID_BYTES = 8

_first_span_of_run: ContextVar[str | None] = ContextVar("first_span_of_run", default=None)
"""A run's id, while that run's very first span is started. The SDK passes no argument to an id generator."""


class RunIdGenerator(RandomIdGenerator):
    """An id generator that derives a run's trace and first span from the run's id."""

    def generate_trace_id(self) -> int:
        """Returns the id of a new trace."""
        if run := _first_span_of_run.get():
            return _derived_id(run, _TRACE_ID_BYTES)
        return super().generate_trace_id()

    def generate_span_id(self) -> int:
        """Returns the id of a new span."""
        if run := _first_span_of_run.get():
            return _derived_id(run, _SPAN_ID_BYTES)
        return super().generate_span_id()


def start_in_trace_of_run(instruments: Instruments, lease: Lease, sampler: Sampler) -> SpanTree:
    """Starts the outermost span of a lease: as the run's first span, or under it. It needs a `RunIdGenerator`."""
    claims = [row.event for row in lease.rows].count(Claimed(ROOT))
    if not lease.lane.is_root or claims != 1:
        return SpanTree.of_lease(instruments, lease, parent=_under_first_span(lease.run, sampler))
    token = _first_span_of_run.set(lease.run)
    try:
        return SpanTree.of_lease(instruments, lease, parent=Context())
    finally:
        _first_span_of_run.reset(token)


def _under_first_span(run: str, sampler: Sampler) -> Context:
    """Returns a context with a reference to the run's first span, which another process may have made."""
    trace_id = _derived_id(run, _TRACE_ID_BYTES)
    decision = sampler.should_sample(Context(), trace_id, "").decision
    first_span = SpanContext(
        trace_id=trace_id,
        span_id=_derived_id(run, _SPAN_ID_BYTES),
        is_remote=True,
        trace_flags=TraceFlags(decision is Decision.RECORD_AND_SAMPLE),
    )
    return trace.set_span_in_context(NonRecordingSpan(first_span), Context())


def _derived_id(run: str, size: int) -> int:
    return int.from_bytes(hashlib.sha256(run.encode()).digest()[:size])
