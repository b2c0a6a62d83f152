"""Lets the members of an ensemble, which a cluster runs in different processes, make masks one at a time."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from axon.background import acquire
from axon.engine.context import RunContext
from axon.engine.heartbeats import heartbeats
from axon.events import Accepted
from axon.journal.keys import Attempt, HeldKey, Key
from axon.position import MASKS, ROOT

_KEY_NAME = "axon:masks"
"""No tool can have this name."""

_POLL_SECONDS = 0.05


@asynccontextmanager
async def turn_to_make_masks(ctx: RunContext) -> AsyncIterator[None]:
    """Waits until no other process makes masks for this run. Only the run of an ensemble has several processes.

    The turn is a key in the store of business keys, which is taken atomically and lapses if its holder dies.
    """
    accepted = ctx.log.find(Accepted, ROOT)
    if accepted is None or accepted.declared != "ensemble":
        yield
        return
    while (turn := await acquire(_take_turn(ctx), HeldKey.give_back)) is None:
        await asyncio.sleep(_POLL_SECONDS)
    try:
        with heartbeats(turn.beat):
            yield
    finally:
        await asyncio.shield(turn.give_back())


async def _take_turn(ctx: RunContext) -> HeldKey | None:
    key = Key(ctx.keys.tenant, _KEY_NAME, ctx.mode.id)
    seen = await ctx.keys.find(key)
    if seen and seen.is_under_way:
        return None
    turn = await ctx.keys.take(key, Attempt(ctx.mode.id, MASKS, digests=(), arguments=[]), seen)
    if turn is None:
        return None
    return replace(turn, before=None)  # So giving it back leaves no row, even after a holder that died.
