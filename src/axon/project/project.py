"""`Project`, which loads and keeps the parts of one project, and `CurrentProject`, which follows the current folder."""

import asyncio
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from axon import capsule, typescript
from axon.agents.registry import Resources
from axon.background import pipes
from axon.cache import LruCache
from axon.engine.output import Validator
from axon.errors import ConfigError
from axon.events import Accepted
from axon.forks import ForkAware, abandon
from axon.journal.journal import Journal
from axon.lang import World
from axon.memory import DEFAULT_MODEL, Memories
from axon.models.providers import PROVIDERS
from axon.project.app_setting import parts_of_app
from axon.project.config import VARIABLE, McpSettings, ScanSettings, read_config
from axon.project.declarations import Declarations, declare, restore
from axon.project.files import settings_and_tools_stamp
from axon.project.models import ProjectModels
from axon.project.notices import ProjectNotices, secret_withheld
from axon.project.outputs import TypesOfRuns
from axon.project.parts import load_tools, open_journal, temporal_address
from axon.project.python_parts import PythonParts
from axon.project.sources import Sources
from axon.runs.queue import LocalQueue, RunQueue
from axon.shields import Detector
from axon.tools.imported_files import code_version

_RESTORED_VERSIONS = 16
"""How many older versions of the declarations stay in memory."""

_VARIABLE_PREFIXES = ("AXON_", "AWS_", "GOOGLE_", *(f"{provider.upper()}_" for provider in PROVIDERS))
"""How the names begin of the environment variables that a project reads once, besides those that its settings name."""


class Project(ForkAware):
    """The project in the folder `root`. Each of its parts is loaded when it is first needed, and then kept.

    `python` is what the caller adds to the folder's contents.
    With `servers` off, no MCP server is started, and any of their tools' names passes a check.
    With `production` on, the declarations are checked as if the settings said `production = true`.
    """

    def __init__(
        self,
        root: Path,
        python: PythonParts | None = None,
        *,
        servers: bool = True,
        production: bool = False,
    ) -> None:
        if not root.is_dir():
            raise ConfigError(f"There is no folder {root}.")
        self.root = root.resolve()
        self.config = read_config(self.root)
        self.local_queue = LocalQueue()
        self._environment = dict(os.environ)
        self.python = python = python or PythonParts()
        self.models = ProjectModels(self.config, self.root, self._environment, default=python.model, own=python.models)
        self.types_of_runs = TypesOfRuns()
        self.notices = ProjectNotices(self.config.notify, self._environment, lambda: self.journal)
        self._starts_servers = servers
        self._production = production or self.config.production
        self._sources = Sources(self.root, has_tools=bool(python.functions))
        self._lock = threading.RLock()
        self._loading: Future[Resources] | None = None
        self._latest: Declarations | None = None
        self._restored = LruCache[str, Declarations](_RESTORED_VERSIONS)
        self._cluster_queue: RunQueue | None = None
        self._uses: set[object] = set()
        self._retired = False
        self.follow_forks()

    @classmethod
    def open(
        cls,
        root: Path,
        *,
        model: str | None = None,
        servers: bool = True,
        production: bool = False,
        withholds_secret: bool = False,
    ) -> Self:
        """The project as the commands, the service and the workers have it: with the object that `app` names.

        With `withholds_secret`, neither that object's module nor any tool finds the notices' secret in the environment.
        """
        config = read_config(root)
        python = PythonParts()
        if config.app:
            with secret_withheld(config.notify) if withholds_secret else nullcontext():
                python = parts_of_app(root.resolve(), config.app)
        if model is not None:
            python = replace(python, model=model)
        project = cls(root, python, servers=servers, production=production)
        if withholds_secret:
            project.notices.withhold_secret()
        return project

    def after_fork_in_child(self) -> None:
        self._lock = threading.RLock()
        self._uses = set()
        self._restored = LruCache(_RESTORED_VERSIONS)  # A thread that is gone may have held its lock.
        if self._loading and not self._loading.done():  # The thread that was loading is gone.
            self._loading = None
        abandon(self._cluster_queue)
        self._cluster_queue = None

    def has_stale_environment(self) -> bool:
        """Whether a variable that the project has read, such as a model's key, has changed since."""
        names = [name for name in {*os.environ, *self._environment} if name.startswith(_VARIABLE_PREFIXES)]
        names += self.notices.variables
        for table in self.config.models.values():
            names += [table.api_key_env or "", *VARIABLE.findall(table.base_url or "")]
        return any(os.environ.get(name) != self._environment.get(name) for name in names)

    # The store and the queue

    @cached_property
    def journal(self) -> Journal:
        """The journal of the project's runs."""
        if self.config.notify:
            return open_journal(self.root, self.notices.on_stored)
        return open_journal(self.root)

    @cached_property
    def memories(self) -> Memories:
        """What the project's agents have remembered. It shares the journal's database."""
        return Memories(self.journal.database, self._locate_model(self.config.embedding_model or DEFAULT_MODEL))

    async def queue(self) -> RunQueue:
        """Returns the cluster's queue if the environment names a cluster, and otherwise `local_queue`.

        The first call fails if Temporal is unreachable. Later outages are waited out.
        """
        if self._cluster_queue is None and (address := temporal_address()):
            # This is the only import that points up. It lets the Python API reach a cluster with no set-up.
            from axon.cluster.connect import connect_queue

            self._require_parts_of_workers()
            self._cluster_queue = await connect_queue(address, self.journal.database)
        return self._cluster_queue or self.local_queue

    def _require_parts_of_workers(self) -> None:
        workers_have = PythonParts()
        if self.config.app:
            workers_have = parts_of_app(self.root, self.config.app)
        if self.python not in (workers_have, PythonParts()):
            raise ConfigError(
                "A cluster's runs use its workers' model, tools and agents. "
                "Name this `Axon` as `app` in axon.toml, or set those where the workers start."
            )

    def validator_for(self, run: str, accepted: Accepted) -> Validator | None:
        """Returns the validator of the Python type that a run was given. Raises `ConfigError` if it is not here."""
        return self.types_of_runs.validator_for(run, accepted)

    # The model and the tools

    def warm(self) -> None:
        """Starts the compiler and the sandbox, which come up while Python imports a provider's SDK."""
        if self._loading is None:
            typescript.warm()
            capsule.warm()

    async def resources(self) -> Resources:
        """Returns all that the project has besides its declarations. A load that failed is tried again."""
        with self._lock:
            if self._loading is None or (self._loading.done() and self._loading.exception()):
                self._loading = pipes.submit(self._load_resources())
            loading = self._loading
        if loading.done():
            return loading.result()
        return await asyncio.shield(asyncio.wrap_future(loading))

    async def _load_resources(self) -> Resources:
        config = self.config
        return Resources(
            model=self.models.choose,
            currency=config.currency,
            spending_limits=config.spending_limits,
            limits=capsule.ScriptLimits(**vars(config.limits)),
            toolbox=await load_tools(self.root, self.python.functions, config.grants, self._servers_to_start()),
            memories=lambda: self.memories,
            detector=self._detector,
            load_function=self._load_function,
            agents_only=self.python.agents_only,
            validators={key: output.faults_in_run for key, output in self.python.output_types.items()},
            rule_functions=self.python.rule_functions,
        )

    def _servers_to_start(self) -> Mapping[str, McpSettings]:
        return self.config.mcp if self._starts_servers else {}

    def _locate_model(self, name: str) -> str:
        """Returns the path of the project's folder of this name, if it has one. Any other name is one on the hub."""
        if (self.root / name).is_dir():
            return str(self.root / name)
        return name

    def _detector(self, scan: str) -> Detector:
        settings = self.config.scans.get(scan, ScanSettings())
        function = None
        if settings.function:
            function = self._load_function(settings.function)
        classifier = settings.classifier
        if classifier:
            classifier = self._locate_model(classifier)
        return Detector(classifier, settings.labels, settings.judge, function)

    def _load_function(self, source: str) -> Callable[..., Any]:
        from axon.tools.python import load_function

        return load_function(self.root, source)

    # The declarations

    async def check(self, edited: Mapping[str, str] | None = None) -> Declarations:
        """Returns the declarations as they are now, with any faults. `edited` has texts that are not yet saved."""
        sources = {**await self._sources.current(), **(edited or {})}
        latest = self._latest
        if latest and latest.sources == sources:
            return latest
        resources = await self.resources()
        latest = await declare(
            sources,
            self.python.blocks,
            resources=resources,
            world=self._world(resources),
            fault_of_model=self.models.fault_of,
        )
        self._latest = latest
        return latest

    def _world(self, resources: Resources) -> World:
        tools = frozenset(tool.name for tool in resources.toolbox.tools)
        unstarted_servers = frozenset(() if self._starts_servers else self.config.mcp)
        return World(tools, unstarted_servers, frozenset(resources.toolbox.types), self._production)

    async def declarations(self) -> Declarations:
        """Returns the declarations as they are now, for a request or a new run. Any fault in them is raised."""
        self.notices.check()
        declarations = await self.check()
        declarations.raise_if_faulty()
        return declarations

    async def stored_declarations(self, digest: str) -> Declarations:
        """Returns the declarations that a run started with, bound to today's tools."""
        self.notices.check()
        latest = self._latest
        if latest and latest.digest == digest and not latest.checked.errors:
            return latest
        if restored := self._restored.get(digest):
            return restored
        stored = await self.journal.sources(digest)
        return self._restored.put(digest, restore(stored, await self.resources()))

    # Closing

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
        self._cluster_queue = None
        self._sources.close()
        await self.notices.close()
        journal_is_open = "journal" in vars(self)
        if journal_is_open:
            with self._lock:
                if not self._uses:  # A run under way must keep its lease.
                    self.journal.leave()
            await self.journal.database.close()


def _close_tools(loading: Future[Resources]) -> None:
    if not loading.exception():
        loading.result().toolbox.close()


class CurrentProject(ForkAware):
    """The project in the current folder, which the functions of the `axon` module use.

    When the folder, the environment, the settings or the tools change, it loads a new `Project` and retires the old.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()  # The import of `app` may itself use the module's functions.
        self._project: Project | None = None
        self._loaded_from: object = None
        self.follow_forks()

    def after_fork_in_child(self) -> None:
        self._lock = threading.RLock()

    @contextmanager
    def in_use(self) -> Iterator[Project]:
        """Gives the project, which stays open until the block ends."""
        with ExitStack() as stack:
            with self._lock:  # Or another thread could retire it before it is in use.
                project = stack.enter_context(self._up_to_date().in_use())
            yield project

    def _up_to_date(self) -> Project:
        root = Path.cwd()
        state = (root, settings_and_tools_stamp(root), code_version(root))
        if self._project is None or state != self._loaded_from or self._project.has_stale_environment():
            replacement = Project.open(root)
            if self._project:
                replacement.types_of_runs = self._project.types_of_runs
                self._project.retire()
            self._project = replacement
            self._loaded_from = state
        return self._project
