import pytest

from axon.shields import Scanner
from tests.shields.scanning import reasons

PHONES = Scanner([], redact=["phone"])


@pytest.mark.parametrize("number", ["555-0199", "555 0199", "555.0199", "5550199", "90 18 20", "901820", "1234567890"])
@pytest.mark.parametrize(
    "sentence",
    [
        "Phone: {}",
        "Mobile: {}",
        "Cell: {}.",
        "FAX:{}",
        "Tel. {}",
        "Tel No. {}",
        "Telefon: {}",
        "Phone # {}",
        "Phone - {}",
        "Phone (home): {}",
        "Phone (mobile): {}",
        "Phone number (cell): {}",
        "<b>Phone:</b> {}",
        "<b>Phone</b>: <span class='a'>{}</span>",
        "<td>Phone</td>\n  <td>{}</td>",
        "Phone:&nbsp;{}",
        "Phone:&#160;&#xA0;{}&nbsp;Name: Ana",
        "Phone:\n{}",
        "**Phone:** {}",
        "| Mobile | {} |",
        "<phone>{}</phone>",
        '<a href="tel:{}">',
        '{{"phone": "{}"}}',
        "phone={}&a=1",
        "İzmir phone: {}",
        "电话：{}",
        "My phone number is {} thanks",
        "Mobile: {} evenings",
        "Phone: {} Name: Ana",
        "Phone: {} ext. 12",
    ],
)
async def test_a_labelled_number_is_found_and_masked_without_an_area_code(sentence, number):
    text = sentence.format(number)
    assert await reasons("pii_leak", text) == ["it holds a phone number"]
    assert PHONES.redact(text) == sentence.format("[phone]")


@pytest.mark.parametrize("key", ["phone", "homePhone", "mobile_number", "phone_work", "phone2", "cellphone", "faxNo"])
async def test_a_key_labels_its_value(key):
    assert await reasons("pii_leak", {key: 5550199}) == ["it holds a phone number"]
    assert PHONES.redact({key: ["555 0199", 5550198]}) == {key: ["[phone]", "[phone]"]}


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("Phone: (555 0199)", "Phone: ([phone])"),
        ("Phone (Ana): 555 0199", "Phone (Ana): [phone]"),
        ("Phone: (01) 90182", "Phone: [phone]"),
        ("Phone: 901820 (9 to 5)", "Phone: [phone] (9 to 5)"),
    ],
)
def test_only_the_brackets_of_an_area_code_are_masked(text, masked):
    assert PHONES.redact(text) == masked


def test_a_link_and_its_text_are_both_masked():
    assert (
        PHONES.redact('Phone: <a href="tel:901820">90&nbsp;18&nbsp;20</a>')
        == 'Phone: <a href="tel:[phone]">[phone]</a>'
    )


async def test_a_field_named_number_takes_the_label_of_its_object():
    assert await reasons("pii_leak", {"phone": {"type": "home", "number": 5550199}}) == ["it holds a phone number"]
    value = {"phone": [{"number": 5550199}], "invoice": {"number": 5550199}}
    assert PHONES.redact(value) == {"phone": [{"number": "[phone]"}], "invoice": {"number": 5550199}}


def test_one_label_covers_a_list_of_numbers():
    assert PHONES.redact("Tel: 555 0199 / 555 0198 or 5550197, 94103") == "Tel: [phone] / [phone] or [phone], 94103"


@pytest.mark.parametrize(
    "text",
    [
        "Mobile: 2024 sales",
        "Mobile: 2023-2024 sales",
        "Mobile: 2024 15 units",
        "Mobile: 1500000 users",
        "Mobile: 1 500 000 visits",
        "Mobile: 1,500,000",
        "Mobile: 125000 €",
        "Mobile: 320-480 px",
        "Mobile: 12345.67",
        "Mobile: 120.0.6099",
        "Mobile: 192.168.10.20",
        "Mobile (visits): 1500000",
        "<tr><th>Phone</th></tr><tr><td>100234</td>",
        "Mobile/20100101",
        "Phone: iPhone 15",
        "Phone: 1080x1920",
        "Phone: 2024-01-05 12:30",
        "Fax: 5551234abcd",
        "Cell: 48213",
        "iPhone: 1234567",
        "Hotel: 1234567",
        "microphone: 441000",
        "phone_id: 5550199",
    ],
)
async def test_another_figure_or_another_label_passes(text):
    assert await reasons("pii_leak", text) == []
    assert PHONES.redact(text) == text
