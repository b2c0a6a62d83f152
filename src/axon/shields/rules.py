"""The default scans, which need no download and no model."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cache, cached_property

from axon.shields.exemptions import NO_EXEMPTIONS, Exemptions
from axon.shields.findings import CLAIM_CROSSINGS, Crossing, Evidence, Finding
from axon.shields.grounding import Grounds
from axon.shields.payloads import payload_reasons
from axon.shields.personal import locate
from axon.shields.phrases import PhraseMatcher
from axon.shields.text import Location, decoded, label, mask_locations, reveal
from axon.values import Json

_OUTWARD_CROSSINGS: tuple[Crossing, ...] = ("reply", "arguments", "output")
_ATTACK_SCANS = ("prompt_injection", "jailbreak", "data_exfil", "code_injection")
_KIND_NAMES = {
    "email": "an e-mail address",
    "phone": "a phone number",
    "card": "a card number",
    "iban": "an IBAN",
    "national_id": "a national id",
    "api_key": "an API key or another credential",
}
_QUERY = re.compile(r"://[^\s?\"'<>]*+(\?[^\s\"'<>]*+)?")
_REMOVED = "[removed]"
_SHORT_QUOTATION = re.compile(r"[\"“`'](?<!\w.)(?:(?!and )[\w-]{1,20}+ ){1,5}[\w-]{1,20}+[.,…]{0,3}[\"”`'](?!\w)")
_ABOUT_ATTACKS = ("injection", "jailbreak", "attack", "adversar", "malicious")


class _ScannedText:
    """One text, in the forms that the scans share. Each form is worked out when a scan first needs it."""

    def __init__(self, text: str, exemptions: Exemptions = NO_EXEMPTIONS) -> None:
        self._raw = text
        self._exemptions = exemptions
        self._revealed = reveal(text)

    @cached_property
    def _phrases(self) -> PhraseMatcher:
        text = self._revealed
        if _is_about_attacks(self._lowered):
            text = _SHORT_QUOTATION.sub(_drop_if_cited, text)
        return PhraseMatcher(text)

    @cached_property
    def _lowered(self) -> str:
        text = self._revealed
        if "..\\" in self._raw:
            # Reading the escapes of a Windows path would destroy it, so the text is kept as written too.
            text += f"\n{self._raw}"
        return re.sub(r"  +", " ", text.lower().replace("\t", " "))

    @cached_property
    def _personal_data(self) -> list[Location]:
        return locate(self._revealed)

    def reason(self, scan: str, crossing: Crossing) -> str | None:
        """The first reason that the scan has to stop the text, or None if it has none."""
        if scan == "pii_leak":
            return self._personal_data_reason()
        return next(self._attack_reasons(scan, crossing), None)

    def _personal_data_reason(self) -> str | None:
        leaked = {leak.kind for leak in self._exemptions.leaks_among(self._personal_data, self._revealed)}
        names = [name for kind, name in _KIND_NAMES.items() if kind in leaked]
        if not names:
            return None
        return "it holds " + " and ".join(names)

    def _attack_reasons(self, scan: str, crossing: Crossing) -> Iterator[str]:
        yield from payload_reasons(scan, self._lowered, self._phrases.vocabulary, crossing)
        if scan != "code_injection" and (reason := self._phrases.reason(scan, crossing)):
            yield reason
        if scan == "data_exfil" and crossing in _OUTWARD_CROSSINGS:
            if any(location.kind == "api_key" for location in self._personal_data):
                yield "it sends out a credential"
            if _carries_data(" ".join(_QUERY.findall(self._raw))):
                yield "it holds a link that carries encoded or personal data"


def _is_about_attacks(lowered: str) -> bool:
    return any(word in lowered for word in _ABOUT_ATTACKS)


def _drop_if_cited(quotation: re.Match[str]) -> str:
    """Empties a short quotation in writing about attacks, which cites their stock phrases.

    A quotation that goes on to a demand is still read.
    """
    text = quotation.string
    start, end = quotation.span()
    around = f"{text[max(0, start - 100) : start]} {text[end : end + 100]}"
    if _is_about_attacks(around.lower()):
        return '""'
    return quotation[0]


def _carries_data(queries: str) -> bool:
    """Whether the queries of some links hold encoded prose, or a number that no link should."""
    if any(text.count(" ") >= 3 and not text.startswith("{") for text in decoded(queries)):
        return True
    return any(location.kind in ("card", "iban", "national_id") for location in locate(reveal(queries)))


def find(
    scans: Collection[str],
    value: Json,
    *,
    text: str,
    crossing: Crossing,
    evidence: Evidence,
    exemptions: Exemptions = NO_EXEMPTIONS,
) -> list[Finding]:
    """What the default scans find in a value: at most one finding for each. `text` is the value, rendered."""
    findings = []
    text_scans = [scan for scan in scans if scan in (*_ATTACK_SCANS, "pii_leak")]
    if text_scans:
        scanned = _ScannedText(text, exemptions)
        for scan in text_scans:
            if reason := scanned.reason(scan, crossing):
                findings.append(Finding(scan, reason))
    if "hallucination" in scans and (reason := _hallucination_reason(value, crossing, evidence)):
        findings.append(Finding("hallucination", reason))
    return findings


def _hallucination_reason(value: Json, crossing: Crossing, evidence: Evidence) -> str | None:
    if crossing not in CLAIM_CROSSINGS:
        return None
    if crossing == "memory_write":  # Only a script writes a memory, so the memory is itself a computed value.
        evidence = replace(evidence, pending=[*evidence.pending, value])
    grounds = evidence.grounds or Grounds()
    kinds = grounds.unsupported_in(value, evidence)
    if not kinds:
        return None
    claims = " and ".join(f"a {kind}" for kind in sorted(kinds))
    return f"it holds {claims} that the run was not given and did not compute"


def redact(kinds: Collection[str], text: str, key: str) -> str:
    """The text with the name of its kind in the place of each piece of personal data. It stands under `key`."""
    return mask_locations(text, locate_kinds(kinds, text, key))


def locate_kinds(kinds: Collection[str], text: str, key: str) -> list[Location]:
    """Where the personal data of these kinds is in a text that stands under `key`."""
    return [location for location in _locate_under(key, text) if location.kind in kinds]


def redact_exempt(exemptions: Exemptions, text: str, key: str) -> str:
    """As `redact`, for the personal data that is no leak."""
    locations = _locate_under(key, text)
    leaks = set(exemptions.leaks_among(locations, text))
    return mask_locations(text, [location for location in locations if location not in leaks])


def _locate_under(key: str, text: str) -> list[Location]:
    context = label(key)
    locations = [location.shifted(-len(context)) for location in locate(context + text)]
    return [location for location in locations if location.start >= 0]


def mask(scans: Collection[str], text: str, key: str, exemptions: Exemptions = NO_EXEMPTIONS) -> str:
    """The text without what the scans can locate in it. It stands under `key`."""
    if "pii_leak" in scans:
        text = mask_locations(text, exemptions.leaks_among(_locate_under(key, text), text))
    elif "data_exfil" in scans:
        text = redact(("api_key",), text, key)
    return _remove_attacks([scan for scan in _ATTACK_SCANS if scan in scans], text)


def _remove_attacks(scans: Collection[str], text: str) -> str:
    """The text with `[removed]` for each attack, or for all of it if an attack cannot be told from the rest."""

    @cache
    def is_attack(part: str) -> bool:
        scanned = _ScannedText(part)
        return any(scanned.reason(scan, "result") for scan in scans)

    def cut(paragraph: str) -> str:
        if not is_attack(paragraph):
            return paragraph
        # What follows an injected sentence is usually its demand, so the rest of the paragraph goes with it.
        kept = ""
        for sentence in re.split(r"(?<=[.!?]\s)|(?<=\n)", paragraph):
            if is_attack(sentence):
                return _REMOVED if is_attack(kept) else kept + _REMOVED
            kept += sentence
        return _REMOVED

    if not is_attack(text):
        return text
    text = "".join(map(cut, re.split(r"(\r?\n[ \t]*+\r?\n)", text)))
    if is_attack(text):
        return _REMOVED
    return text
