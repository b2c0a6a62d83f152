"""Checks an answer's figures, links and quotations against what the run was given or computed."""

import re
from collections.abc import Iterator
from functools import cached_property
from urllib.parse import unquote

from axon.shields.figures import Figure, Known, figures, known_figures
from axon.shields.findings import Evidence
from axon.shields.text import Span, label, leaves, plain, render, spell, unescape
from axon.values import Json

_LINK = re.compile(r"(?:https?://|www\.|doi:\s?)[^\s<>\"'`\[\]{}|\\^“”«»，。]++", re.I)
_ADDRESS = re.compile(r"(?<![\w.-])[\w-]++\.[\w.-]++(?:[/:?][^\s<>\"'`\[\]{}|\\^“”«»，。]*+)?")
_QUOTATION = re.compile(r'"([^"\n]*+)"|“([^“”]*+)”|«([^«»]*+)»|„([^„“]*+)“|「([^「」]*+)」|^> ?(?!\[!)(.*)', re.M)
_CODE = re.compile(r"```(?!json|text|csv)[a-z]++\n(?:[^`]|`(?!``))*+```")
_NUMBERING = re.compile(
    r"^[ \t#>*(|-]{0,12}\d{1,3}(?:[.)]|(?:\.\d\d?)+\.)\**\s|\[\^?\d{1,3}\]|\b24/7\b"
    r"|\b(?:step|option|item|point|part|phase)s? #?\d{1,2}\b(?![.,]\d)",
    re.M | re.I,
)
_OPINION = re.compile(r"confidence|certainty|likelihood|relevance|priority|severity|rank|step", re.I)
_MACHINERY = re.compile(
    r"[\w)\]]\[\d+\]|(?:[<>]|[<>!=]==?)(?<!=>) ?\d+(?![\d.])|\.(?:slice|substring|toFixed|at|padStart|padEnd)\([\d, -]*"
)
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+")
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
                kinds.update(kind for *_, kind in self.locate(label(key) + scalar))
            elif isinstance(scalar, int | float) and scalar not in (0, 1) and not _OPINION.search(key):
                if not all(map(self._figures.supports, figures(spell(scalar)))):
                    kinds.add("figure")
        return kinds

    def locate(self, text: str) -> Iterator[Span]:
        for link in _LINK.finditer(text):
            if _address(link[0]) not in self._links:
                yield *link.span(), "link"
        prose = _blank(_CODE, text)
        for quotation in _QUOTATION.finditer(prose):
            # A string in JSON is in quotation marks too, but quotes nobody.
            if prose[max(0, quotation.start() - 3) : quotation.start()].rstrip().endswith(('":', "[", '",')):
                continue
            pieces = re.split(r"\.\.\.|…|\[[^\[\]]*+\]", quotation[0])
            if any(run not in self._runs for piece in pieces for run in _runs(piece)):
                yield *quotation.span(), "quotation"
        for figure in figures(_blank(_NUMBERING, _blank(_LINK, prose))):
            if not _is_a_small_count(figure) and not self._figures.supports(figure):
                yield figure.start, figure.end, "figure"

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
        written = list(figures(source, everywhere=True))
        literals = Known(value for figure in written for value in figure.values())
        # Rounding an invented fraction, or showing it as a percentage, does not make it evidence.
        fractions = Known(value * scale for f in written for value in f.values() if value % 1 for scale in (1, 100))
        computed = (
            value
            for figure in figures(self._computed, everywhere=True)
            if not literals.holds(figure) and not (fractions.supports(figure) and not _is_a_small_count(figure))
            for value in figure.values()
        )
        return Known([*known_figures(self._given), *_sizes(self._evidence), *computed])


def _is_a_small_count(figure: Figure) -> bool:
    """A model counts a few things correctly without a script."""
    return not figure.has_unit and all(value <= _SMALL and value % 1 == 0 for value in figure.values())


def _sizes(evidence: Evidence) -> Iterator[int]:
    stack = list(evidence.given)
    while stack:
        if isinstance(item := stack.pop(), list | dict):
            yield len(item)
            stack.extend(item.values() if isinstance(item, dict) else item)


def _blank(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub(lambda match: " " * len(match[0]), text)


def _address(link: str) -> str:
    link = unquote(link).lower().partition("#")[0].rstrip(".,;:!?*_/)")
    return re.sub(r"^(?:https?://)?(?:www\.)?(?:(?:dx\.)?doi\.org/|doi:\s?)?", "", link)


def _runs(text: str) -> Iterator[int]:
    words = _WORD.findall(plain(text).casefold())
    return map(hash, zip(*(words[offset:] for offset in range(_RUN)), strict=False))
