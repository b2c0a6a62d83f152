"""The numbers on invoices, parcels and devices are no personal data, though some pass a card's or an id's check."""

import random
import re

import pytest
from stdnum import ean, luhn

from axon.shields import REDACTABLE, Scanner
from tests.shields.scanning import reasons

EVERYTHING = Scanner([], redact=REDACTABLE)


def batch(form):
    """200 texts of a form, with a random digit for each `#`."""
    digits = random.Random(1)
    return [re.sub("#", lambda _: str(digits.randrange(10)), form) for _ in range(200)]


def flagged(texts):
    return [text for text in texts if EVERYTHING.redact(text) != text]


@pytest.mark.parametrize(
    "form",
    [
        "Acme Inc. Tax ID: ##-#######. Paper, 20 USD",
        "tax_id: ##-#######",
        "TIN: 9#-#######",
        "tax_id: DE#########",
        "Tax ID: GB #########",
        "Tax number: ##/###/#####",
        "company_tax_id: #########",
        "VAT ID number: NL#########B01",
        "Order ID number: #########",
        "number: 241105-####",
        "number: 20241105-####",
        "number: 051124-0###",
        "barcode: 40###########",
        "gtin: 40###########",
        "gtin14: 30############",
        "RF## #### #### ####",
        "RF## #### #### #### ####",
        "Tracking: #### #### ####",
        "Customer no. #### #### ####",
        "policy_number: ################",
        "PO AB######C",
        "SKU ########Z",
        "IMEI: 35#############",
        "created: 17###########",
        "Card charged at 17###########",
    ],
)
def test_a_business_number_passes(form):
    assert flagged(batch(form)) == []


def test_a_barcode_needs_no_label():
    assert flagged(code + ean.calc_check_digit(code) for code in batch("40##########")) == []


def test_a_sim_card_is_no_payment_card():
    assert flagged(f"SIM card {code}{luhn.calc_check_digit(code)}" for code in batch("8949##############")) == []


@pytest.mark.parametrize(
    ("kind", "sentence", "number"),
    [
        ("national_id", "Tax ID: {}", "536-22-8726"),
        ("national_id", "Tax ID: {}", "536228726"),
        ("national_id", "Company tax ID: {}", "536-22-8726"),
        ("national_id", "SSN: {}", "53-6228726"),
        ("national_id", "About my order. ID number: {}", "536228726"),
        ("national_id", "ID: {}", "12345678Z"),
        ("national_id", "{}", "880320-0016"),
        ("national_id", "Personnummer {}", "241105-0004"),
        ("card", "{}", "4222222222222"),
        ("card", "Card: {}", "4000000000006"),
        ("card", "customer: {}", "4111111111111111"),
        ("card", "RF18 5390 0754 7034, {}", "4111 1111 1111 1111"),
        ("phone", "For orders: {}", "415 555 2671"),
    ],
)
async def test_personal_data_of_a_like_form_is_found(kind, sentence, number):
    assert await reasons("pii_leak", sentence.format(number))
    assert Scanner([], redact=[kind]).redact(sentence.format(number)) == sentence.format(f"[{kind}]")
