"""Checks an answer's figures, links and quotations against what the run was given or computed."""

import re
from collections.abc import Iterator
from functools import cached_property
from urllib.parse import unquote

from axon.shields.figures import FIGURE, Figure, Known, figures, known_figures, stated
from axon.shields.findings import Evidence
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
_OPINION = re.compile(r"confidence|certainty|likelihood|relevance|priority|severity|rank|step", re.I)
_MACHINERY = re.compile(
    r"[\w)\]]\[\d+\]|(?:[<>]|[<>!=]==?)(?<!=>) ?\d+(?![\d.])|[*/] ?10+(?![\d.])"
    r"|\.(?:slice|substring|toFixed|at|padStart|padEnd)\([\d, -]*"
)
_RUN = 4
"""A quotation is compared by its runs of this many words. A shorter one is taken for a term or a title."""
_SMALL = 10


class Grounds:
    """The evidence of one run. Each index is built only if the answer makes that kind of claim."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence

    def unsupported_in(self, value: Json) -> set[str]:
        """The kinds of claim in the value that nothing supports."""
        kinds: set[str] = set()
        for key, scalar in leaves(value):
            if isinstance(scalar, str):
                kinds.update(self._unsupported_in_text(plain(f"\n{label(key)}{scalar}")))
            elif _is_a_claim(key, scalar) and not self._supports_number(spell(scalar)):
                kinds.add("figure")
        return kinds

    def _supports_number(self, number: str) -> bool:
        return number in self._copied_figures or all(map(self._figures.supports, figures(number)))

    def _unsupported_in_text(self, text: str) -> Iterator[str]:
        # Most claims are copied letter for letter, and are cleared before anything is parsed.
        if any(link not in self._copied_links and _address(link) not in self._links for link in _LINK.findall(text)):
            yield "link"
        prose = _CODE.sub(" ", text)
        if any(run not in self._runs for quotation in _quotations(prose) for run in _runs(quotation)):
            yield "quotation"
        prose = _NUMBERING.sub("\n", _LINK.sub(" ", prose))
        for match in FIGURE.finditer(prose):
            if match[0] in self._copied_figures or not (figure := stated(match)):
                continue
            numbered = len(match[0]) <= 2 and _ORDINAL.search(prose, max(0, match.start() - 10), match.start())
            if not (numbered or _is_a_small_count(figure) or self._figures.supports(figure)):
                yield "figure"
                return

    @cached_property
    def _copied_links(self) -> set[str]:
        return set(_LINK.findall(self._given))

    @cached_property
    def _copied_figures(self) -> set[str]:
        return {match[0] for match in FIGURE.finditer(self._given)}

    @cached_property
    def _given(self) -> str:
        # A tool's result is often JSON inside a string, and a path often looks like an escape.
        text = render(list(self._evidence.given))
        return plain(f"{text}\n{unescape(text)}" if "\\" in text else text)

    @cached_property
    def _computed(self) -> str:
        return plain(unescape(render(list(self._evidence.computed))))

    @cached_property
    def _scripts(self) -> str:
        return plain(unescape("\n".join(self._evidence.scripts)))

    @cached_property
    def _links(self) -> set[str]:
        given = set(map(_address, _ADDRESS.findall(self._given.replace("&amp;", "&"))))
        hosts = {link.partition("/")[0] for link in given}
        # A script may build a link from what it was given, but not to a site that only the model has named.
        built = set(map(_address, _LINK.findall(self._computed))) - set(map(_address, _LINK.findall(self._scripts)))
        built = {link for link in built if link.partition("/")[0] in hosts}
        return given | hosts | built | {link.partition("?")[0].rstrip("/") for link in given}

    @cached_property
    def _runs(self) -> set[int]:
        return set(_runs(self._given)) | (set(_runs(self._computed)) - set(_runs(self._scripts)))

    @cached_property
    def _figures(self) -> Known:
        source = re.sub(r"(?<=\d)_(?=\d)", "", _MACHINERY.sub(" ", self._scripts))
        written = list(figures(source))
        literals = Known(value for figure in written for value in figure.values())
        # Rounding an invented fraction, or showing it as a percentage, does not make it evidence.
        fractions = Known(value * scale for f in written for value in f.values() if value % 1 for scale in (1, 100))
        computed = (
            value
            for figure in figures(self._computed)
            if not literals.holds(figure) and not (fractions.supports(figure) and not _is_a_small_count(figure))
            for value in figure.values()
        )
        return Known([*known_figures(self._given), *_sizes(self._evidence), *computed])


def _is_a_claim(key: str, scalar: Json) -> bool:
    return isinstance(scalar, int | float) and scalar not in (0, 1) and not _OPINION.search(key)


def _is_a_small_count(figure: Figure) -> bool:
    """A model counts a few things correctly without a script."""
    return not figure.has_unit and all(value <= _SMALL and value % 1 == 0 for value in figure.values())


def _sizes(evidence: Evidence) -> Iterator[int]:
    stack = list(evidence.given)
    while stack:
        if isinstance(item := stack.pop(), list | dict):
            yield len(item)
            stack.extend(item.values() if isinstance(item, dict) else item)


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
