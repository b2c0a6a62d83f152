"""Exports a runner's work over OTLP, when the standard `OTEL_*` variables ask for it."""

import logging
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from axon.journal.chain import Row
from axon.journal.lease import Lease
from axon.position import ROOT, Position
from axon.runs.interfaces import RunObserver

if TYPE_CHECKING:
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import MetricReader
    from opentelemetry.sdk.trace import SpanProcessor, TracerProvider

    from axon.service.spans import Tracing

FLUSH_SECONDS = 3.0

_log = logging.getLogger(__name__)


class Telemetry(RunObserver):
    """The observer that a runner is given for telemetry. This base class stands for telemetry that is off."""

    def flush(self) -> None:
        """Sends what waits, and blocks for `FLUSH_SECONDS` at most. Call it before the process ends."""


def from_environment() -> Telemetry:
    """Returns the telemetry that the `OTEL_*` variables ask for."""
    traces, metrics = _wanted("TRACES"), _wanted("METRICS")
    if not (traces or metrics):
        return Telemetry()
    try:
        from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        processors = [BatchSpanProcessor(OTLPSpanExporter())] if traces else []
        return export(processors, [PeriodicExportingMetricReader(OTLPMetricExporter())] if metrics else [])
    except ImportError:
        _log.warning("Telemetry is off, since it needs the `serve` extra: pip install 'axon-runtime[serve]'")
    except ValueError as error:
        _log.warning("Telemetry is off, since an OTEL_* variable is wrong: %s", error)
    return Telemetry()


def export(processors: Sequence["SpanProcessor"], readers: Sequence["MetricReader"]) -> Telemetry:
    """Returns telemetry that gives its spans to `processors`, and its metrics to `readers`."""
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource
    from opentelemetry.sdk.trace import TracerProvider

    from axon.service.spans import RunIds

    # Each process counts for itself, and a backend needs to tell their counts apart.
    defaults = {"service.name": "axon", "service.instance.id": os.urandom(8).hex()}
    resource = Resource.create(defaults).merge(OTELResourceDetector().detect())
    # The SDK's own flush at exit would wait for a dead collector.
    tracing = TracerProvider(resource=resource, id_generator=RunIds(), shutdown_on_exit=False)
    metering = MeterProvider(readers, resource, shutdown_on_exit=False)
    for processor in processors:
        tracing.add_span_processor(processor)
    return _OpenTelemetry(tracing, metering)


class _OpenTelemetry(Telemetry):
    """Telemetry that is on. It turns the rows that are stored under each lease into spans and metrics."""

    def __init__(self, tracing: "TracerProvider", metering: "MeterProvider") -> None:
        from axon.service.spans import Instruments

        content = _setting("INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT") in ("true", "span_only", "span_and_event")
        self._providers = (tracing, metering)
        self._instruments = Instruments(tracing, metering, content=content)
        self._leases: dict[tuple[str, Position], Tracing] = {}

    @contextmanager
    def on_lease(self, lease: Lease) -> Iterator[None]:
        from axon.service.spans import Tracing

        key = (lease.run, lease.lane)
        traced = None
        with _harmless():
            traced = Tracing(self._instruments, lease)
            self._leases[key] = traced
        try:
            yield
        finally:
            if traced:
                if self._leases.get(key) is traced:
                    del self._leases[key]
                with _harmless():
                    traced.close()

    def on_rows(self, run: str, rows: Sequence[Row]) -> None:
        with _harmless():
            for row in rows:
                member = Position(row.event.at).cut_to(1)
                if traced := self._leases.get((run, ROOT)) or self._leases.get((run, member)):
                    traced.take(row)

    def flush(self) -> None:
        senders = [threading.Thread(target=provider.force_flush, daemon=True) for provider in self._providers]
        for sender in senders:
            sender.start()
        for sender in senders:
            sender.join(FLUSH_SECONDS / len(senders))


@contextmanager
def _harmless() -> Iterator[None]:
    try:
        yield
    except Exception:
        _log.exception("Some telemetry was lost. The run goes on.")


def _setting(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip().lower()


def _wanted(signal: str) -> bool:
    endpoint = _setting(f"EXPORTER_OTLP_{signal}_ENDPOINT") or _setting("EXPORTER_OTLP_ENDPOINT")
    exporter = _setting(f"{signal}_EXPORTER") or ("otlp" if endpoint else "none")
    if exporter == "none" or _setting("SDK_DISABLED") == "true":
        return False
    protocol = _setting(f"EXPORTER_OTLP_{signal}_PROTOCOL") or _setting("EXPORTER_OTLP_PROTOCOL") or "http/protobuf"
    if not (known := "otlp" in map(str.strip, exporter.split(",")) and protocol == "http/protobuf"):
        advice = f"Set OTEL_{signal}_EXPORTER=otlp and OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf."
        _log.warning("No %s are sent, since Axon speaks only OTLP over HTTP. %s", signal.lower(), advice)
    return known
