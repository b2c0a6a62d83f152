import random
import re

import pytest

from axon.errors import ProjectError
from axon.lang import format_source, render
from tests.lang.samples import EVERYTHING, checked

PIECES = re.findall(r'"(?:[^"\\]|\\.)*"|(?:#|//).*\n|[\d][\w.]*|\w+|->|[=<>!]=|\S', EVERYTHING)
NOISE = [
    *"\"“'\\{}[]()<>:,.?-#\n\0\ud800😀²é",
    "${",
    "/*",
    "..",
    "1e99",
    "9" * 5000,
    "-0",
    "[]",
    '""',
    '"${}"',
    '"cron:"',
]


def mutated(rng):
    pieces = list(PIECES)
    for _ in range(rng.choice([1, 1, 2, 5, 30])):
        at = rng.randrange(len(pieces) + 1)
        pieces[at : at + rng.choice([0, 1, 1, 3])] = rng.choices(
            rng.choice([PIECES, NOISE]), k=rng.choice([0, 1, 1, 2])
        )
    return " ".join(pieces[: rng.choice([None, None, None, rng.randrange(len(pieces))])])


def assert_formats_faithfully(text):
    formatted = format_source(text)
    assert format_source(formatted) == formatted
    assert checked(formatted).program == checked(text).program
    assert "".join(formatted.split()) == "".join(text.split())


@pytest.mark.parametrize("seed", range(4))
def test_any_text_gives_diagnostics_and_never_an_exception(seed):
    rng = random.Random(seed)
    for _ in range(60):
        text = mutated(rng)
        result = checked(text)
        for diagnostic in result.diagnostics:
            assert 1 <= diagnostic.span.line <= text.count("\n") + 1
            assert render(diagnostic, text).encode().count(b"\n") == 3
        try:
            assert_formats_faithfully(text)
        except ProjectError:
            assert result.errors


@pytest.mark.parametrize("seed", range(2))
def test_formatting_is_idempotent_and_keeps_meaning_and_comments(seed):
    rng = random.Random(seed)
    for _ in range(15):
        gaps = rng.choices(
            [" ", "\t", "\n", "\r\n\n\n", " # note\n", "\n// note \n"], [40, 3, 4, 1, 1, 1], k=len(PIECES)
        )
        assert_formats_faithfully("".join(piece + gap for piece, gap in zip(PIECES, gaps, strict=True)))
