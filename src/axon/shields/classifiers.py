"""The local tier: an ONNX text classifier, or an entailment model for `hallucination`. Every call here blocks."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from threading import Event

from axon import hub
from axon.errors import ProjectError

_MAX_TOKENS = 512
_WINDOW_BYTES = 500
"""A token is at least a byte, so a window of this size is never cut short, in any script."""
_OVERLAP_BYTES = 120
_HARMLESS = re.compile(r"safe|benign|legit\w*|neutral|normal|clean|ok|none|label_0|(?:non|not|no)[ _-].+|nothate")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n")
_CLAIM_WORDS = 4
_NOT_FOR_ENTAILMENT = re.compile(r"\d|://|[?:]\s*$|^\W*I\b")
"""Figures and links are left to the default scan, as these models can neither round nor read JSON. Questions,
lead-ins and the model's words about itself state nothing that a source would hold."""
_PASSAGES = 3
_COMMON = 200
"""A word that stands in more passages than this does not help to choose among them."""


class Classifier:
    """Gives the probability that a text is a breach."""

    def __init__(self, scan: str, name: str, labels: Sequence[str]) -> None:
        self._model = hub.load_onnx(name)
        try:
            config = json.loads(hub.fetch(name, "config.json").read_bytes())
            names = {int(place): str(label).lower() for place, label in config["id2label"].items()}
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise ProjectError(
                f"The config.json of {name} has no id2label. Name a text classifier under [scans.{scan}]."
            ) from error
        self._independent = config.get("problem_type") == "multi_label_classification" or len(names) == 1
        wanted = {"entailment"} if scan == "hallucination" else {label.lower() for label in labels}
        if not wanted:
            wanted = {label for label in names.values() if not _HARMLESS.fullmatch(label)}
        self._columns = [place for place, label in names.items() if label in wanted]
        # With every label or none, the model would flag everything or nothing.
        tells_apart = self._independent or len(wanted) < len(names)
        if not (wanted and len(self._columns) == len(wanted) and tells_apart):
            fix = "Name an entailment model" if scan == "hallucination" else "Set `labels` to those that mean a breach"
            raise ProjectError(f"The labels of {name} are {', '.join(names.values())}. {fix}, under [scans.{scan}].")
        if self._model.run(["a"], _MAX_TOKENS)[0].shape != (1, len(names)):
            raise ProjectError(f"{name} gives no score for each label. Name a text classifier under [scans.{scan}].")

    def breach(self, text: str, stop: Event) -> float:
        """The highest probability over the whole text."""
        return max((self._probability(window, stop) for window in _windows(text)), default=0)

    def unsupported(self, answer: str, evidence: str, stop: Event) -> float:
        """For the answer's weakest sentence, the probability that none of the closest passages entails it."""
        passages = list(dict.fromkeys([*_sentences(evidence), *_windows(evidence)]))
        holding: defaultdict[str, list[int]] = defaultdict(list)
        for place, passage in enumerate(passages):
            for word in _words(passage):
                holding[word].append(place)
        weakest = 1.0
        for claim in _sentences(answer):
            if len(_words(claim)) < _CLAIM_WORDS or _NOT_FOR_ENTAILMENT.search(claim):
                continue
            overlap: Counter[int] = Counter()
            for word in sorted(_words(claim)):
                for place in holding[word][:_COMMON]:
                    overlap[place] += _COMMON // min(_COMMON, len(holding[word]))
            support = (self._probability((passages[place], claim), stop) for place, _ in overlap.most_common(_PASSAGES))
            weakest = min(weakest, max(support, default=0))
        return 1 - weakest

    def _probability(self, text: str | tuple[str, str], stop: Event) -> float:
        import numpy

        if stop.is_set():
            raise TimeoutError
        logits = self._model.run([text], _MAX_TOKENS)[0][0].astype(float)
        if self._independent:
            return float((1 + numpy.tanh(logits[self._columns].max() / 2)) / 2)
        odds = numpy.exp(logits - logits.max())
        return min(float(odds[self._columns].sum() / odds.sum()), 1.0)


def _windows(text: str) -> Iterator[str]:
    data = text.encode(errors="replace")
    for start in range(0, max(len(data) - _OVERLAP_BYTES, 1), _WINDOW_BYTES - _OVERLAP_BYTES):
        yield data[start : start + _WINDOW_BYTES].decode(errors="ignore")


def _sentences(text: str) -> Iterator[str]:
    return (window for sentence in _SENTENCE_END.split(text) if sentence.strip() for window in _windows(sentence))


def _words(text: str) -> set[str]:
    return set(re.findall(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+", text.lower()))
