"""Finds the providers that an application has set as OpenTelemetry's global ones."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from axon.telemetry.spans import Instruments

_log = logging.getLogger("axon.telemetry")

_latest: "Instruments | None" = None
"""Kept, since a provider holds on to every meter that it has given out."""


def global_instruments() -> "Instruments | None":
    """Returns the instruments of the global providers, or None if the application has set no tracer provider."""
    global _latest
    if "opentelemetry.trace" not in sys.modules:  # No one can have set one.
        return None
    with errors_only_logged():
        from opentelemetry import trace

        traces = trace.get_tracer_provider()
        if isinstance(traces, trace.ProxyTracerProvider | trace.NoOpTracerProvider):
            return None
        if _latest is None or _latest.tracer_provider is not traces:
            from opentelemetry import metrics

            from axon.telemetry.spans import Instruments

            _latest = Instruments(traces, metrics.get_meter_provider())
        return _latest
    return None


@contextmanager
def errors_only_logged() -> Iterator[None]:
    """Keeps a fault of the telemetry, such as that of a span processor, from the work that it observes."""
    try:
        yield
    except Exception:
        _log.exception("Some telemetry was lost. The work goes on.")
