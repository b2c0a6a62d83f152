"""An agent's memory within a run: which memories it sees, and the two functions that its scripts get."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from axon.agents.registry import Registry
from axon.engine.catalogue import Action
from axon.engine.context import RunContext, RunMode
from axon.engine.tool_call import current_call
from axon.errors import ProjectError
from axon.lang.program import AgentBlock, MemoryBlock
from axon.memory import Memories, Memory, Namespace
from axon.tools.kinds import ReadOnly
from axon.tools.tool import LoadedTool, ToolDeclined, current_key
from axon.values import Json


@dataclass(frozen=True)
class AgentMemory:
    """The memories that one agent can reach: those in one namespace of the store."""

    store: Memories
    namespace: Namespace
    ctx: RunContext

    @classmethod
    async def open(cls, registry: Registry, agent: AgentBlock, ctx: RunContext) -> Self | None:
        """The memory that an agent declares, ready for use. None if it has none."""
        block = registry.program.memories.get(agent.memory or "")
        if block is None or block.store == "none":
            return None
        run = ctx.mode
        assert isinstance(run, RunMode), "only a run has agents"
        store = registry.resources.memories()
        namespace = Namespace(
            name=block.name, tenant=run.tenant, scope=_scope(block, run), retrieval=block.retrieval, decay=block.decay
        )
        await store.prepare(_as_of(namespace, run.accepted_at))
        return cls(store, namespace, ctx)

    async def search(self, query: str) -> Sequence[Memory]:
        """The memories that best match a query. No shield has seen them."""
        return await self.store.recall(self.namespace, query)

    def actions(self) -> list[Action]:
        """`memory.remember` and `memory.recall`."""
        remember = LoadedTool(
            name="memory.remember",
            signature="(text: string): Promise<void>",
            doc="Keeps a fact for later.",
            call=self._remember,
            kind=ReadOnly(),  # To remember a text twice is to remember it once, so this call is safe to repeat.
        )
        recall = LoadedTool(
            name="memory.recall",
            signature="(query: string): Promise<string[]>",
            doc="Finds only what you yourself kept with `remember`. For anything else, use another tool.",
            call=self._recall,
            kind=ReadOnly(),
        )
        return [Action(remember, arguments_crossing="memory_write"), Action(recall, result_crossing="memory_read")]

    async def _remember(self, arguments: list[Json]) -> Json:
        untrusted = self.ctx.log.labels.source_within(current_call.get())
        try:
            await self.store.remember(self.namespace, _one_string(arguments), current_key.get(), untrusted)
        except ProjectError as error:
            raise ToolDeclined(str(error)) from None
        return None

    async def _recall(self, arguments: list[Json]) -> Json:
        memories = await self.search(_one_string(arguments))
        for memory in memories:
            self.ctx.label_untrusted(current_call.get(), memory.untrusted, "derived")
        return [memory.text for memory in memories]


async def forget_run(memories: Memories, run: str) -> None:
    """Deletes the memories that last only as long as one run."""
    await memories.delete(scope=_scope_of_run(run))


def _scope(block: MemoryBlock, run: RunMode) -> str:
    if block.store == "persistent":
        return ""
    if block.store == "session" and run.session is not None:
        return f"session:{run.session}"
    return _scope_of_run(run.id)


def _scope_of_run(run: str) -> str:
    return f"run:{run}"


def _as_of(namespace: Namespace, accepted_at: float) -> Namespace:
    """The namespace in which only that has decayed which had when the run began.

    A run keeps the `decay` of that day, and the project may since have raised it.
    """
    if namespace.decay is None:
        return namespace
    age_of_run = max(0.0, time.time() - accepted_at)
    return replace(namespace, decay=namespace.decay + age_of_run)


def _one_string(arguments: list[Json]) -> str:
    if len(arguments) != 1 or not isinstance(arguments[0], str):
        raise ToolDeclined("It takes one string.")
    return arguments[0]
