"""A copy of a project that leaves no trace outside a temporary folder."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp

from axon.agents.registry import Resources
from axon.background import pipes
from axon.engine.binding import ModelBinding
from axon.journal.journal import Journal
from axon.models.model import Model, StandInModel
from axon.models.prices import FREE, Rates
from axon.project.config import McpSettings
from axon.project.models import ProjectModels
from axon.project.notices import ProjectNotices
from axon.project.parts import local_journal
from axon.project.project import Project
from axon.runs.queue import RunQueue
from axon.testing.fakes import Fakes
from axon.testing.servers import ToolList
from axon.tools.declarations import merge


class IsolatedProject(Project):
    """The project `real` with its store in a temporary folder, with no notices and in no cluster.

    `model`, if given, answers for all its models. `tool_lists` has the tools of the MCP servers that are not started.
    """

    def __init__(
        self,
        real: Project,
        *,
        model: str | Model | None,
        fakes: Fakes,
        tool_lists: Mapping[str, ToolList],
    ) -> None:
        super().__init__(real.root, real.python)
        self.tool_lists = tool_lists
        self.fakes = fakes
        self.notices = ProjectNotices(None, {}, lambda: self.journal)
        self.models = real.models
        if model is not None:
            self.models = _OneModel(self.config, self.root, dict(os.environ), default=model, own=real.python.models)
        self._store = Path(mkdtemp(prefix="axon-test-"))

    @cached_property
    def journal(self) -> Journal:
        """The journal in the temporary folder. Memories, keys and spending share its database."""
        return local_journal(self._store)

    async def queue(self) -> RunQueue:
        """Returns this process's own queue, whatever the environment names."""
        return self.local_queue

    def discard(self) -> None:
        """Closes the project and deletes its store: now or, if a run is still under way, once that has ended."""
        self._retired = True
        if not self._uses:
            pipes.wait(self.close())

    async def close(self) -> None:
        await super().close()
        if self._retired:  # An `async with app` within the test closes it too, and must keep the store.
            shutil.rmtree(self._store, ignore_errors=True)

    async def _load_resources(self) -> Resources:
        resources = replace(await super()._load_resources(), intercept=self.fakes.intercept)
        if not self.tool_lists:
            return resources
        from axon.testing.offline import offline_toolbox

        on_failure = self.fakes.failures.append
        offline = [
            await offline_toolbox(name, tools, on_failure, untrusted=self.config.mcp[name].untrusted)
            for name, tools in self.tool_lists.items()
        ]
        return replace(resources, toolbox=merge([*offline, resources.toolbox]))

    def _servers_to_start(self) -> Mapping[str, McpSettings]:
        return {name: settings for name, settings in self.config.mcp.items() if name not in self.tool_lists}


class _OneModel(ProjectModels):
    """Models of which the default answers for every other. A wrong name is still an error."""

    def choose(self, choice: str | None = None) -> ModelBinding:
        if self.fault_of(choice):
            return super().choose(choice)
        return super().choose(None)

    def _rates_of(self, choice: str | None, model: Model) -> Rates | None:
        rates = super()._rates_of(choice, model)
        if rates is None and isinstance(model, StandInModel):  # Or no agent with `max_cost` could start.
            return FREE.rates
        return rates
