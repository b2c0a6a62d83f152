"""Finding values that already have a mask, where no scan would know them."""

import pytest

from axon.shields.findings import REDACTABLE
from axon.shields.held_values import HeldValues

HELD = {
    "[email:1]": "ann@example.com",
    "[email:2]": "jürgen+x@firma.de",
    "[phone:1]": "555 0134",
    "[phone:2]": "+49 171 2345678",
    "[iban:1]": "GB82 WEST 1234 5698 7654 32",
    "[api_key:1]": "s3cr3t/Key",
}


@pytest.fixture
def held():
    held = HeldValues()
    for mask, text in HELD.items():
        held.add(kind=mask[1:-3], text=text, mask=mask)
    return held


@pytest.mark.parametrize(
    ("text", "concealed"),
    [
        ("Sent to ANN@EXAMPLE.COM.", "Sent to [email:1]."),
        ("https://crm.example/users/ann@example.com.json", "https://crm.example/users/[email:1].json"),
        ("https://crm.example/report-ann@example.com", "https://crm.example/report-[email:1]"),
        ("/a%20b/ann%40example.com?c=%20", "/a%20b/[email:1]?c=%20"),
        ("to=j%C3%BCrgen%2Bx%40firma.de&n=1", "to=[email:2]&n=1"),
        ("5550134 is busy, and so is 555-0134", "[phone:1] is busy, and so is [phone:1]"),
        ("/sms/%2B49%20171%202345678/status", "/sms/[phone:2]/status"),
        ("paid gb82west12345698765432 today", "paid [iban:1] today"),
        ("GB82\u00a0WEST\u00a01234\u00a05698\u00a07654\u00a032", "[iban:1]"),
        ("401 for ?k=s3cr3t%2FKey", "401 for ?k=[api_key:1]"),
    ],
)
def test_a_held_value_is_masked_in_any_spelling(held, text, concealed):
    assert held.conceal(text, REDACTABLE) == concealed


@pytest.mark.parametrize(
    "text", ["joann@example.com", "mary-ann@example.com", "ann@example.com.au", "15550134", "55501345", "s3cr3t/Keys"]
)
def test_a_value_that_only_contains_a_held_one_is_left_alone(held, text):
    assert held.conceal(text, REDACTABLE) == text


def test_only_the_given_kinds_are_masked(held):
    assert held.conceal({"5550134": ["ann@example.com"]}, ["phone"]) == {"[phone:1]": ["ann@example.com"]}
