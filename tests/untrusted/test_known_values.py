"""Which strings and numbers stand in a text as whole words, and which are the literals of a script."""

import random

import pytest

from axon.engine.trust.known_values import Atom, KnownValues
from axon.typescript.literals import literals_in


@pytest.mark.parametrize(
    ("text", "whole", "parts"),
    [
        ("Write to ana.silva@example.com.", ["ana.silva@example.com"], ["silva@example.com", "ana.silva@example.co"]),
        ("Ana <ana@example.com>, 'bo@example.com'", ["ana@example.com", "bo@example.com", "Ana"], ["example.com"]),
        ("Tell o'brien@example.com!", ["o'brien@example.com"], ["brien@example.com"]),
        ("Pay $1,250.50 by 3 May", [1250.5, "1250.50", 3, "3 May"], [1, 250, 250.5, 50, 1250]),
        ("Zahle 12,50 €", ["12,50"], [12, 50, 1250]),
        ("Order #77 at -5, agent 007", [77, -5, "007"], [5, 7]),
        ("See https://example.com/a?b=1.", ["https://example.com/a?b=1"], ["https://example.com", "example.com"]),
        (
            "Invite Ana Silva, then Bo",
            ["Ana Silva", "Silva, then"],
            ["Ana  Silva", "Silva Bo", "na Silva", "Ana;Silva"],
        ),
        ("name,address\r\nAna,ana@example.com\r\n", ["ana@example.com", "Ana"], [",", "\r\n"]),
        ('Say "Dear Ana,\nthanks" twice', ['"Dear Ana,\nthanks"', "Ana,\nthanks"], ["Ana,\nthan", "thanks\nSay"]),
        ("请发给ana@example.com。王小明也要", ["ana@example.com", "王小明"], ["王明"]),
        ("Read notes/2026/may.txt and .env", ["notes/2026/may.txt", ".env"], ["notes", "may.txt", "env", 2026]),
    ],
)
def test_a_value_is_known_if_it_stands_as_whole_words(text, whole, parts):
    known = KnownValues()
    known.add_data(text)
    assert [value for value in [*whole, *parts] if Atom(value) in known] == whole


def test_a_literal_counts_only_whole_and_a_name_only_as_a_key():
    known = KnownValues()
    known.add_literal(["Never write to eve@evil.example", {"admin": None}])
    assert Atom("Never write to eve@evil.example") in known
    assert Atom("eve@evil.example") not in known
    assert (Atom("admin") in known, Atom("admin", is_key=True) in known) == (False, True)


@pytest.mark.parametrize("seed", range(5))
def test_a_known_text_is_always_a_piece_of_the_data(seed):
    chance = random.Random(seed)

    def text(length):
        return "".join(chance.choices("ab@.,' \n<王", k=length))

    data = [text(30) for _ in range(20)]
    known = KnownValues()
    known.add_data(data)
    found = [value for _ in range(3000) if Atom(value := text(chance.randint(1, 5))) in known]
    assert found
    assert all(any(value in each for each in data) for value in found)


async def test_the_literals_of_a_script_have_the_values_that_it_runs_with():
    names, *values = await literals_in(r"""
        const mail = { to: 'o\'brien', body: "a\n\u00e9\x41\u{1F600}😀" } // "in a comment"
        await send(`plain`, `Re: ${mail.to}!`, -1_000.5, 0x10, 1e3, /regex/)
        await ask<"yes" | "no">("Well?")
    """)
    assert values == ["o'brien", "a\néA😀😀", "plain", "yes", "no", "Well?", 1000.5, -1000.5, 16, 1000]
    assert {"to", "body"} <= names.keys()
