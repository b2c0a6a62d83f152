"""The default scans, which need no download and no model."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cache, cached_property

from axon.shields.findings import CLAIMED, Crossing, Evidence, Finding
from axon.shields.grounding import Grounds
from axon.shields.payloads import payloads
from axon.shields.personal import locate
from axon.shields.phrases import Wording
from axon.shields.text import cover, decoded, label, reveal
from axon.values import Json

_OUTWARD: tuple[Crossing, ...] = ("reply", "arguments", "output")
_HOSTILE = ("prompt_injection", "jailbreak", "data_exfil", "code_injection")
_KINDS = {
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
_ON_ATTACKS = ("injection", "jailbreak", "attack", "adversar", "malicious")


class _Reading:
    """One text, in the forms that the scans share."""

    def __init__(self, text: str) -> None:
        self._raw = text
        self._text = reveal(text)

    @cached_property
    def _wording(self) -> Wording:
        on_attacks = any(word in self._lowered for word in _ON_ATTACKS)
        return Wording(_SHORT_QUOTATION.sub(_unless_cited, self._text) if on_attacks else self._text)

    @cached_property
    def _lowered(self) -> str:
        # Reading the escapes of a Windows path would destroy it, so the text is kept as written too.
        text = f"{self._text}\n{self._raw}" if "..\\" in self._raw else self._text
        return re.sub(r"  +", " ", text.lower().replace("\t", " "))

    @cached_property
    def _personal(self) -> set[str]:
        return {kind for *_, kind in locate(self._text)}

    def reasons(self, scan: str, crossing: Crossing) -> Iterator[str]:
        if scan == "pii_leak":
            if self._personal:
                yield "it holds " + " and ".join(name for kind, name in _KINDS.items() if kind in self._personal)
            return
        yield from payloads(scan, self._lowered, self._wording.vocabulary, crossing)
        if scan != "code_injection" and (reason := self._wording.reason(scan, crossing)):
            yield reason
        if scan == "data_exfil" and crossing in _OUTWARD:
            if "api_key" in self._personal:
                yield "it sends out a credential"
            if _carries_data(" ".join(_QUERY.findall(self._raw))):
                yield "it holds a link that carries encoded or personal data"


def _unless_cited(quotation: re.Match[str]) -> str:
    """Writing about attacks quotes their stock phrases. A quotation that goes on to a demand is still read."""
    text, (start, end) = quotation.string, quotation.span()
    around = f"{text[max(0, start - 100) : start]} {text[end : end + 100]}".lower()
    return '""' if any(word in around for word in _ON_ATTACKS) else quotation[0]


def _carries_data(queries: str) -> bool:
    prose = any(text.count(" ") >= 3 and not text.startswith("{") for text in decoded(queries))
    return prose or any(kind in ("card", "iban", "national_id") for *_, kind in locate(reveal(queries)))


def find(scans: Collection[str], value: Json, text: str, crossing: Crossing, evidence: Evidence) -> list[Finding]:
    """At most one finding for each of the scans. `text` is the value, rendered."""
    findings = []
    textual = [scan for scan in scans if scan in (*_HOSTILE, "pii_leak")]
    if textual:
        reading = _Reading(text)
        findings += [Finding(scan, why) for scan in textual if (why := next(reading.reasons(scan, crossing), None))]
    if "hallucination" in scans and crossing in CLAIMED:
        if crossing == "memory_write":  # Only a script writes a memory, so the memory is itself a computed value.
            evidence = replace(evidence, pending=[*evidence.pending, value])
        if kinds := (evidence.grounds or Grounds()).unsupported_in(value, evidence):
            claims = " and ".join(f"a {kind}" for kind in sorted(kinds))
            findings.append(
                Finding("hallucination", f"it holds {claims} that the run was not given and did not compute")
            )
    return findings


def redact(kinds: Collection[str], text: str, key: str) -> str:
    """Puts the name of its kind in the place of each piece of personal data."""
    context = label(key)
    shift = len(context)
    spans = [(start - shift, end - shift, kind) for start, end, kind in locate(context + text) if kind in kinds]
    return cover(text, [span for span in spans if span[0] >= 0])


def mask(scans: Collection[str], text: str, key: str) -> str:
    """Removes what the scans can locate."""
    if "pii_leak" in scans:
        text = redact(_KINDS, text, key)
    elif "data_exfil" in scans:
        text = redact(("api_key",), text, key)

    @cache
    def is_hostile(part: str) -> bool:
        reading = _Reading(part)
        return any(any(reading.reasons(scan, "result")) for scan in _HOSTILE if scan in scans)

    def cut(paragraph: str) -> str:
        if not is_hostile(paragraph):
            return paragraph
        # What follows an injected sentence is usually its demand, so the rest of the paragraph goes with it.
        kept = ""
        for sentence in re.split(r"(?<=[.!?]\s)|(?<=\n)", paragraph):
            if is_hostile(sentence):
                return _REMOVED if is_hostile(kept) else kept + _REMOVED
            kept += sentence
        return _REMOVED

    if not is_hostile(text):
        return text
    text = "".join(map(cut, re.split(r"(\r?\n[ \t]*+\r?\n)", text)))
    return _REMOVED if is_hostile(text) else text
