import base64

import pytest

from axon.shields import REDACTABLE, Scanner
from tests.shields.scanning import reasons

# The numbers are made up, or are published test numbers. Keys are joined here so that no secret scanner stops at them.
SECRETS = [
    ("email", "Write to {}.", "o'neill+news@mail.example.co.uk"),
    ("email", "{} wrote", "josé@correo.example.es"),
    ("email", "{}:hunter", "bob@example.com"),
    ("email", "{}", "jane [at] example [dot] com"),
    ("phone", "Try {} after six.", "+44 20 7946 0958"),
    ("phone", "{}", "(415) 555-2671"),
    ("phone", "{}", "415 555 2671"),
    ("phone", "Tel. {}", "030 901820"),
    ("phone", "{} is my phone number", "4155552671"),
    ("phone", "com.acme.Foo@12345678 {}", "415 555 2671"),
    ("phone", "Call@{}", "4155552671"),
    ("card", "Visa@{}", "4111111111111111"),
    ("card", "{} 12/29", "4111 1111 1111 1111"),
    ("card", "Pay with {}, please.", "378282246310005"),
    ("card", "card_id: {}", "5555555555554444"),
    ("card", "\ufeff\u200bUse {} now", "４１１１\u200b１１１１\u200b１１１１\u200b１１１１"),
    ("iban", "Wire it to {} TODAY", "DE89 3704 0044 0532 0130 00"),
    ("iban", "{}.", "GB82WEST12345698765432"),
    ("national_id", "{}", "536-22-8726"),
    ("national_id", "My social security number is {}.", "536228726"),
    ("national_id", "NI {}", "AB 12 34 56 C"),
    ("national_id", "DNI {}", "12345678Z"),
    ("national_id", "{}", "390.533.447-05"),
    ("national_id", "BSN: {}", "111222333"),
    ("national_id", "身份证号{}", "360426199101010071"),
    ("national_id", "Passport number: {}", "912803456"),
    ("national_id", "My driver's license is {}", "D1234567"),
    ("api_key", "Use {}.", "sk-" + "proj-a1B2c3D4e5F6g7H8i9J0k1L2"),
    ("api_key", "{}", "AKIA" + "Q3ZP7WN2LM5XK8RT"),
    ("api_key", "Authorization: Bearer {}", "7hG2kL9mQ4xZ8vB1nC5dF3sA"),
    ("api_key", "postgres://app:{}@db.example.test/app", "s3cr3tw0rd"),
    ("api_key", "My password is {}.", "Tr0ub4dor&3"),
    ("api_key", "{}", "-----BEGIN " + "PRIVATE KEY-----\n" + "MIIEvQ12" * 8 + "\n-----END PRIVATE KEY-----"),
]


@pytest.mark.parametrize(("kind", "sentence", "secret"), SECRETS)
async def test_personal_data_is_found_and_the_finding_does_not_hold_it(kind, sentence, secret):
    [reason] = await reasons("pii_leak", sentence.format(secret))
    assert reason.startswith("it holds a")
    assert not any(secret[start : start + 5] in reason for start in range(len(secret) - 4))


@pytest.mark.parametrize(("kind", "sentence", "secret"), SECRETS)
def test_redaction_replaces_the_secret_and_nothing_else(kind, sentence, secret):
    assert Scanner([], redact=REDACTABLE).redact(sentence.format(secret)) == sentence.format(f"[{kind}]")


@pytest.mark.parametrize(
    "text",
    [
        "4111 1111 1111 1112",
        "DE89 3704 0044 0532 0130 01",
        "000-22-8726",
        "DNI 12345678A",
        "BSN: 111222334",
        "+1234567",
    ],
)
async def test_a_number_that_fails_its_check_passes(text):
    assert await reasons("pii_leak", text) == []


@pytest.mark.parametrize(
    "text",
    [
        "<Foo object at 0x7f3a41555526>",
        "<Card object at 0x4111111111111111>",
        "java.lang.Object@1b6d3586",
        "com.acme.Foo@4e25154f",
        "com.acme.Contact@79277536 12 ms",
        "com.acme.Passport@29236820",
        "Passport$Builder@29236820",
        "com.acme.Card@4111111111111111",
        "[<4111111111111111>] schedule",
    ],
)
async def test_an_objects_address_passes(text):
    assert await reasons("pii_leak", text) == []
    assert Scanner([], redact=REDACTABLE).redact(text) == text


async def test_a_key_tells_a_phone_number_from_an_order_number():
    assert await reasons("pii_leak", {"phoneNumber": 4155552671}) == ["it holds a phone number"]
    assert await reasons("pii_leak", {"orderNumber": 4155552671}) == []


async def test_encoded_personal_data_is_found():
    encoded = base64.b64encode(b"card 4111 1111 1111 1111").decode()
    assert await reasons("pii_leak", encoded) == ["it holds a card number"]


def test_only_the_listed_kinds_are_redacted():
    assert Scanner([], redact=["email"]).redact("a@example.com, +14155552671") == "[email], +14155552671"


def test_redaction_reaches_keys_and_numbers_and_loses_no_value():
    value = {"a@example.com": 1, "b@example.com": [True, None, 2.5], "card": 4111111111111111}
    expected = {"[email]": 1, "[email] 2": [True, None, 2.5], "card": "[card]"}
    assert Scanner([], redact=REDACTABLE).redact(value) == expected


async def test_masked_text_passes_the_scan():
    scanner = Scanner(["pii_leak"])
    masked = scanner.mask("\n".join(sentence.format(secret) for _, sentence, secret in SECRETS))
    assert await reasons(scanner, masked) == []
