"""An agent's memory: the two calls that its scripts get, and what is recalled as a run begins."""

import time
from dataclasses import replace

from axon.agents.registry import Registry
from axon.engine import prompts
from axon.engine.catalogue import Action
from axon.engine.context import RunContext
from axon.engine.shielding import Withheld, screen
from axon.errors import ProjectError
from axon.events import Accepted
from axon.lang.program import Agent
from axon.memory import Memories, Namespace
from axon.tools.kinds import ReadOnly
from axon.tools.tool import Tool, ToolDeclined, current_key
from axon.values import Json

_RECALL = "Finds only what you yourself kept with `remember`. For anything else, use another tool."


def _passing_scope(run: str) -> str:
    """The scope of memories that last as long as one run."""
    return f"run:{run}"


async def forget_run(memories: Memories, run: str) -> None:
    await memories.delete(scope=_passing_scope(run))


def shelf_of(registry: Registry, agent: Agent, lane: RunContext) -> Namespace | None:
    memory = registry.program.memories.get(agent.memory or "")
    accepted = lane.record.find(Accepted, "")
    if memory is None or memory.store == "none":
        return None
    assert accepted and lane.record.lease
    if memory.store == "persistent":
        scope = ""
    elif memory.store == "session" and accepted.session is not None:
        scope = f"session:{accepted.session}"
    else:
        scope = _passing_scope(lane.record.lease.run)
    return Namespace(memory.name, accepted.tenant, scope, memory.retrieval, memory.decay)


async def prepare(lane: RunContext, memories: Memories, shelf: Namespace) -> None:
    """Deletes only what had decayed when the run began: its `decay` is of that day, and may since have been raised."""
    assert lane.record.lease
    age = max(0.0, time.time() - lane.record.lease.rows[0].moment)
    await memories.prepare(shelf if shelf.decay is None else replace(shelf, decay=shelf.decay + age))


def actions(memories: Memories, shelf: Namespace) -> list[Action]:
    def text_of(arguments: list[Json]) -> str:
        if len(arguments) != 1 or not isinstance(arguments[0], str):
            raise ToolDeclined("It takes one string.")
        return arguments[0]

    async def remember(arguments: list[Json]) -> Json:
        try:
            await memories.remember(shelf, text_of(arguments), current_key.get())
        except ProjectError as error:
            raise ToolDeclined(str(error)) from None
        return None

    async def recall(arguments: list[Json]) -> Json:
        return [memory.text for memory in await memories.recall(shelf, text_of(arguments))]

    # To remember a text twice is to remember it once, so that call too is safe to repeat.
    keep = Tool(
        "memory.remember", "(text: string): Promise<void>", "Keeps a fact for later.", remember, kind=ReadOnly()
    )
    find = Tool("memory.recall", "(query: string): Promise<string[]>", _RECALL, recall, kind=ReadOnly())
    return [Action(keep, crossings=("memory_write", "result")), Action(find, crossings=("arguments", "memory_read"))]


async def recall_for(lane: RunContext, memories: Memories, shelf: Namespace, input: Json) -> list[str]:
    texts = []
    for memory in await memories.recall(shelf, prompts.text(input)):
        try:
            texts.append(str(await screen(lane, f"{lane.at}/memory-{memory.id}", "memory_read", memory.text)))
        except Withheld:
            continue
    return texts
