"""Business keys that hold masked values. A key outlasts its run, so it must not depend on that run's masks."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Self, cast

from axon.engine.catalogue import Action
from axon.engine.context import RunContext
from axon.engine.masks.reveal import ToolMasks
from axon.journal.keys import Attempt, Key, KeyStore
from axon.position import MASKS
from axon.shields.findings import REDACTABLE
from axon.shields.masks import masks_of_any_form_in
from axon.shields.text import render
from axon.tools.tool import ToolRaised
from axon.values import Json, digest_of

_REMOVED = "[removed]"
"""What `sanitize_and_retry` leaves of an attack."""


def fault_of_masked_key(tool: str, values: Json) -> str | None:
    """Why a call cannot have this key, if a mask is left in it. One mask may stand for the keys of two effects."""
    masks = masks_of_any_form_in(values)
    if _REMOVED in render(values):
        masks.append(_REMOVED)
    if not masks:
        return None
    return (
        f"{tool} was not called: its key holds the mask {masks[0]}, so two different calls could have one key. "
        "A key gets the real value only if a shield has its kind under `redact`, and the tool under `reveal`."
    )


@dataclass(frozen=True)
class MaskedArguments:
    """A keyed call's arguments with real values for all masks, since in the next run a mask has another value."""

    written: Json = field(repr=False)
    named: dict[str, Json] = field(repr=False)
    normalized: dict[str, Json] = field(repr=False)
    """As `named`, with the one spelling of each value that does not depend on the run."""
    revealed_parameters: Collection[str]

    @classmethod
    async def of(cls, ctx: RunContext, action: Action, arguments: list[Json], named: dict[str, Json]) -> Self:
        """`named` is what the tool parsed the `arguments` to. It has real values only where the tool gets them."""
        masks = ToolMasks.under(ctx, action)
        revealed = await masks.revealed_in(arguments)
        normalized: Json = named
        if revealed.by_mask:
            try:
                normalized = await action.tool.by_name(cast(list[Json], revealed.normalized().reveal(arguments)))
            except ToolRaised:  # The tool does not take that spelling.
                normalized = revealed.conceal(named)
        real = await ctx.masks.values_in(arguments, REDACTABLE, ctx.log.held)
        return cls(
            written=real.reveal(arguments),
            named=cast(dict[str, Json], real.reveal(named)),
            normalized=cast(dict[str, Json], real.normalized().reveal(normalized)),
            revealed_parameters=masks.as_written_by_name(arguments).keys(),
        )

    @property
    def digests(self) -> tuple[str, ...]:
        """Those by which another call under the same key is equal to this one."""
        return tuple(dict.fromkeys(map(digest_of, (self.written, self.named, self.normalized))))

    def digest_of_key(self, parameters: Sequence[str]) -> str:
        """That of the values of these parameters, as the tool gets them."""
        return digest_of({name: self.named.get(name) for name in parameters})

    def normalized_key(self, key: Key, parameters: Sequence[str]) -> Key | None:
        """The key that the normalized values give. None if its parameters have no revealed value."""
        if set(parameters).isdisjoint(self.revealed_parameters):
            return None
        return replace(key, digest=digest_of({name: self.normalized.get(name) for name in parameters}))


async def key_of_first_spelling(store: KeyStore, *, spelled: Key, normalized: Key | None) -> Key:
    """The key that all spellings of some revealed values share: that of the first call which had them.

    A run reveals the spelling that it saw first, and the next run may see another. So a row of its own notes the first
    key. A call with no revealed value has no `normalized` key. It writes no note, and finds one if it is spelled so.
    """
    note = replace(spelled, digest=digest_of(["first spelling", (normalized or spelled).digest]))
    first = await _noted_key(store, note)
    if first is None and normalized is None:
        return spelled
    in_use = await _first_in_use(store, [key for key in (spelled, first, normalized) if key])
    first = first or await _note_once(store, note, in_use or spelled)
    return in_use or first


async def _first_in_use(store: KeyStore, keys: list[Key]) -> Key | None:
    for key in dict.fromkeys(keys):
        if await store.find(key):
            return key
    return None


async def _noted_key(store: KeyStore, note: Key) -> Key | None:
    record = await store.find(note)
    if record is None:
        return None
    return replace(note, digest=record.attempt.digests[0])


async def _note_once(store: KeyStore, note: Key, key: Key) -> Key:
    """Notes a key, and gives it. If another call was quicker, this gives the key that that call noted."""
    if held := await store.take(note, Attempt(None, MASKS, digests=(key.digest,), arguments=None), seen=None):
        await held.done_with_no_result()
    return await _noted_key(store, note) or key
