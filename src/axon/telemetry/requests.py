"""Traces a request, which has no journal to take the spans from."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING

from axon.engine.log import Watch, both_watches
from axon.events import Event
from axon.position import ROOT, Position
from axon.telemetry.providers import errors_only_logged, global_instruments
from axon.values import Json

if TYPE_CHECKING:
    from axon.telemetry.spans import SpanTree


class RequestTracing:
    """The spans of one request. With no `tree`, it does nothing."""

    def __init__(self, tree: "SpanTree | None") -> None:
        self._tree = tree

    def watching(self, watch: Watch | None) -> Watch | None:
        """Returns the function that takes the request's events, and passes them on to the caller's `watch`."""
        tree = self._tree
        if tree is None:
            return watch

        def record(event: Event) -> None:
            with errors_only_logged():
                tree.record(event, time.time_ns())

        return both_watches(record, watch)

    def enter_span(self, at: Position) -> AbstractContextManager[object]:
        """Returns a context in which the span of the call at this position is the current one."""
        if self._tree:
            return self._tree.enter_span(at)
        return nullcontext()

    def note_answer(self, value: Json) -> None:
        """Adds the answer to the request's span, if that may hold content."""
        if self._tree:
            with errors_only_logged():
                self._tree.note_answer(value)


@contextmanager
def trace_request(prompt: str) -> Iterator[RequestTracing]:
    """Surrounds a request with a span, under the caller's current one, if the application has a tracer provider."""
    tree = None
    if instruments := global_instruments():
        from axon.telemetry.spans import SpanTree

        with errors_only_logged():
            tree = SpanTree.of_request(instruments, prompt)
    tracing = RequestTracing(tree)
    failure = None
    try:
        with tracing.enter_span(ROOT):
            yield tracing
    except Exception as error:
        failure = error
        raise
    finally:
        if tree:
            with errors_only_logged():
                tree.close(failure)
