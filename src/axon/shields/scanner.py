"""Runs a shield's scans over one value, cheapest tier first."""

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from functools import cache, partial
from itertools import chain
from numbers import Real
from typing import TypeVar

from axon.errors import ProjectError
from axon.shields import questions
from axon.shields.classifiers import Classifier
from axon.shields.findings import CLAIMED, JUDGE_SCANS, REDACTABLE, SCANS, Crossing, Detector, Evidence, Finding, Judge
from axon.shields.text import leaves, render, reveal, rewrite
from axon.values import Json

T = TypeVar("T")

DEFAULT_THRESHOLD = 0.5
TIMEOUT_SECONDS = 120.0
"""How long one classifier, function or judge may take over one value."""
_INLINE_CHARACTERS = 25_000
_BLOCKS = ", and a scanner that fails blocks"


class Scanner:
    """The scans of one shield. It keeps nothing from one value to the next, so runs may share it."""

    def __init__(
        self,
        scans: Sequence[str],
        redact: Sequence[str] = (),
        threshold: float | None = None,
        detectors: Mapping[str, Detector] | None = None,
    ) -> None:
        for names, known, what in ((scans, SCANS, "scan"), (redact, REDACTABLE, "kind of data to redact")):
            if unknown := [name for name in names if name not in known]:
                raise ProjectError(f"`{unknown[0]}` is not a {what}. Use one of: {', '.join(known)}.")
        if threshold is not None and not 0 <= threshold <= 1:
            raise ProjectError(f"confidence_threshold is {threshold}. Give a probability from 0 to 1.")
        self._scans = tuple(dict.fromkeys(scans))
        self._redact = frozenset(redact)
        self._threshold = DEFAULT_THRESHOLD if threshold is None else threshold
        self._detectors = {scan: (detectors or {}).get(scan, Detector()) for scan in self._scans}
        self._classifiers: dict[str, Classifier] = {}
        self._judged = [
            scan
            for scan, detector in self._detectors.items()
            if detector.judge or (scan in JUDGE_SCANS and not (detector.classifier or detector.function))
        ]

    async def prepare(self) -> None:
        """Loads the rules and classifiers, so that a model which cannot be had stops the run before it starts."""
        if self._scans:
            await _in_thread(partial(self._by_rules, "", "input", Evidence()))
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

    def mask(self, value: Json) -> Json:
        """The value without what the default scans can locate. Scan it again: not every finding has a place."""
        from axon.shields import rules

        return rewrite(self.redact(value), cache(partial(rules.mask, self._scans)))

    async def scan(self, value: Json, crossing: Crossing, evidence: Evidence, judge: Judge) -> tuple[Finding, ...]:
        """The findings of the first tier that has any. A tier that fails has found something."""
        if not self._scans:
            return ()
        read = (evidence.given, evidence.computed, evidence.scripts, evidence.pending)
        small = _is_small(chain([value], *(read if self.reads_evidence(crossing) else ())))
        by_rules = partial(self._by_rules, value, crossing, evidence)
        try:
            text, findings = by_rules() if small else await _in_thread(by_rules)
        except Exception as error:
            return tuple(_failure(scan, "default scanner", error) for scan in self._scans)
        if not findings and text.strip():
            findings = await self._by_detectors(text, crossing, evidence)
        return tuple(findings or await self._by_judge(value, crossing, evidence, judge))

    def reads_evidence(self, crossing: Crossing) -> bool:
        return "hallucination" in self._scans and crossing in CLAIMED

    def _by_rules(self, value: Json, crossing: Crossing, evidence: Evidence) -> tuple[str, list[Finding]]:
        from axon.shields import rules  # Its patterns take time to compile, which a project with no shield is spared.

        text = render(value)
        return text, rules.find(self._scans, value, text, crossing, evidence)

    async def _by_detectors(self, text: str, crossing: Crossing, evidence: Evidence) -> list[Finding]:
        findings = []
        for scan, detector in self._detectors.items():
            if scan == "hallucination" and not self.reads_evidence(crossing):
                continue
            if detector.function:
                findings += await self._weigh(scan, "function", partial(_call, detector.function, text))
            if detector.classifier:
                findings += await self._weigh(scan, "classifier", partial(self._classify, scan, text, evidence))
        return findings

    async def _classify(self, scan: str, text: str, evidence: Evidence) -> float:
        await self._load_classifiers()
        classifier, stop = self._classifiers[scan], threading.Event()

        def classify() -> float:
            if scan == "hallucination":
                return classifier.unsupported(text, render(list(evidence.given)), stop)
            return classifier.breach(reveal(text), stop)

        try:
            return await _in_thread(classify)
        finally:
            stop.set()  # A thread cannot be cancelled, only asked to end.

    async def _by_judge(self, value: Json, crossing: Crossing, evidence: Evidence, judge: Judge) -> list[Finding]:
        scans = [scan for scan in self._judged if questions.applies(scan, value, crossing)]
        findings = []
        if "hallucination" in scans:
            scans.remove("hallucination")
            data = questions.with_evidence(value, evidence)
            findings += await self._weigh("hallucination", "judge", partial(judge, questions.UNSUPPORTED, data))
        # Most values are harmless, and one question clears them for every scan.
        if len(scans) > 1:
            suspected = await self._weigh(scans[0], "judge", partial(judge, questions.about(scans), value))
            if not suspected or suspected[0].reason.endswith(_BLOCKS):
                return findings + suspected
        for scan in scans:
            findings += await self._weigh(scan, "judge", partial(judge, questions.about([scan]), value))
        return findings

    async def _weigh(self, scan: str, tier: str, ask: Callable[[], Awaitable[object]]) -> list[Finding]:
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                verdict = await ask()
        except Exception as error:
            return [_failure(scan, tier, error)]
        if isinstance(verdict, bool):
            return [Finding(scan, f"the {tier} flagged it")] if verdict else []
        if not isinstance(verdict, Real) or not 0 <= (probability := float(verdict)) <= 1:
            return [Finding(scan, f"the {tier} gave neither a bool nor a probability{_BLOCKS}")]
        if probability >= self._threshold and probability > 0:
            return [Finding(scan, f"the {tier} flagged it with a probability of {probability:.2f}")]
        return []


def _failure(scan: str, tier: str, error: Exception) -> Finding:
    # The error's message may quote the text, so only its type is told.
    what = "timed out" if isinstance(error, TimeoutError) else f"raised {type(error).__name__}"
    return Finding(scan, f"the {tier} {what}{_BLOCKS}")


def _is_small(values: Iterable[Json]) -> bool:
    size = 0
    for key, scalar in chain.from_iterable(map(leaves, values)):
        size += len(key) + (len(scalar) if isinstance(scalar, str) else 0) + 8
        if size > _INLINE_CHARACTERS:
            return False
    return True


async def _call(function: Callable[[str], object], text: str) -> object:
    verdict = await _in_thread(partial(function, text))
    return await verdict if inspect.isawaitable(verdict) else verdict


async def _in_thread(work: Callable[[], T]) -> T:
    """Unlike `asyncio.to_thread`, leaves the program free to end while a scanner hangs."""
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
