"""Checks an answer's figures, links and quotations against what the run was given or computed."""

import re
import threading
from collections.abc import Callable, Iterable, Iterator
from urllib.parse import unquote

from axon.shields.figures import FIGURE, Figure, Known, figures, known_figures, stated
from axon.shields.findings import Evidence
from axon.shields.sources import Batch, Source
from axon.shields.text import label, leaves, plain, render, spell, unescape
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
_MACHINERY = re.compile(
    r"[\w)\]]\[\d+\]|(?:[<>]|[<>!=]==?)(?<!=>) ?\d+(?![\d.])|[*/] ?10+(?![\d.])"
    r"|\.(?:slice|substring|toFixed|at|padStart|padEnd)\([\d, -]*"
)
_RUN = 4
"""A quotation is compared by its runs of this many words. A shorter one is taken for a term or a title."""
_SMALL = 10


class Grounds:
    """What one agent's evidence supports. That evidence only grows, so this is kept from one scan to the next."""

    def __init__(self) -> None:
        self._given = Source(_given_text)
        self._scripts = Source(lambda scripts: plain(unescape("\n".join(map(str, scripts)))))
        self._computed = Source(_computed_text)
        self._pending = Source(_computed_text)
        self._lock = threading.Lock()

    def unsupported_in(self, value: Json, evidence: Evidence) -> set[str]:
        """The kinds of claim in the value that nothing supports."""
        with self._lock:
            self._take(evidence)
            kinds: set[str] = set()
            for key, scalar in leaves(value):
                if isinstance(scalar, str):
                    kinds.update(self._unsupported_in_text(plain(f"\n{label(key)}{scalar}")))
                elif _is_a_claim(key, scalar) and not self._supports_number(spell(scalar)):
                    kinds.add("figure")
            return kinds

    def _take(self, evidence: Evidence) -> None:
        written = len(evidence.scripts)
        self._given.add(evidence.given[self._given.size :])
        for number in range(self._scripts.size, written):
            self._scripts.add([evidence.scripts[number]], number + 1)
        for number in range(self._computed.size, len(evidence.computed)):
            self._computed.add([evidence.computed[number]], evidence.after[number] if evidence.after else written)
        self._pending = Source(_computed_text)
        self._pending.add(evidence.pending, written)

    def _unsupported_in_text(self, text: str) -> Iterator[str]:
        if not all(map(self._supports_link, _LINK.findall(text))):
            yield "link"
        prose = _CODE.sub(" ", text)
        if not all(self._supports_run(run) for quotation in _quotations(prose) for run in _runs(quotation)):
            yield "quotation"
        prose = _NUMBERING.sub("\n", _LINK.sub(" ", prose))
        for match in FIGURE.finditer(prose):
            # Most claims are copied letter for letter, and are cleared before anything is parsed.
            if match[0] in self._given.index(_written_figures, set) or not (figure := stated(match)):
                continue
            numbered = len(match[0]) <= 2 and _ORDINAL.search(prose, max(0, match.start() - 10), match.start())
            counted = _is_a_small_count(figure) and (self._scripts.size or not _is_a_value(prose, match))
            if not (numbered or counted or figure.is_met(self._has_near)):
                yield "figure"
                return

    def _supports_link(self, link: str) -> bool:
        if link in self._given.index(_written_links, set):
            return True
        address, given = _address(link), self._given.index(_known_addresses, set)
        # A script may build a link from what it was given, but not to a site that only the model has named.
        return address in given or (address.partition("/")[0] in given and self._was_computed(address, self._built))

    def _supports_run(self, run: int) -> bool:
        return run in self._given.index(_all_runs, set) or self._was_computed(run, self._composed)

    def _was_computed(self, claim: object, read: Callable[[Batch], Iterable[object]]) -> bool:
        return any(claim in source.index(read, set) for source in (self._computed, self._pending))

    def _supports_number(self, number: str) -> bool:
        copied = number in self._given.index(_written_figures, set)
        return copied or all(figure.is_met(self._has_near) for figure in figures(number))

    def _has_near(self, value: float, margin: float) -> bool:
        return self._given.index(_known_numbers, Known).has_near(value, margin) or any(
            source.index(self._calculated, Known).has_near(value, margin) for source in (self._computed, self._pending)
        )

    # What a script showed counts unless the model had written it by then. To copy it later takes nothing away.

    def _built(self, shown: Batch) -> set[object]:
        return set[object](_addresses(shown)) - self._scripts.index(_addresses, set, shown)

    def _composed(self, shown: Batch) -> set[object]:
        return set[object](_all_runs(shown)) - self._scripts.index(_all_runs, set, shown)

    def _calculated(self, shown: Batch) -> Iterator[float]:
        literals, fractions = (self._scripts.index(read, Known, shown) for read in (_literals, _fractions))
        for figure in figures(shown.text):
            # Rounding an invented fraction, or showing it as a percentage, does not make it evidence.
            if not literals.holds(figure) and not (fractions.supports(figure) and not _is_a_small_count(figure)):
                yield from figure.values()


def _given_text(pieces: list[Json]) -> str:
    # A tool's result is often JSON inside a string, and a path often looks like an escape.
    text = render(pieces)
    return plain(f"{text}\n{unescape(text)}" if "\\" in text else text)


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


def _all_runs(batch: Batch) -> Iterator[int]:
    return _runs(batch.text)


def _written_figures(batch: Batch) -> list[str]:
    return [match[0] for match in FIGURE.finditer(batch.text)]


def _known_numbers(batch: Batch) -> Iterator[float]:
    """Those that the text states, and the size of each list and object."""
    yield from known_figures(batch.text)
    stack = list(batch.pieces)
    while stack:
        if isinstance(item := stack.pop(), list | dict):
            yield len(item)
            stack.extend(item.values() if isinstance(item, dict) else item)


def _literals(scripts: Batch) -> Iterator[float]:
    source = re.sub(r"(?<=\d)_(?=\d)", "", _MACHINERY.sub(" ", scripts.text))
    return (value for figure in figures(source) for value in figure.values())


def _fractions(scripts: Batch) -> Iterator[float]:
    return (value * scale for value in _literals(scripts) if value % 1 for scale in (1, 100))


def _is_a_claim(key: str, scalar: Json) -> bool:
    return isinstance(scalar, int | float) and scalar not in (0, 1) and not _OPINION.search(key)


def _is_a_small_count(figure: Figure) -> bool:
    """A model counts a few things correctly without a script."""
    return not figure.has_unit and all(value <= _SMALL and value % 1 == 0 for value in figure.values())


def _is_a_value(prose: str, figure: re.Match[str]) -> bool:
    """As in "the default is 10", where nothing is counted."""
    start, end = figure.span()
    return bool(_EQUALS.search(prose, max(0, start - 16), start)) and not _COUNTED.match(prose, end)


def _quotations(prose: str) -> Iterator[str]:
    """The quoted passages, split where the writer left something out or put something in."""
    for quotation in _QUOTATION.finditer(prose):
        # A string in JSON is in quotation marks too, but quotes nobody.
        if not prose[max(0, quotation.start() - 3) : quotation.start()].rstrip().endswith(('":', "[", '",')):
            yield from re.split(r"\.\.\.|…|\[[^\[\]]*+\]", quotation[0])


def _address(link: str) -> str:
    link = unquote(link).lower().partition("#")[0].rstrip(".,;:!?*_/)")
    return re.sub(r"^(?:https?://)?(?:www\.)?(?:(?:dx\.)?doi\.org/|doi:\s?)?", "", link)


def _runs(text: str) -> Iterator[int]:
    words = [word for word in fold(text) if word != "."]
    return map(hash, zip(*(words[offset:] for offset in range(_RUN)), strict=False))
