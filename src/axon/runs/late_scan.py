"""`LateScan`, with which a shield reads stored content once the work on a run is over. No model is asked."""

import json
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from axon.lang.program import ShieldBlock
from axon.runs.stopped_texts import Passage, is_prose
from axon.shields.exemptions import Contacts
from axon.shields.findings import REDACTABLE, Crossing, Evidence
from axon.shields.masks import Redaction, Secret
from axon.shields.scanner import Scanner
from axon.values import Json

ScanResult: TypeAlias = Literal["found", "clear", "unknown"]
"""`unknown` says that a scanner failed, or that only a judge could tell."""


@dataclass(frozen=True)
class LateScan:
    """The scans of one shield at one crossing."""

    shield: ShieldBlock
    scanner: Scanner
    crossing: Crossing
    own: Contacts
    """The contact details of the run's caller, which are no leak."""
    _results: dict[str, ScanResult] = field(default_factory=dict)

    async def result(self, value: Json) -> ScanResult:
        """What the shield makes of a value. A flow copies its values, so each result is remembered."""
        key = json.dumps(value)
        if key not in self._results:
            self._results[key] = await self._scan(value)
        return self._results[key]

    async def _scan(self, value: Json) -> ScanResult:
        questions = []

        async def note_question(question: str, content: Json) -> float:
            questions.append(question)
            return 0.0

        findings = await self.scanner.scan(value, self.crossing, Evidence(given=[value]), note_question, own=self.own)
        if any(not finding.scanner_failed for finding in findings):
            return "found"
        if findings or questions:
            return "unknown"
        return "clear"

    async def texts_of(self, stopped: Json, *, may_be_joined: bool) -> tuple[list[Secret], list[Passage]]:
        """The secrets and the passages for which the shield stops a value."""
        located = Redaction(stopped, self._kinds).secrets()
        secrets = [secret for secret in located if secret.kind in self.shield.redact or not self.own.has(*secret)]
        if secrets and not await self._has_more_than_secrets(stopped):
            return secrets, []
        return secrets, [Passage(text, may_be_joined) for text in await self._passages(stopped)]

    @property
    def _kinds(self) -> set[str]:
        """The kinds of personal data that the shield stops or masks."""
        kinds: set[str] = set(self.shield.redact)
        if "pii_leak" in self.shield.scan:
            kinds |= set(REDACTABLE) - set(self.shield.allow)
        if "data_exfil" in self.shield.scan:
            kinds.add("api_key")
        return kinds

    async def _has_more_than_secrets(self, value: Json) -> bool:
        return await self.result(Redaction(value, self._kinds).with_kinds()) == "found"

    async def _passages(self, stopped: Json) -> list[str]:
        """The strings that are findings by themselves or, if none is, all the strings."""
        if isinstance(stopped, str):
            return [stopped]
        parts = _parts_of(stopped)
        suspects = [part for part in parts if await self._has_more_than_secrets(part)]
        passages = [text for part in suspects or parts for text in await self._passages(part)]
        if isinstance(stopped, dict):  # The subject of a mail may have the injection, and its body the demand.
            passages += [part for part in parts if isinstance(part, str) and is_prose(part)]
        return passages


def _parts_of(value: Json) -> list[Json]:
    if isinstance(value, dict):
        return [*value.values(), *filter(is_prose, value)]
    if isinstance(value, list):
        return value
    return []
