"""Capsules that wait for their conversation's next request, which then need not replay the scripts that they hold.

They are only a cache: a request that finds none replays those scripts. All of this runs on the pipes loop.
"""

import asyncio
import os
from collections.abc import Sequence, Set
from dataclasses import dataclass, field

from axon.background import pipes
from axon.capsule import Capsule, ScriptLimits
from axon.engine.earlier_scripts import PastScript

MAX_IDLE_CAPSULES = 8
IDLE_SECONDS = 300


@dataclass(eq=False)
class LoadedCapsule:
    """A capsule, and the scripts of a conversation that have run in it."""

    capsule: Capsule
    tools: Sequence[str]
    limits: ScriptLimits
    scripts: dict[int, PastScript] = field(default_factory=dict)
    """By their index among the conversation's scripts, in that order."""

    def can_catch_up(self, conversation: Sequence[PastScript], needed: Set[int]) -> bool:
        """Whether it holds some of the `needed` scripts, lacks only later ones, and holds none from elsewhere."""
        last = max(self.scripts)
        if last >= len(conversation) or needed.isdisjoint(self.scripts):
            return False
        if any(index < last and index not in self.scripts for index in needed):
            return False
        return all(held.replays_as(conversation[index]) for index, held in self.scripts.items())


_idle: dict[LoadedCapsule, asyncio.TimerHandle] = {}
"""Oldest first, each with the timer that closes it."""

os.register_at_fork(after_in_child=_idle.clear)


def keep(loaded: LoadedCapsule) -> None:
    """Keeps a capsule for a while, and closes it unless a request takes it."""
    pipes.submit(_keep(loaded))


async def take(
    conversation: Sequence[PastScript], needed: Set[int], *, tools: Sequence[str], limits: ScriptLimits
) -> LoadedCapsule | None:
    """An idle capsule that can catch up with the `needed` scripts, if there is one. It is then the caller's alone."""

    async def find() -> LoadedCapsule | None:
        for loaded in reversed(_idle):
            if loaded.tools == tools and loaded.limits == limits and loaded.can_catch_up(conversation, needed):
                _idle.pop(loaded).cancel()
                return loaded
        return None

    return await pipes.call(find())


async def _keep(loaded: LoadedCapsule) -> None:
    # A process of its own may hold a gigabyte, so only one such capsule stays.
    if loaded.capsule.has_own_process:
        for other in [other for other in _idle if other.capsule.has_own_process]:
            _close(other)
    if len(_idle) >= MAX_IDLE_CAPSULES:
        _close(next(iter(_idle)))
    _idle[loaded] = asyncio.get_running_loop().call_later(IDLE_SECONDS, _close, loaded)


def _close(loaded: LoadedCapsule) -> None:
    _idle.pop(loaded).cancel()
    loaded.capsule.close()
