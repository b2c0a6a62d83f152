"""What a `Runner` needs from the layers above it: a project, its declarations, and an observer."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Protocol

from axon.agents.registry import Registry
from axon.engine.output import Validator
from axon.events import Accepted
from axon.journal.chain import Row
from axon.journal.journal import Journal
from axon.journal.lease import Lease
from axon.journal.runs import Run
from axon.memory import Memories
from axon.position import Position
from axon.runs.queue import RunQueue


class ProgramVersion(Protocol):
    """A project's declarations as they were at one moment. A run keeps the version that it started with."""

    @property
    def registry(self) -> Registry:
        """Everything that these declarations can run, bound to today's tools."""

    @property
    def stored(self) -> Mapping[str, str]:
        """The texts that the journal keeps, from which the version can be restored."""

    @property
    def digest(self) -> str:
        """The hash of `stored`, which names the version."""


class ProjectParts(Protocol):
    """The parts of a project that its runs use. `axon.project.project.Project` has them."""

    @property
    def journal(self) -> Journal:
        """The journal of the project's runs."""

    @property
    def memories(self) -> Memories:
        """What the project's agents have remembered."""

    async def queue(self) -> RunQueue:
        """Returns the queue that is told of each run that waits for work."""

    async def declarations(self) -> ProgramVersion:
        """Returns the declarations as they are now, for a new run."""

    async def stored_declarations(self, digest: str) -> ProgramVersion:
        """Returns the declarations that a run started with."""

    def validator_for(self, run: str, accepted: Accepted) -> Validator | None:
        """Returns the validator of the Python type that a run was given. Raises `ConfigError` if it is not here."""

    def in_use(self) -> AbstractContextManager[object]:
        """Keeps the project open until the block ends."""


class RunObserver:
    """An observer is told of the work that a `Runner` does in this process. This base class ignores it."""

    def on_lease(self, lease: Lease) -> AbstractContextManager[object]:
        """Returns a context that surrounds the work under one lease.

        That work may end with no row to say so: a cancel or a drain writes none in this process.
        """
        return nullcontext()

    def enter_span(self, lease: Lease, at: Position) -> AbstractContextManager[object]:
        """Returns a context that surrounds the call of a model or a tool at this position or, at the root, the run."""
        return nullcontext()

    def on_rows(self, run: str, rows: Sequence[Row]) -> None:
        """Receives the rows that the work has added to a run, once they are stored."""

    def on_stopped(self, run: Run, rows: Sequence[Row]) -> None:
        """Receives a run that this process has ended from outside, as by a cancel, and the rows that this added."""
