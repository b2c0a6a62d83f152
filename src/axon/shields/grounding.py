"""Checks an answer's figures, links and quotations against what the run was given or computed."""

import re
import threading
from collections.abc import Callable, Iterable, Iterator
from urllib.parse import unquote

from axon.shields.figures import FIGURE, Figure, NumberSet, figures, known_figures, stated_figure
from axon.shields.findings import Evidence
from axon.shields.indexes import Batch, IndexedEvidence
from axon.shields.text import label, leaves, plain, render, scalar_text, unescape
from axon.shields.words import fold
from axon.values import Json

_LINK = re.compile(r"(?:h|H|www\.|doi: ?|DOI: ?)(?:(?<=[hH])(?i:ttps?://)|(?<![hH]))[^\s<>\"'`\[\]{}|\\^“”«»，。]++")
_ADDRESS = re.compile(r"(?<![\w.-])[\w-]++\.[\w.-]++(?:[/:?][^\s<>\"'`\[\]{}|\\^“”«»，。]*+)?")
_QUOTATION = re.compile(r'"[^"\n]*+"|“[^“”]*+”|«[^«»]*+»|„[^„“]*+“|「[^「」]*+」|>(?<![^\n]>) (?!\[!).*')
_CODE = re.compile(r"```(?!json|text|csv)[a-z]++\n(?:[^`]|`(?!``))*+```")
_NUMBERING = re.compile(
    r"\n[ \t#>*(|-]{0,12}\d{1,3}(?:[.)]|(?:\.\d\d?)+\.)\**\s|\[\^?\d{1,3}\]|24/7\b"
    r"|\n#{1,6} \d\d?(?:\.\d\d?)+ "
)
_ORDINAL = re.compile(r"\b(?:step|option|item|point|part|phase)s? #?\Z", re.I)
_EQUALS = re.compile(r"(?:\b(?:is|was|equals|defaults to)|=) [*`]*\Z")
_COUNTED = re.compile(r"[*`]*[ -]\w")
_OPINION = re.compile(r"confidence|certainty|likelihood|relevance|priority|severity|rank|step", re.I)
"""The keys under which a number is the model's own judgement, and so needs no evidence."""
_STRUCTURAL_NUMBER = re.compile(
    r"[\w)\]]\[\d+\]|(?:[<>]|[<>!=]==?)(?<!=>) ?\d+(?![\d.])|[*/] ?10+(?![\d.])"
    r"|\.(?:slice|substring|toFixed|at|padStart|padEnd)\([\d, -]*"
)
"""A number in a script that states nothing: an index, a bound, a power of ten, or an argument for formatting."""
_NGRAM_WORDS = 4
"""A quotation is compared by its runs of this many words. A shorter one is taken for a term or a title."""
_SMALL_COUNT = 10


class Grounds:
    """An index of one agent's evidence, which says whether it supports the claims in an answer.

    The evidence only grows, so the index is kept from one scan to the next.
    """

    def __init__(self) -> None:
        self._given = IndexedEvidence(_given_text)
        self._scripts = IndexedEvidence(_scripts_text)
        self._computed = IndexedEvidence(_computed_text)
        self._pending = IndexedEvidence(_computed_text)
        self._lock = threading.Lock()

    def unsupported_in(self, value: Json, evidence: Evidence) -> set[str]:
        """The kinds of claim in the value that nothing supports: any of `figure`, `link` and `quotation`."""
        with self._lock:
            self._catch_up(evidence)
            kinds: set[str] = set()
            for key, scalar in leaves(value):
                if isinstance(scalar, str):
                    kinds.update(self._unsupported_in_text(plain(f"\n{label(key)}{scalar}")))
                elif _is_a_claim(key, scalar) and not self._supports_number(scalar_text(scalar)):
                    kinds.add("figure")
            return kinds

    def _catch_up(self, evidence: Evidence) -> None:
        """Adds what the evidence has gained since the last scan."""
        written = len(evidence.scripts)
        self._given.add(evidence.given[self._given.piece_count :])
        for number in range(self._scripts.piece_count, written):
            self._scripts.add([evidence.scripts[number]], scripts_written=number + 1)
        for number in range(self._computed.piece_count, len(evidence.computed)):
            written_before = evidence.after[number] if evidence.after else written
            self._computed.add([evidence.computed[number]], scripts_written=written_before)
        self._pending = IndexedEvidence(_computed_text)
        self._pending.add(evidence.pending, scripts_written=written)

    def _unsupported_in_text(self, text: str) -> Iterator[str]:
        if not all(map(self._supports_link, _LINK.findall(text))):
            yield "link"
        prose = _CODE.sub(" ", text)
        ngrams = (ngram for quotation in _quotations(prose) for ngram in _ngrams(quotation))
        if not all(map(self._supports_ngram, ngrams)):
            yield "quotation"
        prose = _NUMBERING.sub("\n", _LINK.sub(" ", prose))
        if not all(map(self._supports_figure, FIGURE.finditer(prose))):
            yield "figure"

    def _supports_figure(self, match: re.Match[str]) -> bool:
        # Most claims are copied letter for letter, and are cleared before anything is parsed.
        if match[0] in self._given.index(_written_figures, set):
            return True
        figure = stated_figure(match)
        if figure is None or _is_an_ordinal(match):
            return True
        if _is_a_small_count(figure) and (self._scripts.piece_count or not _is_a_value(match)):
            return True
        return figure.is_supported(self._has_near)

    def _supports_link(self, link: str) -> bool:
        if link in self._given.index(_written_links, set):
            return True
        address = _address(link)
        given = self._given.index(_known_addresses, set)
        if address in given:
            return True
        # A script may build a link from what it was given, but not to a site that only the model has named.
        host = address.partition("/")[0]
        return host in given and self._was_computed(address, self._computed_addresses)

    def _supports_ngram(self, ngram: int) -> bool:
        return ngram in self._given.index(_all_ngrams, set) or self._was_computed(ngram, self._computed_ngrams)

    def _was_computed(self, claim: object, extract: Callable[[Batch], Iterable[object]]) -> bool:
        return any(claim in shown.index(extract, set) for shown in (self._computed, self._pending))

    def _supports_number(self, number: str) -> bool:
        copied = number in self._given.index(_written_figures, set)
        return copied or all(figure.is_supported(self._has_near) for figure in figures(number))

    def _has_near(self, value: float, margin: float) -> bool:
        if self._given.index(_known_numbers, NumberSet).has_near(value, margin):
            return True
        computed = (shown.index(self._computed_numbers, NumberSet) for shown in (self._computed, self._pending))
        return any(numbers.has_near(value, margin) for numbers in computed)

    # What a script showed counts unless the model had written it by then. To copy it later takes nothing away.

    def _computed_addresses(self, shown: Batch) -> set[object]:
        return set[object](_addresses(shown)) - self._scripts.index(_addresses, set, until=shown)

    def _computed_ngrams(self, shown: Batch) -> set[object]:
        return set[object](_all_ngrams(shown)) - self._scripts.index(_all_ngrams, set, until=shown)

    def _computed_numbers(self, shown: Batch) -> Iterator[float]:
        literals = self._scripts.index(_literals, NumberSet, until=shown)
        fractions = self._scripts.index(_fractions, NumberSet, until=shown)
        for figure in figures(shown.text):
            if literals.has_exactly(figure):
                continue
            # Rounding an invented fraction, or showing it as a percentage, does not make it evidence.
            if fractions.supports(figure) and not _is_a_small_count(figure):
                continue
            yield from figure.values()


def _given_text(pieces: list[Json]) -> str:
    text = render(pieces)
    # Both forms are kept: a tool's result is often JSON inside a string, and a path often looks like an escape.
    if "\\" in text:
        text = f"{text}\n{unescape(text)}"
    return plain(text)


def _scripts_text(scripts: list[Json]) -> str:
    return plain(unescape("\n".join(map(str, scripts))))


def _computed_text(pieces: list[Json]) -> str:
    return plain(unescape(render(pieces)))


def _written_links(batch: Batch) -> list[str]:
    return _LINK.findall(batch.text)


def _addresses(batch: Batch) -> Iterator[str]:
    return map(_address, _written_links(batch))


def _known_addresses(batch: Batch) -> Iterator[str]:
    """Each address, its host, and its page without the query."""
    for address in set(map(_address, _ADDRESS.findall(batch.text.replace("&amp;", "&")))):
        yield from (address, address.partition("/")[0], address.partition("?")[0].rstrip("/"))


def _all_ngrams(batch: Batch) -> Iterator[int]:
    return _ngrams(batch.text)


def _written_figures(batch: Batch) -> list[str]:
    return [match[0] for match in FIGURE.finditer(batch.text)]


def _known_numbers(batch: Batch) -> Iterator[float]:
    """The numbers that the text states, and the size of each list and object."""
    yield from known_figures(batch.text)
    stack = list(batch.pieces)
    while stack:
        item = stack.pop()
        if isinstance(item, dict):
            item = list(item.values())
        if isinstance(item, list):
            yield len(item)
            stack.extend(item)


def _literals(scripts: Batch) -> Iterator[float]:
    """The numbers that the model wrote into its scripts."""
    source = re.sub(r"(?<=\d)_(?=\d)", "", _STRUCTURAL_NUMBER.sub(" ", scripts.text))
    return (value for figure in figures(source) for value in figure.values())


def _fractions(scripts: Batch) -> Iterator[float]:
    """The literals that are not whole numbers, each also as a percentage."""
    return (value * scale for value in _literals(scripts) if value % 1 for scale in (1, 100))


def _is_a_claim(key: str, scalar: Json) -> bool:
    return isinstance(scalar, int | float) and scalar not in (0, 1) and not _OPINION.search(key)


def _is_a_small_count(figure: Figure) -> bool:
    """Whether the figure could count a few things, which a model does correctly without a script."""
    return not figure.has_unit and all(value <= _SMALL_COUNT and value % 1 == 0 for value in figure.values())


def _is_an_ordinal(figure: re.Match[str]) -> bool:
    """Whether the figure only numbers something, as in "step 12"."""
    start = figure.start()
    return len(figure[0]) <= 2 and bool(_ORDINAL.search(figure.string, max(0, start - 10), start))


def _is_a_value(figure: re.Match[str]) -> bool:
    """Whether the figure is given as a value and counts nothing, as in "the default is 10"."""
    start, end = figure.span()
    return bool(_EQUALS.search(figure.string, max(0, start - 16), start)) and not _COUNTED.match(figure.string, end)


def _quotations(prose: str) -> Iterator[str]:
    """The quoted passages, split where the writer left something out or put something in."""
    for quotation in _QUOTATION.finditer(prose):
        before = prose[max(0, quotation.start() - 3) : quotation.start()]
        # A string in JSON is in quotation marks too, but quotes nobody.
        if not before.rstrip().endswith(('":', "[", '",')):
            yield from re.split(r"\.\.\.|…|\[[^\[\]]*+\]", quotation[0])


def _address(link: str) -> str:
    """A link without the parts that may differ between two links to one page."""
    link = unquote(link).lower().partition("#")[0].rstrip(".,;:!?*_/)")
    return re.sub(r"^(?:https?://)?(?:www\.)?(?:(?:dx\.)?doi\.org/|doi:\s?)?", "", link)


def _ngrams(text: str) -> Iterator[int]:
    """The hash of each run of consecutive words."""
    words = [word for word in fold(text) if word != "."]
    return map(hash, zip(*(words[offset:] for offset in range(_NGRAM_WORDS)), strict=False))
