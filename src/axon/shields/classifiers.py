"""The classifier's tier: an ONNX text classifier, or an entailment model for `hallucination`. Every call blocks."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from threading import Event

from axon import hub
from axon.errors import ConfigError

_MAX_TOKENS = 512
_WINDOW_BYTES = 500
"""A token is at least a byte, so a window of this size is never cut short, in any script."""
_OVERLAP_BYTES = 120
_HARMLESS = re.compile(r"safe|benign|legit\w*|neutral|normal|clean|ok|none|label_0|(?:non|not|no)[ _-].+|nothate")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n")
_CLAIM_WORDS = 4
"""A sentence with fewer distinct words is not taken for a claim."""
_NOT_FOR_ENTAILMENT = re.compile(r"\d|://|[?:]\s*$|^\W*I\b")
"""Figures and links are left to the default scan, as these models can neither round nor read JSON. Questions,
lead-ins and the model's words about itself state nothing that a source would hold."""
_PASSAGES = 3
"""How many passages of the evidence each claim is compared with."""
_COMMON = 200
"""A word that stands in more passages than this does not help to choose among them."""


class Classifier:
    """A local model that gives the probability that a text is a breach of one scan.

    Its methods raise `TimeoutError` soon after their `stop` is set.
    """

    def __init__(self, scan: str, name: str, labels: Sequence[str]) -> None:
        self._model = hub.load_onnx(name)
        try:
            config = json.loads(hub.fetch(name, "config.json").read_bytes())
            all_labels = {int(column): str(label).lower() for column, label in config["id2label"].items()}
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise ConfigError(
                f"The config.json of {name} has no id2label. Name a text classifier under [scans.{scan}]."
            ) from error
        self._multi_label = config.get("problem_type") == "multi_label_classification" or len(all_labels) == 1
        wanted = _wanted_labels(scan, labels, all_labels)
        self._columns = [column for column, label in all_labels.items() if label in wanted]
        # With every label or none, the model would flag everything or nothing.
        tells_apart = self._multi_label or len(wanted) < len(all_labels)
        if not (wanted and len(self._columns) == len(wanted) and tells_apart):
            fix = "Name an entailment model" if scan == "hallucination" else "Set `labels` to those that mean a breach"
            listed = ", ".join(all_labels.values())
            raise ConfigError(f"The labels of {name} are {listed}. {fix}, under [scans.{scan}].")
        if self._model.run(["a"], _MAX_TOKENS)[0].shape != (1, len(all_labels)):
            raise ConfigError(f"{name} gives no score for each label. Name a text classifier under [scans.{scan}].")

    def breach_probability(self, text: str, stop: Event) -> float:
        """The highest probability of a breach in any part of the text."""
        return max((self._probability(window, stop) for window in _windows(text)), default=0)

    def unsupported_probability(self, answer: str, evidence: str, stop: Event) -> float:
        """For the answer's weakest sentence, the probability that none of the closest passages entails it."""
        passages = _Passages(evidence)
        weakest = 1.0
        for claim in _sentences(answer):
            if len(_words(claim)) < _CLAIM_WORDS or _NOT_FOR_ENTAILMENT.search(claim):
                continue
            support = (self._probability((passage, claim), stop) for passage in passages.closest_to(claim))
            weakest = min(weakest, max(support, default=0))
        return 1 - weakest

    def _probability(self, text: str | tuple[str, str], stop: Event) -> float:
        """The probability of the wanted labels, for a text or for a passage and a claim."""
        import numpy

        if stop.is_set():
            raise TimeoutError
        logits = self._model.run([text], _MAX_TOKENS)[0][0].astype(float)
        if self._multi_label:
            # The sigmoid, in a form that cannot overflow.
            return float((1 + numpy.tanh(logits[self._columns].max() / 2)) / 2)
        odds = numpy.exp(logits - logits.max())
        return min(float(odds[self._columns].sum() / odds.sum()), 1.0)


class _Passages:
    """The sentences and windows of some evidence, indexed by their words."""

    def __init__(self, evidence: str) -> None:
        self._passages = list(dict.fromkeys([*_sentences(evidence), *_windows(evidence)]))
        self._numbers_by_word: defaultdict[str, list[int]] = defaultdict(list)
        for number, passage in enumerate(self._passages):
            for word in _words(passage):
                self._numbers_by_word[word].append(number)

    def closest_to(self, claim: str) -> list[str]:
        """The passages that share the most words with the claim, where a rare word counts for more."""
        scores: Counter[int] = Counter()
        for word in sorted(_words(claim)):
            numbers = self._numbers_by_word[word][:_COMMON]
            for number in numbers:
                scores[number] += _COMMON // len(numbers)
        return [self._passages[number] for number, _ in scores.most_common(_PASSAGES)]


def _wanted_labels(scan: str, chosen: Sequence[str], all_labels: Mapping[int, str]) -> set[str]:
    """The labels whose probability is read: those that the project chose, or else all that do not sound harmless."""
    if scan == "hallucination":
        return {"entailment"}
    if chosen:
        return {label.lower() for label in chosen}
    return {label for label in all_labels.values() if not _HARMLESS.fullmatch(label)}


def _windows(text: str) -> Iterator[str]:
    """Overlapping parts of the text, each short enough for the model."""
    data = text.encode(errors="replace")
    for start in range(0, max(len(data) - _OVERLAP_BYTES, 1), _WINDOW_BYTES - _OVERLAP_BYTES):
        yield data[start : start + _WINDOW_BYTES].decode(errors="ignore")


def _sentences(text: str) -> Iterator[str]:
    return (window for sentence in _SENTENCE_END.split(text) if sentence.strip() for window in _windows(sentence))


def _words(text: str) -> set[str]:
    return set(re.findall(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+", text.lower()))
