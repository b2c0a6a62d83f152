"""One project: each of its parts is loaded when it is first needed, and then kept."""

import asyncio
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from axon import capsule, typescript
from axon.agents.registry import Resources
from axon.background import pipes
from axon.engine.binding import CALL_SIZE, ModelBinding
from axon.errors import ProjectError
from axon.forks import ForkAware, abandon
from axon.journal.journal import Journal
from axon.lang import World
from axon.memory import DEFAULT_MODEL, Memories
from axon.models import ModelSettings, open_model
from axon.models.model import Model
from axon.project.config import Scan, read_config
from axon.project.declarations import Declarations, declare, restore
from axon.project.sources import Sources
from axon.project.storage import open_journal, temporal_address
from axon.project.toolbox import load_tools
from axon.shields import Detector

if TYPE_CHECKING:
    from axon.project.dispatch import TemporalQueue

_KEPT_PROGRAMS = 16


class Project(ForkAware):
    """With `servers` off, no MCP server is started, and any of their tools' names passes a check."""

    def __init__(
        self,
        root: Path,
        model: str | Model | None = None,
        tools: Sequence[Callable[..., object]] = (),
        *,
        servers: bool = True,
    ) -> None:
        if not root.is_dir():
            raise ProjectError(f"There is no folder {root}.")
        self.root, self._model, self._tools, self._servers = root.resolve(), model, tools, servers
        self.config = read_config(self.root)
        self.production = self.config.production
        self._loading: Future[Resources] | None = None
        self._lock = threading.RLock()
        self._latest: Declarations | None = None
        self._sources = Sources(self.root, has_tools=bool(tools))
        self._kept: dict[str, Declarations] = {}
        self._dispatch: TemporalQueue | None = None
        self._uses: set[object] = set()
        self._retired = False
        self.follow_forks()

    def after_fork_in_child(self) -> None:
        self._lock = threading.RLock()
        self._uses = set()
        if self._loading and not self._loading.done():  # The thread that was loading is gone.
            self._loading = None
        abandon(self._dispatch)
        self._dispatch = None

    @cached_property
    def journal(self) -> Journal:
        return open_journal(self.root)

    @cached_property
    def memories(self) -> Memories:
        return Memories(self.journal.database, self._located(self.config.embedding_model or DEFAULT_MODEL))

    async def dispatch(self) -> "TemporalQueue | None":
        """None outside a cluster. The first call fails if Temporal cannot be reached; later outages are waited out."""
        if self._dispatch is None and (address := temporal_address()):
            from axon.project.dispatch import TemporalQueue

            if self._model is not None or self._tools:
                raise ProjectError("A cluster's runs use its workers' model and tools. Set those where they start.")
            self._dispatch = await TemporalQueue.connect(address, self.journal.database)
        return self._dispatch

    def warm(self) -> None:
        """Starts the compiler and the sandbox, which come up while Python imports a provider's SDK."""
        if self._loading is None:
            typescript.warm()
            capsule.warm()

    async def resources(self) -> Resources:
        with self._lock:
            if self._loading is None or (self._loading.done() and self._loading.exception()):
                self._loading = pipes.submit(self._load())
            loading = self._loading
        return loading.result() if loading.done() else await asyncio.shield(asyncio.wrap_future(loading))

    async def _load(self) -> Resources:
        config = self.config
        limits = capsule.ScriptLimits(**vars(config.limits))
        supply = ModelBinding(self._open_model, config.rates, config.currency, config.max_output or CALL_SIZE, limits)
        toolbox = await load_tools(self.root, self._tools, config.grants, config.mcp if self._servers else {})
        return Resources(
            supply, limits, toolbox, lambda: self.memories, self._detector, partial(_load_function, self.root)
        )

    def _open_model(self) -> Model:
        config, given = self.config, self._model
        if given is not None and not isinstance(given, str):
            return given
        settings = ModelSettings(config.window, config.max_output, config.options)
        name = given or os.environ.get("AXON_MODEL")
        model = open_model(name, settings) if name else open_model(config.model, settings, self.root)
        config.check_price(model.name)
        return model

    def _located(self, model: str) -> str:
        """A folder that the settings name starts at the project's root. Any other name is one on the hub."""
        return str(self.root / model) if (self.root / model).is_dir() else model

    def _detector(self, scan: str) -> Detector:
        tiers = self.config.scans.get(scan, Scan())
        function = _load_function(self.root, tiers.function) if tiers.function else None
        return Detector(tiers.classifier and self._located(tiers.classifier), tiers.labels, tiers.judge, function)

    async def check(self, edited: Mapping[str, str] | None = None) -> Declarations:
        """The declarations as they are now, faults and all. `edited` has texts that are not yet saved."""
        sources = {**await self._sources.current(), **(edited or {})}
        if (latest := self._latest) and latest.sources == sources:
            return latest
        resources = await self.resources()
        tools, types = frozenset(tool.name for tool in resources.toolbox.tools), frozenset(resources.toolbox.types)
        unlisted = frozenset(() if self._servers else self.config.mcp)
        self._latest = latest = await declare(sources, resources, World(tools, unlisted, types, self.production))
        return latest

    async def declarations(self) -> Declarations:
        """The declarations as they are now, for a request or a new run. Any fault in them is raised."""
        return (await self.check()).sound()

    async def kept(self, digest: str) -> Declarations:
        """The declarations that a run started with, bound to today's tools."""
        if (latest := self._latest) and latest.digest == digest and not latest.checked.errors:
            return latest
        if digest not in self._kept:
            restored = restore(await self.journal.sources(digest), await self.resources())
            self._kept = dict([*self._kept.items(), (digest, restored)][-_KEPT_PROGRAMS:])
        return self._kept[digest]

    @contextmanager
    def in_use(self) -> Iterator[Self]:
        """Marks work that is under way, which `retire` waits for."""
        use = object()
        with self._lock:
            self._uses.add(use)
        try:
            yield self
        finally:
            with self._lock:
                self._uses.discard(use)
            self._close_if_retired()

    def retire(self) -> None:
        """Closes the project in the background, as soon as it is no longer in use."""
        self._retired = True
        self._close_if_retired()

    def _close_if_retired(self) -> None:
        if self._retired and not self._uses:
            pipes.submit(self.close())

    async def close(self) -> None:
        """Stops the tools' processes, and frees the store's connections and threads. A later use starts them again."""
        if self._loading:
            self._loading.add_done_callback(_close_tools)
        self._dispatch = None
        if "journal" in vars(self):
            with self._lock:
                if not self._uses:  # A run under way must keep its claim.
                    self.journal.leave()
            await self.journal.database.close()


def _close_tools(loading: Future[Resources]) -> None:
    if not loading.exception():
        loading.result().toolbox.close()


def _load_function(root: Path, source: str) -> Callable[..., Any]:
    from axon.tools.python import load_function

    return load_function(root, source)
