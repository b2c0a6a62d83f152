"""Exports a runner's work over OTLP, when the standard `OTEL_*` variables ask for it."""

import logging
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from axon.journal.chain import Row
from axon.journal.lease import Lease
from axon.project.runner import Runner

if TYPE_CHECKING:
    from opentelemetry.sdk.metrics.export import MetricReader
    from opentelemetry.sdk.trace import SpanProcessor

FLUSH_SECONDS = 3.0

_log = logging.getLogger(__name__)


def attach(runner: Runner) -> Callable[[], None]:
    """Gives a function to call before the process ends. It sends what waits, and blocks for `FLUSH_SECONDS` at most."""
    traces, metrics = _wanted("TRACES"), _wanted("METRICS")
    if not (traces or metrics):
        return lambda: None
    try:
        from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        processors = [BatchSpanProcessor(OTLPSpanExporter())] if traces else []
        return export(runner, processors, [PeriodicExportingMetricReader(OTLPMetricExporter())] if metrics else [])
    except ImportError:
        _log.warning("Telemetry is off, since it needs the `serve` extra: pip install 'axon-runtime[serve]'")
    except ValueError as error:
        _log.warning("Telemetry is off, since an OTEL_* variable is wrong: %s", error)
    return lambda: None


def export(
    runner: Runner, processors: Sequence["SpanProcessor"], readers: Sequence["MetricReader"]
) -> Callable[[], None]:
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource
    from opentelemetry.sdk.trace import TracerProvider

    from axon.service.spans import Instruments, RunIds, Tracing

    # Each process counts for itself, and a backend needs to tell their counts apart.
    defaults = {"service.name": "axon", "service.instance.id": os.urandom(8).hex()}
    resource = Resource.create(defaults).merge(OTELResourceDetector().detect())
    # The SDK's own flush at exit would wait for a dead collector.
    tracing = TracerProvider(resource=resource, id_generator=RunIds(), shutdown_on_exit=False)
    metering = MeterProvider(readers, resource, shutdown_on_exit=False)
    for processor in processors:
        tracing.add_span_processor(processor)
    content = _setting("INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT") in ("true", "span_only", "span_and_event")
    instruments, told = Instruments(tracing, metering, content=content), runner.on_rows
    claims: dict[tuple[str, str], Tracing] = {}

    @contextmanager
    def on_lease(lease: Lease) -> Iterator[None]:
        key, traced = (lease.run, lease.lane), None
        with _harmless():
            traced = claims[key] = Tracing(instruments, lease)
        try:
            yield
        finally:
            if traced:
                if claims.get(key) is traced:
                    del claims[key]
                with _harmless():
                    traced.close()

    def on_rows(run: str, rows: Sequence[Row]) -> None:
        told(run, rows)
        with _harmless():
            for row in rows:
                member = "/".join(row.event.at.split("/")[:2])
                if traced := claims.get((run, "")) or claims.get((run, member)):
                    traced.take(row)

    def flush() -> None:
        senders = [threading.Thread(target=each.force_flush, daemon=True) for each in (tracing, metering)]
        for sender in senders:
            sender.start()
        for sender in senders:
            sender.join(FLUSH_SECONDS / len(senders))

    runner.on_lease, runner.on_rows = on_lease, on_rows
    return flush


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
