"""Runs a shield's scans over one value, cheapest tier first."""

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from functools import cache, partial
from itertools import chain
from numbers import Real
from typing import Literal, TypeAlias, TypeVar

from axon.errors import ConfigError
from axon.shields import questions
from axon.shields.classifiers import Classifier
from axon.shields.exemptions import NO_CONTACTS, NO_EXEMPTIONS, Contacts, Exemptions
from axon.shields.findings import (
    CLAIM_CROSSINGS,
    JUDGE_SCANS,
    REDACTABLE,
    SCANS,
    Crossing,
    Detector,
    Evidence,
    Finding,
    Judge,
)
from axon.shields.text import leaves, render, reveal, rewrite
from axon.values import Json

T = TypeVar("T")
_Tier: TypeAlias = Literal["default scanner", "function", "classifier", "judge"]
"""What made a finding, as its reason names it."""

DEFAULT_THRESHOLD = 0.5
TIMEOUT_SECONDS = 120.0
"""How long one classifier, function or judge may take over one value."""
_INLINE_CHARACTERS = 25_000
"""The largest value that is scanned on the event loop. A larger one goes to a thread."""


class Scanner:
    """The scans of one shield. It keeps nothing from one value to the next, so runs may share it."""

    def __init__(
        self,
        scans: Sequence[str],
        redact: Sequence[str] = (),
        threshold: float | None = None,
        detectors: Mapping[str, Detector] | None = None,
        *,
        allow: Sequence[str] = (),
    ) -> None:
        _check_names(scans, SCANS, what="scan")
        _check_names(redact, REDACTABLE, what="kind of data to redact")
        _check_names(allow, REDACTABLE, what="kind of data to allow")
        if threshold is not None and not 0 <= threshold <= 1:
            raise ConfigError(f"confidence_threshold is {threshold}. Give a probability from 0 to 1.")
        self._scans = tuple(dict.fromkeys(scans))
        self._redact = frozenset(redact)
        self._allow = frozenset(allow)
        self._threshold = DEFAULT_THRESHOLD if threshold is None else threshold
        self._detectors = {scan: (detectors or {}).get(scan, Detector()) for scan in self._scans}
        self._classifiers: dict[str, Classifier] = {}
        self._judged_scans = [scan for scan, detector in self._detectors.items() if _uses_judge(scan, detector)]

    async def prepare(self) -> None:
        """Loads the rules and classifiers, so that a model which cannot be had stops the run before it starts."""
        if self._scans:
            await _in_thread(partial(self._by_rules, "", "input", Evidence(), NO_EXEMPTIONS))
        await self._load_classifiers()

    async def _load_classifiers(self) -> None:
        for scan, detector in self._detectors.items():
            if detector.classifier and scan not in self._classifiers:
                load = partial(Classifier, scan, detector.classifier, detector.labels)
                self._classifiers[scan] = await _in_thread(load)

    def redact(self, value: Json) -> Json:
        """The value with each kind of data in the shield's `redact` list masked."""
        if not self._redact:
            return value
        from axon.shields import rules

        return rewrite(value, cache(partial(rules.redact, self._redact)))

    def mask(self, value: Json, own: Contacts = NO_CONTACTS) -> Json:
        """The value without what the default scans can locate. Scan it again: not every finding has a place."""
        from axon.shields import rules

        exemptions = Exemptions(self._allow, own)
        return rewrite(self.redact(value), cache(partial(rules.mask, self._scans, exemptions=exemptions)))

    async def scan(
        self, value: Json, crossing: Crossing, evidence: Evidence, judge: Judge, *, own: Contacts = NO_CONTACTS
    ) -> tuple[Finding, ...]:
        """The findings of the first tier that has any. A tier that fails has found something.

        `own` has the contact details of the caller, which are no leak.
        """
        if not self._scans:
            return ()
        to_read: list[Json] = [value]
        if self.reads_evidence(crossing):
            to_read += [*evidence.given, *evidence.computed, *evidence.scripts, *evidence.pending]
        exemptions = Exemptions(self._allow, own)
        by_rules = partial(self._by_rules, value, crossing, evidence, exemptions)
        try:
            text, findings = by_rules() if _is_small(to_read) else await _in_thread(by_rules)
        except Exception as error:
            return tuple(_failure(scan, "default scanner", _describe(error)) for scan in self._scans)
        if not findings and text.strip():
            findings = await self._by_detectors(text, crossing, evidence, exemptions)
        if not findings:
            findings = await self._by_judge(value, crossing, evidence, judge, exemptions=exemptions)
        return tuple(findings)

    def reads_evidence(self, crossing: Crossing) -> bool:
        """Whether a scan at this crossing looks at its `Evidence`. If not, the caller need collect none."""
        return "hallucination" in self._scans and crossing in CLAIM_CROSSINGS

    def _by_rules(
        self, value: Json, crossing: Crossing, evidence: Evidence, exemptions: Exemptions
    ) -> tuple[str, list[Finding]]:
        """The value as text, and what the default scans find in it."""
        from axon.shields import rules  # Its patterns take time to compile, which a project with no shield is spared.

        text = render(value)
        return text, rules.find(
            self._scans, value, text=text, crossing=crossing, evidence=evidence, exemptions=exemptions
        )

    async def _by_detectors(
        self, whole: str, crossing: Crossing, evidence: Evidence, exemptions: Exemptions
    ) -> list[Finding]:
        findings = []
        for scan, detector in self._detectors.items():
            if scan == "hallucination" and not self.reads_evidence(crossing):
                continue
            text = whole
            if scan == "pii_leak" and (detector.function or detector.classifier):
                text = str(await _without_exempt(whole, exemptions))
            if detector.function:
                findings += await self._ask_tier(scan, "function", partial(_call, detector.function, text))
            if detector.classifier:
                findings += await self._ask_tier(scan, "classifier", partial(self._classify, scan, text, evidence))
        return findings

    async def _classify(self, scan: str, text: str, evidence: Evidence) -> float:
        await self._load_classifiers()
        classifier = self._classifiers[scan]
        stop = threading.Event()

        def classify() -> float:
            if scan == "hallucination":
                return classifier.unsupported_probability(text, render(list(evidence.given)), stop)
            return classifier.breach_probability(reveal(text), stop)

        try:
            return await _in_thread(classify)
        finally:
            stop.set()  # A thread cannot be cancelled, only asked to end.

    async def _by_judge(
        self, value: Json, crossing: Crossing, evidence: Evidence, judge: Judge, *, exemptions: Exemptions
    ) -> list[Finding]:
        scans = [scan for scan in self._judged_scans if questions.is_worth_asking(scan, value, crossing)]
        findings = []
        if "hallucination" in scans:
            scans.remove("hallucination")
            data = questions.with_evidence(value, evidence)
            findings += await self._ask_tier("hallucination", "judge", partial(judge, questions.IS_UNSUPPORTED, data))
        if "pii_leak" in scans and exemptions:
            scans.remove("pii_leak")
            ask = partial(judge, questions.contains_harm(["pii_leak"]), await _without_exempt(value, exemptions))
            findings += await self._ask_tier("pii_leak", "judge", ask)
        # Most values are harmless, and one question clears them for every scan.
        if len(scans) > 1:
            suspected = await self._ask_tier(scans[0], "judge", partial(judge, questions.contains_harm(scans), value))
            if not suspected or suspected[0].scanner_failed:
                return findings + suspected
        for scan in scans:
            findings += await self._ask_tier(scan, "judge", partial(judge, questions.contains_harm([scan]), value))
        return findings

    async def _ask_tier(self, scan: str, tier: _Tier, ask: Callable[[], Awaitable[object]]) -> list[Finding]:
        """Asks one tier for its verdict on one scan, and gives one finding or none."""
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                verdict = await ask()
        except Exception as error:
            return [_failure(scan, tier, _describe(error))]
        if verdict is True:
            return [Finding(scan, f"the {tier} flagged it")]
        if verdict is False:
            return []
        if not (isinstance(verdict, Real) and 0 <= float(verdict) <= 1):
            return [_failure(scan, tier, "gave neither a bool nor a probability")]
        probability = float(verdict)
        if probability >= self._threshold and probability > 0:
            return [Finding(scan, f"the {tier} flagged it with a probability of {probability:.2f}")]
        return []


async def _without_exempt(value: Json, exemptions: Exemptions) -> Json:
    """The value for a tier of `pii_leak` that cannot be told what is exempt."""
    if not exemptions:
        return value
    from axon.shields import rules

    return await _in_thread(partial(rewrite, value, partial(rules.redact_exempt, exemptions)))


def _check_names(names: Sequence[str], known: Sequence[str], *, what: str) -> None:
    for name in names:
        if name not in known:
            raise ConfigError(f"`{name}` is not a {what}. Use one of: {', '.join(known)}.")


def _uses_judge(scan: str, detector: Detector) -> bool:
    has_no_other_tier = scan in JUDGE_SCANS and not (detector.classifier or detector.function)
    return detector.judge or has_no_other_tier


def _failure(scan: str, tier: _Tier, what_happened: str) -> Finding:
    return Finding(scan, f"the {tier} {what_happened}, and a scanner that fails blocks", scanner_failed=True)


def _describe(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "timed out"
    return f"raised {type(error).__name__}"  # The error's message may quote the text, so only its type is told.


def _is_small(values: Iterable[Json]) -> bool:
    size = 0
    for key, scalar in chain.from_iterable(map(leaves, values)):
        size += len(key) + 8  # A number and a separator take about this many.
        if isinstance(scalar, str):
            size += len(scalar)
        if size > _INLINE_CHARACTERS:
            return False
    return True


async def _call(function: Callable[[str], object], text: str) -> object:
    """The verdict of a project's function, which may block or be async."""
    verdict = await _in_thread(partial(function, text))
    if inspect.isawaitable(verdict):
        return await verdict
    return verdict


async def _in_thread(work: Callable[[], T]) -> T:
    """Runs `work` on a daemon thread. With `asyncio.to_thread`, a scanner that hangs would keep the program alive."""
    outcome: Future[T] = Future()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(work())
            except StopIteration:  # A future refuses to carry this one.
                outcome.set_exception(RuntimeError())
            except BaseException as error:
                outcome.set_exception(error)

    threading.Thread(target=run, name="axon-scan", daemon=True).start()
    return await asyncio.wrap_future(outcome)
