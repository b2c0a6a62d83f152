"""Builds the two responses that take some work: the list of what a project declares, and a run's event stream."""

import asyncio
import json
import time
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress

from axon.agents.registry import Registry
from axon.errors import DamagedRun, StorageError, UnknownRun
from axon.events import Text, Withdrawn, encode, wire_name
from axon.journal.journal import Journal
from axon.lang.program import Cron, Topic
from axon.position import ROOT
from axon.runs.drafts import DraftReader
from axon.runs.reading import follow, read_accepted
from axon.service.executor import Health
from axon.service.schemas import BudgetsSchema, HealthSchema, RunnableSchema, RunnablesSchema
from axon.usage import DEFAULT_ITERATIONS

_KEEP_ALIVE_SECONDS = 15


def describe_declarations(registry: Registry, health: Mapping[str, Health]) -> RunnablesSchema:
    """Describes each name that can be run, with its health. They are sorted by kind, and then by name."""
    names = sorted(registry.kinds, key=lambda name: (registry.kinds[name], name))
    described = [_describe(registry, name, HealthSchema(**vars(health[name]))) for name in names]
    return RunnablesSchema(currency=registry.resources.currency, agents=described)


def _describe(registry: Registry, name: str, health: HealthSchema) -> RunnableSchema:
    kind = registry.kinds[name]
    if agent := registry.program.agents.get(name):
        budgets = BudgetsSchema.model_construct(
            max_iterations=DEFAULT_ITERATIONS if agent.max_iterations is None else agent.max_iterations,
            max_tokens=agent.max_tokens,
            max_time=agent.max_time,
            max_cost=None if agent.max_cost is None else format(agent.max_cost, "f"),
        )
        return RunnableSchema(
            name=name,
            kind=kind,
            health=health,
            goal=agent.goal,
            strategy=agent.strategy,
            shield=agent.shield,
            budgets=budgets,
        )
    if ensemble := registry.program.ensembles.get(name):
        return RunnableSchema(name=name, kind=kind, health=health, members=list(ensemble.agents))
    if daemon := registry.program.daemons.get(name):
        triggers = [_describe_trigger(listener.trigger) for listener in daemon.listeners]
        return RunnableSchema(name=name, kind=kind, health=health, listens=triggers)
    return RunnableSchema(name=name, kind=kind, health=health)


def _describe_trigger(trigger: Topic | Cron) -> str:
    if isinstance(trigger, Topic):
        return trigger.name
    return f"cron:{trigger.expression} {trigger.zone}"


async def event_stream(journal: Journal, id: str, after: int, closing: asyncio.Event) -> AsyncGenerator[str]:
    """Yields the rows of a run's chain as server-sent events, and then `end` once the run has finished or parked.

    A streamed run also has `text` and `withdrawn`. If the stream stops with no `end`, the listener should come back.
    """
    last_sent = time.monotonic()
    pieces: list[Text | Withdrawn] = []
    drafts = DraftReader(journal, pieces.append)
    with suppress(StorageError, UnknownRun, DamagedRun):
        streams = (await read_accepted(journal, id)).streams
        if streams and after:  # The draft is sent from its start, to a listener who may have a part of it.
            pieces.append(Withdrawn(ROOT))
        async with aclosing(follow(journal, id, after)) as updates:
            async for update in updates:
                if closing.is_set():
                    return
                if update.rows:
                    yield "".join(f"id: {row.seq}\ndata: {json.dumps(row.as_json())}\n\n" for row in update.rows)
                    last_sent = time.monotonic()
                if streams and update.caught_up:
                    await drafts.catch_up(update.run)
                if pieces:
                    yield "".join(f"event: {wire_name(piece)}\ndata: {encode(piece)}\n\n" for piece in pieces)
                    pieces.clear()
                if update.is_last:
                    yield f"event: end\ndata: {json.dumps(update.run.as_json())}\n\n"
                elif time.monotonic() - last_sent > _KEEP_ALIVE_SECONDS:
                    yield ":\n\n"
                    last_sent = time.monotonic()
