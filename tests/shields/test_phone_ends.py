import phonenumbers
import pytest

from axon.shields import Scanner

PHONES = Scanner([], redact=["phone"])


@pytest.mark.parametrize(
    ("sentence", "number"),
    [
        ("Tel: {} 10115 Berlin", "030 1234567"),
        ("Call {} 10115 Berlin", "030 1234567"),
        ("Tel: {} 8001 Zürich", "+41 44 668 18 00"),
        ("Phone: {} 94103", "415 555 2671"),
        ("Phone: {} (9-5)", "555-0134"),
        ("Phone: {} (24)", "555 0134"),
        ("Phone: {} 24 Main St", "555 0134"),
        ("Phone: {} - 9 am to 5", "555 0134"),
        ("Phone: {} - 9 am to 5 pm", "+1 415 555 2671"),
        ("Phone: {} 24/7", "020 7946 0958"),
        ("Phone: {} 9:30 to 17:00", "020 7946 0958"),
        ("Call {} 2 times", "+49 30 1234567"),
        ("{} 2 times", "+49 30 1234567"),
        ("{} 2 times", "+44 7700 900123"),
        ("{} 12 1500 77 2024 31 900", "+44 20 7946 0958"),
        ("Tel: {} 3 times", "01 23 45 67 89"),
    ],
)
def test_a_figure_after_a_phone_number_is_no_part_of_it(sentence, number):
    assert PHONES.redact(sentence.format(number)) == sentence.format("[phone]")


@pytest.mark.parametrize(
    "number",
    ["089 123456 78", "+49 89 123456 0", "030 123456 - 12", "033203 12345", "+44 (0)20 7946 0958", "0049 (0)30 901820"],
)
@pytest.mark.parametrize("sentence", ["Tel: {}", "Tel: {} Herr Müller", "Tel: {} am Montag"])
def test_an_extension_or_a_last_group_stays_in_the_number(sentence, number):
    assert PHONES.redact(sentence.format(number)) == sentence.format("[phone]")


@pytest.mark.parametrize("text", ["Phone: 555 0134 555 0199", "Call 030 1234567 030 7654321"])
def test_two_numbers_in_a_row_get_a_mask_each(text):
    assert PHONES.redact(text).split()[1:] == ["[phone]", "[phone]"]


def test_a_card_after_a_phone_cue_is_still_a_card():
    scanner = Scanner([], redact=["phone", "card"])
    assert scanner.redact("Call with 4111 1111 1111 1111 12/29") == "Call with [card] 12/29"


@pytest.mark.parametrize(
    "style", [phonenumbers.PhoneNumberFormat.NATIONAL, phonenumbers.PhoneNumberFormat.INTERNATIONAL]
)
def test_the_usual_form_of_every_region_is_masked_whole(style):
    examples = filter(None, map(phonenumbers.example_number, phonenumbers.SUPPORTED_REGIONS))
    numbers = [phonenumbers.format_number(example, style) for example in examples]
    numbers = [number for number in numbers if len(number) > 5]
    assert len(numbers) > 200
    assert [number for number in numbers if PHONES.redact(f"Phone: {number} Ana") != "Phone: [phone] Ana"] == []
