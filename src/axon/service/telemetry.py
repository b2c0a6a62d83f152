"""Exports a runner's work over OTLP, when the standard `OTEL_*` variables ask for it."""

import logging
import os
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from axon.journal.lease import Lease
from axon.telemetry.runs import RunTracing

if TYPE_CHECKING:
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import MetricReader
    from opentelemetry.sdk.trace import SpanProcessor, TracerProvider

    from axon.telemetry.spans import Instruments, SpanTree

FLUSH_SECONDS = 3.0

_log = logging.getLogger(__name__)


class Telemetry(RunTracing):
    """The observer of a service's runner. This base class exports nothing itself, and uses any global provider."""

    def flush(self) -> None:
        """Sends what waits, and blocks for `FLUSH_SECONDS` at most. Call it before the process ends."""


def from_environment() -> Telemetry:
    """Returns the telemetry that the `OTEL_*` variables ask for."""
    traces = _is_exported("TRACES")
    metrics = _is_exported("METRICS")
    if not (traces or metrics):
        return Telemetry()
    try:
        from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        processors = []
        if traces:
            processors.append(BatchSpanProcessor(OTLPSpanExporter()))
        readers = []
        if metrics:
            readers.append(PeriodicExportingMetricReader(OTLPMetricExporter()))
        return export(processors, readers)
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

    from axon.service.run_traces import RunIdGenerator

    # Each process counts for itself, and a backend needs to tell their counts apart.
    defaults = {"service.name": "axon", "service.instance.id": os.urandom(8).hex()}
    resource = Resource.create(defaults).merge(OTELResourceDetector().detect())
    # The SDK's own flush at exit would wait for a dead collector.
    tracer_provider = TracerProvider(resource=resource, id_generator=RunIdGenerator(), shutdown_on_exit=False)
    meter_provider = MeterProvider(readers, resource, shutdown_on_exit=False)
    for processor in processors:
        tracer_provider.add_span_processor(processor)
    return _OpenTelemetry(tracer_provider, meter_provider)


class _OpenTelemetry(Telemetry):
    """Telemetry with providers of its own, which it uses in place of the global ones."""

    def __init__(self, tracer_provider: "TracerProvider", meter_provider: "MeterProvider") -> None:
        from axon.telemetry.spans import Instruments

        super().__init__()
        self._providers = (tracer_provider, meter_provider)
        self._sampler = tracer_provider.sampler
        self._instruments = Instruments(tracer_provider, meter_provider)

    def instruments(self) -> "Instruments":
        return self._instruments

    def start_spans(self, instruments: "Instruments", lease: Lease) -> "SpanTree":
        from axon.service.run_traces import start_in_trace_of_run

        return start_in_trace_of_run(instruments, lease, self._sampler)

    def flush(self) -> None:
        senders = [threading.Thread(target=provider.force_flush, daemon=True) for provider in self._providers]
        for sender in senders:
            sender.start()
        for sender in senders:
            sender.join(FLUSH_SECONDS / len(senders))


def _setting(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip().lower()


def _is_exported(signal: Literal["TRACES", "METRICS"]) -> bool:
    """Whether the variables ask for this signal in a way that Axon can send. If they ask in another way, it warns."""
    exporters = _setting(f"{signal}_EXPORTER")
    if not exporters and _otlp_setting(signal, "ENDPOINT"):
        exporters = "otlp"
    if exporters in ("", "none") or _setting("SDK_DISABLED") == "true":
        return False

    is_otlp = "otlp" in (name.strip() for name in exporters.split(","))
    if is_otlp and _otlp_setting(signal, "PROTOCOL") in ("", "http/protobuf"):
        return True
    advice = f"Set OTEL_{signal}_EXPORTER=otlp and OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf."
    _log.warning("No %s are sent, since Axon speaks only OTLP over HTTP. %s", signal.lower(), advice)
    return False


def _otlp_setting(signal: str, name: str) -> str:
    """Returns the exporter's setting for one signal or, if that is not set, its setting for all."""
    return _setting(f"EXPORTER_OTLP_{signal}_{name}") or _setting(f"EXPORTER_OTLP_{name}")
