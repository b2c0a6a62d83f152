"""Finds what a run's shields have stopped or masked, in the places where it stood before they saw it.

A flow can copy a value, cut it up or put it into a prompt, so nothing is traced. Each shield scans the sealed rows
anew. What it stopped, masked or finds there is then also searched for by value, since a copy may lack its label.
"""

import asyncio
from collections.abc import Sequence
from typing import cast

from axon.agents.registry import Registry
from axon.agents.set_aside import repeats_stopped_call, was_stopped
from axon.engine.caller_contacts import contacts_of_caller
from axon.engine.log import EventLog
from axon.engine.masks.table import MaskTable, ReadHeld
from axon.events import Breached, Called, Event, Returned, Started
from axon.journal.chain import Row
from axon.journal.sealing import Verdicts
from axon.lang.program import ShieldBlock
from axon.position import ROOT, STOPPED
from axon.runs.late_scan import LateScan
from axon.runs.stopped_texts import Passage, StoppedTexts
from axon.shields.exemptions import NO_CONTACTS
from axon.shields.findings import Crossing
from axon.shields.masks import Redaction, Secret
from axon.values import Json

_NO_TEXTS = StoppedTexts()


class StoppedContent:
    """What the shields of one run have stopped or masked. Call `search` first."""

    def __init__(self, registry: Registry, log: EventLog, rows: Sequence[Row], held: ReadHeld) -> None:
        """`rows` are the run's rows with their hidden content. A run with no sealed row need give none."""
        self._registry = registry
        self._log = log
        self._held = held
        self._sealed: dict[int, Json] = {row.seq: list(row.content.values()) for row in rows if row.sealed is not None}
        """By number, the content of the sealed rows that are to be searched."""
        decoded = [(row, row.event) for row in rows]
        self._public: Json = [row.data["input"] for row, event in decoded if isinstance(event, Started)]
        self._key_results = {row.seq for row, event in decoded if self._is_result_of_key(event)}
        self._scans: dict[tuple[str, str], LateScan] = {}
        """By the shield's name and the crossing."""
        self._masked_kinds: set[str] = set()
        self._secrets: set[Secret] = set()
        self._passages: set[Passage] = set()
        self._texts = _NO_TEXTS
        self._found: set[int] = set()
        """The rows that are known to hold stopped or masked content."""
        self._spared: set[int] = set()
        self._undecided = set(self._sealed)

    async def search(self, name: str, *, is_cut_short: bool) -> None:
        """Finds the content in a run of `name`. If this is cancelled, `verdicts` still has what was found until then.

        The shields of a run that `is_cut_short` have not seen all, so each of them counts as having acted.
        """
        has_unseen_content = is_cut_short or self._has_skipped_stopped_work()
        try:
            await self._read_breaches()
            for shield in self._registry.shields_reached(name):
                if has_unseen_content:
                    await self._scan_of(shield, "input")
                if has_unseen_content or self._log.needs_scrub:  # Masking leaves no event.
                    self._masked_kinds.update(shield.redact)
            if self._masked_kinds:
                self._secrets.update(await MaskTable().secrets(self._held))
            if not is_cut_short:
                self._decide_by_value()
            await self._scan_rows(is_cut_short=is_cut_short)
        finally:
            self._texts = self._texts_so_far()

    def verdicts(self) -> Verdicts:
        """Which sealed rows hold stopped or masked content, and which hold none."""
        stopped = {seq for seq, content in self._sealed.items() if seq in self._found or self.has_copy_in(content)}
        return Verdicts(stopped=stopped, harmless=self._spared | (self._sealed.keys() - stopped - self._undecided))

    def has_copy_in(self, value: Json) -> bool:
        """Whether a value holds a text that was stopped, masked or found in a row."""
        return self._texts.are_in(value)

    async def may_be_in(self, value: Json) -> bool:
        """Whether a value holds such a text, or anything else that the shields would stop or mask."""
        if self.has_copy_in(value) or self._secrets_to_mask(value):
            return True
        return "found" in [await scan.result(value) for scan in self._scans.values()]

    def _has_skipped_stopped_work(self) -> bool:
        """Whether a step was set aside for what an earlier run stopped. This run may have fetched that again."""
        results = (event for event in self._log.within(ROOT) if isinstance(event, Returned))
        return bool(self._sealed) and any(map(repeats_stopped_call, results))

    def _is_result_of_key(self, event: Event) -> bool:
        called = self._log.find(Called, event.at)
        return isinstance(event, Returned) and called is not None and called.keyed

    def _decide_by_value(self) -> None:
        """Decides the rows that need no scan: copies of what was stopped or masked, and the results of keys.

        A later run needs the result of a keyed call, so that stays unless it is such a copy.
        """
        texts = self._texts_so_far()
        self._found = {seq for seq, content in self._sealed.items() if texts.are_in(content)}
        self._spared = (self._key_results & self._sealed.keys()) - self._found
        for seq in self._spared:
            del self._sealed[seq]

    def _texts_so_far(self) -> StoppedTexts:
        if not (self._secrets or self._passages):
            return _NO_TEXTS
        return StoppedTexts(self._secrets, self._passages, sealed=list(self._sealed.values()), public=self._public)

    async def _read_breaches(self) -> None:
        """Takes the texts from the content of each breach that no reviewer let through."""
        for breach in self._log.within(ROOT):
            if isinstance(breach, Breached) and was_stopped(self._log, breach.at):
                shield = self._registry.program.shields[breach.shield]
                scan = await self._scan_of(shield, cast(Crossing, breach.crossing))
                if self._sealed:
                    await self._add_texts(scan, await self._held(STOPPED.extended_by(breach.at)), may_be_joined=True)

    async def _scan_rows(self, *, is_cut_short: bool) -> None:
        undecided = set()
        if self._scans or self._masked_kinds:
            for seq, content in self._sealed.items():
                if seq in self._found:
                    continue
                await asyncio.sleep(0)  # Short scans never wait, and would hold up heartbeats and timeouts.
                if secrets := self._secrets_to_mask(content):
                    self._found.add(seq)
                    self._secrets.update(secrets)
                for scan in self._scans.values():
                    result = await scan.result(content)
                    if result == "found":
                        self._found.add(seq)
                        await self._add_texts(scan, content, may_be_joined=False)
                    elif result == "unknown" and is_cut_short:
                        undecided.add(seq)
        self._undecided = undecided  # Only now, since the last row may have the label for a value in the first.

    def _secrets_to_mask(self, value: Json) -> list[Secret]:
        if not self._masked_kinds:
            return []
        return Redaction(value, self._masked_kinds).secrets()

    async def _add_texts(self, scan: LateScan, stopped: Json, *, may_be_joined: bool) -> None:
        secrets, passages = await scan.texts_of(stopped, may_be_joined=may_be_joined)
        self._secrets.update(secrets)
        self._passages.update(passages)

    async def _scan_of(self, shield: ShieldBlock, crossing: Crossing) -> LateScan:
        """The shield's scan at a crossing, which from now on is among those that read the rows."""
        key = (shield.name, crossing)
        if key not in self._scans:
            own = NO_CONTACTS
            if "pii_leak" in shield.scan:
                own = await contacts_of_caller(self._log.within(ROOT), self._held)
            self._scans[key] = LateScan(shield, await self._registry.scanner(shield), crossing, own)
        return self._scans[key]
