"""`MaskTable`, which gives each redacted value of a run its mask, and holds the values outside the chain."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import AbstractAsyncContextManager
from typing import TypeAlias, cast

from axon.engine.log import EventLog
from axon.events import encode
from axon.position import MASKS, Position
from axon.shields.findings import MASK
from axon.shields.held_values import HeldValues
from axon.shields.masks import RealValues, Secret, kind_of, masks_in
from axon.values import Json

ReadHeld: TypeAlias = Callable[[Position], Awaitable[Json]]
"""Gives the content that a run holds at a position, or None."""


def written_masks_held_at(reply: Position) -> Position:
    """Where a run holds the masks of the real values that the model wrote in a reply."""
    return reply / "written_masks"


class MaskTable:
    """The masks of one run. All its lanes share them.

    The values are held in numbered pages below `MASKS`. A page is written once, before any of its masks is used.
    """

    def __init__(self) -> None:
        self._values: dict[str, str] = {}
        self._masks: dict[tuple[str, str], str] = {}
        """By kind and normalized value."""
        self._last_numbers = Counter[str]()
        self._held_values = HeldValues()
        self._pages_read = 0
        self._has_read_store = False
        self._earlier_masks: set[str] | None = None
        self._lock = asyncio.Lock()

    async def masks_for(
        self, secrets: Sequence[Secret], log: EventLog, turn: AbstractAsyncContextManager[object]
    ) -> dict[Secret, str]:
        """The mask of each secret. New ones are made within `turn`, which keeps other processes from making any."""
        if not all(secret.identity in self._masks for secret in secrets):
            async with self._lock, turn:
                await self._read_new_pages(log.held)
                if page := self._new_page(secrets, log):
                    await log.hold(MASKS / self._pages_read, dict(page))
                    self._add(page)
        return {secret: self._masks[secret.identity] for secret in secrets}

    async def values_in(self, value: Json, kinds: Collection[str], read: ReadHeld) -> RealValues:
        """What the masks of these kinds in a value stand for. A mask that the run did not make is left out."""
        masks = [mask for mask in masks_in(value) if kind_of(mask) in kinds]
        if not all(mask in self._values for mask in masks):
            async with self._lock:
                await self._read_new_pages(read)
        return RealValues({mask: self._values[mask] for mask in masks if mask in self._values})

    async def secrets(self, read: ReadHeld) -> list[Secret]:
        """All the values that the run has masked."""
        async with self._lock:
            await self._read_new_pages(read)
        return [Secret(kind_of(mask), text) for mask, text in self._values.items()]

    async def conceal(self, value: Json, kinds: Collection[str], read: ReadHeld) -> Json:
        """The value with masks for the run's real values of these kinds, even where no scan would know them."""
        if not self._has_read_store:
            async with self._lock:
                await self._read_new_pages(read)
        return self._held_values.conceal(value, kinds)

    async def _read_new_pages(self, read: ReadHeld) -> None:
        while page := await read(MASKS / self._pages_read):
            self._add(cast(dict[str, str], page))
        self._has_read_store = True

    def _add(self, page: dict[str, str]) -> None:
        for mask, text in page.items():
            kind = kind_of(mask)
            self._values[mask] = text
            self._held_values.add(kind=kind, text=text, mask=mask)
            self._masks[Secret(kind, text).identity] = mask
            self._last_numbers[kind] = int(mask.rstrip("]").partition(":")[2])
        self._pages_read += 1

    def _new_page(self, secrets: Sequence[Secret], log: EventLog) -> dict[str, str]:
        """New masks for the secrets that have none. The model still sees those of earlier runs, so none is reused."""
        if self._earlier_masks is None:
            texts = (encode(event) for events in log.earlier for event in events)
            self._earlier_masks = {mask for text in texts for mask in MASK.findall(text)}
        new: dict[tuple[str, str], Secret] = {}
        for secret in secrets:
            if secret.identity not in self._masks:
                new.setdefault(secret.identity, secret)
        numbers = self._last_numbers.copy()
        page = {}
        for kind, text in new.values():
            numbers[kind] += 1
            while f"[{kind}:{numbers[kind]}]" in self._earlier_masks:
                numbers[kind] += 1
            page[f"[{kind}:{numbers[kind]}]"] = text
        return page
