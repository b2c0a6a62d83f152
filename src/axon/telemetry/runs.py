"""The observer that traces a runner's work."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING

from axon.events import Billed
from axon.journal.chain import Row
from axon.journal.lease import Lease
from axon.journal.runs import Run
from axon.position import ROOT, Position
from axon.runs.interfaces import RunObserver
from axon.telemetry.providers import errors_only_logged, global_instruments

if TYPE_CHECKING:
    from axon.telemetry.spans import Instruments, SpanTree


class RunTracing(RunObserver):
    """An observer that turns the rows which are stored under each lease into spans and metrics.

    It gives them to the global providers, under the caller's current span. With no provider, it does nothing.
    """

    def __init__(self) -> None:
        self._trees: dict[tuple[str, Position], SpanTree] = {}

    def instruments(self) -> "Instruments | None":
        """Returns what takes the spans and the metrics, or None if nothing does."""
        return global_instruments()

    def start_spans(self, instruments: "Instruments", lease: Lease) -> "SpanTree":
        """Starts the outermost span of the work under a lease."""
        from axon.telemetry.spans import SpanTree, context_of_caller

        return SpanTree.of_lease(instruments, lease, parent=context_of_caller(lease))

    @contextmanager
    def on_lease(self, lease: Lease) -> Iterator[None]:
        key = (lease.run, lease.lane)
        tree = None
        if instruments := self.instruments():
            with errors_only_logged():
                tree = self.start_spans(instruments, lease)
                self._trees[key] = tree
        try:
            yield
        finally:
            if tree:
                if self._trees.get(key) is tree:
                    del self._trees[key]
                with errors_only_logged():
                    tree.close()

    def enter_span(self, lease: Lease, at: Position) -> AbstractContextManager[object]:
        if tree := self._trees.get((lease.run, lease.lane)):
            return tree.enter_span(at)
        return nullcontext()

    def on_rows(self, run: str, rows: Sequence[Row]) -> None:
        if not self._trees:
            return
        with errors_only_logged():
            for row in rows:
                member = row.event.at.cut_to(1)  # A worker may lease just one member of an ensemble.
                if tree := self._trees.get((run, ROOT)) or self._trees.get((run, member)):
                    tree.record_row(row)

    def on_stopped(self, run: Run, rows: Sequence[Row]) -> None:
        if instruments := self.instruments():
            with errors_only_logged():
                for row in rows:
                    if isinstance(row.event, Billed):
                        instruments.count_cost(run.name, row.event)
